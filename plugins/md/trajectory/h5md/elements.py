"""An H5MD element: a constant dataset, or a group of values with their steps and times."""

from functools import cached_property
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.model.frame import Integers, Reals
from femtolab.plugins.md.trajectory.base import MAX_ROWS, check_size, readable_prefix, texts
from femtolab.plugins.md.trajectory.hdf5_view import dataset_in, member, numbers_of


class Element:
    def __init__(self, group: h5py.Group | None, value: h5py.Dataset, limit: int | None) -> None:
        """`limit` is the number of rows that the writer has declared finished."""
        self._group, self.value = group, value
        self.is_constant = self._group is None or not self.value.shape
        self._limit = limit
        self._clocks: dict[str, h5py.Dataset | None] = {}

    @classmethod
    def find(cls, parent: h5py.Group, name: str, limit: int | None = None) -> "Element | None":
        node = member(parent, name)
        group, value = (node, member(node, "value")) if isinstance(node, h5py.Group) else (None, node)
        is_numeric = isinstance(value, h5py.Dataset) and value.dtype.kind in "iuf" and value.shape is not None
        return cls(group, value, limit) if is_numeric else None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one sample."""
        return self.value.shape if self.is_constant else self.value.shape[1:]

    @property
    def unit(self) -> str:
        return _unit_of(self.value)

    @property
    def time_unit(self) -> str:
        return _unit_of(self._clock("time"))

    @cached_property
    def rows(self) -> int:
        if self.is_constant:
            return 1
        lengths = [self.value.shape[0]] + (
            [self._limit] if self._limit is not None and self.value.maxshape[0] is None else []
        )
        clocks = [self._clock("step"), self._clock("time")]
        lengths += [clock.shape[0] for clock in clocks if clock is not None and clock.shape]
        return check_size(min(lengths), MAX_ROWS, "rows")

    @cached_property
    def has_steps(self) -> bool:
        return self._clock("step") is not None

    @cached_property
    def steps(self) -> Integers:
        return self.steps_of(range(self.rows))

    @cached_property
    def times(self) -> Reals | None:
        return self.times_of(range(self.rows))

    def steps_of(self, rows: range) -> Integers:
        steps = self._ticks("step", rows)
        return np.arange(rows.start, rows.stop) if steps is None else steps.astype(np.int64, copy=False)

    def times_of(self, rows: range) -> Reals | None:
        times = self._ticks("time", rows)
        return None if times is None else times.astype(np.float64, copy=False)

    @cached_property
    def constant(self) -> NDArray[Any]:
        return self.value[()]

    def at(self, row: int, step: int, hold: bool) -> NDArray[Any] | None:
        """The sample that goes with position `row`. With `hold`, the latest one if none has its step."""
        if self.is_constant:
            return self.constant
        if not self.has_steps:
            return self.value[row] if row < self.rows else None
        if row < len(self.steps) and self.steps[row] == step:
            return self.value[row]
        latest = int(np.searchsorted(self.steps, step, side="right")) - 1
        if len(self.steps) and (hold or self.steps[latest] == step):
            return self.value[max(latest, 0)]
        return None

    def _clock(self, name: str) -> h5py.Dataset | None:
        if name not in self._clocks:
            self._clocks[name] = None if self._group is None else dataset_in(self._group, name)
        return self._clocks[name]

    def _ticks(self, name: str, rows: range) -> NDArray[Any] | None:
        clock = self._clock(name)
        if clock is None:
            return None
        if not clock.shape:  # fixed storage: an increment
            return np.arange(rows.start, rows.stop) * clock[()] + numbers_of(clock, "offset", 0).item()
        return surviving_rows(clock, rows)


def surviving_rows(dataset: h5py.Dataset, rows: range) -> NDArray[Any]:
    """These rows, or as many of them as a truncated file still has."""
    try:
        return dataset[rows.start : rows.stop]
    except OSError:
        return dataset[rows.start : rows.start + readable_prefix(len(rows), lambda row: dataset[rows[row]])]


def _unit_of(dataset: h5py.Dataset | None) -> str:
    return "" if dataset is None else texts(dataset.attrs.get("unit", ""))[0]
