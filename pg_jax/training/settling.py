"""Settles a config before any data is read: fills in what it leaves open, or refuses it."""

import logging
import os

from pg_jax import methods, storage
from pg_jax.config import Config, flatten, registry, replace, split_list
from pg_jax.config.keys import Key
from pg_jax.data.formats import Reading
from pg_jax.errors import UserError
from pg_jax.judge import classifiers
from pg_jax.judge.judge import Judge
from pg_jax.nn.precision import use_bfloat16
from pg_jax.pretrained import hub, settings, weights
from pg_jax.saved import sharing
from pg_jax.saved.model import SavedModel, open_model
from pg_jax.saved.workdir import Workdir
from pg_jax.text import languages
from pg_jax.training import resuming

log = logging.getLogger(__name__)


def settle(config: Config, workdir: Workdir) -> Config:
    """The config that a run trains by, whether it starts or resumes."""
    if step := workdir.newest_step():
        saved = workdir.config()
        config = _with_sizes(replace(config, {"train.init_from": saved.train.init_from}), saved)
        config = _with_base_checked(config, saved)
        resuming.require_same_run(config, workdir, step)
    else:
        config = settle_for_data(config)
        _require_first_weights(config)
        start = config.train.init_from
        config = _with_base_checked(config, open_model(start).config if start else config)
    config = _with_precision(config, saved if step else None)
    _require_sentences_to_score(config)
    if config.data.monolingual and not config.train.get("monolingual_steps"):
        log.warning("config.train.monolingual_steps is 0: the text only shapes the vocabulary.")
    return _with_judge_checked(config, workdir)


def settle_for_data(config: Config) -> Config:
    """As much as preparing the data needs, with no work directory."""
    methods.validate(config)
    start = open_model(config.train.init_from) if config.train.init_from else None
    if start and not config.model.get("lora_rank"):
        start = start.merged()
    config = _with_sizes(config, start.config if start else None)
    if start:
        _require_same_model(config, start)
    Reading.of(config.data)
    _require_known_languages(config, start)
    return config


def _with_sizes(config: Config, earlier: Config | None) -> Config:
    """A pretrained model sets the sizes, and `train.init_from` the vocabulary's."""
    if config.model.get("lora_rank"):  # The base is needed later, from any directory.
        config = replace(config, {"model.pretrained": _whole_path(config.model.pretrained)})
    config = settings.resolve(config, earlier)
    if earlier and config.train.init_from:
        learned = {f"tokenizer.{key}": earlier.tokenizer[key] for key in ("vocab_size", "sample")}
        config = replace(config, learned)
    methods.validate(config)
    return config


def _with_base_checked(config: Config, earlier: Config) -> Config:
    """An adapter records its base's digest, and goes on only from a base that has it."""
    if not config.model.get("lora_rank"):
        return config
    digest = weights.require_base(config.model.pretrained, earlier.model.get("base_sha256", ""))
    return replace(config, {"model.base_sha256": digest})


def _whole_path(name: str) -> str:
    """A folder's absolute path. A hub's name comes back as it is."""
    folder = os.path.abspath(os.path.expanduser(name))
    return folder if name and os.path.isdir(folder) else name


def _with_precision(config: Config, saved: Config | None) -> Config:
    """A new run takes what is fastest here, and a resumed one keeps what it had."""
    precision = config.train.precision
    if saved and precision == "auto":
        precision = saved.train.precision
    # Only a run of format 1 saved "auto", which then did not use AMX.
    bfloat16 = use_bfloat16(precision, with_amx=saved is None)
    return replace(config, {"train.precision": "bfloat16" if bfloat16 else "float32"})


def _require_same_model(config: Config, start: SavedModel) -> None:
    ours, theirs = flatten(config), flatten(start.config)
    same_method = config.method == start.config.method
    if same_method and ours.get("model.lora_rank") and theirs.get("model.lora_rank") == 0:
        raise UserError(
            f"config.train.init_from: {config.train.init_from} has no adapter to train on. To give "
            "it one, export it with --format=huggingface, and name that in config.model.pretrained."
        )
    bases = (sharing.last_name(keys.get("model.pretrained", "")) for keys in (ours, theirs))
    if len(set(bases)) == 1:  # An export keeps only the last name of a base's folder.
        ours["model.pretrained"] = theirs["model.pretrained"] = ""
    declared = registry.find(config.method).keys
    keys = [name for name, key in declared.items() if _shapes_weights(name, key)]
    if differences := [
        f"config.{key}={theirs[key]!r}, not {ours[key]!r}"
        for key in (keys if same_method else ["method"])
        if ours[key] != theirs[key]
    ]:
        raise UserError(
            f"config.train.init_from: {config.train.init_from} has {'; '.join(differences)}.\n"
            "Give these keys the model's values."
        )


def _shapes_weights(name: str, key: Key) -> bool:
    return name.startswith("model.") if key.shapes_weights is None else key.shapes_weights


def _require_known_languages(config: Config, start: SavedModel | None) -> None:
    """Where the config names no languages, the rest is checked once the data is read."""
    data, via = config.data, config.decode.via
    named = [languages.required(s, "config.data.languages") for s in split_list(data.languages)]
    if data.pivot:
        languages.required(data.pivot, "config.data.pivot")
    if via not in ("", "auto") and languages.code(via) != via:
        raise UserError(f"config.decode.via is {via!r}, but must be auto or a code such as es.")
    if start and config.tokenizer.kind != "encoder":  # That one has no token for a language.
        languages.require_known(named, start.tokenizer.languages)
    if known := start.tokenizer.languages if start else named:
        methods.check_round_trip(via, known)


def _require_first_weights(config: Config) -> None:
    if config.train.init_from:
        return
    if vectors := config.model.get("vectors"):
        if not (file := storage.path(vectors)).exists() or file.is_dir():
            raise UserError(f"config.model.vectors: there is no file {vectors}.")
    elif pretrained := config.model.get("pretrained"):
        hub.weight_files(pretrained)
        if config.method == "judge":
            classifiers.tunable(pretrained)


def _require_sentences_to_score(config: Config) -> None:
    metric, has_pairs = config.train.keep_best, config.data.validation or config.data.holdout
    if metric in ("bleu", "ibleu") and not (config.train.eval_sentences and has_pairs):
        raise UserError(
            f"config.train.keep_best={metric} needs config.train.eval_sentences above 0, and "
            "validation pairs from config.data.validation or config.data.holdout."
        )


def _with_judge_checked(config: Config, workdir: Workdir) -> Config:
    """A judge is loaded once, when it is first named. A folder's path is made whole."""
    name, known = config.decode.judge, workdir.config().decode.judge if workdir.exists() else ""
    if name in ("", known) or workdir.judge(config) != name:
        return config
    folder = os.path.abspath(os.path.expanduser(name))
    name = folder if folder == known or os.path.isdir(folder) else name
    if name != known:
        Judge(name)
    return replace(config, {"decode.judge": name})
