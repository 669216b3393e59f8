"""Datasets that grow by rows."""

import math
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d, h5s, h5t
from numpy.typing import ArrayLike, NDArray

from femtolab.plugins.md.trajectory.h5md.layout import PAGE, PARTICLES
from femtolab.plugins.md.trajectory.hdf5_view import member

_MAX_NESTING = 8


class Form(NamedTuple):
    type: h5t.TypeID
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]


class Column:
    """Written through h5py's low level, to spend little time holding the GIL."""

    def __init__(self, file: h5py.File, path: str, form: Form | None = None) -> None:
        """A `form` from the same dataset in a copy of the file spares asking for it."""
        self._id = h5d.open(file.id, path.encode())
        if form is None:
            stored = self._id.get_type()
            form = Form(stored, stored.dtype, self._id.get_create_plist().get_chunk())
        self._type, self._dtype, chunks = self.form = form
        shape = self._id.shape
        self.rows, self.row_shape = shape[0], shape[1:]
        self.chunk_bytes = math.prod(chunks) * self._dtype.itemsize
        self.row_bytes = math.prod(self.row_shape) * self._dtype.itemsize
        self._chunk_rows = chunks[0]

    def room_for(self, rows: int) -> int:
        """The most that these rows add to the file, where each chunk takes whole pages."""
        chunks = -(-rows // self._chunk_rows) * -(-self.row_bytes // self.chunk_bytes)
        return chunks * (-(-self.chunk_bytes // PAGE) * PAGE + 16)

    def conform(self, values: ArrayLike, rows: int) -> NDArray[Any]:
        return np.ascontiguousarray(values, self._dtype).reshape(rows, *self.row_shape)

    def write(self, start: int, values: NDArray[Any]) -> None:
        self.resize(max(self.rows, start + len(values)))
        space = self._id.get_space()
        space.select_hyperslab((start,) + (0,) * len(self.row_shape), values.shape)
        self._id.write(h5s.create_simple(values.shape), space, values, self._type)

    def resize(self, rows: int) -> None:
        if rows != self.rows:
            self._id.set_extent((rows, *self.row_shape))
            self.rows = rows

    def begin_index(self) -> None:
        """HDF5 makes an index with the first row, which must not put it in a tail that can be lost."""
        self.write(0, np.zeros((1, *self.row_shape), self._dtype))
        self.resize(0)


def frame_columns(file: h5py.File) -> dict[str, str]:
    """The path of every growing element by its name, and of the "step" and "time" that they share."""
    return _columns_under(member(file, PARTICLES), "")


def scalar_columns(file: h5py.File) -> dict[str, str]:
    """The same for observables, whose names get a slash in front."""
    return _columns_under(member(file, "observables") or {}, "/")


def _columns_under(group: h5py.Group, prefix: str) -> dict[str, str]:
    paths = {}
    for name in group:
        node = member(group, name)
        value = member(node, "value") if isinstance(node, h5py.Group) else None
        if isinstance(value, h5py.Dataset) and value.maxshape[:1] == (None,):
            paths[prefix + name] = value.name[1:]
            paths |= {clock: node[clock].name[1:] for clock in ("step", "time") if clock in node}
        elif isinstance(node, h5py.Group) and prefix.count("/") < _MAX_NESTING:
            paths |= _columns_under(node, f"{prefix}{name}/")
    return paths
