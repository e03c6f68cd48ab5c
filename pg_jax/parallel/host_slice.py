"""The rows of a global batch that one host reads."""

from typing import NamedTuple

import numpy as np


class HostSlice(NamedTuple):
    """A batch is cut into `of` equal runs of rows, one for each device. By default, all of it."""

    runs: tuple[int, ...] = (0,)
    of: int = 1

    def rows(self, count: int) -> np.ndarray:
        return np.arange(count).reshape(self.of, -1)[list(self.runs)].ravel()


WHOLE_BATCH = HostSlice()
