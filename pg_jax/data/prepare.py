"""Turns a config's files into a tokenizer and token stores."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from etils import epath

from pg_jax.config import Config, split_list
from pg_jax.data import readers
from pg_jax.data.examples import Example, fold
from pg_jax.data.pivoting import join_on
from pg_jax.data.splitting import choose_validation, without_sentences_of
from pg_jax.data.store import TokenStore, write_store
from pg_jax.errors import UserError
from pg_jax.tokenizers import SentencePiece, Tokenizer

MAX_LANGUAGES = 256

log = logging.getLogger(__name__)


class Texts(NamedTuple):
    """A run's examples. Each part becomes the token store of the same name."""

    train: list[Example]
    validation: list[Example]
    monolingual: list[Example]
    monolingual_validation: list[Example]


def read_texts(config: Config) -> Texts:
    data = config.data
    if not data.train:
        raise UserError("This config needs data: give --config.data.train=FILES.")
    if not readers.LANGUAGE.fullmatch(data.default_language):
        raise UserError("config.data.default_language must be a language code such as en or pt-BR.")
    pairs = list(readers.read_pairs(data.train, data.default_language))
    validation = list(readers.read_pairs(data.validation, data.default_language))
    text = list(readers.read_text(data.monolingual, data.default_language))
    if not pairs:
        raise UserError(f"{data.train} holds no sentence pairs.")
    languages = _choose_languages(pairs + text, split_list(data.languages))

    # The pivot links other languages even where it is not trained on itself.
    usable = languages | {data.pivot}
    pairs = _distinct(_in_languages(pairs, usable, "training pairs"), "training pairs")
    validation = _in_languages(validation, usable, "validation pairs")
    text = _in_languages(text, languages, "monolingual lines")
    if not data.validation:
        validation = choose_validation(pairs, data.holdout)
    text_validation = choose_validation(text, data.holdout)

    # Holding out comes before joining, so that no held-out sentence links two others.
    held_out = validation + text_validation
    train = _dropping(
        pairs, without_sentences_of(held_out, pairs), "pairs with a held-out sentence"
    )
    text = _dropping(text, without_sentences_of(held_out, text), "lines that are held out")
    if data.pivot:
        train, validation = (_with_joined(part, data.pivot) for part in (train, validation))
        train, validation = (
            _in_languages(part, languages, "pivot pairs") for part in (train, validation)
        )
    if not train:
        raise UserError(
            "No training pair is left. Check config.data.languages, and that "
            "config.data.validation does not repeat config.data.train."
        )
    validation = _in_languages(validation, _languages_of(train + text), "validation pairs")
    text_validation = _in_languages(text_validation, _languages_of(text), "validation lines")
    return Texts(train, validation, text, text_validation)


def train_tokenizer(config: Config, texts: Texts) -> SentencePiece:
    """Learns from a sample of the training sentences, with languages mixed by temperature."""
    by_language: dict[str, dict[str, None]] = defaultdict(dict)
    for example in texts.train + texts.monolingual:
        if example.source:
            by_language[example.source_lang][example.source] = None
        by_language[example.target_lang][example.target] = None
    weights = {lang: len(s) ** (1 / config.data.temperature) for lang, s in by_language.items()}
    rng, sample = random.Random(0), []
    for language, sentences in sorted(by_language.items()):
        share = round(config.tokenizer.sample * weights[language] / sum(weights.values()))
        sample += rng.sample(list(sentences), min(share, len(sentences)))
    log.info(f"Learning a vocabulary from {len(sample):,} sentences.")
    return SentencePiece.train(sample, sorted(by_language), config.tokenizer.vocab_size)


def write_stores(
    config: Config, texts: Texts, tokenizer: Tokenizer, folder: epath.Path
) -> dict[str, TokenStore]:
    stores, limit = {}, config.data.max_tokens
    for name, examples in texts._asdict().items():
        if config.data.both_directions:
            examples = examples + [example.reversed() for example in examples if example.source]
        store = stores[name] = write_store(folder / name, examples, tokenizer, limit)
        if examples:
            log.info(f"{name}: {len(store):,} examples ({_count_by_languages(store)}).")
        if dropped := len(examples) - len(store):
            log.warning(f"{name}: left out {dropped:,} over config.data.max_tokens={limit}.")
    if not len(stores["train"]):
        raise UserError(f"Every pair is over config.data.max_tokens={limit}. Raise it.")
    return stores


def write_held_out(examples: Sequence[Example], path: epath.Path) -> None:
    """The validation pairs as text, so that users can try sentences that the model never saw."""
    rows = [Example._fields, *examples]
    path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")


def _choose_languages(examples: Sequence[Example], wanted: list[str]) -> set[str]:
    found = _languages_of(examples)
    if missing := [language for language in wanted if language not in found]:
        raise UserError(
            f"config.data.languages names {', '.join(missing)}, "
            f"but the data has only {', '.join(sorted(found))}."
        )
    if len(wanted or found) > MAX_LANGUAGES:
        raise UserError(f"At most {MAX_LANGUAGES} languages fit: set config.data.languages.")
    return set(wanted or found)


def _languages_of(examples: Iterable[Example]) -> set[str]:
    return {lang for example in examples for lang in (example.source_lang, example.target_lang)}


def _in_languages(examples: list[Example], languages: set[str], what: str) -> list[Example]:
    kept = [e for e in examples if e.source_lang in languages and e.target_lang in languages]
    return _dropping(examples, kept, f"{what} in other languages")


def _distinct(examples: list[Example], what: str) -> list[Example]:
    """Drops repeats, and same-language pairs that would only teach the model to copy."""
    distinct = _dropping(examples, list(dict.fromkeys(examples)), f"repeated {what}")
    kept = [e for e in distinct if e.source_lang != e.target_lang or fold(e[0]) != fold(e[1])]
    return _dropping(distinct, kept, f"{what} with identical sides")


def _with_joined(examples: list[Example], pivot: str) -> list[Example]:
    known = set(examples)
    joined = dict.fromkeys(join_on(pivot, examples))
    return examples + [e for e in joined if e not in known and e.reversed() not in known]


def _dropping(examples: list[Example], kept: list[Example], what: str) -> list[Example]:
    if len(kept) < len(examples):
        log.info(f"Left out {len(examples) - len(kept):,} {what}.")
    return kept


def _count_by_languages(store: TokenStore) -> str:
    counts: Counter[str] = Counter()
    for group in store.groups:
        counts["-".join(sorted({group.source_lang, group.target_lang}))] += group.size
    return ", ".join(f"{languages} {count:,}" for languages, count in sorted(counts.items()))
