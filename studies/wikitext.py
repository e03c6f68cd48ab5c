"""WikiText-2 as plain clauses: it comes tokenised, in sentences too long for a small run."""

import re
from collections.abc import Iterable, Iterator

FILE = "wikitext2/train.txt.gz"
_LEAST_WORDS = 3


def clauses(lines: Iterable[str]) -> Iterator[str]:
    """Leaves out headings, and clauses with an unknown word, a bracket or a quotation mark."""
    for line in lines:
        if line.strip().startswith("="):
            continue
        for clause in re.split(r"(?<= [,.;:?!]) ", line.strip()):
            clause = re.sub(r" (?=[,.;:?!%]|'\w)", "", re.sub(r" @(.)@ ", r"\1", clause))
            if len(clause.split()) >= _LEAST_WORDS and not re.search(r'[<()\[\]"]', clause):
                yield clause
