"""Seeks the best zero-shot recipe on validation sentences, and then tests the shipped two."""

from collections.abc import Mapping

from studies import curves, guo, reports
from studies.study import Study, System
from studies.zero_shot_scores import COLUMNS, LEGEND, cells, of_system, translation_bleu

DRAW = "--n=1", "--batch-size=128"
JUDGE = "cross-encoder/nli-MiniLM2-L6-H768"
FINAL = guo.DATA | {"data.languages": guo.PAPER_LANGUAGES}
TESTED = "small", "warm"
SOURCE_LOSS = {"loss.source_weight": 1}
SAMPLED = "--temperature=0.8", "--top-k=10", "--difference=0"
DECODINGS = {
    "greedy": ("--raw", "--temperature=0"),
    "raw": ("--raw", "--temperature=0.8"),
    "sampled": SAMPLED,
    "sampled_apart": ("--temperature=0.8", "--difference=0.3"),
    "cool_apart": ("--temperature=0.5", "--difference=0.3"),
    "beams": ("--beams=8", "--difference=0"),
    "beams_apart": ("--beams=8", "--difference=0.3"),
    "beams_far": ("--beams=8", "--difference=0.6"),
}


def trainings(study: Study) -> dict[str, System]:
    """The warm start takes about as long as the others, so it reads far less."""
    shared = guo.DATA | {"train.eval_sentences": 0}
    short = shared | {"train.steps": study.steps(800), "train.eval_every": study.steps(200)}
    visible = short | {"model.visible_source": True}
    four = visible | {"data.languages": guo.PAPER_LANGUAGES}
    warm = shared | {"train.steps": study.steps(180), "train.eval_every": study.steps(45)}
    warm |= {"data.validation": "few.tsv"}  # The whole file would take longer than the training.
    # Its vocabulary spells Russian and Chinese out nearly letter by letter.
    warm |= {"data.languages": "en,es,de,fr"}
    return {
        "six": System("Six languages", "lm:small", short),
        "source_loss": System("With a loss on the source", "lm:small", short | SOURCE_LOSS),
        "visible": System("With a visible source", "lm:small", visible),
        "four": System("A visible source, without de and fr", "lm:small", four),
        "warm": System("A warm start, without ru and zh", "lm:warm", warm),
    }


def sentences(study: Study, part: str, language: str, count: int) -> str:
    study.write_cases(
        name := f"{part}.{language}",
        [[text] for text in guo.everyday(study, part, language, count)],
    )
    return name


def paraphrased(study: Study, part: str, name: str, model: str, *flags: str) -> list[str]:
    language = part.rpartition(".")[2]
    study.draw(part, name, model, f"--lang={language}", *DRAW, *flags)
    return cells(of_system(study, part, name, language))


def late_fall(study: Study, model: str) -> str:
    return curves.late_fall_cell(curves.validation_loss(study.folder / model))


def compare_trainings(study: Study, part: str) -> str:
    rows = [["Training", "es-en BLEU", "Late fall", *COLUMNS.values()]]
    lines = (study.folder / "parts/validation.tsv").read_text(encoding="utf-8").split("\n")
    study.write("few.tsv", "\n".join(lines[:-1:30]))
    for name, system in trainings(study).items():
        study.train(name, system.config, system.keys)
        bleu = translation_bleu(study, "validation", name, "es", "en")
        scores = paraphrased(study, part, name, name, *SAMPLED)
        rows.append([system.title, bleu, late_fall(study, name), *scores])
    return reports.section("Training, on validation sentences", rows, 1, LEGEND)


def compare_decodings(study: Study, part: str, keys: Mapping[str, object]) -> str:
    rows = [["Decoding", *COLUMNS.values()]]
    for name, flags in DECODINGS.items():
        rows.append([" ".join(flags), *paraphrased(study, part, name, "small", *flags)])
    study.train("judged", "lm:small", {**keys, "decode.judge": JUDGE}, after="small")
    rows.append(["The defaults, with a judge", *paraphrased(study, part, "judged", "judged")])
    return reports.section("Decoding, on validation sentences", rows, names=1)


def test(study: Study) -> str:
    """The warm start is slow on a CPU, so the sentences are few."""
    rows, samples = [["Sentences", "Model", *COLUMNS.values()]], [["Input", *TESTED]]
    for language, (count, shown) in {"en": (400, 12), "es": (200, 6)}.items():
        part = sentences(study, "test", language, count)
        inputs = study.inputs(part)
        for model in TESTED:
            scores = paraphrased(study, part, model, model)
            rows.append([f"{len(inputs):,} {language}", model, *scores])
        outputs = [map("".join, study.outputs(part, model)) for model in TESTED]
        samples += list(map(list, zip(inputs, *outputs, strict=True)))[:shown]
    directions = [("es", "en"), ("ru", "en"), ("zh", "en"), ("en", "es")]
    bleus = [f"{a}-{b} {translation_bleu(study, 'test', 'small', a, b)}" for a, b in directions]
    about = f"small translates at BLEU {', '.join(bleus)}. Late fall: {late_fall(study, 'small')}."
    sections = reports.section("Test", rows, 2, about), reports.section("Samples", samples, 3)
    return "\n\n".join(sections)


def run(study: Study) -> None:
    guo.split(study)
    tuning = sentences(study, "validation", "en", 400)
    sections = [compare_trainings(study, tuning)]
    keys = FINAL | {"train.steps": study.steps(4800), "train.eval_every": study.steps(1000)}
    study.train("small", "lm:small", keys)
    sections += [compare_decodings(study, tuning, keys), test(study)]
    study.write("tables.md", "\n\n".join(sections))
    print(study.folder / "tables.md")


def main() -> None:
    for study in Study.for_each_seed(__doc__, guo.FILES):
        run(study)


if __name__ == "__main__":
    main()
