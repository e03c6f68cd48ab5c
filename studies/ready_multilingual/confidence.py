"""Fits the ranking by pivots, and the judge's confidence with them, to labelled outputs.

    python -m studies.ready_multilingual.confidence runs/fit [--model=DIR] [--write]

Each file of `labelled/` is named for the language of its outputs.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pg_jax import methods, ready
from pg_jax.cli.job_flags import keep_compiled_programs
from pg_jax.decoding.generator import Generator
from pg_jax.evaluation.tables import table
from pg_jax.judge import confidence
from pg_jax.judge.judge import MULTILINGUAL
from pg_jax.nn import quantization
from pg_jax.paraphrasing.drawing import Drawer
from pg_jax.paraphrasing.options import Options
from pg_jax.paraphrasing.paraphraser import Paraphraser
from pg_jax.paraphrasing.pivots import Pivots
from pg_jax.saved.model import open_model
from studies import confidence as fitting
from studies.labels import Labelled, read

LABELLED = Path(__file__).with_name("labelled")
_PENALTY = 5.0

Features = list[dict[str, float]]


def of_pivots(model: str, language: str, rows: list[Labelled]) -> Features:
    saved, params = open_model(model), Paraphraser.load(model).params
    tokenizer, limit = saved.tokenizer, saved.config.data.max_tokens
    generator = Generator(methods.build(saved.config, tokenizer), tokenizer, limit, shrinks=False)
    drawer = Drawer(generator, tokenizer, limit)
    options = Options(lang=language).with_defaults(saved.config.decode, tokenizer.languages)
    texts = list(dict.fromkeys(row.source for row in rows))
    sources = [drawer.source(text, tokenizer.encode([text])[0], options) for text in texts]
    pivots = Pivots(generator, drawer, tokenizer, params, options, sources)
    return pivots.features([(row.source, row.output) for row in rows])


def of_judge(rows: list[Labelled], cache: Path) -> Features:
    precision = quantization.choose_precision("auto", quantization.LARGE)
    return [
        confidence.of_judge(*both) for both in fitting.chances(rows, MULTILINGUAL, precision, cache)
    ]


def fitted(
    rows: list[Labelled], found: Features, wanted: Sequence[bool]
) -> tuple[dict[str, object], np.ndarray]:
    """An entry for the package's file, and each row's chance by a fit that did not see it."""
    names, wanted_N = list(found[0]), np.array(wanted)
    x_NxF = np.array([[own[name] for name in names] for own in found])
    fold_N = fitting.folds([row.source for row in rows])
    chances_N = fitting.held_out(x_NxF, wanted_N, fold_N, names, _PENALTY)
    facts = {"outputs": len(rows), "held_out_area": fitting.area_under_curve(chances_N, wanted_N)}
    return fitting.fit(x_NxF, wanted_N, names, _PENALTY)._asdict() | facts, chances_N


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="keeps the judge's slow answers")
    parser.add_argument("--model", default=ready.MULTILINGUAL, help="gives the pivots' features")
    parser.add_argument("--write", action="store_true", help="put the weights into the package")
    flags = parser.parse_args()
    keep_compiled_programs()
    flags.folder.mkdir(parents=True, exist_ok=True)
    rows, pivots = [], []
    for file in sorted(LABELLED.glob("*.tsv")):
        rows += (own := read(file))
        pivots += of_pivots(flags.model, file.stem, own)
    judged = of_judge(rows, flags.folder / "chances.json")
    right = [row.right for row in rows]
    ranking, _ = fitted(rows, pivots, [row.label == "good" for row in rows])
    sureness, chances_N = fitted(rows, [a | b for a, b in zip(pivots, judged, strict=True)], right)
    entries = {
        "The judge alone, for right": fitted(rows, judged, right)[0],
        "Pivots alone, for right": fitted(rows, pivots, right)[0],
        "Both, for right": sureness,
        "Pivots alone, for good": ranking,
    }
    areas = [[name, f"{entry['held_out_area']:.3f}"] for name, entry in entries.items()]
    print(table([["Features", "Area under the curve"], *areas], markdown=True), end="\n\n")
    print(table(fitting.calibration(chances_N, np.array(right)), markdown=True))
    if flags.write:
        fits = json.loads(confidence.WEIGHTS_FILE.read_bytes())
        fits |= {confidence.PIVOTS: ranking, confidence.with_pivots(MULTILINGUAL): sureness}
        confidence.WEIGHTS_FILE.write_text(json.dumps(fits, indent=2) + "\n")


if __name__ == "__main__":
    main()
