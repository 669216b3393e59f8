"""How a kernel walks a strided array: which elements go to which result, and who reads them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SHORT_ROW = 16
_LONGEST_SHARE = 2**30  # so that 32-bit counters inside a work-item cannot overflow


class Dimension(NamedTuple):
    size: int
    stride: int  #: in elements
    index_step: int = 0  #: how far one step moves the position that argmin reports


@dataclass(frozen=True)
class Layout:
    """Each result reduces `rows` of one `row` each. Rows run forwards, through memory as far as they can."""

    kept: tuple[Dimension, ...]
    rows: tuple[Dimension, ...]
    row: Dimension
    first_element: int
    first_index: int

    @property
    def outputs(self) -> int:
        return math.prod(dimension.size for dimension in self.kept)

    @property
    def length(self) -> int:
        return self.row.size * math.prod(dimension.size for dimension in self.rows)

    @property
    def runs_across(self) -> bool:
        """Whether neighbours in memory belong to different results, as in a projection of a stack."""
        return bool(self.kept) and min(abs(dimension.stride) for dimension in self.kept) < self.row.stride

    def share_length(self, shares: int, granule: int) -> int:
        """The length that cuts each result's elements into about this many shares of whole granules."""
        return min(_LONGEST_SHARE, -(-self.length // (max(1, shares) * granule)) * granule)

    def table(self, share_length: int, team_size: int) -> NDArray[np.int64]:
        """The `Layout` struct of walk.cl, followed by its dimensions."""
        shares = -(-self.length // share_length)
        head = [self.outputs, self.length, shares, share_length, team_size, self.first_element]
        head += [self.first_index, len(self.kept), len(self.rows), *self.row]
        return np.array(head + [n for dimension in self.kept + self.rows for n in dimension], np.int64)


def lay_out(
    shape: tuple[int, ...], strides: tuple[int, ...], axes: tuple[int, ...], with_positions: bool = False
) -> Layout:
    """`strides` are in elements. The array is not empty."""
    kept = [Dimension(shape[axis], strides[axis]) for axis in reversed(range(len(shape))) if axis not in axes]
    reduced, first_element, first_index, index_step = [], 0, 0, int(with_positions)
    for axis in reversed(axes):
        size, stride = shape[axis], strides[axis]
        if stride < 0:
            first_element += (size - 1) * stride
            first_index += (size - 1) * index_step
        reduced.append(Dimension(size, abs(stride), -index_step if stride < 0 else index_step))
        index_step *= size
    rows = merged(sorted(reduced, key=lambda dimension: dimension.stride)) or [Dimension(1, 1)]
    longest = max(rows, key=lambda dimension: dimension.size)
    row = next((dimension for dimension in rows if dimension.size >= _SHORT_ROW), longest)
    rows.remove(row)
    return Layout(tuple(merged(kept)), tuple(rows), row, first_element, first_index)


def merged(dimensions: list[Dimension]) -> list[Dimension]:
    """The same walk, fastest dimension first, in as few dimensions as possible."""
    joined: list[Dimension] = []
    for dimension in dimensions:
        if dimension.size == 1:
            continue
        last = joined[-1] if joined else None
        if last and dimension[1:] == (last.size * last.stride, last.size * last.index_step):
            joined[-1] = last._replace(size=last.size * dimension.size)
        else:
            joined.append(dimension)
    return joined
