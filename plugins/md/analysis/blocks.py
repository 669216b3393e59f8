"""Means with errors from block averaging, in memory that does not grow."""

from collections.abc import Callable

import numpy as np

from femtolab.plugins.md.frame import Reals


class Blocks:
    """Sums of rows in `least` to `2 * least` equal blocks. When they fill up, neighbours are merged."""

    def __init__(self, width: int, least: int) -> None:
        self._sums = np.zeros((2 * least, width))
        self.rows_per_block = 1
        self.rows = 0

    def add(self, rows: Reals) -> None:
        while len(rows):
            block, filled = divmod(self.rows, self.rows_per_block)
            taken, rows = np.split(rows, [self.rows_per_block - filled])
            self._sums[block] += taken.sum(axis=0)
            self.rows += len(taken)
            if self.rows == self.rows_per_block * len(self._sums):
                merged = self._sums[::2] + self._sums[1::2]
                self._sums = np.concatenate([merged, np.zeros_like(merged)])
                self.rows_per_block *= 2

    @property
    def mean(self) -> Reals:
        return self._sums.sum(axis=0) / self.rows

    @property
    def means(self) -> Reals:
        """Of each full block."""
        return self._sums[: self.rows // self.rows_per_block] / self.rows_per_block

    def estimate(self, function: Callable[[Reals], Reals]) -> tuple[Reals, Reals]:
        """A function of the mean row, and its standard error by leaving out one block at a time."""
        with np.errstate(divide="ignore", invalid="ignore"):
            value, means = function(self.mean), self.means
            if len(means) < 2:
                return value, value * np.nan
            partial = [function(rest) for rest in (means.sum(axis=0) - means) / (len(means) - 1)]
            in_blocks = len(means) * self.rows_per_block / self.rows
            return value, np.sqrt((len(means) - 1) * np.var(partial, axis=0) * in_blocks)

    def are_correlated(self, column: int) -> bool:
        """Whether neighbouring blocks resemble each other, which makes the errors too small."""
        deviations = self.means[:, column] - self.means[:, column].mean()
        return bool(len(deviations) > 7 and deviations[1:] @ deviations[:-1] > 0.5 * deviations @ deviations)
