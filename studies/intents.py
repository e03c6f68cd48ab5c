"""Does augmentation help an intent classifier and a slot tagger that have few examples?

It needs three packages that pg-jax does not: pip install nlpaug python-crfsuite scikit-learn
"""

import argparse
import csv
import gzip
import json
import random
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from studies import intent_learners, reports
from studies.intent_learners import Row
from studies.study import Study

FILES = {"snips": "intents/snips.{}.jsonl.gz", "banking77": "intents/banking77.{}.csv.gz"}
MEASURES = [
    ("SNIPS accuracy", "snips", intent_learners.accuracy),
    ("SNIPS slot F1", "snips", intent_learners.slot_f1),
    ("Banking77 accuracy", "banking77", intent_learners.accuracy),
]
SIZES, SEEDS = (5, 10), range(5)
BASELINE = "None"
_FIRST_MASK = 0xE000  # Private-use characters stand for slots while words are edited.
_MASK = "[\ue000-\ue0ff]"

Additions = Sequence[Sequence[Row]]  # For each row of a pool, the rows that are added to it.


def read(path: Path) -> list[Row]:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        if ".jsonl" in path.suffixes:
            return [json.loads(line) for line in file]
        rows = csv.DictReader(file)
        return [{"text": r["text"], "intent": r["category"], "entities": []} for r in rows]


def draw(rows: Sequence[Row], size: int, seed: object) -> list[int]:
    """The places of `size` rows of each intent. A larger size holds a smaller one's rows."""
    by_intent = defaultdict(list)
    for place, row in enumerate(rows):
        by_intent[row["intent"]].append(place)
    for intent, places in by_intent.items():
        random.Random(f"{seed} {intent}").shuffle(places)
    return [place for places in by_intent.values() for place in places[:size]]


def pool_and_test(data: Path, name: str, intents: int, size: int) -> tuple[list[Row], list[Row]]:
    train, test = (read(data / FILES[name].format(part)) for part in ("train", "test"))
    names = sorted({row["intent"] for row in train})
    random.Random(0).shuffle(names)
    chosen, tested = set(names[:intents]), {row["text"].casefold() for row in test}
    train = [r for r in train if r["intent"] in chosen and r["text"].casefold() not in tested]
    pool = [train[place] for place in draw(train, size, "pool")]
    return pool, [row for row in test if row["intent"] in chosen]


def word_edits(pool: Sequence[Row], n: int) -> Additions:
    """nlpaug swaps or deletes words, in turn, at its default rate."""
    from nlpaug.augmenter.word import RandomWordAug

    random.seed(0)
    np.random.seed(0)
    how = {"tokenizer": str.split, "reverse_tokenizer": " ".join, "stopwords_regex": f".*{_MASK}"}
    editors = [RandomWordAug(action, **how).augment for action in ("swap", "delete")]
    return [[around_slots(row, editors[i % 2]) for i in range(n)] for row in pool]


def around_slots(row: Row, edit: Callable[[str], list[str]]) -> Row:
    """Edits the row with each slot as one word, so that its annotations stay right."""
    text, slots = row["text"], sorted(row["entities"], key=lambda slot: slot["start"])
    masked = text
    for i, slot in reversed(list(enumerate(slots))):
        masked = masked[: slot["start"]] + chr(_FIRST_MASK + i) + masked[slot["end"] :]
    new, entities = "", []
    for piece in re.split(f"({_MASK})", edit(masked)[0]):
        if re.fullmatch(_MASK, piece):
            slot = slots[ord(piece) - _FIRST_MASK]
            piece = text[slot["start"] : slot["end"]]
            entities.append(slot | {"start": len(new), "end": len(new) + len(piece)})
        new += piece
    return row | {"text": new, "entities": entities}


def paraphrases(study: Study, name: str, pool: Sequence[Row], model: Path, n: int) -> Additions:
    source, output = f"{name}.pool.jsonl", f"{name}.augmented.jsonl"
    study.write(source, "\n".join(map(json.dumps, pool)))
    study.pg_jax(
        "augment", source, f"--model={model}", f"--n={n}", f"--output={output}", "--resume"
    )
    added: list[list[Row]] = [[] for _ in pool]
    with (study.folder / output).open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            if row["paraphrase_rank"]:
                added[row["source_row"] - 1].append(row)
    return added


def aligned_slots(pool: Sequence[Row], added: Additions) -> tuple[int, int]:
    """How many of the slots that the added rows should have point at their values, of how many."""

    def values(row: Row) -> Counter[tuple[str, str]]:
        slots = intent_learners.slots(row)
        return Counter((row["text"][start:end], label) for start, end, label in slots)

    pairs = [
        (values(row), values(new)) for row, own in zip(pool, added, strict=True) for new in own
    ]
    return sum((a & b).total() for a, b in pairs), sum((a | b).total() for a, b in pairs)


def training_rows(pool: Sequence[Row], added: Additions, size: int, seed: int) -> list[Row]:
    return [row for place in draw(pool, size, seed) for row in (pool[place], *added[place])]


def cell(scores: Sequence[float], baseline: Sequence[float]) -> str:
    text = f"{statistics.mean(scores):.1f} ±{statistics.stdev(scores):.1f}"
    if scores is baseline:
        return text
    gains = [ours - theirs for ours, theirs in zip(scores, baseline, strict=True)]
    return f"{text} ({statistics.mean(gains):+.1f} ±{statistics.stdev(gains):.1f})"


def score_rows(
    data: Mapping[str, Any], arms: Mapping[str, Mapping[str, Additions]]
) -> list[list[str]]:
    rows = [["Examples an intent", "Augmentation", *(title for title, _, _ in MEASURES)]]
    for size in SIZES:
        scores: dict[str, list[list[float]]] = defaultdict(list)
        for arm, added in arms.items():
            for _, name, measure in MEASURES:
                pool, test = data[name]
                drawn = (training_rows(pool, added[name], size, seed) for seed in SEEDS)
                scores[arm].append([measure(train, test) for train in drawn])
            rows.append([str(size), arm, *map(cell, scores[arm], scores[BASELINE])])
    return rows


def yield_rows(
    data: Mapping[str, Any], arms: Mapping[str, Mapping[str, Additions]]
) -> list[list[str]]:
    rows = [["Augmentation", "Data", "Pool", "Rows that gained any", "Rows added", "Slots aligned"]]
    for arm in list(arms)[1:]:
        for name, added in arms[arm].items():
            right, slots = aligned_slots(data[name][0], added)
            counts = len(added), sum(map(bool, added)), sum(map(len, added))
            share = f"{right:,} of {slots:,} ({right / slots:.1%})" if slots else "-"
            rows.append([arm, name, *map(str, counts), share])
    return rows


def flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    needs = [file.format(part) for file in FILES.values() for part in ("train", "test")]
    add = parser.add_argument
    add("data", type=Path, help=f"a folder with {', '.join(needs)}")
    add("folder", type=Path, help="for the paraphrases and the tables")
    add("--model", type=Path, help="without one, only the other three arms are run")
    add("--n", type=int, default=3, help="rows to add to each example (default: 3)")
    add("--pool", type=int, default=15, help="rows an intent that seeds draw from (default: 15)")
    add("--banking-intents", type=int, default=20, help="how many of the 77 (default: 20)")
    given = parser.parse_args()
    if missing := [name for name in needs if not (given.data / name).is_file()]:
        parser.error(f"{given.data} lacks {', '.join(missing)}.")
    if given.pool <= max(SIZES) or given.n < 1 or not 2 <= given.banking_intents <= 77:
        parser.error(
            f"Give --pool above {max(SIZES)}, --n above 0, and --banking-intents from 2 to 77."
        )
    return given


def main() -> None:
    given = flags()
    given.folder.mkdir(parents=True, exist_ok=True)
    study, n = Study(given.data.resolve(), given.folder.resolve()), given.n
    intents = {"snips": 7, "banking77": given.banking_intents}
    data = {name: pool_and_test(study.data, name, intents[name], given.pool) for name in FILES}
    pools = {name: pool for name, (pool, _) in data.items()}
    arms: dict[str, dict[str, Additions]] = {
        BASELINE: {name: [[] for _ in pool] for name, pool in pools.items()},
        "Repeated rows": {name: [[row] * n for row in pool] for name, pool in pools.items()},
        "nlpaug": {name: word_edits(pool, n) for name, pool in pools.items()},
    }
    if given.model:
        model = given.model.resolve()
        arms["pg-jax"] = {name: paraphrases(study, name, pools[name], model, n) for name in pools}
        # Repeats alone help the tagger, so this arm adds as many rows as the others do.
        arms["pg-jax, filled with repeats"] = {
            name: [[*new, *[row] * n][:n] for row, new in zip(pools[name], added, strict=True)]
            for name, added in arms["pg-jax"].items()
        }
    legend = (
        f"Mean ± standard deviation over {len(SEEDS)} seeds, and in brackets the same for the gain "
        f"over no augmentation. Seeds draw from one pool of {given.pool} rows an intent, so the "
        "spreads are smaller than fresh draws would give. "
        f"Banking77 has {given.banking_intents} of its intents. Each example gains up to {n} rows. "
        "nlpaug swaps and deletes words, with each slot kept whole."
    )
    text = "\n\n".join(
        [
            reports.section("Scores on the test splits", score_rows(data, arms), 2, legend),
            reports.section("What was added", yield_rows(data, arms), 2),
        ]
    )
    study.write("results.md", text)
    print(text)


if __name__ == "__main__":
    main()
