"""Guo et al.'s Figure 3 and Table 2, their language embeddings, and time against a round trip."""

import gzip
import json
import statistics
import time
from collections.abc import Iterable, Iterator, Mapping

from pg_jax import Paraphraser
from pg_jax.evaluation.systems import COPY
from pg_jax.saved.workdir import Workdir
from pg_jax.text import sentences
from pg_jax.text.folding import fold
from studies import budget, curves, guo, reports, wikitext
from studies.an_and_liu import VECTORS
from studies.study import Study, System
from studies.zero_shot_scores import (
    COLUMNS,
    LEGEND,
    cells,
    of_system,
    other_script,
    translation_bleu,
)

MAX_TOKENS = 16
RIVALS = "multilingual", "bilingual", "round_trip"
QUIET_RIVALS = tuple(f"{name}_quiet" for name in RIVALS)
VARIANTS = "at_softmax", "no_embeddings", "bilingual_paper"
DRAW = "--raw", "--batch-size=256"
TOP_3 = "--top-k=3", "--temperature=1"
# Table 2's rows, with its figures without and with pre-training: bilingual, then multilingual.
FLUENCY = {
    "greedy": (("--temperature=0",), "-0.1484 / -0.1472", "-0.1428 / -0.1427"),
    "top_3": (TOP_3, "-0.1502 / -0.1487", "-0.1448 / -0.1425"),
    "top_3_hot": (("--top-k=3", "--temperature=1.5"), "-0.1506 / -0.1461", "-0.1425 / -0.1420"),
}


def systems(study: Study) -> dict[str, System]:
    """Half of `lm:small`'s weights, and fewer tokens, as there are twelve runs."""
    shared = guo.DATA | {"data.store": "store", "data.max_tokens": MAX_TOKENS}
    shared |= {"tokenizer.vocab_size": 4096}
    shared |= {"model.width": 128, "model.inner_width": 352, "train.real_token_share": 0.7}
    shared |= {"train.steps": study.steps(1200), "train.eval_every": study.steps(150)}
    shared |= {"train.eval_sentences": 0, "noise.deletion": 0.01, "noise.reordering": 0.01}
    shared |= {"train.batch_tokens": 2048, "decode.beams": 0}
    quiet = {"noise.deletion": 0, "noise.reordering": 0}
    pretrained = {"train.monolingual_steps": study.steps(200)}
    # The text also shapes the vocabulary, so each control for pre-training is given it too.
    text, softmax = {"data.monolingual": "wiki.txt"}, {"model.language_at_input": False}
    multilingual = shared | text | {"data.languages": guo.PAPER_LANGUAGES}
    bilingual = shared | {"data.languages": "en,zh"}
    return {
        "multilingual": System("Multilingual", "lm:small", multilingual),
        "bilingual": System("Bilingual", "lm:small", bilingual),
        "round_trip": System("Round trip", "nmt:small", bilingual),
        "multilingual_quiet": System("Multilingual, no noise", "lm:small", multilingual | quiet),
        "bilingual_quiet": System("Bilingual, no noise", "lm:small", bilingual | quiet),
        "round_trip_quiet": System("Round trip, no noise", "nmt:small", bilingual | quiet),
        "multilingual_wiki": System(
            "Multilingual, pre-trained", "lm:small", multilingual | pretrained
        ),
        "bilingual_control": System("Bilingual, its control", "lm:small", bilingual | text),
        "bilingual_wiki": System(
            "Bilingual, pre-trained", "lm:small", bilingual | text | pretrained
        ),
        "at_softmax": System("Embeddings at the softmax only", "lm:small", multilingual | softmax),
        "no_embeddings": System(
            "No embeddings", "lm:small", multilingual | softmax | {"model.language_width": 0}
        ),
        "bilingual_paper": System(
            "Bilingual, the paper's way",
            "lm:small",
            bilingual | softmax | {"loss.source_weight": 1},
        ),
    }


def write_texts(study: Study) -> None:
    with gzip.open(study.data / wikitext.FILE, "rt", encoding="utf-8") as lines:
        study.write("wiki.txt", "\n".join(wikitext.clauses(lines)))
    english = list(guo.sides(study, "train", "en"))
    trained = {fold(text) for text, _, lang in english if lang in guo.PAPER_LANGUAGES.split(",")}
    unread = {text for text, *_ in english if fold(text) not in trained}
    study.write("fluency.txt", "\n".join(sorted(unread)))


def write_inputs(study: Study, names: Iterable[str]) -> None:
    """A sentence too long for a model would come back as it is, and so score as fully relevant."""
    texts = guo.everyday(study, "test", "en", 1000, most=7)
    # A text is held out whole, so one of its two sentences may still be in a training pair.
    texts = [text for text in texts if len(sentences.split(text, "en")) == 1]
    for name in names:
        lengths = map(len, Workdir(study.folder / name).tokenizer().encode(texts))
        texts = [text for text, length in zip(texts, lengths, strict=True) if length <= MAX_TOKENS]
    study.write_cases("test", [[text] for text in texts[:500]])


def figure_3(study: Study, table: Mapping[str, System]) -> str:
    names = RIVALS + QUIET_RIVALS
    if not (found := study.folder / "figure-3/sweep.json").exists():
        models = [flag for n in names for flag in (f"--model={n}", f"--label={table[n].title}")]
        flags = "--data=test.txt", "--limit=200", "--top-k=3", "--temperatures=0.25,0.5,1,2"
        scoring = f"--vectors={study.data / VECTORS}", "--encoder", "--output=figure-3"
        study.pg_jax("sweep", *models, *flags, *scoring, "--batch-size=256")
    report = json.loads(found.read_text(encoding="utf-8"))
    measures = "vector_extrema", "meaning", "distinct_2", "inverse_self_bleu"
    rates = "copy_rate", "wrong_language_rate"
    rows = [["System", *reports.titles(measures + rates)]]
    for name in names:
        row = f"{name} at 1.0", "mean"
        scores = reports.cells(report, row, measures, digits=3) + reports.cells(report, row, rates)
        rows.append([table[name].title, *scores])
    return reports.section("Figure 3 at temperature 1", rows, names=1)


def table_2(study: Study) -> str:
    runs = {
        "Bilingual": ("bilingual_control", "bilingual_wiki"),
        "Multilingual": ("multilingual", "multilingual_wiki"),
    }
    pairs = [(model, way) for model in runs for way in FLUENCY]
    drawn = {f"{run}.{way}": (run, way) for model, way in pairs for run in runs[model]}
    for name, (model, way) in drawn.items():
        study.draw("test", name, model, "--n=1", *DRAW, *FLUENCY[way][0])
    report = study.score("test", list(drawn), "--fluency=fluency.txt")
    rows = [
        ["Model", "Decoding", "From nothing", "Pre-trained", "Gain", "Other script %", "Published"]
    ]
    for model, way in pairs:
        plain, wiki = ((f"{run}.{way}", "first") for run in runs[model])
        scores = [reports.cells(report, row, ["fluency"], digits=3)[0] for row in (plain, wiki)]
        gain = reports.difference(report, wiki, plain, "fluency", digits=3)
        flags, *published = FLUENCY[way]
        mixed = " / ".join(other_script(study.first_outputs("test", n)) for n, _ in (plain, wiki))
        theirs = published[model == "Multilingual"]
        rows.append([model, " ".join(flags), *scores, gain, mixed, theirs])
    (own,) = reports.cells(report, (COPY, "first"), ["fluency"], digits=3)
    return reports.section("Table 2", rows, 2, f"The inputs score {own}.")


def embeddings(study: Study, table: Mapping[str, System]) -> str:
    names = "multilingual", *VARIANTS, "bilingual", "round_trip"
    drawn = {f"{name}.top_3": table[name].title for name in names}
    for name in names:
        study.draw("test", f"{name}.top_3", name, "--n=1", *DRAW, *TOP_3)
    # If this row does well, the bilingual model can read and write, and only the one step fails.
    study.draw("test", "via", "bilingual", "--n=1", "--via=zh", *DRAW, *TOP_3)
    rows = [["System", "Other script %", *COLUMNS.values()]]
    for name, title in (drawn | {"via": "Bilingual, via zh"}).items():
        mixed = other_script(study.first_outputs("test", name))
        rows.append([title, mixed, *cells(of_system(study, "test", name, "en"))])
    return reports.section("Language embeddings", rows, 1, LEGEND)


def speed(study: Study) -> str:
    """Greedy and warm. The systems take turns, so that a busy moment touches them alike."""
    lm, trip = (Paraphraser.load(study.folder / name) for name in ("multilingual", "round_trip"))
    ways = {"Multilingual": (lm, None), "Round trip": (trip, "zh")}
    ways["Multilingual, via zh"] = lm, "zh"
    inputs, seconds, words = study.inputs("test"), {name: list[float]() for name in ways}, {}
    for _ in range(6):
        for name, (model, via) in ways.items():
            start = time.perf_counter()
            found = model.paraphrase(inputs, n=1, raw=True, temperature=0, via=via, batch_size=64)
            seconds[name].append(time.perf_counter() - start)
            words[name] = statistics.mean(len("".join(own).split()) for own in found)
    rows = [["System", "Words an output", "Milliseconds a line", "Against the first"]]
    for name, own in seconds.items():
        ratios = sorted(a / b for a, b in zip(own[1:], seconds["Multilingual"][1:], strict=True))
        each = 1000 * statistics.median(own[1:]) / len(inputs)
        ratio = f"{ratios[2]:.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        rows.append([name, f"{words[name]:.1f}", f"{each:.2f}", ratio])
    return reports.section("Time, as the median and range of 5 rounds", rows, names=1)


def budgets(study: Study, table: Mapping[str, System]) -> str:
    found = {}
    for name, system in table.items():
        start = Workdir(study.folder / name).config().train.get("monolingual_steps", 0)
        found[system.title] = curves.after(curves.validation_loss(study.folder / name), start)
    curves.plot(found, study.folder / "curves.png")
    rows = [["System", "Weights", "Pairs read", "Last loss", "Late fall", "zh-en BLEU"]]
    for name, (title, curve) in zip(table, found.items(), strict=True):
        bleu = translation_bleu(study, "validation", name, "zh", "en") if name in RIVALS else ""
        loss = f"{curve[max(curve)]:.3f}", curves.late_fall_cell(curve)
        rows.append([title, *budget.weights_and_pairs(study.folder / name), *loss, bleu])
    return reports.section("Budgets, and scores on validation pairs", rows, names=1)


def each_table(study: Study, table: Mapping[str, System]) -> Iterator[str]:
    """Trains a model only when a table needs it, so that a study cut short has some tables."""

    def train(*names: str) -> None:
        for name in names:
            study.train(name, table[name].config, table[name].keys)

    train(*RIVALS, "bilingual_control")  # Between them, every vocabulary of the study.
    write_inputs(study, [*RIVALS, "bilingual_control"])
    yield speed(study)
    train(*QUIET_RIVALS)
    yield figure_3(study, table)
    train(*VARIANTS)
    yield embeddings(study, table)
    train("multilingual_wiki", "bilingual_wiki")
    yield table_2(study)
    yield budgets(study, table)


def run(study: Study) -> None:
    guo.split(study)
    write_texts(study)
    sections = []
    for section in each_table(study, systems(study)):
        sections.append(section)
        study.write("tables.md", "\n\n".join(sections))
    print(study.folder / "tables.md", study.folder / "figure-3/sweep.png", sep="\n")


def main() -> None:
    for study in Study.for_each_seed(__doc__, [*guo.FILES, wikitext.FILE, VECTORS]):
        run(study)


if __name__ == "__main__":
    main()
