"""The growing datasets of a file: what waits to be written, and the checksums that go with it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.trajectory.h5md.checksums import FRAME_SUMS, MARKS, Contents, Mark, crc
from femtolab.plugins.md.trajectory.h5md.columns import Column, Form
from femtolab.plugins.md.trajectory.h5md.layout import LOG

_WAITING_BYTES = 2**23


class Appender:
    """Rows wait here until `flush`, which writes series and marks first and then the frames in their order.

    So what describes a frame lies before it in the file, and a lost tail takes only the last blocks.
    """

    def __init__(self, contents: Contents | None, start: Mark, forms: dict[str, Form] | None = None) -> None:
        """With no `contents`, as in format version 1, nothing is checked. It fills in `forms`."""
        self._contents, self._forms = contents, {} if forms is None else forms
        self.columns: dict[str, Column] = {}
        self.end = start  #: with all that has been appended
        self.appended_bytes = 0
        self._series: dict[str, list[NDArray[Any]]] = {}
        self._frames: list[tuple[str, NDArray[Any]]] = []
        self._waiting_bytes = 0

    def attach(self, file: h5py.File, frame: list[str], scalars: list[str]) -> None:
        self._counted_by = counted_by(frame, scalars, is_checked=self._contents is not None)
        self.columns = {path: Column(file, path, self._forms.get(path)) for path in self._counted_by}
        self._forms |= {path: column.form for path, column in self.columns.items()}
        self._without_index = [] if self.end.counts.marks or not self._contents else [*self.columns.values()]

    def append(self, field: str, given: Mapping[str, Any], rows: int) -> None:
        """Add `rows` to every dataset that this field of `Counts` counts. `given` is by path."""
        batch = {path: self.columns[path].conform(values, rows) for path, values in given.items()}
        if field == "frames" and rows > 1 and not self._contents:
            # With no checksums, a lost tail is told from the last frames, so those must lie last in the file.
            for row in range(rows):
                self.append(field, {path: values[row : row + 1] for path, values in batch.items()}, 1)
            return
        sums = dict(self.end.sums)
        if self._contents:
            if field == "frames":
                parts = [batch[path] for path in self._contents.frame]
                each = [[crc([part[row : row + 1]]) for part in parts] for row in range(rows)]
                batch[FRAME_SUMS] = np.array(each, np.uint32)
            sums |= {path: crc([batch[path]], sums[path]) for path in batch.keys() & sums.keys()}
        for path, values in batch.items():
            if self.columns[path].row_shape and "/box/" not in path and path != FRAME_SUMS:
                self._frames.append((path, values))
            else:
                self._series.setdefault(path, []).append(values)
        counts = self.end.counts._replace(**{field: getattr(self.end.counts, field) + rows})
        self.end = replace(self.end, counts=counts, sums=sums)
        size = sum(values.nbytes for values in batch.values())
        self.appended_bytes += size
        self._waiting_bytes += size

    def mark(self, blocks: int, restart_slot: int = -1, restart_sum: int = 0) -> None:
        counts = self.end.counts._replace(blocks=blocks, restart_slot=restart_slot)
        self.end = Mark(counts._replace(marks=counts.marks + 1), restart_sum, self.end.sums)
        if self._contents:
            self._series.setdefault(MARKS, []).append(self.end.as_row()[None])

    @property
    def is_full(self) -> bool:
        return self._waiting_bytes >= _WAITING_BYTES

    def flush(self, reserve: Callable[[int], None]) -> None:
        """`reserve` is first given the most bytes that the file will grow by."""
        joined = [(path, np.concatenate(parts)) for path, parts in self._series.items()]
        writes = [(self.columns[path], values) for path, values in (*joined, *self._frames)]
        self._series, self._frames, self._waiting_bytes = {}, [], 0
        for column in self._without_index:
            if not any(column is written for written, _ in writes):
                reserve(column.room_for(1))
                column.begin_index()
        self._without_index = []
        reserve(sum(column.room_for(len(values)) for column, values in writes))
        for column, values in writes:
            column.write(column.rows, values)

    def go_back_to(self, mark: Mark) -> None:
        self._series, self._frames, self._waiting_bytes = {}, [], 0
        for path, column in self.columns.items():
            column.resize(getattr(mark.counts, self._counted_by[path]))
        self.end = mark


def counted_by(frame: list[str], scalars: list[str], is_checked: bool) -> dict[str, str]:
    """For the path of each growing dataset, the field of `Counts` that gives its length."""
    fields = dict.fromkeys(frame, "frames") | dict.fromkeys(scalars, "rows") | {LOG: "log_bytes"}
    return fields | ({FRAME_SUMS: "frames", MARKS: "marks"} if is_checked else {})
