"""The checksums in a file of format version 2: making them, and finding out how much of a file is whole.

Each element of a frame has a CRC-32, so that it can be read alone. Each commit ends with a *mark*: the counts
so far, and the running CRC-32 of every series. Datasets that never change have theirs as an attribute.
"""

import json
import zlib
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py import h5s
from numpy.typing import NDArray
from pydantic import TypeAdapter

from femtolab.plugins.md.trajectory.base import DAMAGE, MAX_ROWS, check_size, readable_prefix, texts
from femtolab.plugins.md.trajectory.h5md.layout import (
    FINISHED,
    LOG,
    METADATA,
    OWN,
    Counts,
    fixed_text,
    growing,
)
from femtolab.plugins.md.trajectory.hdf5_view import required

CHECKSUMS = f"{OWN}/checksums"
FRAME_SUMS, MARKS, SYNCED = (f"{CHECKSUMS}/{name}" for name in ("frames", "marks", "synced"))
_CONTENTS = f"{CHECKSUMS}/contents"
_ROWS_AT_ONCE = 2**20


class Mismatch(OSError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"the checksum of {what} is wrong, so the file is damaged or cut short. "
            f"Only if it was changed on purpose, delete its group {CHECKSUMS}"
        )


def crc(arrays: Iterable[NDArray[Any]], start: int = 0) -> int:
    for array in arrays:
        start = zlib.crc32(np.ascontiguousarray(array), start)  # type: ignore[arg-type]
    return start


def stamp(dataset: h5py.Dataset, held: NDArray[Any] | None = None) -> None:
    """Give a checksum to a dataset that will not change. What it `held` is read, unless that is given."""
    dataset.attrs["crc32"] = np.uint32(crc([dataset[...] if held is None else held]))


def check_stamp(dataset: h5py.Dataset) -> None:
    if "crc32" in dataset.attrs and dataset.attrs["crc32"] != crc([dataset[...]]):
        raise Mismatch(dataset.name)


@dataclass(frozen=True)
class Contents:
    """The paths of what is checked."""

    static: list[str]
    frame: list[str]  #: in the order of a frame's checksums
    series: dict[str, str]  #: with the field of `Counts` that gives each one's length

    @classmethod
    def create(cls, file: h5py.File, frame: list[str], scalars: list[str]) -> "Contents":
        """Add the checksums' own datasets to a new file, whose metadata is yet to come."""
        static: list[str] = []

        def note(path: str, node: object) -> None:
            if isinstance(node, h5py.Dataset) and not node.chunks and path != FINISHED:
                static.append(path)

        file.visititems(note)
        clocks = [path for path in frame if path.endswith(("/step", "/time"))]
        series = dict.fromkeys([*clocks, FRAME_SUMS], "frames") | dict.fromkeys(scalars, "rows")
        contents = cls([*static, METADATA], frame, series | {LOG: "log_bytes"})
        file[_CONTENTS] = fixed_text(json.dumps(vars(contents)))
        file[SYNCED] = np.zeros(1, "<i8")
        growing(file, FRAME_SUMS, (len(frame),), np.uint32)
        growing(file, MARKS, (len(Counts._fields) + len(contents.series) + 2,), np.int64)
        for path in (*static, _CONTENTS):
            stamp(file[path])
        return contents


_CONTENTS_TYPE = TypeAdapter(Contents)


@dataclass(frozen=True)
class Mark:
    """The file at the end of a block. One that no commit ended has no restart slot."""

    counts: Counts
    restart_sum: int
    sums: Mapping[str, int]  #: by the path of each series

    def as_row(self) -> NDArray[np.int64]:
        row = np.array([*self.counts, self.restart_sum, *self.sums.values(), 0], np.int64)
        row[-1] = crc([row[:-1]])
        return row


class _Rows:
    """Reads a growing dataset, and remembers the last chunk if that holds several rows."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._id, self._dtype, self._shape = dataset.id, dataset.dtype, dataset.shape
        self._step = dataset.chunks[0] if dataset.chunks else 1
        self._start, self._held = 0, np.empty(0)

    def between(self, start: int, stop: int) -> NDArray[Any]:
        if not 0 <= start <= stop <= self._shape[0]:
            raise OSError("the file ends early")
        values = np.zeros((stop - start, *self._shape[1:]), self._dtype)
        if values.size:
            space = self._id.get_space()
            space.select_hyperslab((start,) + (0,) * (values.ndim - 1), values.shape)
            self._id.read(h5s.create_simple(values.shape), space, values)
        return values

    def at(self, row: int, limit: int) -> NDArray[Any]:
        """Rows from `limit` on are not read ahead, since they may be lost or unwritten."""
        if not 0 <= row - self._start < len(self._held):
            start, stop = row - row % self._step, min(row - row % self._step + self._step, limit)
            if self._step == 1 or stop <= row:
                return self.between(row, row + 1)
            self._start, self._held = start, self.between(start, stop)
        return self._held[row - self._start : row - self._start + 1]


class Checks:
    """Any method raises one of `DAMAGE` if what it looks at is lost or wrong."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        check_stamp(stored := required(file, _CONTENTS, "S"))
        self.contents = _CONTENTS_TYPE.validate_json(texts(stored[()])[0])
        if required(file, FRAME_SUMS).shape[1:] != (len(self.contents.frame),):
            raise Mismatch("its frames")
        self.growing = list(dict.fromkeys([*self.contents.frame, *self.contents.series, MARKS]))
        self._rows = {path: _Rows(required(file, path)) for path in self.growing}
        #: The last mark that is whole, once `survey` has found it.
        self.last = Mark(Counts(), 0, dict.fromkeys(self.contents.series, 0))
        #: Whether whole blocks lie behind the damage, which is then no lost tail.
        self.is_damaged_inside = False
        #: How many rows of each series were found right, and their checksum. It may be an earlier view's.
        self.verified: dict[str, tuple[int, int]] = {}

    def check_static(self) -> None:
        for path in self.contents.static:
            check_stamp(required(self._file, path, "biufSO"))

    def survey(self, finished: Counts, is_live: bool) -> Counts:
        """How much of what was finished is whole. It reads the file's end, and what was never synced."""
        marks = check_size(finished.marks, MAX_ROWS, "blocks")
        synced = min(max(int(required(self._file, SYNCED)[...].item()), 0), marks)
        # While its writer lives, the system's cache shows a file whole, whatever has reached the disk.
        if not (is_live and marks and _passes(self._check_all_of_clocks, marks - 1)):
            marks = readable_prefix(synced, self._check_end)
            if marks and not _passes(self._check_all_of_clocks, marks - 1):
                marks, self.is_damaged_inside = readable_prefix(marks, self._check_all_of_clocks), True
            while synced <= marks < finished.marks and _passes(self._check_block, marks):
                marks += 1
        self.last = self.mark(marks - 1)
        return self.last.counts

    def mark(self, index: int) -> Mark:
        if index < 0:
            return Mark(Counts(), 0, dict.fromkeys(self.contents.series, 0))
        row = self._rows[MARKS].at(index, self.last.counts.marks)[0]
        values, size = row.tolist(), len(Counts._fields)
        counts = Counts(*values[:size])
        if values[-1] != crc([row[:-1]]) or counts.marks != index + 1:
            raise Mismatch("a block's end")
        return Mark(counts, values[size], dict(zip(self.contents.series, values[size + 1 : -1], strict=True)))

    def check_frame(self, index: int, at_hand: Mapping[str, NDArray[Any] | None] | None = None) -> None:
        """`at_hand` has, by path, what the caller has read already."""
        known = at_hand or {}
        for path, expected in self.frame_sums(index).items():
            is_right = (values := known.get(path)) is not None and crc([values]) == expected
            if not is_right:  # the caller's may have been converted
                self._check_element(index, path, expected)

    def unchecked(
        self, index: int, at_hand: Mapping[str, NDArray[Any] | None], unread: Container[str]
    ) -> list[tuple[NDArray[Any], int]]:
        """Checks all of a frame but what was left unread, and gives back what is at hand with its checksum.

        That is most of the work, and needs neither the file nor its lock.
        """
        pairs = []
        for path, expected in self.frame_sums(index).items():
            if (values := at_hand.get(path)) is not None:
                pairs.append((values, expected))
            elif path not in unread:
                self._check_element(index, path, expected)
        return pairs

    def frame_sums(self, index: int) -> dict[str, int]:
        sums = self._rows[FRAME_SUMS].at(index, self.last.counts.frames)[0]
        return dict(zip(self.contents.frame, sums.tolist(), strict=True))

    def _check_element(self, index: int, path: str, expected: int) -> None:
        if crc([self._rows[path].at(index, self.last.counts.frames)]) != expected:
            raise Mismatch(f"frame {index}")

    def check_observable(self, value: h5py.Dataset) -> None:
        """With its steps and times: all of it the first time, and later what has been added."""
        name = value.name[1:]
        if name in self.contents.series:
            for path, field in self.contents.series.items():
                if path == name or (field == "rows" and not path.endswith("/value")):
                    self._check_from_start(path, self.last)
        elif name not in self.verified:
            for dataset in value.parent.values():
                if dataset is None:  # its header lay in a lost tail
                    raise Mismatch(name)
                check_stamp(dataset)
            self.verified[name] = 0, 0

    def _check_from_start(self, path: str, mark: Mark) -> None:
        rows = getattr(mark.counts, self.contents.series[path])
        start = self.verified.get(path, (0, 0))
        if not (start[0] <= rows and self._sum(path, *start, rows) == mark.sums[path]):
            self.verified.pop(path, None)  # a resume may have gone back since
            if self._sum(path, 0, 0, rows) != mark.sums[path]:
                raise Mismatch(path)
        self.verified[path] = rows, mark.sums[path]

    def _sum(self, path: str, start: int, so_far: int, stop: int) -> int:
        starts = range(start, check_size(stop, 8 * MAX_ROWS, "rows"), _ROWS_AT_ONCE)
        return crc((self._rows[path].between(at, min(at + _ROWS_AT_ONCE, stop)) for at in starts), so_far)

    def _check_all_of_clocks(self, index: int) -> None:
        """With the log, they are all that is read on opening."""
        self._check_end(index)
        mark = self.mark(index)
        for path, field in self.contents.series.items():
            if field != "rows" and path != FRAME_SUMS:
                self._check_from_start(path, mark)

    def _check_end(self, index: int) -> None:
        """The newest of everything up to a mark. Each dataset grows towards the end of the file."""
        mark = self.mark(index)
        if mark.counts.frames:
            self.check_frame(mark.counts.frames - 1)
        for field in set(self.contents.series.values()):
            if rows := getattr(mark.counts, field):
                back = 1
                while getattr((before := self.mark(index - back)).counts, field) == rows:
                    back *= 2
                self._check_between(before, mark, field)

    def _check_block(self, index: int) -> None:
        before, mark = self.mark(index - 1), self.mark(index)
        for field in set(self.contents.series.values()):
            self._check_between(before, mark, field)
        for frame in range(before.counts.frames, mark.counts.frames):
            self.check_frame(frame)

    def _check_between(self, before: Mark, mark: Mark, field: str) -> None:
        start, stop = getattr(before.counts, field), getattr(mark.counts, field)
        for path, counted_by in self.contents.series.items():
            if counted_by == field and self._sum(path, start, before.sums[path], stop) != mark.sums[path]:
                raise Mismatch(path)


def _passes(check: Callable[[int], None], index: int) -> bool:
    with suppress(*DAMAGE):
        check(index)
        return True
    return False
