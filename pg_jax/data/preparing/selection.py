"""Chooses what to train and validate on, from digests alone."""

import functools
from collections.abc import Sequence

import numpy as np

from pg_jax.data.examples import Example, digest
from pg_jax.data.filters import FAULTS
from pg_jax.data.ordering import scramble
from pg_jax.data.preparing.corpus import Corpus
from pg_jax.data.store import Kind, Rows

MAX_HELD_OUT_SHARE = 0.05
MAX_VALIDATION_PAIRS = 100_000  # Every evaluation passes over all of them.


def drop_repeats_and_faults(corpus: Corpus) -> None:
    """Of equal examples, the first stays. This takes 8 bytes of memory for each."""
    everything = np.empty(len(corpus.keep), np.uint64)
    identify = functools.partial(identities, corpus.kinds)
    for rows, exact_Nx2, kind_N in corpus.kept("exact", "kind"):
        everything[rows] = identify(exact_Nx2, kind_N)
    everything.sort()
    repeated = np.unique(everything[1:][everything[1:] == everything[:-1]])
    seen = np.zeros(len(repeated), bool)
    del everything

    def is_repeat(exact_Nx2: np.ndarray, kind_N: np.ndarray) -> np.ndarray:
        own = identify(exact_Nx2, kind_N)
        repeats = among(own, repeated)
        places, first = np.unique(np.searchsorted(repeated, own[repeats]), return_index=True)
        repeats[np.flatnonzero(repeats)[first[~seen[places]]]] = False
        seen[places] = True
        return repeats

    corpus.drop("that are repeats", is_repeat, "exact", "kind")
    for number, fault in enumerate(FAULTS):
        if fault:
            corpus.drop(fault, functools.partial(np.equal, number), "fault")


def identities(kinds: list[Kind], exact_Nx2: np.ndarray, kind_N: np.ndarray) -> np.ndarray:
    of_kind = np.array([digest("\t".join(kind)) for kind in kinds], np.uint64)
    return scramble(scramble(scramble(exact_Nx2[:, 0]) + exact_Nx2[:, 1]) + of_kind[kind_N])


def among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """`np.isin`, without sorting `ordered` again at every call."""
    if not len(ordered):
        return np.zeros(values.shape, bool)
    return ordered[np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)] == values


def choose_validation(corpus: Corpus, count: int) -> list[Example]:
    """About `count` examples: all those of the sentences, or images, with the lowest digests.

    The choice ignores the seed and the order of rows, so runs on one corpus share their split.
    """
    count = min(count, int(corpus.keep.sum() * MAX_HELD_OUT_SHARE))
    if not count:
        return []
    last, examples = _nth_lowest_rank(corpus, count), list[Example]()
    for rows, kind_N, folded_Nx2, image_N in corpus.kept("kind", "folded", "image"):
        chosen = _ranks(folded_Nx2, image_N) <= last
        examples += corpus.examples(Rows(2 * rows[chosen, None] + [0, 1], kind_N[chosen]))
    return examples


def drop_held_out(corpus: Corpus, held_out: Sequence[Corpus]) -> None:
    """Drops whatever shares a sentence or an image with the held-out examples."""
    sentences, images = _digests(held_out, "folded"), _digests(held_out, "image")

    def leaks(folded_Nx2: np.ndarray, image_N: np.ndarray) -> np.ndarray:
        return among(folded_Nx2, sentences).any(axis=1) | among(image_N, images)

    corpus.drop("with a held-out sentence or image", leaks, "folded", "image")


def limit_validation(corpus: Corpus, holdout: int) -> None:
    """Of too many examples, keeps those of the sentences, or images, with the lowest digests."""
    if corpus.keep.sum() > (limit := max(holdout, MAX_VALIDATION_PAIRS)):
        last = _nth_lowest_rank(corpus, limit)
        reason = f"beyond {limit:,}; a higher config.data.holdout keeps more"
        corpus.drop(reason, lambda *columns: _ranks(*columns) > last, "folded", "image")


def drop_other_languages(corpus: Corpus, languages: set[str]) -> None:
    wanted = np.array([languages.issuperset(kind.direction) for kind in corpus.kinds], bool)
    corpus.drop("in other languages", lambda kind_N: ~wanted[kind_N], "kind")
    corpus.joined = Rows(*(column[wanted[corpus.joined.kind_N]] for column in corpus.joined))


def _digests(corpora: Sequence[Corpus], column: str) -> np.ndarray:
    """Sorted, and without the 0 that stands for no source or no image."""
    found = [digests.ravel() for corpus in corpora for _, digests in corpus.kept(column)]
    return np.setdiff1d(np.concatenate([np.zeros(0, np.uint64), *found]), np.uint64(0))


def _nth_lowest_rank(corpus: Corpus, n: int) -> np.uint64:
    lowest = np.zeros(0, np.uint64)
    for _, folded_Nx2, image_N in corpus.kept("folded", "image"):
        lowest = np.sort(np.concatenate([lowest, _ranks(folded_Nx2, image_N)]))[:n]
    return lowest[-1]


def _ranks(folded_Nx2: np.ndarray, image_N: np.ndarray) -> np.ndarray:
    source_N, target_N = folded_Nx2.T
    by_sentence = np.where(source_N, np.minimum(source_N, target_N), target_N)
    return np.where(image_N, scramble(image_N), by_sentence)
