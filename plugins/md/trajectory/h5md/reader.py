"""Reading H5MD, as femtolab, LAMMPS, HALMD, MDAnalysis, ZnH5MD, MDMC and ESPResSo write it."""

import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np
from numpy.typing import NDArray

from femtolab.errors import FemtolabError, InputError
from femtolab.folders import Handle, is_claimed
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.trajectory.base import DAMAGE, Observable, Trajectory, readable_prefix
from femtolab.plugins.md.trajectory.h5md.checksums import crc
from femtolab.plugins.md.trajectory.h5md.direct import DirectRows
from femtolab.plugins.md.trajectory.h5md.elements import Element, surviving_rows
from femtolab.plugins.md.trajectory.h5md.layout import (
    FIELDS,
    IDS,
    PARTICLES,
    read_counts,
    read_files,
    read_record,
)
from femtolab.plugins.md.trajectory.h5md.particles import Particles
from femtolab.plugins.md.trajectory.h5md.salvage import Salvage
from femtolab.plugins.md.trajectory.hdf5_view import member, names_in, required

T = TypeVar("T")

_MAX_NESTING = 8
_MAX_OBSERVABLES = 10_000
_READ_ATTEMPTS = 5
_ROWS_AT_ONCE = 2**18


class H5mdTrajectory(Trajectory):
    """It stays with the file that it opened, whatever becomes of that file's name."""

    format = "H5MD"
    _readers = 6  # large arrays and their checksums need no lock

    def __init__(self, source: Path | h5py.File) -> None:
        """`source` is a path, or the open file of a run in memory."""
        super().__init__(source if isinstance(source, Path) else None)
        self._handle = Handle(source) if isinstance(source, Path) else None
        self._source = self._handle.address if self._handle else source
        self._found: Salvage | None = None
        self._stamp: object = None
        try:
            self._load_patiently()
        except BaseException:
            self._release()
            raise

    @property
    def is_being_written(self) -> bool:
        with self._lock:
            return not self._closed and self._handle is not None and is_claimed(self._handle.address)

    @property
    def is_lost(self) -> bool:
        """Whether the file has been deleted or replaced since it was opened."""
        with self._lock:
            return not self._closed and self._handle is not None and self._handle.is_lost

    def refresh(self) -> bool:
        with self._lock:
            if self._closed or self._found is None or not self._has_changed(self._found):
                return False
            before = (len(self), self._found.counts)
            self._load_patiently()
            return (len(self), self._found.counts) != before

    def _has_changed(self, found: Salvage) -> bool:
        if self._handle and self.path and not self._handle.is_at(self.path):
            if self._handle.is_lost:
                self._warn(f"{self.path} has been deleted or replaced. What is shown is the earlier file.")
                return False
            self.path = self._handle.path
        if found.counts and found.view and found.view.is_flagged:
            return True  # a commit changes neither the size nor, within a clock tick, the date
        return self._stamp_now() != self._stamp

    def _stamp_now(self) -> object:
        if not isinstance(self._source, Path):
            return read_counts(self._source, self.name)
        status = self._source.stat()
        return status.st_size, status.st_mtime_ns

    def _load_patiently(self) -> None:
        """A read that overlaps a write fails its checksum, and succeeds a moment later."""
        for attempts_left in reversed(range(_READ_ATTEMPTS)):
            is_live = self.is_being_written
            try:
                if not (self._load(is_live).is_damaged and is_live):
                    return
            except FemtolabError:
                raise
            except DAMAGE:
                if not attempts_left or not (is_live or self.is_being_written):
                    raise
            time.sleep(0.01)

    def _load(self, is_live: bool) -> Salvage:
        stamp = self._stamp_now()
        found = Salvage(
            self._source, self.name, is_live, self._found if is_live or not self._handle else None
        )
        file, counts, warnings = found.file, found.counts, []
        try:
            particles = Particles(file, counts)
            frames = len(particles) if found.checks else readable_prefix(len(particles), particles.probe)
            if len(particles) and not frames:
                particles.probe(0)
            series = {}
            try:
                series = _find_observables(member(file, "observables"), counts.rows if counts else None)
                if found.checks and not found.is_run:  # a conversion writes them last
                    file["observables"].visit(lambda _: None)  # fails at one that is lost
            except DAMAGE:
                if not counts or is_live:
                    raise
                warnings.append("The file has lost its end, and observables with it.")
            record = read_record(file, counts) if counts else ({}, [])
            ids = required(file, IDS)[...] if counts and IDS in file else None
        except BaseException:
            found.close()
            raise
        if self._found:
            self._found.close()
        self._found, self._stamp, self._particles, self._series, self._ids = (
            found,
            stamp,
            particles,
            series,
            ids,
        )
        self._times = None if particles.times is None else particles.times[:frames]
        self._steps = particles.steps[:frames]
        self._direct: dict[str, DirectRows] = {}
        self.units = {name: unit for name, (element, _) in series.items() if (unit := element.unit)}
        self.units |= particles.units
        self.metadata, self.events = record
        self.unit_system, self.other_physics = particles.described(self.metadata)
        if self.settings:
            self.unit_system = self.settings.get("run", {}).get("units", "reduced")
        self.warnings = [*particles.warnings, *warnings]
        if not is_live:
            self._say_what_is_lost(found)
        return found

    def _say_what_is_lost(self, found: Salvage) -> None:
        counts, finished = found.counts, found.finished
        declared = finished.frames if finished else self._particles.declared_frames
        whole = f"{len(self)} of its {declared} frames are whole"
        if counts and finished and found.checks and found.is_run and found.is_damaged:
            self._warn(
                f"The file is cut short or damaged: {whole}, and {counts.blocks} of its "
                f"{finished.blocks} blocks. The rest is left out."
            )
        elif found.is_damaged:
            self._warn(f"The file is cut short or damaged: {whole}, and scalars may be missing at the end.")
        elif len(self) < declared:
            self._warn(f"The file is cut short: {whole}.")
        elif counts and found.view and found.view.is_flagged:
            self._warn(f"The run was interrupted. Its {counts.blocks} finished blocks are shown.")

    def _patiently(self, read: Callable[[Salvage], T]) -> T:
        assert self._found
        for _ in range(_READ_ATTEMPTS - 1):
            try:
                return read(self._found)
            except OSError:
                if not self.is_being_written:
                    raise
            self._load_patiently()
        return read(self._found)

    def _read(self, index: int) -> Frame:
        return self._patiently(partial(self._checked_frame, index))

    def _checked_frame(self, index: int, found: Salvage) -> Frame:
        frame = self._particles.frame(index)
        if found.checks:
            found.checks.check_frame(index, _by_path(frame))
        return self._with_ids(frame)

    def _with_ids(self, frame: Frame) -> Frame:
        return frame if self._ids is None else replace(frame, ids=self._ids)

    def _frame_with(self, index: int, fields: Collection[str] | None) -> Frame:
        with suppress(InputError):
            with self._reading(f"frame {index}"):
                particles, checks = self._particles, self._found and self._found.checks
                unread = set() if fields is None else particles.beyond(fields)
                sums = checks.frame_sums(index) if checks and self._handle else {}
                large = {n: self._rows_of(n) for n in FIELDS.keys() - unread if _path_of(n) in sums}
            read = {name: rows.read(index, sums[_path_of(name)]) for name, rows in large.items()}
            sound = {name: values for name, values in read.items() if values is not None}
            with self._reading(f"frame {index}"):
                if particles is not self._particles:  # the file has been loaded anew meanwhile
                    return self[index]
                frame, settled = particles.frame(index, unread, sound), set(map(_path_of, {*unread, *sound}))
                at_hand = {path: values for path, values in _by_path(frame).items() if path not in settled}
                unchecked = checks.unchecked(index, at_hand, settled) if checks else ()
                frame = self._completed(self._with_ids(frame))
            if all(crc([values]) == expected for values, expected in unchecked):
                return frame
        return self[index]  # which waits for a write in progress, or else names the damage

    def _rows_of(self, element: str) -> DirectRows:
        assert self._found and self._handle
        if element not in self._direct:
            dataset = required(self._found.file, _path_of(element))
            self._direct[element] = DirectRows(self._handle.address, dataset)
        return self._direct[element]

    def restart_frame(self) -> Frame | None:
        with self._reading("the restart state"):
            for _ in range(_READ_ATTEMPTS):  # a live run soon writes over it
                self.refresh()
                restart = self._patiently(Salvage.last_restart) if len(self) else None
                if restart or not self.is_being_written:
                    break
            return restart.as_frame(self[-1]) if restart else None

    def stored_files(self) -> dict[str, bytes]:
        with self._reading("the stored files"):
            return self._patiently(lambda found: read_files(found.file, found.counts) if found.counts else {})

    def observable_from(self, name: str, row: int) -> Observable:
        return self._observable(name, slice(row, row + _ROWS_AT_ONCE))

    def _observable(self, name: str, part: slice = slice(None)) -> Observable:
        with self._reading(f"'{name}'"):
            return self._patiently(partial(self._checked_observable, name, part))

    def _checked_observable(self, name: str, part: slice, found: Salvage) -> Observable:
        element, column = self._series[name]
        if found.checks:
            found.checks.check_observable(element.value)
        rows = range(element.rows)[part]
        values = surviving_rows(element.value, rows).astype(np.float64, copy=False)
        steps, times = element.steps_of(rows), element.times_of(rows)
        whole = min(len(values), len(steps), len(steps if times is None else times))
        if column is not None:
            values = values.reshape(len(values), math.prod(element.shape))[:, column]
        return Observable(
            steps[:whole], None if times is None else times[:whole], values[:whole], element.unit
        )

    def _release(self) -> None:
        if self._found:
            self._found.close()
        if self._handle:
            self._handle.close()


def _path_of(element: str) -> str:
    return f"{PARTICLES}/{element}/value"


def _by_path(frame: Frame) -> dict[str, NDArray[Any] | None]:
    values = {name: getattr(frame, field) for name, field in FIELDS.items()} | dict(frame.extras)
    return {_path_of(name): array for name, array in values.items()}


def _find_observables(root: h5py.Group | None, limit: int | None) -> dict[str, tuple[Element, int | None]]:
    """Each time series by name. A short vector gives one series for each component."""
    found: dict[str, tuple[Element, int | None]] = {}
    groups = [("", root)] if isinstance(root, h5py.Group) else []
    for prefix, group in groups:
        for name in names_in(group):
            element = Element.find(group, name, limit)
            if element is None:
                node = member(group, name)
                if isinstance(node, h5py.Group) and prefix.count("/") < _MAX_NESTING:
                    groups.append((f"{prefix}{name}/", node))
            elif element.is_constant:
                continue
            elif not element.shape:
                found[prefix + name] = (element, None)
            elif (size := math.prod(element.shape)) <= 9:
                found |= {f"{prefix}{name}[{column}]": (element, column) for column in range(size)}
            if len(found) + len(groups) > _MAX_OBSERVABLES:
                raise ValueError(f"it has over {_MAX_OBSERVABLES:,} observables")
    return found
