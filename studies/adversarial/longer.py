"""The adversarial stage at length, and the paper's generator at its own size. It wants a GPU."""

import dataclasses

from studies import an_and_liu, quora
from studies.adversarial import arms, classes
from studies.adversarial.__main__ import means, score_four_outputs, train
from studies.study import Study, System


def paper_size(study: Study) -> str:
    keys = {
        "data.train": quora.published_training(study),
        "data.validation": study.data / quora.FILES["validation"],
        "train.likelihood_steps": study.steps(1234),
        "train.steps": 0,
        "train.batch_size": 512,
        "train.eval_sentences": 0,
        "train.keep_best": "none",
    }
    train(study, table := {"paper_size": System("Likelihood", "mcwgan:paper", keys)})
    study.write_cases("ten", quora.cases(study, "test"))
    study.draw("ten", "paper_size", "paper_size", *an_and_liu.DRAW)
    return an_and_liu.scores(study.score("ten", list(table), "--lowercase"), table, {})


def main() -> None:
    for study in Study.for_each_seed(__doc__, [*quora.FILES.values(), an_and_liu.VECTORS]):
        shared = dataclasses.replace(study, folder=study.shared_folder, seed=0)
        arms.write_held_out(shared)
        train(shared, {arms.GENERATOR: arms.generator(shared)})
        train(shared, {arms.LONG_WARM_UP: arms.long_warm_up(shared)})
        train(study, finalists := arms.long_finalists(study))
        sections = [means(score_four_outputs(study, list(finalists)))]
        if not study.seed:
            area = classes.critic_area(study.folder / arms.LONG_WARM_UP)
            sections += f"After its warm-up, the critic's area is {area:.3f}.", paper_size(study)
        study.write("tables.md", "\n\n".join(sections))
        print(study.folder / "tables.md")


if __name__ == "__main__":
    main()
