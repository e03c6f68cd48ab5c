"""Rows may have different labels, so `augment` gives no two texts the same paraphrase."""

import json
import re
from pathlib import Path

import pytest

TEXTS = [f"Ask {name} now" for name in ["Ann", "Bo", "Cy", "Di", "Ed", "Ann", "Flo", "Gus", "Hal"]]
FILES = {
    "csv": "\ufeffnote;text\n" + "".join(f'"a\n;b";{text}\n' for text in TEXTS),
    "tsv": "text\tnote\n" + "".join(f'{text}\t5" nails\n' for text in TEXTS),
    "jsonl": "".join(json.dumps({"text": text}) + "\n" for text in TEXTS),
    "yml": "nlu:\n" + "".join(f"- intent: a\n  examples: |\n    - {text}\n" for text in TEXTS),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_paraphrase_goes_to_the_first_text_that_gets_it_also_after_a_kill(pg_jax, model, kind):
    model.paraphrases = lambda text: ["Ask someone", text.replace("Ask", "Call")]
    Path(f"in.{kind}").write_text(FILES[kind])
    assert pg_jax(f"augment in.{kind} --output=whole")[0] == 0
    whole = Path("whole").read_text()
    assert re.findall(r"Ask someone|Call \w+", whole) == [
        new for text in TEXTS for new in ["Ask someone"] * ("Ann" in text) + [f"Call {text[4:-4]}"]
    ]
    model.seen, model.interrupt_at = [], 4
    assert pg_jax(f"augment in.{kind} --output=parts")[0] != 0
    assert "Resuming after 4 inputs" in pg_jax(f"augment in.{kind} --output=parts --resume")[2]
    assert Path("parts").read_text() == whole
