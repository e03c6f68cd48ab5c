"""The runs of one seed. Each differs from its control in one thing."""

from studies.study import Study, System

STEPS, PRETRAINING_STEPS = 1500, 500
# lm:multilingual at 7.2M weights, with the paper's objective, noise and language embeddings.
PAPERS_SYSTEM: dict[str, object] = {
    "model.width": 256,
    "model.heads": 4,
    "model.inner_width": 704,
    "model.dropout": 0.05,
    "optimizer.learning_rate": 4e-3,
    "optimizer.weight_decay": 0.05,
    "model.language_at_input": False,
    "model.visible_source": False,
    "loss.source_weight": 1.0,
    "noise.deletion": 0.01,
    "noise.reordering": 0.01,
    "noise.rare_words": 0,
    "decode.pivots": 0,
    "decode.judge": "",
    "train.row_multiple": 256,  # Then all arms have rows of one length, and share programs.
}


def systems(study: Study) -> dict[str, System]:
    files = study.shared_folder
    keys = PAPERS_SYSTEM | {
        "data.validation": files / "parts/validation.tsv",
        "data.store": files / "store",
        "train.steps": study.steps(STEPS),
    }
    # The text shapes the vocabulary, so the arms that do not train on it name it too.
    full = keys | {
        "data.train": files / "parts/train.tsv",
        "data.monolingual": files / "questions.txt",
    }
    fewer = keys | {"data.pivot": ""}

    def system(title: str, own: dict[str, object]) -> System:
        return System(title, "lm:multilingual", own)

    return {
        "full": system("Full system", full),
        "no_noise": system("No noise", full | {"noise.deletion": 0, "noise.reordering": 0}),
        "no_embeddings": system("No language embeddings", full | {"model.language_width": 0}),
        "pretrained": system(
            "Pre-trained", full | {"train.monolingual_steps": study.steps(PRETRAINING_STEPS)}
        ),
        "as_many": system(
            "Multilingual, fewer pairs", fewer | {"data.train": files / "as_many.tsv"}
        ),
        "bilingual": system(
            "Bilingual", fewer | {"data.train": files / "bilingual.tsv", "data.languages": "en,es"}
        ),
    }
