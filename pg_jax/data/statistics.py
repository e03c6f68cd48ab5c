"""What `pg-jax data stats` counts, in one pass."""

import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from pg_jax.data.examples import MAX_LABELS, Example, digest
from pg_jax.text.folding import fold

_PERCENTILES = {"min": 0, "median": 50, "p95": 95, "max": 100}


def count(examples: Iterable[Example]) -> dict[str, Any]:
    pairs, labels, identical, digests = Counter[str](), Counter[str](), 0, array.array("Q")
    lengths: dict[str, dict[str, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for source, target, source_lang, target_lang, label, _, _ in examples:
        pairs[f"{source_lang}-{target_lang}" if source else target_lang] += 1
        labels[label] += bool(source)
        identical += fold(source) == fold(target)
        digests.append(digest("\t".join((source, target, source_lang, target_lang, label))))
        for text, language in ((source, source_lang), (target, target_lang)):
            if text:
                lengths[language]["words"][text.count(" ") + 1] += 1
                lengths[language]["characters"][len(text)] += 1
    return {
        "examples": len(digests),
        "languages": dict(pairs.most_common()),
        "labels": dict((+labels).most_common()),
        "lengths": {
            language: {unit: _percentiles(counts) for unit, counts in lengths[language].items()}
            for language in sorted(lengths)
        },
        "duplicates": len(digests) - len(np.unique(np.frombuffer(digests, np.uint64))),
        "identical_sides": identical,
    }


def as_text(facts: dict[str, Any]) -> str:
    lines = [f"{facts['examples']:>13,} examples"]
    lines += [f"{count:>13,} in {pair}" for pair, count in facts["languages"].items()]
    labels = list(facts["labels"].items())
    lines += [f"{n:>13,} labelled {label[:30]!r}" for label, n in labels[:MAX_LABELS]]
    if others := [n for _, n in labels[MAX_LABELS:]]:
        lines += [f"{sum(others):>13,} with {len(others):,} other labels"]
    lines += [f"{facts['duplicates']:>13,} duplicates of an earlier example"]
    lines += [f"{facts['identical_sides']:>13,} with identical sides"]
    lines += [f"{count:>13,} rows skipped, where {why}" for why, count in facts["skipped"].items()]
    lines += ["", f"{'length':17}" + "".join(f"{name:>8}" for name in _PERCENTILES)]
    for language, units in facts["lengths"].items():
        for unit, spread in units.items():
            lines.append(f"{language:4}{unit:13}" + "".join(f"{n:>8,}" for n in spread.values()))
    if (dropped := facts.get("config_drops")) is not None:
        lines += ["", "The config would leave out:" if dropped else "The config would keep all."]
        lines += [f"{count:>13,} {what}" for what, count in dropped.items()]
    return "\n".join(lines)


def _percentiles(counts: Counter[int]) -> dict[str, int]:
    lengths, weights = list(counts), list(counts.values())
    found = np.percentile(lengths, [*_PERCENTILES.values()], weights=weights, method="inverted_cdf")
    return dict(zip(_PERCENTILES, map(int, found), strict=True))
