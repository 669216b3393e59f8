"""Opening a trajectory for replay, and following it as it grows. It all runs on worker threads."""

import logging
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from femtolab.errors import InputError
from femtolab.plugins.md.model.frame import Integers, Reals
from femtolab.plugins.md.rendering.scale import Scale
from femtolab.plugins.md.run.migration import integrator_from_version_1
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.trajectory.base import Trajectory
from femtolab.plugins.md.viewmodel.given import Given
from femtolab.plugins.md.viewmodel.history import History, history_of_run
from femtolab.plugins.md.viewmodel.viewed_system import ViewedSystem, system_of_run

log = logging.getLogger(__name__)

_MOST_OBSERVABLES = 64
_POLL_SECONDS = 0.1
_REFRESH_SHARE = 0.1  # of the time, so that following leaves the writer its cores
_LIVE_SHARE, _LIVE_SECONDS = 0.02, 0.3


@dataclass(frozen=True, eq=False)
class Extent:
    """How much of a file there is now."""

    steps: Integers
    times: Reals | None
    is_being_written: bool
    #: The steps that the run has yet to do, if it is a femtolab run whose file is still there.
    steps_left: int | None


class OpenFile:
    """Opens a trajectory of any format, or raises `InputError`. It closes when `system` is let go.

    `settings` are those of a femtolab run that the window can go on with, and otherwise None.
    """

    def __init__(self, path: Path, given: Given | None = None) -> None:
        from femtolab.plugins.md.trajectory.formats import open_trajectory
        from femtolab.plugins.md.trajectory.series import siblings_of

        self._opened, self.given = path, given or Given()
        #: Of the files beside it that are numbered alike, with itself.
        self.sibling_count = len(siblings_of(path)) if path.is_file() else 1
        self.trajectory = trajectory = open_trajectory(path, **self.given.to_state())
        try:
            first = trajectory[0]
            self.settings = _run_settings(trajectory.settings, path)
            repeated = _run_settings(trajectory.metadata.get("run"), path)  # a file of propensities has it
        except BaseException as error:
            trajectory.close()
            if isinstance(error, IndexError):
                raise InputError(
                    f"{path} has no whole frame. {' '.join(trajectory.warnings)}".strip()
                ) from None
            raise
        if repeated is not None:
            self.system = replace(system_of_run(first, repeated, trajectory), settings=None)
            self.history = history_of_run(repeated, len(first), first.dimensions)
            self.history.marks = {}  # its steps count from the start of the last stage
        elif self.settings is None:
            self.system = ViewedSystem(first, Scale.of(first), trajectory.units, trajectory)
            self.history = History(None, {"time": trajectory.units.get("time", "")})
        else:
            self.system = system_of_run(first, self.settings, trajectory)
            self.history = history_of_run(self.settings, len(first), first.dimensions)
        weakref.finalize(self.system, trajectory.close)

    @property
    def path(self) -> Path:
        """It follows a run's file that is renamed."""
        return self.trajectory.path or self._opened

    def present_settings(self) -> RunSettings:
        """Of a femtolab run, with the last change of temperature or integrator that it logged."""
        assert self.settings is not None
        changes = [event["value"] for event in self.trajectory.events if event.get("change") == "integrator"]
        is_plain = changes and not self.settings.stage
        last = integrator_from_version_1(changes[-1]) if is_plain else self.settings.integrator
        return self.settings.replace(integrator=last)

    def watch(self) -> Iterator[Extent]:
        """A job without end. It yields a new `Extent` whenever there is more to show."""
        warned: set[str] = set()
        while True:
            stamp, started = self._stamp(), time.monotonic()
            extent = self._extent()
            yield extent
            for warning in [w for w in self.trajectory.warnings if w not in warned]:
                warned.add(warning)
                log.warning("%s", warning)
            for _ in read_observables(self.trajectory, self.history):
                extent = replace(extent)
                yield extent
            due = started + min((time.monotonic() - started) / _REFRESH_SHARE, 2)
            while time.monotonic() < due or self._stamp() == stamp:
                time.sleep(_POLL_SECONDS)
                yield extent
            self.trajectory.refresh()

    def _stamp(self) -> object:
        try:
            status = (self.path.parent if "*" in self.path.name else self.path).stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, self.trajectory.is_being_written

    def _extent(self) -> Extent:
        trajectory, left = self.trajectory, None
        steps, times = trajectory.steps, trajectory.times
        if self.settings is not None and not getattr(trajectory, "is_lost", False):
            protocol = Protocol.from_settings(self.settings)
            last = protocol.resolved_stages[-1].step_at(
                trajectory.metadata.get("timeblocks", protocol.timeblocks)
            )
            left = last - int(steps[-1])
        return Extent(steps, times, trajectory.is_being_written, left)


def watch_frames(trajectory: Trajectory) -> Iterator[Extent]:
    """A job without end, for the file of a run whose observables the window has already."""
    started = time.monotonic()  # it has just been opened
    while True:
        extent = Extent(trajectory.steps, trajectory.times, True, None)
        due = started + min(max((time.monotonic() - started) / _LIVE_SHARE, _LIVE_SECONDS), 2)
        while time.monotonic() < due:
            yield extent
            time.sleep(_POLL_SECONDS)
        started = time.monotonic()
        trajectory.refresh()


def read_observables(trajectory: Trajectory, history: History) -> Iterator[None]:
    """Add the rows that `history` lacks, yielding after each batch."""
    history.mark_events(trajectory.events)
    while True:
        grown = False
        for name in list(trajectory.observables)[:_MOST_OBSERVABLES]:
            known = history.series[name].rows_seen if name in history.series else 0
            batch = trajectory.observable_from(name, known)
            if len(batch.steps):
                history.units.setdefault(name, batch.unit)
                history.add(name, batch.steps, batch.times, batch.values)
                grown = True
        if not grown:
            return
        yield


def _run_settings(stored: object, path: Path) -> RunSettings | None:
    """Of a femtolab run that the window can go on with."""
    if not (stored and isinstance(stored, dict)):
        return None
    try:
        return RunSettings.from_stored({"system": {"file": path, "frame": 0}} | stored)
    except InputError:
        return None  # a script defined parts of it
