"""Means with errors from block averaging, in memory that does not grow."""

from collections.abc import Callable, Iterable

import numpy as np

from femtolab.plugins.md.model.frame import Integers, Reals

_FINE_BLOCKS = 512


class Blocks:
    """Sums of rows in `least` to `2 * least` equal blocks. When they fill up, neighbours are merged."""

    def __init__(self, width: int, least: int) -> None:
        self._sums = np.zeros((2 * least, width))
        self._first_steps = np.zeros(2 * least, np.int64)
        self.rows_per_block = 1
        self.rows = 0

    def add(self, rows: Reals, steps: Integers | None = None) -> None:
        while len(rows):
            block, filled = divmod(self.rows, self.rows_per_block)
            size = min(self.rows_per_block - filled, len(rows))
            count = 1 if filled else min(len(rows) // size, len(self._sums) - block)
            if steps is not None and not filled:
                self._first_steps[block : block + count] = steps[-len(rows) :: size][:count]
            taken, rows = rows[: count * size], rows[count * size :]
            self._sums[block : block + count] += taken.reshape(count, size, -1).sum(axis=1)
            self.rows += len(taken)
            if self.rows == self.rows_per_block * len(self._sums):
                merged = self._sums[::2] + self._sums[1::2]
                self._sums = np.concatenate([merged, np.zeros_like(merged)])
                self._first_steps[: len(merged)] = self._first_steps[::2].copy()
                self.rows_per_block *= 2

    @property
    def mean(self) -> Reals:
        return self._sums.sum(axis=0) / self.rows

    @property
    def means(self) -> Reals:
        """Of each full block."""
        return self._sums[: self.rows // self.rows_per_block] / self.rows_per_block

    def estimate(self, function: Callable[[Reals], Reals], by_columns: bool = False) -> tuple[Reals, Reals]:
        """A function of the mean row, and its standard error by leaving out one block at a time.

        With `by_columns`, the function also takes many rows at once, as the columns of a matrix.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            value, means = function(self.mean), self.means
            if len(means) < 2:
                return value, value * np.nan
            rests = (means.sum(axis=0) - means) / (len(means) - 1)
            partial = function(rests.T).T if by_columns else np.array([function(rest) for rest in rests])
            in_blocks = len(means) * self.rows_per_block / self.rows
            # Blocks that resemble their neighbours count as fewer.
            memory = _memory(partial)
            variance = (len(means) - 1) * np.var(partial, axis=0) * in_blocks * (1 + memory) / (1 - memory)
            return value, np.sqrt(variance)

    def are_correlated(self, column: int) -> bool:
        """Whether neighbouring blocks resemble each other, as in a drift."""
        return bool(_memory(self.means[:, column]))


def _memory(values: Reals) -> Reals:
    """The correlation of neighbouring rows; 0 where chance could give it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        deviations = values - values.mean(axis=0)
        memory = (deviations[1:] * deviations[:-1]).sum(axis=0) / np.square(deviations).sum(axis=0)
    return np.where((memory > 0.5) & (len(values) > 7), memory, 0)


class Settling(Blocks):
    """Many short blocks, so that a start that is not yet steady can be found and left out afterwards."""

    def __init__(self, width: int, least: int) -> None:
        super().__init__(width, least << max(_FINE_BLOCKS // least, 1).bit_length() - 1)
        self._least = least

    def settled_step(self, columns: Iterable[int]) -> int | None:
        """From where these columns are steady, if that is after the start and before the middle.

        It is the cut that leaves the least variance of the mean (the marginal standard error rule), and
        counts only if what it cuts off lies four deviations outside the rest.
        """
        cut, chosen = 0, np.ascontiguousarray(self.means.T[list(columns)])
        size = chosen.shape[1]
        if size < 16 or not np.isfinite(chosen).all():
            return None
        backwards, counts = chosen[:, ::-1] - chosen[:, -1:], np.arange(1, size + 1)
        variances = np.cumsum(backwards**2, axis=1) / counts - (np.cumsum(backwards, axis=1) / counts) ** 2
        bests = (variances / counts)[:, ::-1][:, : size // 2 + 1].argmin(axis=1)
        for values, best in zip(chosen, bests.tolist(), strict=True):
            rest = values[best:]
            if cut < best < 0.48 * size and np.abs(values[:best] - rest.mean()).max() > 4 * rest.std():
                cut = best
        return int(self._first_steps[cut]) if cut else None

    def since(self, step: int | None) -> Blocks:
        """The rows from the first block at or after this step, in as many blocks as errors are taken from."""
        used = -(-self.rows // self.rows_per_block)
        cut = 0 if step is None else min(int(np.searchsorted(self._first_steps[:used], step)), used - 1)
        blocks = Blocks(self._sums.shape[1], self._least)
        blocks.rows = self.rows - cut * self.rows_per_block
        merged = 1 << (blocks.rows // self.rows_per_block // (2 * self._least)).bit_length()
        blocks.rows_per_block = merged * self.rows_per_block
        sums = np.add.reduceat(self._sums[cut:used], np.arange(0, used - cut, merged))
        blocks._sums[: len(sums)] = sums
        return blocks
