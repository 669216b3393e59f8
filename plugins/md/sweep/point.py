"""Running points, here or on a worker: a large one alone, and small ones together as an ensemble."""

import itertools
import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from femtolab.compute import Device
from femtolab.errors import InputError, NewerFormat, describe, is_expected
from femtolab.folders import despite_moves, is_claimed
from femtolab.jobs import finish
from femtolab.plugins.md.analysis.accumulator import Source
from femtolab.plugins.md.analysis.result import Result
from femtolab.plugins.md.analysis.thermo import Thermo
from femtolab.plugins.md.model.device_frame import fetched
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.run.ensemble import Ensemble
from femtolab.plugins.md.run.replica import Replica, begin_closing
from femtolab.plugins.md.run.reports import Scalars
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.run.simulation import Simulation
from femtolab.plugins.md.run.stretch import Stretch, joined_scalars
from femtolab.plugins.md.sweep.results import Point
from femtolab.plugins.md.sweep.settings import blocks_of
from femtolab.plugins.md.sweep.tempering import COUNTS, Rung, Tempering
from femtolab.plugins.md.trajectory.h5md.writer import TrajectoryWriter

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_MEANS = 0.5
_SECONDS_BETWEEN_SNAPSHOTS, _SNAPSHOT_SECONDS_PER_PARTICLE = 0.05, 1e-6
_SECONDS_BETWEEN_REPORTS_PER_POINT = 2e-4  # ten times what a report costs
_IDLE_PER_BUSY = 9  # for working out means so far, which takes the time from the run
_TRACE_LENGTH = 64
STARTED_AGAIN = "Its trajectory could not be continued, and is kept as a file that ends in .oldN.h5."

#: The points that have changed, by their places in a batch. One that is done or has failed comes last once.
Changes = dict[int, Point]
#: Gives the place of the point whose particles are wanted, or None.
Watch = Callable[[], int | None]


@dataclass(frozen=True)
class Task:
    run: RunSettings
    first_step: int  #: of the means
    trajectory: Path | None
    steps: int
    is_batched: bool = False
    rung: Rung | None = None  #: in parallel tempering


class _PointRun:
    """A trajectory that an earlier attempt began is continued."""

    def __init__(self, point: Point, device: Device, ensemble: Ensemble | None, task: Task) -> None:
        self.point, self._task, self._thermo = point, task, Thermo(first_step=task.first_step)
        resume: Callable[[Path], Simulation] = partial(Simulation.resume, device=device)
        begin: Callable[..., Simulation] = partial(Simulation.from_settings, device=device)
        if ensemble is not None:
            resume, begin = ensemble.add_file, ensemble._begin_settings
            if task.rung:
                resume, begin = partial(resume, custom=[task.rung]), partial(task.rung.begin, ensemble)
        resumed = None
        if task.trajectory and task.trajectory.exists() and not task.trajectory.stat().st_size:
            task.trajectory.unlink()  # a kill came as its name was being taken
        if (
            task.trajectory
            and task.trajectory.exists()
            and not (resumed := _resumed(task.trajectory, resume))
        ):
            set_aside(task.trajectory)
            self.point = replace(point, notes=(STARTED_AGAIN,))
        self._is_resumed = resumed is not None
        self.simulation = resumed or begin(task.run, output=task.trajectory)
        self._first_step, self._snapshot_due = self.simulation.step, 0.0
        self._trace = np.full(_TRACE_LENGTH, np.nan)
        self._counts: Mapping[str, float] = dict.fromkeys(COUNTS, 0.0)

    def start_means(self) -> None:
        source = Source(settings=self._task.run.to_dict() | self.simulation.settings)
        self._averages = self._thermo.start(self.simulation.device, source)
        start = self.simulation._live.setup.particles  # for their number; a snapshot or a copy is dearer
        frame = Frame(start.positions, start.box, start.types, start.type_names)
        self._averages.add(frame)
        self._particles = len(frame)

    def add(self, rows: Scalars) -> None:
        if not self._is_resumed:
            self._averages.add_scalars(rows.steps, rows.times, rows.values)
        if len(rows) and self._task.rung:
            self._counts = {name: float(rows[name][-1]) for name in COUNTS}
        if len(rows):
            places = (
                (rows.steps * (_TRACE_LENGTH / (self._task.steps + 1))).astype(int).clip(0, _TRACE_LENGTH - 1)
            )
            self._trace[places] = rows["potential_energy"] / self._particles
            self.point = replace(self.point, trace=tuple(self._trace.tolist()))

    def renew_means(self) -> None:
        self.point = self._counted(replace(self.point, **_means(self._averages.result())))

    def _counted(self, point: Point) -> Point:
        return self._task.rung.counted(point, self._counts) if self._task.rung and point.means else point

    def so_far(self, seconds: float, is_watched: bool) -> Point:
        """`seconds` have passed since it began to run."""
        step, snapshot = self.simulation.step, self.point.snapshot if is_watched else None
        if is_watched and (snapshot is None or time.monotonic() > self._snapshot_due):
            snapshot = fetched(self.simulation.snapshot())
            pause = max(_SECONDS_BETWEEN_SNAPSHOTS, _SNAPSHOT_SECONDS_PER_PARTICLE * self._particles)
            self._snapshot_due = time.monotonic() + pause
        fraction, rate = min(step / self._task.steps, 1.0), (step - self._first_step) / max(seconds, 1e-9)
        self.point = replace(self.point, fraction=fraction, steps_per_second=rate, snapshot=snapshot)
        return self.point

    def finished(self) -> Point:
        if self._task.rung and self._first_step == self._task.steps:  # so it has had no row
            self._counts = self.simulation.status().observables
        self.simulation.close()
        if self._is_resumed:
            result = despite_moves(lambda: self.simulation.output, self._result_from)
        else:
            result = self._averages.result()
        # The analysis's advice names its own settings, and a sweep has others.
        notes = [
            note.replace("Set first_step", "Discard more blocks")
            for note in result.notes
            if " drifts" in note or "no heat capacity" in note
        ]
        notes = [*self.point.notes, *notes]
        done = replace(self.point, status="done", fraction=1.0, notes=tuple(notes), **_means(result))
        return self._counted(done)

    def _result_from(self, file: Path | None) -> Result:
        from femtolab.plugins.md.analysis.job import analyze  # it imports every analysis, and SciPy

        assert file
        return finish(analyze(file, self._thermo, self.simulation.device))


def run_points(
    points: Sequence[Point], task_at: Callable[[int], Task], device: Device, watch: Watch
) -> Generator[Changes, None, None]:
    """A batch, or one point that runs alone. Each ends as done or as failed."""
    left = dict(enumerate(points))
    run = _run_together if task_at(0).is_batched else _run_alone
    try:
        with closing(run(points, task_at, device, watch)) as job:
            for changes in job:
                for place, point in changes.items():
                    left[place] = point
                    if point.status != "running":
                        del left[place]
                yield changes
    except Exception as error:
        yield {place: failed(point, error) for place, point in left.items()}


def _run_alone(
    points: Sequence[Point], task_at: Callable[[int], Task], device: Device, watch: Watch
) -> Generator[Changes, None, None]:
    run = despite_moves(partial(task_at, 0), partial(_PointRun, points[0], device, None))
    with run.simulation, closing(run.simulation.run_bursts(across_blocks=True)) as bursts:
        run.start_means()
        started = time.monotonic()
        due = started + _SECONDS_BETWEEN_MEANS
        for burst in bursts:
            run.add(burst.scalars)
            if time.monotonic() > due:
                run.renew_means()
                due = time.monotonic() + _SECONDS_BETWEEN_MEANS
            yield {0: run.so_far(time.monotonic() - started, watch() == 0)}
    yield {0: run.finished()}


def _run_together(
    points: Sequence[Point], task_at: Callable[[int], Task], device: Device, watch: Watch
) -> Generator[Changes, None, None]:
    with Ensemble(device) as ensemble:
        batch, tempering = _Batch(), None
        if rung := task_at(0).rung:
            ensemble.coupling = tempering = Tempering(rung.every)
            points = despite_moves(partial(task_at, 0), lambda _: _with_level_ladders(points, task_at))
        for place, point in enumerate(points):
            try:
                run = despite_moves(partial(task_at, place), partial(_PointRun, point, device, ensemble))
                batch.add(place, run)
                if tempering and (task := task_at(place)).rung:
                    tempering.add(ensemble[-1], task.rung, task.run, task.first_step)
                yield {}
            except Exception as error:
                yield {place: failed(point, error)}
        started = due = time.monotonic()
        stop_broken_ladders = tempering.stop_broken_ladders if tempering else lambda: None
        stop_broken_ladders()
        with closing(ensemble.run_bursts()) as bursts:
            for burst in bursts:
                stop_broken_ladders()
                batch.unread.append(burst.stretch.without_frames)
                if (now := time.monotonic()) >= due or burst.progress.done == burst.progress.total:
                    yield batch.so_far(now - started, watch())
                    yield from batch.endings()
                    due = time.monotonic() + _SECONDS_BETWEEN_REPORTS_PER_POINT * len(batch.running)
        yield batch.so_far(time.monotonic() - started, None)
        yield from batch.endings()


def _with_level_ladders(points: Sequence[Point], task_at: Callable[[int], Task]) -> list[Point]:
    """A ladder goes on from the last block that all its files have, or else it starts again.

    Before the last stage nothing is exchanged, so there its files may differ.
    """
    ladders, found = defaultdict[int, dict[int, Path]](dict), list(points)
    for place in range(len(points)):
        if (task := task_at(place)).rung and task.trajectory:
            ladders[task.rung.ladder][place] = task.trajectory
    for files in ladders.values():
        blocks = [_blocks_to_resume(file, None) for file in files.values()]
        ends = dict(zip(files, blocks, strict=True))
        stages = blocks_of(task_at(min(files)).run)
        apart = sum(stages[:-1])
        while max(blocks) > (most := max(min(blocks), apart)):  # a file has the states of only a few blocks
            blocks = [_blocks_to_resume(file, most) for file in files.values()]
        for (place, file), kept in zip(files.items(), blocks, strict=True):
            if 0 < kept < ends[place]:
                TrajectoryWriter.resume(file, kept).close()
            elif kept < ends[place] == 1 < sum(stages):  # a kill came between the files' first blocks
                file.unlink()
            elif kept < ends[place]:
                set_aside(file)
                found[place] = replace(found[place], notes=(STARTED_AGAIN,))
    return found


def _blocks_to_resume(trajectory: Path, most: int | None) -> int:
    try:
        with TrajectoryWriter.claim(trajectory, most) as writer:
            return writer.finished_blocks
    except FileNotFoundError:
        trajectory.parent.stat()  # a folder that has moved must not pass for one with no files
        return 0
    except InputError as error:
        if isinstance(error, NewerFormat) or is_claimed(trajectory):
            raise
        return 0


class _Batch:
    """The points of an ensemble. Their rows are read for many bursts at once, and their means take turns."""

    def __init__(self) -> None:
        self.running: dict[int, tuple[_PointRun, Replica]] = {}
        self.unread: list[Stretch] = []
        self._turns: deque[int] = deque()
        self._due = time.monotonic()

    def add(self, place: int, run: _PointRun) -> None:
        replica = run.simulation
        assert isinstance(replica, Replica)
        try:
            run.start_means()
        except Exception as error:
            replica.error = error  # so that the ensemble leaves it out
            raise
        self.running[place] = run, replica
        self._turns.append(place)

    def _read(self, place: int) -> None:
        run, replica = self.running[place]
        if stretches := [stretch for stretch in self.unread if stretch.has(replica.index)]:
            run.add(joined_scalars(stretches, replica.index))

    def so_far(self, seconds: float, watched: int | None) -> Changes:
        if seconds > _SECONDS_BETWEEN_MEANS and (started := time.monotonic()) > self._due:
            for place in self.running:
                self._read(place)
            self.unread, until = [], 2 * time.monotonic() - started
            for _ in range(len(self._turns)):
                self._turns.rotate(-1)
                if self._turns[-1] in self.running:
                    self.running[self._turns[-1]][0].renew_means()
                    if time.monotonic() > until:
                        break
            busy = time.monotonic() - started
            self._due = time.monotonic() + max(_IDLE_PER_BUSY * busy, _SECONDS_BETWEEN_MEANS / 2)
        going = {place: run for place, (run, replica) in self.running.items() if not replica.error}
        return {place: run.so_far(seconds, place == watched) for place, run in going.items()}

    def endings(self) -> Generator[Changes, None, None]:
        for _, replica in self.running.values():  # so that waits for the disk overlap
            begin_closing(replica)
        for place, (_, replica) in list(self.running.items()):
            if replica.error or replica.finished_blocks >= replica.timeblocks:
                point = self._ended(place)
                del self.running[place]
                yield {place: point}

    def _ended(self, place: int) -> Point:
        run, replica = self.running[place]
        try:
            if replica.error:
                replica.close()
                return failed(run.point, replica.error)
            self._read(place)
            return run.finished()
        except Exception as error:
            return failed(run.point, replica.error or error)


def failed(point: Point, error: BaseException) -> Point:
    log.warning("At %s: %s", point.label, describe(error), exc_info=None if is_expected(error) else error)
    return replace(point, status="failed", fraction=1.0, means={}, errors={}, notes=(describe(error),))


def set_aside(trajectory: Path) -> None:
    """A file that cannot be continued may still hold frames that its owner wants."""
    names = (trajectory.with_suffix(f".old{number}.h5") for number in itertools.count(1))
    trajectory.rename(next(name for name in names if not name.exists()))


def _resumed(trajectory: Path, resume: Callable[[Path], Simulation]) -> Simulation | None:
    try:
        return resume(trajectory)
    except InputError as error:
        if isinstance(error, NewerFormat) or is_claimed(trajectory):
            raise
        log.warning("Starting %s again, and keeping the old file. %s", trajectory.name, describe(error))
        return None


def _means(result: Result) -> dict[str, Any]:
    if not result.samples:
        return {}
    means = {name: mean for name, mean in result.summary.items() if math.isfinite(mean)}
    errors = dict(zip(result["quantity"].tolist(), result["error"].tolist(), strict=True))
    return {"means": means, "errors": {name: errors[name] for name in means}}
