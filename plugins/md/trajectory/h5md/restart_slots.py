"""Where a file keeps its restart states."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import h5py
import numpy as np
from h5py import h5s
from numpy.typing import NDArray
from pydantic import TypeAdapter

from femtolab.plugins.md.trajectory.base import DAMAGE, texts
from femtolab.plugins.md.trajectory.h5md.checksums import Checks, Mark, crc
from femtolab.plugins.md.trajectory.h5md.columns import Column
from femtolab.plugins.md.trajectory.h5md.layout import OWN, fixed_text, growing
from femtolab.plugins.md.trajectory.h5md.restart import Restart
from femtolab.plugins.md.trajectory.hdf5_view import group_in, required

RESTARTS = f"{OWN}/restarts"
VERSION_1_SLOTS = f"{OWN}/restart"
MAX_STATE_BYTES = 2**14
#: A state is kept for good whenever the frames and scalars have grown by this many times its size.
SPACING = 8
_SHAPES = TypeAdapter(list[tuple[str, str, list[int]]])


class Slots:
    """The rows of one dataset, each a state as JSON and then its arrays.

    A few spare rows are written in turn, and never one that a kill or a power cut would fall back on. The
    states that are kept for good serve a file that has lost more of its tail than a power cut can take.
    """

    def __init__(self, rows: int = 0, spare: Collection[int] = (), due: int = 0) -> None:
        self.rows = rows
        self._spare = list(spare)  # the oldest first
        self._due = due  # the bytes of data until a state is kept again

    def attach(self, file: h5py.File) -> None:
        dataset = file.get(RESTARTS)
        self._file, self._column = file, None if dataset is None else Column(file, RESTARTS)
        self._shapes = None if dataset is None else json.loads(dataset.attrs["arrays"])
        if self._column:
            self._column.resize(self.rows)

    @property
    def exist(self) -> bool:
        return self._column is not None

    def store(
        self, restart: Restart, needed: Collection[int], grown: int, reserve: Callable[[int], None]
    ) -> tuple[int, int]:
        """Write to a slot that is not `needed`, after `grown` bytes of data. Gives it and its checksum."""
        arrays = {name: np.asarray(array, order="C") for name, array in sorted(restart.arrays.items())}
        shapes = [[name, array.dtype.str, list(array.shape)] for name, array in arrays.items()]
        size = MAX_STATE_BYTES + sum(array.nbytes for array in arrays.values())
        if self._column is None:
            growing(self._file, RESTARTS, (size,), np.uint8).attrs["arrays"] = fixed_text(json.dumps(shapes))
            self._column, self._shapes = Column(self._file, RESTARTS), shapes
        if shapes != self._shapes:
            raise ValueError("the restart arrays differ in name, shape or type from those in the file")
        assert self._column
        slot = next((slot for slot in self._spare if slot not in needed), self.rows)
        if slot == self.rows:
            reserve(self._column.room_for(1))
        spare, due = [other for other in self._spare if other != slot], self._due - grown
        spare, due = ([*spare, slot], due) if due > 0 else (spare, SPACING * size)
        slots = {"rows": max(self.rows, slot + 1), "spare": spare, "due": due}
        parts = [_padded({"state": restart.state, "slots": slots}), *arrays.values()]
        row = np.concatenate([part.reshape(-1).view(np.uint8) for part in parts])
        self._column.write(slot, row[None])
        self.rows, self._spare, self._due = max(self.rows, slot + 1), spare, due
        return slot, crc([row])


def newest_restart(
    file: h5py.File, checks: Checks, least_frames: int = 0, most_blocks: int | None = None
) -> tuple[Mark, Restart, Slots] | None:
    """The last whole commit whose state is still in its slot."""
    sums: dict[int, int] = {}
    for index in reversed(range(checks.last.counts.marks)):
        with suppress(*DAMAGE):
            mark = checks.mark(index)
            slot = mark.counts.restart_slot
            if mark.counts.frames < least_frames:
                break
            if most_blocks is not None and mark.counts.blocks > most_blocks:
                continue
            if slot >= 0 and sums.get(slot, mark.restart_sum) == mark.restart_sum:
                sums[slot] = -1
                dataset = required(file, RESTARTS)
                sums[slot] = crc([row := dataset[slot]])
                if sums[slot] == mark.restart_sum:
                    return mark, *_unpacked(row, _SHAPES.validate_json(texts(dataset.attrs["arrays"])[0]))
    return None


def _unpacked(row: NDArray[np.uint8], shapes: list[Any]) -> tuple[Restart, Slots]:
    record, arrays, start = json.loads(row[:MAX_STATE_BYTES].tobytes()), {}, MAX_STATE_BYTES
    for name, dtype, shape in shapes:
        array = np.frombuffer(row, dtype, int(np.prod(shape)), start)
        arrays[name], start = array.reshape(shape).copy(), start + array.nbytes
    return Restart(arrays, record["state"]), Slots(**record["slots"])


def _padded(state: object) -> NDArray[np.uint8]:
    text = json.dumps(state).encode()
    if len(text) > MAX_STATE_BYTES:
        raise ValueError(f"the restart state takes {len(text)} bytes; the limit is {MAX_STATE_BYTES}")
    return np.frombuffer(text.ljust(MAX_STATE_BYTES), np.uint8)


class TwoSlots:
    """Those of format version 1, which are written in turn and have no checksum."""

    exist = True

    def __init__(self, newest: int) -> None:
        self._newest = newest

    def attach(self, file: h5py.File) -> None:
        self._slots = [file[f"{VERSION_1_SLOTS}/{number}"] for number in range(2)]

    def read(self, file: h5py.File) -> Restart:
        slot = f"{VERSION_1_SLOTS}/{self._newest}"
        names = group_in(file, f"{slot}/arrays") or ()
        arrays = {name: required(file, f"{slot}/arrays/{name}", "biuf")[...] for name in names}
        state = json.loads(required(file, f"{slot}/state")[...].tobytes())
        if not isinstance(state, dict):
            raise ValueError("its restart state is not a table")
        return Restart(arrays, state)

    def store(self, restart: Restart, *_: object) -> tuple[int, int]:
        slot = self._slots[1 - self._newest]
        arrays = {name: np.asarray(array, order="C") for name, array in restart.arrays.items()}
        datasets = dict(slot.get("arrays", {}))
        if _shapes_of(arrays) != _shapes_of(datasets):
            raise ValueError("the restart arrays differ in name, shape or type from those in the file")
        slot["state"].id.write(h5s.ALL, h5s.ALL, _padded(restart.state))
        for name, array in arrays.items():
            if array.size:
                datasets[name].id.write(h5s.ALL, h5s.ALL, array)
        self._newest = 1 - self._newest
        return self._newest, 0


def _shapes_of(arrays: dict[str, Any]) -> dict[str, object]:
    return {name: (array.shape, array.dtype) for name, array in arrays.items()}
