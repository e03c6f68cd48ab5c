"""Writes cosines.json. It needs `pip install sentence-transformers`, and not pg-jax."""

import json
from pathlib import Path

NAMES = ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"]
# The long texts differ after the 128 tokens that one encoder reads, and within the other's 256.
START = "The committee met again on Monday to discuss the budget. " * 13
PAIRS = [
    ["The lift is broken.", "The elevator does not work."],
    ["The lift is broken.", "El ascensor no funciona."],
    ["猫在睡觉。", "Tom paid $4.50!"],
    [START + "It then voted to close the school. " * 20, START + "Cats like warm milk. " * 30],
]

if __name__ == "__main__":
    import sentence_transformers

    cosines = {}
    for name in (f"sentence-transformers/{name}" for name in NAMES):
        model = sentence_transformers.SentenceTransformer(name, device="cpu")
        sources, outputs = (model.encode(list(side)) for side in zip(*PAIRS, strict=True))
        cosines[name] = model.similarity_pairwise(sources, outputs).tolist()
    record = {"sentence-transformers": sentence_transformers.__version__, "cosines": cosines}
    Path(__file__).with_name("cosines.json").write_text(json.dumps(record, indent=2) + "\n")
