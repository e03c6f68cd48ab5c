"""Preparation from start to end: read, select, learn a vocabulary, tokenise, store."""

import functools
import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from etils import epath

from pg_jax import storage
from pg_jax.config import Config, split_list
from pg_jax.data import readers, store
from pg_jax.data.examples import POSITIVE, Example
from pg_jax.data.filters import Filters
from pg_jax.data.formats import Reading
from pg_jax.data.formats.tables import write_row
from pg_jax.data.preparing import prepared, selection, shards, vocabulary, workers
from pg_jax.data.preparing.corpus import Corpus
from pg_jax.data.preparing.pivoting import join_on
from pg_jax.data.preparing.prepared import Recipe
from pg_jax.errors import UserError
from pg_jax.text import languages
from pg_jax.text.tokenizers import KINDS, Tokenizer

log = logging.getLogger(__name__)


def prepare(recipe: Recipe, into: prepared.Prepared, data_sha256: Mapping[str, str]) -> None:
    """Does nothing if the folder holds this data already, and goes on if it holds a part."""
    settings = recipe.settings()
    key = prepared.key_of(settings, data_sha256)
    scratch = into.folder / f"shards-{key}"
    if into.record().get("key") == key:
        log.info(f"Using the data prepared in {into.folder}.")
    else:
        into.mark_incomplete()
        _remove_shards(into.folder, but=scratch)
        if scratch.exists():
            log.info(f"Going on with the preparation in {into.folder}.")
        parts = _select(recipe.data, recipe.classes, scratch)
        left_out = _make(recipe, parts, into, scratch)
        facts = {"settings": settings, "files": recipe.files(), "data_sha256": data_sha256}
        into.write_record(
            key=key,
            time=time.time(),
            **facts,
            left_out=left_out,
            mined_only=parts["train"].mined_only,
        )
    _remove_shards(into.folder)


def _make(
    recipe: Recipe, parts: Mapping[str, Corpus], into: prepared.Prepared, scratch: epath.Path
) -> Counter[str]:
    """Returns what was left out, by reason."""
    training, validation = [parts["train"], parts["monolingual"]], parts["validation"]
    if not (saved := scratch / "tokenizer.model").exists():
        known = sorted({language for part in training for language in part.languages()})
        storage.write_whole(saved, vocabulary.learn(recipe, training, known).model)
    tokenizer = KINDS[recipe.tokenizer.kind](saved.read_bytes())
    storage.write_whole(into.tokenizer_file, tokenizer.model)

    left_out, limit = Counter[str](), recipe.data.max_tokens
    for name, corpus in parts.items():
        both_ways = recipe.data.both_directions and not name.startswith("monolingual")
        groups = _store(recipe, corpus, tokenizer, into.folder / name, both_ways)
        stored, given = sum(g.size for g in groups), corpus.counts().total() * (1 + both_ways)
        left_out += corpus.left_out
        if given:
            log.info(f"{name}: {stored:,} examples ({_count_by_kind(groups)}).")
        if given > stored:
            what = f"{corpus.noun} over config.data.max_tokens={limit}"
            left_out[what] = (given - stored) // (1 + both_ways)
            log.warning(f"Left out {left_out[what]:,} {what}.")
        if name == "train" and not stored:
            raise UserError(f"Every pair is over config.data.max_tokens={limit}. Raise it.")
        if name == "validation" and not stored:
            log.warning(
                "There are no validation pairs, so TensorBoard's samples are of training data."
            )
    held_out = (e for rows in validation.blocks() for e in validation.examples(rows))
    lines = (write_row(row[:5], "\t") for row in (Example._fields, *held_out))  # Up to the label.
    storage.write_whole(into.folder / "validation.tsv", "".join(lines).encode())
    return left_out


def _select(data: Config, classes: Sequence[str], scratch: epath.Path) -> dict[str, Corpus]:
    reading, filters = Reading.of(data), Filters(data.max_length_ratio, data.same_numbers)
    wanted = [languages.required(s, "config.data.languages") for s in split_list(data.languages)]
    pivot = data.pivot and languages.required(data.pivot, "config.data.pivot")
    read = functools.partial(readers.read, reading=reading, strict=True, classes=classes)
    given_pairs, given_validation = read(data.train), read(data.validation)
    given_text = read(data.monolingual, content="text")
    pairs = Corpus(scratch / "train", given_pairs, filters, "pairs")
    text = Corpus(scratch / "monolingual", given_text, filters, "sentences of text")
    for corpus in (pairs, text):
        selection.drop_repeats_and_faults(corpus)
    if not pairs.keep.any():
        raise UserError(f"No pair of {data.train} is left: see the counts above.")
    found = pairs.languages() | text.languages()
    if missing := [language for language in wanted if language not in found]:
        raise UserError(
            f"config.data.languages names {', '.join(missing)}, "
            f"but the data has only {', '.join(sorted(found))}."
        )

    # Holding out comes first: runs on some of the languages then share one split, and no
    # held-out sentence links two others in a join.
    chosen: Iterable[Example] = given_validation
    if not data.validation:
        chosen = selection.choose_validation(pairs, data.holdout)
    validation = Corpus(scratch / "validation", chosen, filters, "validation pairs")
    chosen = selection.choose_validation(text, data.holdout)
    text_validation = Corpus(
        scratch / "monolingual_validation", chosen, filters, "validation sentences"
    )
    for corpus in (pairs, text):
        selection.drop_held_out(corpus, [validation, text_validation])
    selection.limit_validation(validation, data.holdout)
    for corpus in (pairs, validation) if pivot else ():
        join_on(pivot, corpus)
    for corpus in (pairs, text):
        selection.drop_other_languages(corpus, set(wanted or found))
    if pivot:
        log.info(f"Joining on shared {pivot} sentences added {len(pairs.joined.kind_N):,} pairs.")
    if not pairs.counts():
        raise UserError(
            "No training pair is left. Check config.data.languages, and that "
            "config.data.validation does not repeat config.data.train."
        )
    selection.drop_other_languages(validation, pairs.languages() | text.languages())
    selection.drop_other_languages(text_validation, text.languages())
    return dict(zip(prepared.PARTS, [pairs, validation, text, text_validation], strict=True))


def _store(
    recipe: Recipe, corpus: Corpus, tokenizer: Tokenizer, folder: epath.Path, both_ways: bool
) -> list[store.Group]:
    limit, wanted = recipe.data.max_tokens, np.zeros(2 * len(corpus.keep), bool)
    for rows in corpus.blocks():
        wanted[rows.sentences_Nx2] = True
    paths = [path.with_name(path.name.replace("text", "tokens")) for path in corpus.paths]
    parts = zip(paths, corpus.paths, np.split(wanted, 2 * corpus.starts[1:-1]), strict=False)
    how = recipe.tokenizer.kind, tokenizer.model, limit
    jobs = ((str(path), str(text), own, *how) for path, text, own in parts if not path.exists())
    workers.run_all(shards.write_tokens, jobs)

    lengths = np.zeros(len(wanted), np.uint16)
    for path, start, stop in zip(paths, 2 * corpus.starts, 2 * corpus.starts[1:], strict=False):
        (lengths[start:stop],) = shards.load(path, "lengths")
    kinds = corpus.kinds + [store.Kind(b, a, label) for a, b, label in corpus.kinds]

    def blocks() -> Iterator[store.Rows]:
        for sentences_Nx2, kind_N in corpus.blocks():
            fit = (lengths[sentences_Nx2] <= limit).all(axis=1)
            yield (rows := store.Rows(sentences_Nx2[fit], kind_N[fit].astype(int)))
            if both_ways:
                yield store.Rows(rows.sentences_Nx2[:, ::-1], rows.kind_N + len(corpus.kinds))

    pieces = (shards.load(path, "tokens")[0] for path in paths)
    store.write_sentences(folder, pieces, lengths * (lengths <= limit), tokenizer.vocab_size)
    return store.write_pairs(folder, blocks, kinds, lengths, tokenizer.languages)


def _remove_shards(folder: epath.Path, but: epath.Path | None = None) -> None:
    for scratch in storage.matching(folder, "shards-*"):
        if scratch != but:
            scratch.rmtree()


def _count_by_kind(groups: list[store.Group]) -> str:
    counts: Counter[str] = Counter()
    for group in groups:
        label = "" if group.label == POSITIVE else f" labelled {group.label[:20]!r}"
        counts["-".join(sorted(set(group.direction))) + label] += group.size
    shown = [f"{kind} {count:,}" for kind, count in sorted(counts.most_common(30))]
    return ", ".join(shown + [f"and {len(counts) - len(shown)} more"] * (len(counts) > len(shown)))
