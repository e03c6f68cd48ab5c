"""Trains `ready:multilingual` and has its outputs read, beside those of two zero-shot runs."""

from studies import guo, reading, reports
from studies.study import Study

SENTENCES = 200
TESTED = {"multilingual": guo.LANGUAGES, "zero-shot": ("en",), "warm": ("en",)}
_WARM: dict[str, object] = {
    "data.validation": "fewer.tsv",
    "train.eval_every": 200,
    "train.sample_sentences": 0,
    "decode.beams": 8,
    "decode.difference": 0.1,
    "decode.judge": "ready:judge",
}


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
    run("zero-shot", "lm:multilingual", 10_000, {})
    if not (study.folder / "mined.tsv").exists():
        study.pg_jax("data", "mine", translations, "--output=mined.tsv", "--swap-phrases")
    with_mined = f"{translations},mined.tsv"
    run("mined", "lm:mined", 800, {"data.train": with_mined, "train.init_from": "zero-shot"})
    if not (study.folder / "multilingual/model.json").exists():
        study.pg_jax("export", "--model=mined", "--output=multilingual", "--dtype=bfloat16")


def answers(study: Study, model: str, language: str) -> list[reading.Answer]:
    inputs = guo.everyday(study, "test", language, SENTENCES)
    study.write_cases(part := f"test.{language}", [[text] for text in inputs])
    study.draw(part, model, model, f"--lang={language}", "--n=1")
    return list(zip(inputs, study.first_outputs(part, model), strict=True))


def translation_bleu(study: Study, source: str, target: str) -> list[str]:
    cases = guo.translations(study, "test", source, target)[::4]
    study.write_cases(part := f"test.{source}-{target}", cases)
    flags = f"--lang={source}", f"--to={target}", "--n=1", "--raw", "--beams=4"
    study.draw(part, "multilingual", "multilingual", *flags)
    report = study.score(part, ["multilingual"], f"--lang={target}")
    return [part[5:], str(len(cases)), *reports.cells(report, ("multilingual", "first"), ["bleu"])]


def main() -> None:
    for study in Study.for_each_seed(__doc__, guo.FILES):
        train(study)
        found = {(m, lang): answers(study, m, lang) for m in TESTED for lang in TESTED[m]}
        bleus = [translation_bleu(study, *way) for way in (("es", "en"), ("en", "es"))]
        sections = [reports.section("Translation", [["Direction", "Sentences", "BLEU"], *bleus], 1)]
        if known := reading.labelled((a for own in found.values() for a in own), study.folder):
            rows = [[*names, *reading.cells(own, known)] for names, own in found.items()]
            header = ["Run", "Language", *reading.HEADER]
            sections.append(reports.section("Read", [header, *rows], 2))
        study.write("tables.md", "\n\n".join(sections))
        print(study.folder / "tables.md")


if __name__ == "__main__":
    main()
