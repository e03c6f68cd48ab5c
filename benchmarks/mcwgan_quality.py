"""Scores a GAN's greedy outputs for five draws of z, on its held-out positive pairs.

python benchmarks/mcwgan_quality.py WORKDIR [--step=N]

Text is lower-cased. ROUGE-1 is rouge-score's F1, without stemming.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

from pg_jax import Paraphraser
from pg_jax.data import readers
from pg_jax.data.examples import POSITIVE, fold

DRAWS = 5


def load(workdir: Path, step: int | None) -> Paraphraser:
    if step is None:
        return Paraphraser.load(workdir)
    with tempfile.TemporaryDirectory() as folder:  # A work directory with only that checkpoint.
        for name in ("run.json", "tokenizer.model"):
            shutil.copy(workdir / name, folder)
        shutil.copytree(workdir / f"checkpoints/{step}", f"{folder}/checkpoints/{step}")
        return Paraphraser.load(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--step", type=int, help="a kept checkpoint; by default the newest")
    flags = parser.parse_args()
    examples = readers.read(str(flags.workdir / "data/validation.tsv"))
    pairs = [example[:2] for example in examples if example.label == POSITIVE]
    drawn = load(flags.workdir, flags.step).paraphrase([p[0] for p in pairs], n=DRAWS, raw=True)
    # An input over the model's length has no output.
    rows = [(*pair, outputs) for pair, outputs in zip(pairs, drawn, strict=True) if outputs]
    sources, references, outputs = map(list, zip(*rows, strict=True))

    bleu, rouge = sacrebleu.BLEU(lowercase=True), RougeScorer(["rouge1"])

    def scores(texts: list[str]) -> list[float]:
        each = zip(references, texts, strict=True)
        return [
            bleu.corpus_score(texts, [references]).score,
            100 * float(np.mean([rouge.score(ref, text)["rouge1"].fmeasure for ref, text in each])),
            100 * float(np.mean([fold(a) == fold(b) for a, b in zip(sources, texts, strict=True)])),
        ]

    distinct = np.mean([len(set(draws)) for draws in outputs])
    table = {
        "Copying the input": [*scores(sources), 1],
        "Mean over z": [
            *np.mean([scores(list(d)) for d in zip(*outputs, strict=True)], 0),
            distinct,
        ],
    }
    print(
        f"| {len(rows)} of {len(pairs)} pairs | BLEU | ROUGE-1 | Copies, % | Distinct of {DRAWS} |"
    )
    print("|---|---:|---:|---:|---:|")
    for name, values in table.items():
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |")
    print(f"\n{bleu.get_signature()}\n\n| Input | z1 | z2 |\n|---|---|---|")
    for source, _, draws in rows[:20]:
        print(f"| {source} | {draws[0]} | {draws[1]} |")


if __name__ == "__main__":
    main()
