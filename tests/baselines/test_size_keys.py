"""`shapes_weights` must mark every key that a saved model's weights depend on."""

from fnmatch import fnmatch

import jax
import pytest

from pg_jax import config, methods
from pg_jax.text.tokenizers import Words

# A hint adds one weight, and leaves the shapes of the others as they are.
EXEMPT = ("model.*", "tokenizer.*", "method", "loss.pattern_hint")
# Doubling cannot vary text. These are the texts that a method reads when it is built.
OTHER_TEXT = {"critic.labels": "1,0,2", "train.precision": "bfloat16", "optimizer.name": "adamw"}


def other_value(key, value):
    if isinstance(value, str):
        return OTHER_TEXT.get(key, value)
    if isinstance(value, bool):
        return not value
    return 2 * value + 1 if isinstance(value, int) else value / 2 or 0.5


def shapes(name, changes):
    settings = config.load(f"{name}:tiny", {key: str(value) for key, value in changes.items()})
    tokenizer = Words.train(["a b c"], ["en", "es"] if name == "nmt" else ["en"], 300)
    params = methods.build(settings, tokenizer).state_shapes.params
    return jax.tree.map(lambda array: array.shape, params)


@pytest.mark.parametrize(
    "name", ["lm", "mcwgan", "nmt", "residual_lstm", "vae_svg", "adversarial_nmt"]
)
def test_no_key_that_is_left_out_changes_a_shape(name):
    """All are changed at once, as tracing takes about a second. Only a failure tries each."""
    settings = config.load(f"{name}:tiny")
    keys = config.registry.find(name).keys
    named = (*EXEMPT, *(name for name, key in keys.items() if key.shapes_weights))
    changes = {
        key: other_value(key, value)
        for key, value in config.flatten(settings).items()
        if not any(fnmatch(key, pattern) for pattern in named)
    }
    before = shapes(name, {})
    assert shapes(name, changes) == before, [
        key for key, value in changes.items() if shapes(name, {key: value}) != before
    ]
