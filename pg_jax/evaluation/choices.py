"""The four ways to report a system that gives several samples for an input."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from pg_jax.evaluation.measures import Measured, diversity, means
from pg_jax.evaluation.measures.bleu import Bleu, ibleu
from pg_jax.evaluation.measures.faults import is_copy
from pg_jax.evaluation.systems import Case, System

FIRST, MEAN, PICK, ORACLE = "first", "mean", "pick", "oracle"


def choose(
    cases: Sequence[Case],
    system: System,
    places: Sequence[Sequence[int]],
    measured: Mapping[str, Measured],
    bleu: Bleu,
) -> tuple[dict[str, csr_array], Measured]:
    """For each way, each case's weights on the measured outputs; and the samples' diversity.

    `places` says where each sample is among those outputs.
    """
    against_input_OxK = measured["input_bleu"].numbers_NxK
    self_bleus = [diversity.self_bleus(samples, bleu) for samples in system.samples]

    def pick(case: Case, samples: Sequence[str], at: Sequence[int], agreed: list[float]) -> int:
        """The best iBLEU, with the other samples in place of references. Copies come last."""

        def merit(i: int) -> tuple[bool, bool, float]:
            score = ibleu(agreed[i], bleu.sentence(against_input_OxK[at[i]]))
            return bool(samples[i]), not is_copy(samples[i], case.source), score

        return at[max(range(len(agreed)), key=merit, default=0)]

    chosen: dict[str, Sequence[Sequence[int]]] = {FIRST: [at[:1] for at in places]}
    if any(self_bleus):
        chosen[MEAN] = places
        chosen[PICK] = [[place] for place in map(pick, cases, system.samples, places, self_bleus)]
        if both := measured.get("bleu ibleu"):
            numbers_OxK = both.numbers_NxK[:, : against_input_OxK.shape[1]]
            chosen[ORACLE] = [
                [max(at, key=lambda i: bleu.sentence(numbers_OxK[i]))] for at in places
            ]
    # Missing samples count as repeats, so that giving fewer never looks more varied.
    most = max(map(len, places))
    filled = [[samples[i % len(samples)] for i in range(most)] for samples in system.samples]
    varied = means(
        distinct_2=list(map(diversity.distinct_2, filled)),
        inverse_self_bleu=[
            diversity.inverse(known if len(known) == most else diversity.self_bleus(samples, bleu))
            for known, samples in zip(self_bleus, filled, strict=True)
        ],
    )
    return {way: _weights(at, len(against_input_OxK)) for way, at in chosen.items()}, varied


def _weights(places: Sequence[Sequence[int]], outputs: int) -> csr_array:
    """Each case weighs the same: not 1, as sacreBLEU rounds lengths down."""
    sizes = np.array(list(map(len, places)))
    parts = np.repeat(sizes.max() / sizes, sizes), np.concatenate(places), np.cumsum([0, *sizes])
    return csr_array(parts, shape=(len(places), outputs))
