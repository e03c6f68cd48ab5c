"""Draws samples from saved models, and says what would make their scores mislead."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tqdm import tqdm

from pg_jax.errors import UserError
from pg_jax.evaluation import leaks, scoring, systems
from pg_jax.evaluation.systems import Case, System
from pg_jax.paraphrasing.options import Options
from pg_jax.paraphrasing.paraphraser import Paraphraser
from pg_jax.saved.model import SavedModel, open_model
from pg_jax.text.tokenizers import WORD_KINDS

log = logging.getLogger(__name__)


class Trial(NamedTuple):
    """What `evaluate` and `sweep` are asked to do."""

    paths: Sequence[str]
    cases: Sequence[Case]
    settings: scoring.Settings
    loading: dict[str, Any]  # For `Paraphraser.load`.
    options: dict[str, Any]  # For `Paraphraser.generate`.
    keep_seen: bool  # Whether to score the inputs that a model was trained on.


def evaluate(trial: Trial, variants: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Each model with each of the further options in `variants`, whose names follow its own."""
    models = {path: open_model(path) for path in trial.paths}
    decoding = {
        path + suffix: _decoding(path, model, trial.options | variant)
        for path, model in models.items()
        for suffix, variant in variants.items()
    }
    settings = _fitted(trial.settings, models)
    scoring.require_files(settings)
    cases, warnings = _without_leaks(models, trial.cases, trial.keep_seen)
    found = []
    for path in models:
        model = Paraphraser.load(path, **trial.loading)
        for suffix, variant in variants.items():
            name, notes = path + suffix, Counter[str]()
            decoding[name]["precision"] = model.precision
            log.info(f"Drawing from {name}.")
            results = model.generate((case.source for case in cases), **trial.options, **variant)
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


def _decoding(path: str, model: SavedModel, options: Mapping[str, Any]) -> dict[str, Any]:
    """Each model fills in what the flags leave open, or refuses them before any work is done."""
    known = model.tokenizer.languages
    if options["lang"] not in known:
        raise UserError(f"{path} knows {', '.join(known)}, not {options['lang']}. Give --lang.")
    used = Options(**options).with_defaults(model.config.decode, known)
    if used.n > systems.MAX_SAMPLES:
        raise UserError(f"--n is {used.n}, but must be at most {systems.MAX_SAMPLES}.")
    names = "raw", "beams", "temperature", "top_k", "top_p", "difference", "via", "seed"
    return {name: value for name in names if (value := getattr(used, name)) is not None}


def _fitted(settings: scoring.Settings, models: Mapping[str, SavedModel]) -> scoring.Settings:
    languages, lowercase = set[str](), settings.lowercase
    for path, model in models.items():
        languages.update(model.tokenizer.languages)
        if model.config.tokenizer.kind in WORD_KINDS and not lowercase:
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
