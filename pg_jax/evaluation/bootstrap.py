"""Intervals and paired tests, from resamples of the inputs (Koehn 2004)."""

import math

import numpy as np
from scipy import special

RESAMPLES = 1000
_AT_ONCE = 50
_FEW_INPUTS = 30


def sums(numbers_NxK: np.ndarray) -> np.ndarray:
    """The sum of the rows, and then that of each resample. The resamples depend on N alone."""
    rng, size = np.random.default_rng(0), len(numbers_NxK)
    found = [numbers_NxK.sum(axis=0, keepdims=True)]
    for _ in range(RESAMPLES // _AT_ONCE):
        drawn = (rng.integers(size, size=size) for _ in range(_AT_ONCE))
        found.append(np.array([np.bincount(d, minlength=size) for d in drawn], float) @ numbers_NxK)
    return np.concatenate(found)


def interval(resampled: np.ndarray, inputs: int) -> list[float]:
    """The middle 95%."""
    ends = np.nanpercentile(resampled, [2.5, 97.5])
    return (ends + (_widening(inputs) - 1) * (ends - np.nanmean(resampled))).tolist()


def p_value(difference: float, resampled: np.ndarray, inputs: int) -> float:
    """Two-sided: how often the resampled differences, moved to a mean of 0, are as large.

    It is never below the chance that all inputs favour one of two equal systems, which resamples
    of a handful of inputs cannot show.
    """
    resampled = resampled[~np.isnan(resampled)]
    as_large = _widening(inputs) * np.abs(resampled - resampled.mean()) >= abs(difference) - 1e-9
    return max(float(as_large.sum() + 1) / (len(resampled) + 1), 2 * 0.5**inputs)


def _widening(inputs: int) -> float:
    """Resamples of few inputs vary too little. This is Student's 95% interval over theirs."""
    if not 1 < inputs < _FEW_INPUTS:
        return 1.0
    t_over_z = special.stdtrit(inputs - 1, 0.975) / special.ndtri(0.975)
    return float(t_over_z) * math.sqrt(inputs / (inputs - 1))
