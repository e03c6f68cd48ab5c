"""How well a number tells right outputs from wrong ones."""

import numpy as np
from scipy import stats

_EDGES = (0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1)


def area_under_curve(values_N: np.ndarray, right_N: np.ndarray) -> float:
    """The chance that a right output has a higher value than a wrong one. A tie counts half."""
    wins = stats.mannwhitneyu(values_N[right_N], values_N[~right_N]).statistic
    return float(wins / right_N.sum() / (~right_N).sum())


def share(chosen_N: np.ndarray) -> str:
    """With its 95% interval."""
    if not len(chosen_N):
        return ""
    test = stats.binomtest(int(chosen_N.sum()), len(chosen_N))
    low, high = test.proportion_ci(method="wilson")
    return f"{test.statistic:.1%} ({100 * low:.0f} to {100 * high:.0f})"


def calibration(chances_N: np.ndarray, right_N: np.ndarray) -> list[list[str]]:
    lines = [["Confidence", "Pairs", "Right"]]
    band_N = np.digitize(chances_N, _EDGES[1:-1])
    for band in np.unique(band_N):
        own = right_N[band_N == band]
        lines.append([f"{_EDGES[band]} to {_EDGES[band + 1]}", f"{len(own):,}", share(own)])
    return lines
