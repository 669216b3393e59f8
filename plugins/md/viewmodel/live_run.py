"""A simulation as the window's job. Nothing here needs Qt."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from femtolab.compute import Device
from femtolab.jobs import Progress
from femtolab.plugins.md.model.device_frame import fetched
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.model.schedules import Schedule
from femtolab.plugins.md.model.units import observable_unit
from femtolab.plugins.md.rendering.turns import turn_at
from femtolab.plugins.md.run.protocol import Protocol, ResolvedStage
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.viewmodel.history import History, history_of_run, temperature_mark
from femtolab.plugins.md.viewmodel.open_file import read_observables
from femtolab.plugins.md.viewmodel.recording import DiskWatch, NeedsConsent, Recording, doubt_about
from femtolab.plugins.md.viewmodel.viewed_system import ViewedSystem, system_of_run

if TYPE_CHECKING:
    from femtolab.plugins.md.run.isoconfigurational import Isoconfigurational
    from femtolab.plugins.md.run.reports import Burst
    from femtolab.plugins.md.run.simulation import Simulation
    from femtolab.plugins.md.viewmodel.probe import Probe

    Runs = Simulation | Isoconfigurational


class _Pace(NamedTuple):
    burst_seconds: float
    snapshot_share: float  #: the most of the run's time that snapshots may take
    free_seconds: float  #: of each snapshot, which do not count towards that

    def between_snapshots(self, cost: float, is_slow: bool) -> float:
        least = 0.8 * (_SLOW_BURST_SECONDS if is_slow else self.burst_seconds)
        return max((cost - self.free_seconds) / self.snapshot_share, least)


# On a CPU, every core waits while one draws, so 16 frames a second already cost a quarter of a run.
_ON_GPU, _ON_CPU = _Pace(0.064, 0.03, 0.0), _Pace(0.056, 0.2, 0.01)
_SLOW_BURST_SECONDS = 0.03
_SLOW_STEPS_PER_SECOND = 150
_SLOW_DOUBLING_SECONDS = 1.5
_SLOW_SECONDS = 12
_RATE_SECONDS = 0.5


class OpenBlock(NamedTuple):
    """A block that is begun and not finished, which a file cannot keep."""

    steps_done: int
    last_step: int
    seconds_spent: float
    seconds_left: float


@dataclass(frozen=True)
class Update:
    system: ViewedSystem
    frame: Frame  #: the newest snapshot, which may be a little older than `progress`
    progress: Progress
    ends_block: bool = False

    @property
    def is_current(self) -> bool:
        return self.frame.step == self.progress.done


class LiveRun:
    """`updates` runs on a worker thread. The window sets the public attributes at any time.

    Args:
        start: Makes the simulation, and adds any earlier observables to the history that it is given.
        settings: Those of the form.
        path: The file that is written, if any.
    """

    def __init__(self, start: Callable[[History], Runs], settings: RunSettings, path: Path | None) -> None:
        self._start = start
        self.settings = settings
        self.path = path
        #: Not `path` if the file was renamed meanwhile, and None if it never replaced an older one.
        self.file_at_end = path
        self.name = "Run"
        self.history = History(None, {})
        self.finished_steps = 0  #: those of its whole blocks
        self.open_block: OpenBlock | None = None
        #: The job ends once it has got this far.
        self.stop_step = math.inf
        #: Why it did not begin, if its recording needs the user's consent.
        self.doubt = ""
        #: Whether a minimiser reached its tolerance. None until a run has finished with one.
        self.converged: bool | None = None
        self.temperature: float | Schedule | None = None
        self.probe: Probe | None = None
        self.slow_start = False
        #: Whether the view is on the screen, the run is about to pause, and it is to pause after this block.
        self.is_watched: Callable[[], bool] = lambda: True
        self.is_pausing: Callable[[], bool] = lambda: False
        self.is_stepping: Callable[[], bool] = lambda: False
        self._repeat_with_frame = self._is_slow = False

    def ends_step(self, update: Update) -> bool:
        """For the job's `pause_when`: true at the end of a block, once that has been looked at."""
        self._repeat_with_frame = update.ends_block and not update.is_current
        return update.ends_block and update.is_current

    def updates(self) -> Iterator[Update]:
        """The job: the start, and then an update after each burst."""
        from femtolab.plugins.md.engine.stepper import SimulationError
        from femtolab.plugins.md.run.simulation import Simulation

        try:
            simulation = self._start(self.history)
        except NeedsConsent as doubt:
            self.doubt = str(doubt)
            return
        with simulation:
            frame = fetched(simulation.snapshot())
            settings = RunSettings.from_dict(self.settings.to_dict() | simulation.settings)
            self.history.particles = len(frame)
            planned, self.finished_steps = history_of_run(settings, None, frame.dimensions), frame.step
            self.history.units |= planned.units
            self.history.only_minimises = planned.only_minimises
            self.history.marks = {**planned.marks, **self.history.marks}
            update = Update(
                _with_file(system_of_run(frame, settings), simulation), frame, Progress(frame.step)
            )
            yield update
            try:
                yield from self._follow(simulation, update)
                if simulation.finished_blocks == simulation.timeblocks:
                    self.converged = (
                        simulation.summary().converged if isinstance(simulation, Simulation) else None
                    )
            except SimulationError:
                yield replace(update, frame=fetched(simulation.snapshot()))  # the last good state
                raise
            finally:
                self.file_at_end = simulation.output

    def _follow(self, simulation: Runs, update: Update) -> Iterator[Update]:
        applied, due, cost, meter = None, 0.0, 0.0, _RateMeter(simulation.step)
        disk, coming = DiskWatch(self.path) if self.path else None, None
        pace = _ON_GPU if simulation.device.is_gpu else _ON_CPU
        stages = Protocol.from_settings(self.settings).resolved_stages
        units = self.settings.units.in_dimensions(update.frame.dimensions)
        with closing(self._bursts(simulation, pace.burst_seconds)) as bursts:
            for burst in bursts:
                scalars, probe, started = burst.scalars, self.probe, time.perf_counter()
                for name, values in scalars.values.items() if len(scalars) else ():
                    if name not in self.history.units:
                        self.history.units[name] = units.label(observable_unit(name))
                    self.history.add(name, scalars.steps, scalars.times, values)
                if burst.ends_block:
                    self.finished_steps = simulation.step
                if self.path and update.system.trajectory is None:
                    update = replace(update, system=_with_file(update.system, simulation))
                self.open_block = self._open_block(stages, burst.progress)
                if coming is not None and burst.ends_block:
                    self.history.mark(simulation.step, temperature_mark(coming))
                    coming = None
                is_stopping = simulation.step >= self.stop_step
                is_last = burst.progress.done == burst.progress.total or self.is_pausing() or is_stopping
                is_due = started >= due and (probe is not None or self.is_watched())
                for_probe = burst.ends_block and probe is not None and probe.needs_every_block
                frame = self._snapshot(simulation) if is_last or is_due or for_probe else None
                # An average begins again at a new temperature, which this burst's many blocks did not have.
                if probe is not None and self.temperature in (None, applied):
                    probe.feed(scalars, frame, burst.ends_block, is_last)
                newest = update.frame if frame is None else frame  # whoever draws it fetches it
                if not simulation.device.is_gpu and self.is_watched():  # but on a CPU would wait for a burst
                    fetched(newest)
                if is_due:
                    # The lesser of two, since one may have waited for other work on the device.
                    last_cost, cost = cost, time.perf_counter() - started
                    due = started + pace.between_snapshots(min(cost, last_cost), self._is_slow)
                progress = replace(burst.progress, per_second=meter.rate(simulation.step))
                update = Update(update.system, newest, progress, burst.ends_block)
                with meter.held():  # by Pause
                    yield update
                if simulation.step >= self.stop_step:
                    return
                if self._repeat_with_frame:
                    self._repeat_with_frame = False
                    update = replace(update, frame=fetched(simulation.snapshot()))
                    yield update
                if (temperature := self.temperature) != applied and temperature is not None:
                    applied = temperature
                    if simulation.temperature is not None:  # a stage may have no thermostat
                        simulation.temperature = coming = temperature
                if coming is not None and burst.ends_block:  # it holds from now on
                    self.history.mark(simulation.step, temperature_mark(coming))
                    coming = None
                if disk is not None:
                    disk.check()

    def _snapshot(self, simulation: Runs) -> Frame:
        with turn_at(simulation.device):
            return simulation.snapshot()

    def _open_block(self, stages: Sequence[ResolvedStage], progress: Progress) -> OpenBlock | None:
        first, step, rate = self.finished_steps, int(progress.done), progress.per_second
        if step == first or not rate:
            return None
        last = first + next(s for s in reversed(stages) if s.first_step <= first).steps_per_timeblock
        return OpenBlock(step - first, last, (step - first) / rate, (last - step) / rate)

    def _bursts(self, simulation: Runs, usual_seconds: float) -> Generator[Burst, None, None]:
        """A slow start gathers speed. How a run is cut up changes no result."""
        shown_seconds, seconds = 0.0, 0.0
        while self.slow_start and shown_seconds < _SLOW_SECONDS:
            first, started, self._is_slow = simulation.step, time.perf_counter(), True
            with closing(simulation.run_bursts(seconds)) as one:
                burst = next(one, None)
            if burst is None:
                return
            steps, elapsed = simulation.step - first, time.perf_counter() - started
            pace = _SLOW_STEPS_PER_SECOND * 2 ** (shown_seconds / _SLOW_DOUBLING_SECONDS)
            shown_seconds += max(steps / pace, min(elapsed, 2 * _SLOW_BURST_SECONDS))
            if steps:  # isoconfigurational runs take none while they are set up
                seconds = _SLOW_BURST_SECONDS * min(pace * elapsed / steps, 1)
            yield burst
            time.sleep(min(max(started + steps / pace - time.perf_counter(), 0), 2 * _SLOW_BURST_SECONDS))
        self._is_slow = False
        with closing(simulation.run_bursts(usual_seconds, self._may_join_blocks)) as bursts:
            while True:
                with turn_at(simulation.device):
                    burst = next(bursts, None)
                if burst is None:
                    return
                yield burst

    def _may_join_blocks(self) -> bool:
        probe = self.probe
        return not (self.is_stepping() or self.stop_step < math.inf or (probe and probe.needs_every_block))


def new_run(
    settings: RunSettings,
    device: Device,
    path: Path | None,
    may_replace: bool = False,
    *,
    is_automatic: bool = False,
    has_consent: bool = False,
    shape: tuple[int, ...] | None = None,
) -> LiveRun:
    """A run from its start. It is recorded if there is a `path`, and replaces a file only if it may.

    An automatic recording holds as much as suits its size. `shape` is that of the positions, if it is known.
    """

    def start(_: History) -> Runs:
        from femtolab.plugins.md.run.isoconfigurational import Isoconfigurational
        from femtolab.plugins.md.run.simulation import Simulation

        recorded = settings
        if path is not None:
            known = shape or settings.system.configuration(settings.run.units).positions.shape
            recording = Recording.of(settings, known)
            if is_automatic:
                recording = Recording.suited_to(settings, known, device.is_gpu)
            if not has_consent and (doubt := doubt_about(recording.size, path)):
                raise NeedsConsent(doubt)
            recorded = settings.replace(save=recording.save)
        kind = Isoconfigurational if settings.isoconfigurational.runs else Simulation
        return kind.from_settings(recorded, device=device, output=path, force=may_replace)

    return LiveRun(start, settings, path)


def resumed_run(path: Path, settings: RunSettings, device: Device, more_blocks: int) -> LiveRun:
    """The run in a file, lengthened by `more_blocks`. Its history begins with what the file holds."""

    def start(history: History) -> Simulation:
        from femtolab.plugins.md.run.simulation import Simulation

        with ExitStack() as on_failure:
            simulation = on_failure.enter_context(Simulation.resume(path, device=device))
            simulation.extend(more_blocks)
            with simulation.trajectory() as trajectory:
                for _ in read_observables(trajectory, history):
                    pass
            on_failure.pop_all()
        return simulation

    return LiveRun(start, settings, path)


def _with_file(system: ViewedSystem, simulation: Runs) -> ViewedSystem:
    """With a reader of the run's file, so that its frames can be shown. It may have yet to take its name."""
    if simulation.output is None:
        return system
    system = replace(system, trajectory=(trajectory := simulation.trajectory()))
    weakref.finalize(system, trajectory.close)
    return system


class _RateMeter:
    """Steps per second of wall time, lately."""

    def __init__(self, step: int) -> None:
        self._mark = step, time.perf_counter()
        self._rate: float | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """A long wait in this block is not the run's."""
        started = time.perf_counter()
        yield
        if (seconds := time.perf_counter() - started) > _RATE_SECONDS / 5:
            self._mark = self._mark[0], self._mark[1] + seconds

    def rate(self, step: int) -> float | None:
        now = time.perf_counter()
        elapsed = now - self._mark[1]
        if elapsed > _RATE_SECONDS or self._rate is None:
            self._rate = (step - self._mark[0]) / elapsed
            self._mark = step, now
        return self._rate
