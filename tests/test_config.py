import re
import runpy
from pathlib import Path

import pytest
from absl import flags
from ml_collections import config_flags

from pg_jax import UserError, config, methods

ROOT = Path(__file__).parents[1]


def checked(spec="lm:tiny", overrides=None):
    loaded = config.load(spec, overrides)
    methods.validate(loaded)
    return loaded


def test_paper_variant_has_the_published_values():
    c = checked("lm:paper")
    assert (c.model.layers, c.model.width, c.model.heads, c.model.inner_width) == (
        12,
        768,
        12,
        3072,
    )
    assert (c.optimizer.learning_rate, c.optimizer.b2, c.optimizer.weight_decay) == (
        1e-4,
        0.999,
        0.01,
    )
    assert c.noise.to_dict() == {
        "rare_words": 0,
        "deletion": 0.01,
        "insertion": 0,
        "reordering": 0.01,
        "distance": 5,
    }
    assert (c.tokenizer.vocab_size, c.decode.top_k, c.loss.source_weight) == (50_000, 3, 1)


def test_overrides_take_what_people_type():
    given = {"train.steps": "1e5", "noise.insertion": "1", "data.languages": "en,fr"}
    c = checked(overrides=given | {"data.both_directions": "False"})
    assert (c.train.steps, c.noise.insertion, c.data.languages) == (100_000, 1.0, "en,fr")
    assert c.data.both_directions is False


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.stpes", "5", "did you mean config.train.steps?"),
        ("train.learning_rate", "1", "did you mean config.optimizer.learning_rate?"),
        ("model", "5", "not a config key"),
        ("optimizer.name", "adammw", "did you mean adamw?"),
        ("optimizer.lr", "1", "did you mean config.optimizer.learning_rate?"),
        ("method", "lmm", "did you mean lm?"),
        ("train.steps", "2.5", "whole number"),
        ("train.steps", "inf", "whole number"),
        ("train.steps", "0", "from 1 to"),
        ("optimizer.learning_rate", "nan", "above 0"),
        ("optimizer.learning_rate", "0", "above 0"),
        ("model.dropout", "1", "below 1"),
        ("data.both_directions", "maybe", "true or false"),
        ("model.heads", "5", "multiple of 10"),
        ("model.kv_heads", "3", "must divide"),
        ("data.max_tokens", "100", "need 204"),
        ("loss.source_weight", "1", "visible source"),
        ("train.monolingual_steps", "5", "--config.data.monolingual"),
    ],
)
def test_a_wrong_override_is_refused_with_its_remedy(key, value, message):
    with pytest.raises(UserError, match=re.escape(message)):
        checked(overrides={key: value})


@pytest.mark.parametrize(
    ("spec", "message"),
    [("ln:tiny", "did you mean lm"), ("lm:smal", "did you mean small"), ("no.py:x", "not exist")],
)
def test_a_wrong_config_name_is_refused(spec, message):
    with pytest.raises(UserError, match=message):
        config.load(spec)


def test_a_file_and_a_shipped_name_give_the_same_config():
    assert config.load(f"{ROOT}/configs/lm.py:tiny") == config.load("lm:tiny")


@pytest.mark.parametrize("source", ["def get_config(:", "def get_config(): pass", "x = 1"])
def test_a_broken_config_file_is_refused_by_name(tmp_path, source):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(UserError, match=r"mine\.py"):
        config.load(str(tmp_path / "mine.py"))


def test_a_misspelt_key_in_a_users_file_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from pg_jax import config\n"
        "def get_config():\n"
        "    c = config.load('lm:tiny').as_configdict().unlock()\n"
        "    c.model.layres = 3\n"
        "    return c\n"
    )
    with pytest.raises(UserError, match=r"did you mean config\.model\.layers"):
        checked(str(tmp_path / "mine.py"))


def test_the_manuals_tables_are_those_of_the_declared_keys():
    writer = runpy.run_path(str(ROOT / "docs/write_keys.py"))
    assert writer["page"]() == writer["PAGE"].read_text(), "Run python docs/write_keys.py."


WITH_REFERENCES = """
from pg_jax import config

def get_config():
    c = config.load("lm:small").as_configdict()
    c.model.inner_width = c.model.get_ref("width") * 4
    c.train.eval_every = c.train.get_ref("steps") // 10
    c.train.checkpoint_every = c.train.get_ref("eval_every")
    return c
"""


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"model.width": "128", "train.steps": "500"},
        {"model.inner_width": "7", "model.width": "128"},
        {"train.eval_every": "3", "model.dropout": "1e-1", "train.remat": "true", "seed": "4"},
        {"data.train": "a b.tsv,c=d.tsv", "data.both_directions": "0", "noise.deletion": "0"},
    ],
)
def test_overrides_and_references_give_what_ml_collections_own_flags_give(tmp_path, overrides):
    (file := tmp_path / "mine.py").write_text(WITH_REFERENCES)
    argv = ["train", f"--config={file}", *(f"--config.{k}={v}" for k, v in overrides.items())]
    theirs = flags.FlagValues()
    config_flags.DEFINE_config_file("config", flag_values=theirs, sys_argv=argv)
    theirs(argv)
    ours = config.load(str(file), overrides)
    assert ours.to_dict() == theirs.config.to_dict()
    if "model.inner_width" not in overrides:
        assert ours.model.inner_width == 4 * int(overrides.get("model.width", 192))
