"""Trains `ready:multilingual` and has its outputs read, beside those of two zero-shot runs."""

import itertools

from studies import guo, reading, reports
from studies.study import Study

SENTENCES = 200
# The languages and the least confidences that each run is tested with. None is the default.
TESTED: dict[str, list[tuple[str, float | None]]] = {
    "swapped": list(itertools.product(guo.LANGUAGES, (0.5, 0))),
    "zero-shot": [("en", 0.5), ("en", 0)],
    "warm": [("en", None), ("en", 0)],
}
_MOSTLY_PARAPHRASES: dict[str, object] = {
    "train.paraphrase_share": 0.8,
    "train.real_token_share": 0.85,
    "optimizer.learning_rate": 2e-3,
}
_WARM: dict[str, object] = {
    "data.validation": "fewer.tsv",
    "train.eval_every": 200,
    "train.sample_sentences": 0,
    "decode.beams": 8,
    "decode.difference": 0.1,
    "decode.judge": "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
}
_LATER_STAGES: list[tuple[str, str, int, list[str], dict[str, object]]] = [
    ("mined", "zero-shot", 2000, [], {}),
    ("swapped", "mined", 900, ["--swap-phrases"], _MOSTLY_PARAPHRASES),
]


def train(study: Study) -> None:
    parts = guo.split(study)
    lines = (parts / "validation.tsv").read_text(encoding="utf-8").split("\n")[:-1]
    # A pass over the whole file would take as long as many steps.
    study.write("few.tsv", "\n".join(lines[::12]))
    translations = parts / "train.tsv"

    def run(name: str, config: str, steps: int, keys: dict[str, object]) -> None:
        data = {"data.train": translations, "data.validation": "few.tsv"}
        study.train(name, config, data | {"train.steps": study.steps(steps)} | keys)

    study.write("fewer.tsv", "\n".join(lines[::120]))
    run("warm", "lm:warm", 400, _WARM)
    run("zero-shot", "lm:multilingual", 5200, {})
    for name, start, steps, flags, keys in _LATER_STAGES:
        if not (study.folder / f"{name}.tsv").exists():
            study.pg_jax("data", "mine", translations, f"--output={name}.tsv", *flags)
        pairs = {"data.train": f"{translations},{name}.tsv", "train.init_from": start}
        run(name, "lm:mined", steps, pairs | keys)
    if not (study.folder / "multilingual/model.json").exists():
        study.pg_jax("export", "--model=swapped", "--output=multilingual")


def answers(study: Study, model: str, language: str, least: float | None) -> list[reading.Answer]:
    inputs = guo.everyday(study, "test", language, SENTENCES)
    study.write_cases(part := f"test.{language}", [[text] for text in inputs])
    flags = [] if least is None else [f"--min-confidence={least}"]
    study.draw(part, name := f"{model}.{least}", model, f"--lang={language}", "--n=1", *flags)
    return list(zip(inputs, study.first_outputs(part, name), strict=True))


def translation_bleu(study: Study, source: str, target: str) -> list[str]:
    cases = guo.translations(study, "test", source, target)[::4]
    study.write_cases(part := f"test.{source}-{target}", cases)
    flags = f"--lang={source}", f"--to={target}", "--n=1", "--raw", "--beams=4"
    study.draw(part, "swapped", "swapped", *flags)
    report = study.score(part, ["swapped"], f"--lang={target}")
    return [part[5:], str(len(cases)), *reports.cells(report, ("swapped", "first"), ["bleu"])]


def main() -> None:
    for study in Study.for_each_seed(__doc__, guo.FILES):
        train(study)
        found = {
            (m, lang, str(least)): answers(study, m, lang, least)
            for m in TESTED
            for lang, least in TESTED[m]
        }
        bleus = [translation_bleu(study, *way) for way in (("es", "en"), ("en", "es"))]
        sections = [reports.section("Translation", [["Direction", "Sentences", "BLEU"], *bleus], 1)]
        if known := reading.labelled((a for own in found.values() for a in own), study.folder):
            rows = [[*names, *reading.cells(own, known)] for names, own in found.items()]
            sections.append(
                reports.section(
                    "Read", [["Run", "Language", "Confidence", *reading.HEADER], *rows], 3
                )
            )
        study.write("tables.md", "\n\n".join(sections))
        print(study.folder / "tables.md")


if __name__ == "__main__":
    main()
