"""Hands outputs to a reader, shuffled and unnamed, and counts the labels that come back."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from studies import labels

Answer = tuple[str, str]  # An input and its output, which is empty if it got none.
HEADER = "Good", "Trivial", "Bad", "None", "Good, of inputs", "Bad, of answers"


def labelled(answers: Iterable[Answer], folder: Path) -> dict[Answer, str] | None:
    """The labels in the folder's `labels.tsv`. If some are missing, it asks for those."""
    file, sheet = folder / "labels.tsv", folder / "to_read.tsv"
    rows = labels.read(file) if file.exists() else []
    known = {(row.source, row.output): row.label for row in rows}
    missing = sorted({answer for answer in answers if answer[1]} - known.keys())
    if not missing:
        sheet.unlink(missing_ok=True)
        return known
    random.Random(0).shuffle(missing)
    sheet.write_text("".join(f"{a}\t{b}\n" for a, b in missing), encoding="utf-8")
    print(f"Add good, trivial or bad to each line of {sheet}, append it to {file}, and run again.")
    return None


def cells(answers: Sequence[Answer], known: dict[Answer, str]) -> list[str]:
    counts = Counter(known[answer] if answer[1] else "none" for answer in answers)
    good = _share(counts["good"], len(answers))
    bad = _share(counts["bad"], len(answers) - counts["none"])
    return [*(str(counts[label]) for label in (*labels.LABELS, "none")), good, bad]


def _share(count: int, total: int) -> str:
    """With half of its 95% interval."""
    if not total:
        return "-"
    share = count / total
    return f"{share:.0%} ±{196 * math.sqrt(share * (1 - share) / total):.0f}"
