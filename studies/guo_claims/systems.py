"""The runs of one seed. Each differs from `multilingual` in one thing."""

from studies.study import Study, System

STEPS, EARLY_STEPS, PRETRAINING_STEPS = 1600, 200, 300


def systems(study: Study) -> dict[str, System]:
    """The learning rate is constant, so an early run is a checkpoint of the one that follows it."""
    files = study.shared_folder
    keys: dict[str, object] = {
        "data.train": files / "multilingual.tsv",
        "data.validation": files / "validation.tsv",
        "data.store": files / "store",
        "data.pivot": "",
        "data.max_tokens": 28,
        "tokenizer.vocab_size": 1280,
        "model.layers": 2,
        "model.width": 96,
        "model.heads": 6,
        "model.inner_width": 256,
        "model.language_width": 16,
        "model.language_at_input": False,
        "noise.deletion": 0,
        "noise.reordering": 0,
        "optimizer.learning_rate": 6e-3,
        "optimizer.weight_decay": 0.1,
        "optimizer.decay": "constant",
        "optimizer.warmup_steps": 50,
        "train.batch_tokens": 1280,
        "train.real_token_share": 0.75,
        "train.steps": study.steps(STEPS),
        "train.eval_every": study.steps(STEPS // 8),
        "train.log_every": 200,
        "train.checkpoint_every": 400,
        "train.eval_sentences": 0,
        "train.sample_sentences": 0,
        "train.keep_best": "none",
    }
    early, none = {"train.steps": study.steps(EARLY_STEPS)}, {"model.language_width": 0}
    # Other data would give another vocabulary, so these take it from the untrained model.
    same_vocabulary = keys | {"train.init_from": "untrained"}
    bilingual = {"data.train": files / "bilingual.tsv", "data.languages": "en,es"}
    text = {"data.monolingual": files / "english.txt", "data.holdout": 200}
    text |= {"train.monolingual_steps": study.steps(PRETRAINING_STEPS)}

    def noisy(rate: float) -> dict[str, object]:
        return keys | {"noise.deletion": rate, "noise.reordering": rate}

    def system(title: str, own: dict[str, object], after: str = "") -> System:
        return System(title, "lm:small", own, after)

    return {
        "untrained": system(
            "Untrained", keys | {"train.steps": 1, "optimizer.learning_rate": 1e-9}
        ),
        "early": system("Multilingual, early", keys | early),
        "multilingual": system("Multilingual", keys, after="early"),
        "no_embeddings_early": system("No language embeddings, early", keys | none | early),
        "no_embeddings": system("No language embeddings", keys | none, after="no_embeddings_early"),
        "bilingual": system("Bilingual", same_vocabulary | bilingual),
        "noise_low": system("Noise of 0.01", noisy(0.01)),
        "noise_high": system("Noise of 0.1", noisy(0.1)),
        "pretrained": system("Pre-trained", same_vocabulary | text),
    }
