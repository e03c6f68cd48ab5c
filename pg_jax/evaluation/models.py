"""Draws samples from saved models, and says what would make their scores mislead."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm

from pg_jax.errors import UserError
from pg_jax.evaluation import leaks, scoring, systems
from pg_jax.evaluation.systems import Case, System
from pg_jax.paraphrasing.options import Options
from pg_jax.paraphrasing.paraphraser import Paraphraser
from pg_jax.saved.model import SavedModel, open_model
from pg_jax.text.tokenizers import WORD_KINDS

_FOR_LOADING = ("precision", "split_weights")  # These are the same in every variant.

log = logging.getLogger(__name__)


def evaluate(
    paths: Sequence[str],
    cases: Sequence[Case],
    settings: scoring.Settings,
    variants: Mapping[str, Mapping[str, Any]],
) -> dict[str, Any]:
    """Each model with each of the `generate` options in `variants`, whose names follow its own."""
    systems.require_distinct(paths, "--model")
    loading = {k: v for k, v in next(iter(variants.values())).items() if k in _FOR_LOADING}
    variants = {name: _for_decoding(options) for name, options in variants.items()}
    models = {path: open_model(path) for path in paths}
    settings = _fitted(settings, models, variants)
    scoring.require_files(settings)
    cases, warnings = _without_leaks(models, cases, settings.keep_seen)
    found, decoding = [], {}
    for path, saved in models.items():
        model = Paraphraser.load(path, **loading)
        for suffix, options in variants.items():
            name, notes = path + suffix, Counter[str]()
            decoding[name] = _decoding(saved, settings.language, options)
            decoding[name]["precision"] = model.precision
            log.info(f"Drawing from {name}.")
            results = model.generate((c.source for c in cases), lang=settings.language, **options)
            samples = []
            for result in tqdm(results, total=len(cases), unit="input", disable=None, leave=False):
                samples.append([output.text for output in result.paraphrases] or [""])
                notes[(result.note or "").partition(" (")[0]] += not result.paraphrases
            found.append(System(name, samples))
            warnings += [
                f"{name} gave nothing for {count:,} inputs, which are scored as empty: {note}."
                for note, count in (+notes).items()
            ]
    for warning in warnings:
        log.warning(warning)
    return scoring.score(cases, found, settings) | {"decoding": decoding, "warnings": warnings}


def _for_decoding(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _FOR_LOADING}


def _decoding(model: SavedModel, language: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Each model fills in what the flags leave open, so two may differ."""
    known = model.tokenizer.languages
    used = Options(lang=language, **options).with_defaults(model.config.decode, known)
    names = "raw", "beams", "temperature", "top_k", "top_p", "difference", "via", "seed"
    return {name: value for name in names if (value := getattr(used, name)) is not None}


def _fitted(
    settings: scoring.Settings,
    models: Mapping[str, SavedModel],
    variants: Mapping[str, Mapping[str, Any]],
) -> scoring.Settings:
    """Also refuses, before any work, what one of the models cannot do."""
    languages, lowercase = set[str](), settings.lowercase
    for path, model in models.items():
        config, known = model.config, model.tokenizer.languages
        if settings.language not in known:
            raise UserError(
                f"{path} knows {', '.join(known)}, not {settings.language}. Give --lang."
            )
        for options in variants.values():
            asked = Options(lang=settings.language, **options).with_defaults(config.decode, known)
            if asked.n > systems.MAX_SAMPLES:
                raise UserError(f"--n is {asked.n}, but must be at most {systems.MAX_SAMPLES}.")
        languages.update(known)
        if config.tokenizer.kind in WORD_KINDS and not lowercase:
            log.info(f"{path} knows lower case only, so all are scored in lower case.")
            lowercase = True
    return dataclasses.replace(settings, languages=sorted(languages), lowercase=lowercase)


def _without_leaks(
    models: Mapping[str, SavedModel], cases: Sequence[Case], keep_seen: bool
) -> tuple[Sequence[Case], list[str]]:
    """The cases that none of the models was trained on, and what a reader must be told."""
    texts = {text for source, references in cases for text in (source, *references)}
    seen, notes = set[str](), []
    for path, model in models.items():
        if start := model.config.train.init_from:
            notes.append(
                f"{path} started from {start}, whose own data is not searched for test sentences."
            )
        if not (stores := model.workdir and model.workdir.stores()):
            notes.append(
                f"{path} no longer has its training data, so test sentences cannot be sought in it."
            )
        elif own := leaks.seen(texts, model.tokenizer, [stores["train"], stores["monolingual"]]):
            notes.append(f"{path} was trained on {len(own):,} of the test sentences.")
            seen |= own
    unseen = [case for case in cases if seen.isdisjoint((case.source, *case.references))]
    if not unseen and not keep_seen:
        raise UserError(
            "Every input or its reference was trained on. Test on data that was held out, "
            "as by pg-jax data split. To score these all the same, give --keep-seen."
        )
    if seen:
        fate = "make the scores too high" if keep_seen else "are left out for every system"
        count = len(cases) - len(unseen)
        notes.append(f"Such sentences touch {count:,} of the {len(cases):,} inputs, which {fate}.")
    return cases if keep_seen else unseen, notes
