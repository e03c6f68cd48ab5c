"""The one place where a config from an earlier release is brought up to date."""

import copy
import json
from pathlib import Path
from typing import Any, NamedTuple

Values = dict[str, Any]  # A config as JSON holds it, with a dictionary for each section.


class AddedKey(NamedTuple):
    key: str
    old_behaviour: Any  # The value under which a run does what it did without the key.
    methods: tuple[str, ...] = ()  # Those that have the key. Empty stands for all.


# Every key that the first release lacked. A test fails when one is missing here.
ADDED_KEYS = (
    AddedKey("train.init_from", ""),
    AddedKey("train.weight_axis", 0),
    AddedKey("train.sample_sentences", 24),
    AddedKey("decode.beams_first", 0),
    AddedKey("decode.min_confidence", 0.0),
    AddedKey("decode.pivots", 0),
    AddedKey("data.label_threshold", 0.0),
    AddedKey("model.head_width", 0, ("lm",)),
    AddedKey("model.attention_scale", 0.0, ("lm",)),
    AddedKey("model.tied_output", True, ("lm",)),
    AddedKey("model.window", 0, ("lm",)),
    AddedKey("model.global_every", 0, ("lm",)),
    AddedKey("model.rotary_scaling", 1.0, ("lm",)),
    AddedKey("model.rotary_trained_length", 0, ("lm",)),
    AddedKey("model.window_rotary_base", 0.0, ("lm",)),
    AddedKey("model.learned_difference", False, ("lm",)),
    AddedKey("model.lora_rank", 0, ("lm",)),
    AddedKey("model.base_sha256", "", ("lm",)),
    AddedKey("noise.rare_words", 0.0, ("lm", "nmt")),
    AddedKey("train.paraphrase_share", 0.0, ("lm",)),
    AddedKey("loss.adversarial_weight", 1.0, ("mcwgan",)),
    AddedKey("critic.warmup_steps", 0, ("mcwgan",)),
    AddedKey("critic.reencode", False, ("mcwgan",)),
    AddedKey("critic.hardest_of", 1, ("mcwgan",)),
    AddedKey("critic.shuffled_share", 0.0, ("mcwgan",)),
    AddedKey("model.attention_width", 0, ("mcwgan",)),
    AddedKey("loss.reconstruction_share", 1.0, ("mcwgan",)),
    AddedKey("loss.code_matching", 0.0, ("mcwgan",)),
    AddedKey("train.transcoder_from_encoder", False, ("mcwgan",)),
    AddedKey("train.sorted_batches", 0, ("mcwgan", "residual_lstm", "vae_svg", "adversarial_nmt")),
    AddedKey("decode.pattern_scale", 1.0, ("mcwgan",)),
)


def upgraded(values: Values) -> Values:
    """A copy in which each key that was added since has the value that changes nothing."""
    values = copy.deepcopy(values)
    for key, old_behaviour, methods in ADDED_KEYS:
        section, name = key.split(".")
        if not methods or values.get("method") in methods:
            values.setdefault(section, {}).setdefault(name, old_behaviour)
    return values


def first_released_configs() -> dict[str, Values]:
    """The shipped configs of the first release, whose runs kept no copy of them."""
    return json.loads(Path(__file__).with_name("released.json").read_bytes())
