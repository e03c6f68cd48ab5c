"""The multilingual language model of Guo et al. 2019. docs/configs.md explains every key."""

import itertools

from ml_collections import ConfigDict

from pg_jax import config as pg_config


def _corpora() -> list[str]:
    """Table 1. It has 11.7M subtitles of a language pair at most, fewer than OPUS has of some."""
    names = []
    for a, b in itertools.combinations(["en", "es", "ru", "zh"], 2):
        names.append(f"tfds:opus_moses/MultiUN.v1.{a}-{b}")
        pair = f"{a}-{b}".replace("zh", "zh_cn")
        names.append(f"tfds:opus_moses/OpenSubtitles.v2018.{pair}@train[:11700000]")
    return names


def paper() -> ConfigDict:
    """The paper's system. A star marks a value that the paper does not give."""
    config = pg_config.defaults("lm")
    config.data.train = ",".join(_corpora())
    config.data.monolingual = "tfds:wiki40b/en"  # * A cleaned English Wikipedia.
    config.data.languages = "en,es,ru,zh"
    config.data.holdout = 60_000
    config.data.max_tokens = 126  # * Two sentences and their markers then fill a row of 256.
    config.tokenizer.vocab_size = 50_000
    config.tokenizer.sample = 5_000_000  # *
    config.model.update(
        blocks="gpt2",
        layers=12,
        width=768,
        heads=12,
        inner_width=3072,
        max_length=512,  # *
        dropout=0.1,  # *
        language_width=64,  # *
    )
    config.loss.update(source_weight=1.0)
    config.noise.update(deletion=0.01, insertion=0.0, reordering=0.01, distance=5)
    config.optimizer.update(
        name="adamw",
        learning_rate=1e-4,
        warmup_steps=10_000,  # *
        decay="linear",  # *
        b1=0.9,
        b2=0.999,
        weight_decay=0.01,
        clip_norm=1.0,  # *
    )
    config.train.monolingual_steps = 50_000  # *
    config.train.steps = 200_000  # *
    config.train.batch_tokens = 131_072  # *
    config.train.real_token_share = 0.98
    config.train.row_multiple = 256
    config.train.log_every = 100
    config.train.eval_every = 5000
    config.decode.top_k = 3
    return config.lock()


def small() -> ConfigDict:
    """For short sentences, in under an hour on two CPU cores."""
    config = paper()
    config.data.update(train="", monolingual="")
    config.data.update(languages="", pivot="en", holdout=6000, max_tokens=32, temperature=1.5)
    config.tokenizer.update(vocab_size=6144, sample=200_000)
    config.model.update(blocks="llama", layers=4, width=192, heads=4, inner_width=512)
    config.model.update(max_length=128, dropout=0.0, language_width=32)
    config.model.update(language_at_input=True)
    config.loss.source_weight = 0.0
    config.optimizer.update(name="muon", learning_rate=3e-3, warmup_steps=100, b2=0.98)
    config.optimizer.weight_decay = 0.05
    config.train.update(monolingual_steps=0, steps=4800, batch_tokens=4096, row_multiple=8)
    config.train.update(log_every=50, eval_every=1000, checkpoint_every=250)
    config.decode.update(top_k=10, temperature=0.8, beams=8)
    return config


def multilingual() -> ConfigDict:
    """The first, zero-shot stage of `ready:multilingual`: a few minutes on one GPU."""
    config = small()
    config.data.languages = "en,es,fr,de"
    config.tokenizer.vocab_size = 8192
    config.model.update(layers=6, width=256, inner_width=704, dropout=0.05, visible_source=True)
    config.optimizer.update(learning_rate=4e-3, warmup_steps=200)
    config.train.update(steps=10_000, batch_tokens=32_768)
    config.train.update(log_every=200, eval_every=2000, checkpoint_every=2000)
    config.noise.update(deletion=0.0, reordering=0.0, rare_words=0.3)
    config.train.update(eval_sentences=0, sample_sentences=0, keep_best="none")
    config.decode.update(pivots=2, judge="ready:judge")
    return config


def mined() -> ConfigDict:
    """Its second stage, with the pairs from `pg-jax data mine`: 20 minutes on two CPU cores."""
    config = multilingual()
    config.model.dropout = 0.0
    config.optimizer.update(learning_rate=7e-4, warmup_steps=20)
    config.train.update(steps=800, batch_tokens=6144, paraphrase_share=0.75)
    config.train.update(log_every=20, eval_every=400, checkpoint_every=200)
    config.decode.update(min_confidence=0.8, min_later_confidence=0.9)
    config.decode.min_confidence_by_language = "en=0.85,fr=0.88"
    return config


def tiny() -> ConfigDict:
    """Learns the built-in toy corpus in about a minute."""
    config = small()
    config.data.update(train="toy:translations", pivot="", holdout=200)
    config.tokenizer.vocab_size = 1024
    config.model.update(layers=2, width=64, inner_width=192, language_width=16)
    config.model.visible_source = True
    # With Muon, this model translates as well, but whether it paraphrases depends on the seed.
    config.optimizer.update(name="adamw", learning_rate=6e-3, warmup_steps=50, weight_decay=0.2)
    config.train.update(
        steps=2000, batch_tokens=1024, eval_every=1000, checkpoint_every=400, log_every=200
    )
    config.decode.beams = 0
    return config


def quickstart() -> ConfigDict:
    """Supervised: a pretrained model, tuned for a few minutes on the pairs that ship with us."""
    config = paper()
    config.data.update(train="sample:paraphrases", languages="", holdout=16, max_tokens=64)
    config.data.monolingual = ""
    config.model.update(pretrained="HuggingFaceTB/SmolLM2-135M-Instruct")
    config.model.update(dropout=0.0, language_width=0)
    config.loss.source_weight = 0.0
    config.noise.update(deletion=0.0, reordering=0.0)
    config.optimizer.update(learning_rate=1.5e-4, warmup_steps=5, b2=0.98)
    config.train.update(monolingual_steps=0, steps=60, batch_tokens=768, row_multiple=4)
    config.train.update(log_every=10, keep_checkpoints=1, keep_best="none", eval_sentences=0)
    config.decode.update(top_k=20, temperature=0.6, difference=0.1, beams_first=4)
    config.decode.judge = "ready:judge"
    return config


def quickstart_360m() -> ConfigDict:
    """The same from a larger model, for those with more time."""
    config = quickstart()
    config.model.pretrained = "HuggingFaceTB/SmolLM2-360M-Instruct"
    return config


def lora() -> ConfigDict:
    """An adapter on a frozen base, from your pairs. One GPU holds a base of up to 8B weights."""
    config = quickstart()
    config.data.update(train="", holdout=200)
    config.model.update(pretrained="HuggingFaceTB/SmolLM2-1.7B-Instruct", lora_rank=16)
    config.optimizer.update(learning_rate=5e-4, warmup_steps=20, weight_decay=0.0)
    config.train.update(steps=1000, batch_tokens=2048, row_multiple=8)
    config.train.update(eval_every=250, checkpoint_every=100, keep_best="loss")
    return config


def lora_zero_shot() -> ConfigDict:
    """The same from your translations, on a base that knows many languages."""
    config = lora()
    config.model.pretrained = "Qwen/Qwen3-1.7B-Base"
    config.decode.update(warm().decode.to_dict())
    return config


def english() -> ConfigDict:
    """The first stage of `ready:english`: an adapter for SmolLM2, on the pairs that we ship."""
    config = lora()
    config.data.update(train="sample:english", both_directions=False)
    config.model.update(pretrained="HuggingFaceTB/SmolLM2-360M-Instruct", learned_difference=True)
    config.model.lora_rank = 8
    config.optimizer.learning_rate = 8e-4
    config.train.update(steps=380, batch_tokens=768, row_multiple=1)
    config.train.update(keep_best="none", eval_every=95, checkpoint_every=50, sample_sentences=0)
    config.decode.update(beams=3, beams_first=0, min_confidence=0.8, min_later_confidence=0.9)
    return config


def adapt() -> ConfigDict:
    """Trains the adapter of `ready:english` further, on your pairs."""
    config = english()
    config.data.update(train="", both_directions=True)
    config.optimizer.update(learning_rate=2e-4, warmup_steps=5)
    config.train.update(init_from="ready:english", steps=100, eval_every=50)
    # With no fitted confidence, it takes the judge's threshold.
    config.decode.update(min_confidence=0.0, min_later_confidence=0.0)
    return config


def warm() -> ConfigDict:
    """Zero-shot from a pretrained model, on your translations, in a quarter of an hour."""
    config = quickstart()
    config.data.update(train="", holdout=200, max_tokens=32)
    config.train.update(steps=180, eval_every=45)
    config.decode.update(top_k=10, temperature=0.8, difference=0.0, beams_first=0, judge="")
    return config


def get_config(variant: str = "small") -> ConfigDict:
    variants = [
        tiny,
        small,
        multilingual,
        mined,
        paper,
        warm,
        quickstart,
        quickstart_360m,
        english,
        adapt,
        lora,
        lora_zero_shot,
    ]
    return pg_config.choose_variant(variant, variants)
