"""Datasets that grow by rows."""

import math
from typing import Any

import h5py
import numpy as np
from h5py import h5s
from numpy.typing import ArrayLike, NDArray


class Column:
    """Written through h5py's low level, to spend little time holding the GIL."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._id = dataset.id
        self._dtype = dataset.dtype
        self._row = dataset.shape[1:]
        self._type = dataset.id.get_type()
        self.chunk_bytes = math.prod(dataset.chunks) * dataset.dtype.itemsize
        self.row_rank = len(self._row)

    def conform(self, values: ArrayLike, rows: int) -> NDArray[Any]:
        return np.ascontiguousarray(values, self._dtype).reshape(rows, *self._row)

    def write(self, start: int, values: NDArray[Any]) -> None:
        self.resize(start + len(values))
        space = self._id.get_space()
        space.select_hyperslab((start,) + (0,) * self.row_rank, values.shape)
        self._id.write(h5s.create_simple(values.shape), space, values, self._type)

    def resize(self, rows: int) -> None:
        self._id.set_extent((rows, *self._row))


def columns_under(group: h5py.Group, prefix: str) -> dict[str, Column]:
    """The value of every element by its path, and the step and time that they share."""
    columns = {}
    for name, node in group.items():
        if isinstance(node, h5py.Group) and isinstance(node.get("value"), h5py.Dataset):
            columns[prefix + name] = Column(node["value"])
            columns |= {clock: Column(node[clock]) for clock in ("step", "time") if clock in node}
        elif isinstance(node, h5py.Group):
            columns |= columns_under(node, f"{prefix}{name}/")
    return columns
