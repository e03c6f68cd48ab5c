"""Turns a config's files into a tokenizer and token stores."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from etils import epath

from pg_jax.config import Config, split_list
from pg_jax.data import readers
from pg_jax.data.examples import POSITIVE, Example, fold
from pg_jax.data.pivoting import join_on
from pg_jax.data.splitting import choose_validation, without_sentences_of
from pg_jax.data.store import TokenStore, write_store
from pg_jax.errors import UserError
from pg_jax.pretrained import hub
from pg_jax.tokenizers import KINDS, Pretrained, Tokenizer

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
    for key, language in {
        "default_language": data.default_language,
        "pivot": data.pivot or "en",
    }.items():
        if not readers.LANGUAGE.fullmatch(language):
            raise UserError(f"config.data.{key} must be a language code such as en or pt-BR.")
    pairs = _distinct(list(readers.read_pairs(data.train, data.default_language)))
    validation = list(readers.read_pairs(data.validation, data.default_language))
    text = list(readers.read_text(data.monolingual, data.default_language))
    if not pairs:
        raise UserError(f"{data.train} holds no pair of two different sentences.")
    languages = _choose_languages(pairs + text, split_list(data.languages))

    # Holding out comes first: runs on some of the languages then share one split, and no
    # held-out sentence links two others in a join.
    if not data.validation:
        validation = choose_validation(pairs, data.holdout)
    text_validation = choose_validation(text, data.holdout)
    held_out = validation + text_validation
    train = _dropping(
        pairs, without_sentences_of(held_out, pairs), "pairs with a held-out sentence"
    )
    text = _dropping(text, without_sentences_of(held_out, text), "lines that are held out")
    if data.pivot:
        joined = _joined(train, data.pivot, languages)
        log.info(f"Joining on shared {data.pivot} sentences added {len(joined):,} pairs.")
        train, validation = train + joined, validation + _joined(validation, data.pivot, languages)
    train = _in_languages(train, languages, "training pairs")
    text = _in_languages(text, languages, "monolingual lines")
    if not train:
        raise UserError(
            "No training pair is left. Check config.data.languages, and that "
            "config.data.validation does not repeat config.data.train."
        )
    validation = _in_languages(validation, _languages_of(train + text), "validation pairs")
    text_validation = _in_languages(text_validation, _languages_of(text), "validation lines")
    return Texts(train, validation, text, text_validation)


def train_tokenizer(config: Config, texts: Texts) -> Tokenizer:
    """Learns from a sample of the training sentences, with languages mixed by temperature."""
    if config.tokenizer.kind == "pretrained":
        languages = sorted(_languages_of(texts.train + texts.monolingual))
        path = hub.find(config.model.pretrained, "tokenizer.json")
        return Pretrained.adopt(path, languages, config.tokenizer.vocab_size)
    by_language: dict[str, dict[str, None]] = defaultdict(dict)
    for example in texts.train + texts.monolingual:
        if example.source:
            by_language[example.source_lang][example.source] = None
        by_language[example.target_lang][example.target] = None
    weights = {lang: len(s) ** (1 / config.data.temperature) for lang, s in by_language.items()}
    rng, sample = random.Random(0), []
    for language, sentences in sorted(by_language.items()):
        share = round(config.tokenizer.sample * weights[language] / sum(weights.values()))
        chosen = rng.sample(list(sentences), min(share, len(sentences)))
        sample += [sentence[:1000] for sentence in chosen]  # SentencePiece skips longer ones.
    log.info(f"Learning a vocabulary from {len(sample):,} sentences.")
    return KINDS[config.tokenizer.kind].train(
        sample, sorted(by_language), config.tokenizer.vocab_size
    )


def write_stores(
    config: Config, texts: Texts, tokenizer: Tokenizer, folder: epath.Path
) -> dict[str, TokenStore]:
    stores, limit = {}, config.data.max_tokens
    for name, examples in texts._asdict().items():
        if config.data.both_directions:
            examples = examples + [example.reversed() for example in examples if example.source]
        store = stores[name] = write_store(folder / name, examples, tokenizer, limit)
        if examples:
            log.info(f"{name}: {len(store):,} examples ({_count_by_kind(store)}).")
        if dropped := len(examples) - len(store):
            log.warning(f"{name}: left out {dropped:,} over config.data.max_tokens={limit}.")
    if not stores["validation"]:
        log.warning("There are no validation pairs, so TensorBoard's samples are of training data.")
    if not stores["train"]:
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


def _distinct(examples: list[Example]) -> list[Example]:
    """Drops repeats, and same-language pairs that would only teach the model to copy."""
    distinct = _dropping(examples, list(dict.fromkeys(examples)), "repeated pairs")
    kept = [e for e in distinct if e.source_lang != e.target_lang or fold(e[0]) != fold(e[1])]
    return _dropping(distinct, kept, "pairs with identical sides")


def _joined(examples: list[Example], pivot: str, languages: set[str]) -> list[Example]:
    """The pairs in these languages that a join adds."""
    known = set(examples)
    joined = dict.fromkeys(e for e in join_on(pivot, examples) if languages.issuperset(e[2:4]))
    return [e for e in joined if e not in known and e.reversed() not in known]


def _dropping(examples: list[Example], kept: list[Example], what: str) -> list[Example]:
    if len(kept) < len(examples):
        log.info(f"Left out {len(examples) - len(kept):,} {what}.")
    return kept


def _count_by_kind(store: TokenStore) -> str:
    counts: Counter[str] = Counter()
    for group in store.groups:
        label = "" if group.label == POSITIVE else f" labelled {group.label[:20]!r}"
        counts["-".join(sorted({group.source_lang, group.target_lang})) + label] += group.size
    return ", ".join(f"{kind} {count:,}" for kind, count in sorted(counts.most_common(30)))
