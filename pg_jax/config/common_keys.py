"""The keys that every method has. Their help is Markdown, for docs/configs.md."""

from pg_jax.config.keys import (
    Key,
    boolean,
    choice,
    integer,
    number,
    ratio,
    shares_by_language,
    text,
)

# Any of these may change when a run resumes.
_CHANGEABLE_KEYS = {
    "train.init_from": Key(
        "",
        text,
        "A [model](models.md#training-further) whose weights and tokenizer a new run starts from. "
        "A resumed run ignores it.",
    ),
    "train.steps": Key(1000, integer(1), "Of the last stage."),
    "train.row_multiple": Key(
        8,
        integer(1),
        "A batch's rows are a multiple of this. The number of devices times `train.accumulate` "
        "must divide it, or else [be a multiple of "
        "it](launching.md#growing-the-batch-with-the-pod). Changing it changes the batches.",
    ),
    "train.accumulate": Key(1, integer(1), "Take each batch in this many parts, to save memory."),
    "train.sharding": Key(
        "data_parallel",
        choice("data_parallel", "fully_sharded"),
        "`data_parallel` gives each device a copy of the weights and the optimiser's state. "
        "`fully_sharded` splits one copy over all devices.",
    ),
    "train.weight_axis": Key(
        0,
        integer(0),
        "Split each copy over [this many devices](pretrained.md#larger-than-one-device). 0 leaves "
        "it to `train.sharding`.",
    ),
    "train.remat": Key(
        False, boolean, "Compute activations again for the gradient, to save memory."
    ),
    "train.precision": Key(
        "auto",
        choice("auto", "float32", "bfloat16"),
        "`float32`, `bfloat16` or `auto`. A new run's `auto` takes the [faster "
        "one](performance.md#precision), and a resumed run keeps what it had.",
    ),
    "train.log_every": Key(50, integer(1), "Steps between logs."),
    "train.eval_every": Key(1000, integer(1), "Steps between evaluations."),
    "train.checkpoint_every": Key(
        1000,
        integer(1),
        "Steps between checkpoints. The end of a stage has a log, an evaluation and a checkpoint "
        "too.",
    ),
    "train.keep_checkpoints": Key(3, integer(1), "How many of the newest to keep."),
    "train.eval_sentences": Key(
        200, integer(0), "How many validation pairs are decoded for BLEU and the copy rate."
    ),
    "train.sample_sentences": Key(
        24,
        integer(0),
        "How many inputs get samples in TensorBoard at each evaluation. With a large model on a "
        "CPU, they take minutes.",
    ),
    "train.keep_best": Key(
        "loss",
        choice("loss", "bleu", "ibleu", "none"),
        "[Keep the best weights](training.md#the-best-weights) by validation `loss`, `bleu` or "
        "`ibleu`; or `none`.",
    ),
    "train.profile_step": Key(
        0, integer(0), "[Trace](performance.md#profiling) five steps from this one. 0 is off."
    ),
    "train.peak_tflops": Key(
        0.0,
        number(0),
        "Of one device, for MFU. With 0 it is looked up, and an unknown device gets no MFU.",
    ),
    "decode.temperature": Key(1.0, number(0), "The default for `--temperature`."),
    "decode.top_k": Key(0, integer(0), "The default for `--top-k`."),
    "decode.top_p": Key(1.0, number(0, 1, above=True), "The default for `--top-p`."),
    "decode.difference": Key(0.0, number(0, 1), "The default for `--difference`."),
    "decode.beams": Key(
        0,
        integer(0, 64),
        "The default for `--beams`, unless a flag asks for sampling. It is raised to `--n`. 0 is "
        "off.",
    ),
    "decode.beams_first": Key(
        0,
        integer(0, 64),
        "Checked generation tries this many beams before it [samples](generating.md), unless a "
        "flag chooses the decoding. 0 is off.",
    ),
    "decode.pivots": Key(
        0,
        integer(0, 16),
        "Draw and rank checked paraphrases [through this many other "
        "languages](generating.md#pivots), English first. 0 is off.",
    ),
    "decode.via": Key(
        "", text, "The default for `--via`: a language, or `auto` for another of the model's."
    ),
    "decode.judge": Key(
        "",
        text,
        "A [judge](checking.md#judges): `ready:judge`, one that you have tuned, or a plain "
        "entailment model.",
    ),
    "decode.min_agreement": Key(
        0.9,
        number(0, 1, above=True),
        "The least [agreement](checking.md#judges) that passes, if the judge is a plain entailment "
        "model.",
    ),
    "decode.min_confidence": Key(
        0.0,
        number(0, 1),
        "The default for `--min-confidence`. With 0, a generator takes its judge's.",
    ),
    "decode.min_confidence_by_language": Key(
        "",
        shares_by_language,
        "Takes the place of that key for some languages, as in `en=0.85,fr=0.9`.",
    ),
    "decode.min_later_confidence": Key(
        0.0,
        number(0, 1),
        "A higher threshold for the outputs after the first. A lower `--min-confidence` lifts it.",
    ),
}
KEYS = {
    "method": Key("", text, "The system to train.", shapes_weights=True),
    "seed": Key(0, integer(0), "For the first weights, the order of batches, noise and dropout."),
    "data.train": Key(
        "",
        text,
        "[Files of pairs](data.md#formats), globs, `tfds:NAME` or a [shipped "
        "sample](pretrained.md#the-shipped-samples). Or `toy:translations` or `toy:pairs`.",
    ),
    "data.validation": Key(
        "",
        text,
        "Files of pairs to validate on. A fixed sample of them is used: 100,000 pairs, or "
        "`data.holdout` if that is more. If empty, a part of `data.train` is held out.",
    ),
    "data.monolingual": Key("", text, "Text for the stage of `train.monolingual_steps`."),
    "data.store": Key(
        "",
        text,
        "A folder of [prepared data](data.md#preparing-once-for-many-runs) that runs share. If "
        "empty, the data goes in the work directory.",
        may_change=True,
    ),
    "data.columns": Key("", text, "Names a file's [columns](data.md#files-as-people-save-them)."),
    "data.encoding": Key("", text, "The encoding of files that are not UTF-8."),
    "data.delimiter": Key("", text, "What separates a table's cells."),
    "data.quoting": Key("auto", choice("auto", "csv", "none"), "`auto`, `csv` or `none`."),
    "data.label_threshold": Key(
        0.0, number(0), "The lowest [grade](data.md#labels) of a paraphrase. 0 is off."
    ),
    "data.max_length_ratio": Key(0.0, ratio, "A [filter](data.md#filters). 0 is off."),
    "data.same_numbers": Key(False, boolean, "A [filter](data.md#filters)."),
    "data.languages": Key("", text, "Keep only these languages. Empty keeps all."),
    "data.default_language": Key("en", text, "Of a file that names no language."),
    "data.pivot": Key("", text, "Join corpora on the sentences that they share in this language."),
    "data.both_directions": Key(True, boolean, "Also train on each pair reversed."),
    "data.holdout": Key(
        2000, integer(0), "How many pairs, and monolingual lines, to hold out. At most 5% are."
    ),
    "data.max_tokens": Key(
        64,
        integer(1, 2048),
        "In a sentence. Longer training pairs are left out and counted. Longer inputs get a note.",
    ),
    "data.temperature": Key(
        1.0, number(0.1), "A direction with n pairs is drawn in proportion to n^(1/temperature)."
    ),
    "tokenizer.kind": Key(
        "subwords",
        choice("subwords", "words", "copying", "pretrained"),
        "`subwords` lose nothing. `words` are lower-cased, and a rare one is unknown. `copying` "
        "is words with [slots for rare ones](mcwgan.md#rare-words-and-case). `model.pretrained` "
        "sets it to `pretrained`.",
        shapes_weights=True,
    ),
    "tokenizer.vocab_size": Key(
        8000,
        integer(300, 1_000_000),
        "The most tokens. That includes the markers and, for subwords, 256 bytes.",
    ),
    "tokenizer.sample": Key(
        200_000, integer(100), "About how many sentences the vocabulary is learned from."
    ),
    **{name: key.but(may_change=True) for name, key in _CHANGEABLE_KEYS.items()},
}
# For a method with a weight for each position.
LENGTH_SHAPES_WEIGHTS = {"data.max_tokens": KEYS["data.max_tokens"].but(shapes_weights=True)}
