"""The sweep: which points are left, where they run, and storing each as it ends."""

import hashlib
import json
import logging
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from femtolab.compute import Device, find_device
from femtolab.compute.cluster import Cluster, ClusterError, Desk, Seat
from femtolab.errors import InputError, describe, is_expected
from femtolab.jobs import Progress, finish
from femtolab.plugins.md.protocol import Protocol
from femtolab.plugins.md.run_settings import with_paths_moved
from femtolab.plugins.md.sweep.folder import KEY_LENGTH, MEANS, Folder
from femtolab.plugins.md.sweep.point import Task, run_point
from femtolab.plugins.md.sweep.results import Point, SweepResults
from femtolab.plugins.md.sweep.settings import SweepSettings, label_of
from femtolab.settings import Settings

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.1
_SECONDS_BETWEEN_TABLES = 2.0
_DIGEST_BYTES = 2**22
#: The stage of the progress until all points are checked. No point has a key or a result yet.
CHECKING = "Checking"


def sweep_points(
    settings: SweepSettings,
    output: str | Path | None = None,
    *,
    device: Device | str | int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    force: bool = False,
    earlier: Iterable[Point] = (),
) -> Generator[SweepResults, None, None]:
    """Run the points, yielding the results so far ten or more times a second. A point may fail alone.

    `output` is a folder. One that holds a sweep needs `resume`, which skips the points that it has, or
    `force`, which deletes them. Without a folder, the finished points among `earlier` are skipped.
    With `scheduler`, the address of a Dask cluster, `device` is looked up on each worker.
    """
    folder = None if output is None else Folder(Path(output))
    if resume and force:
        raise InputError("A sweep is either resumed or replaced, not both.")
    if folder:
        folder.check(resume or force, "Pass resume=True to continue it, or force=True to replace it.")
    sweep = _Sweep(settings, folder)
    yield from _while_checking(settings, sweep.check())
    with ExitStack() as stack:
        if scheduler is None:
            points = sweep.run_here(find_device(device))
        else:
            points = sweep.run_on(stack.enter_context(Cluster(scheduler, device)))
        if folder:
            stack.enter_context(folder.claimed())
            if force:
                folder.clear([file for task in sweep.tasks for file in task.run.input_files()])
            sweep.recall(folder)
            stack.callback(sweep.save_table)
        else:
            sweep.reuse(earlier)
        yield sweep.results()
        for _ in stack.enter_context(closing(points)):
            yield sweep.results()
    yield sweep.results()


def run_sweep(settings: SweepSettings, output: str | Path | None = None, **options: Any) -> SweepResults:
    """Run `sweep_points`, which takes the same options, to its end."""
    return finish(sweep_points(settings, output, **options))


def _while_checking(settings: SweepSettings, counts: Iterable[int]) -> Iterator[SweepResults]:
    """Chances to cancel a check that takes long."""
    points, due = tuple(map(Point, settings.points())), time.monotonic() + _HEARTBEAT_SECONDS
    for count in counts:
        if time.monotonic() >= due:
            yield SweepResults(settings, points, Progress(count, len(points), "points", stage=CHECKING))
            due = time.monotonic() + _HEARTBEAT_SECONDS


class _Sweep:
    def __init__(self, settings: SweepSettings, folder: Folder | None) -> None:
        self._settings, self._folder = settings, folder
        self.tasks: list[Task] = []
        self._points: list[Point] = []
        self._steps: list[int] = []
        self._table_due = 0.0

    def check(self) -> Iterator[int]:
        """Refuse any point's bad settings or files before the first runs. Yields how many are checked."""
        settings = self._settings
        digests: dict[Path, Path] = {}
        labels: dict[str, str] = {}
        for values in settings.points():
            run, label = settings.run_at(values), label_of(values)
            try:
                protocol, block = Protocol.from_settings(run), settings.first_block(run)
            except InputError as error:
                raise InputError(f"At {label}: {error}") from None
            task = Task(run, protocol.leg_of(block).step_at(block) + 1, None)
            for file in set(run.input_files()) - digests.keys():
                digest = hashlib.sha256()
                with file.open("rb") as content:
                    while chunk := content.read(_DIGEST_BYTES):
                        digest.update(chunk)
                        yield len(self.tasks)
                digests[file] = Path(digest.hexdigest())
            key = _key_of(task, digests)
            if key in labels:
                raise InputError(f"Two points are the same run: {labels[key]}, and {label}.")
            labels[key] = label
            self.tasks.append(task)
            self._points.append(Point(values, key))
            self._steps.append(sum(leg.steps for leg in protocol.legs))
            yield len(self.tasks)

    def recall(self, folder: Folder) -> None:
        keeps = self._settings.trajectories
        self._points = folder.recall(self._points, need_trajectories=keeps)
        if keeps:
            pairs = zip(self.tasks, self._points, strict=True)
            self.tasks = [replace(task, trajectory=folder.trajectory_of(point)) for task, point in pairs]
        folder.begin(self.results())

    def reuse(self, earlier: Iterable[Point]) -> None:
        done = {point.key: point for point in earlier if point.status == "done"}
        self._points = [
            replace(done[point.key], values=point.values, attempts=0) if point.key in done else point
            for point in self._points
        ]

    def results(self) -> SweepResults:
        points = tuple(self._points)
        done = sum(steps * point.fraction for steps, point in zip(self._steps, points, strict=True))
        rate = sum(point.steps_per_second for point in points if point.status == "running")
        return SweepResults(self._settings, points, Progress(done, sum(self._steps), "steps", rate or None))

    def save_table(self) -> None:
        if self._folder:
            self.results().save_csv(self._folder.path / MEANS)
            self._table_due = time.monotonic() + _SECONDS_BETWEEN_TABLES

    def run_here(self, device: Device) -> Generator[None, None, None]:
        for index in self._left():
            last = self._begin(index, device.name)
            yield
            try:
                with closing(run_point(last, self.tasks[index], device)) as updates:
                    for last in updates:
                        if last.status == "running":
                            self._points[index] = last
                            yield
            except Exception as error:
                last = self._failed(index, error)
            self._end(index, last)
            yield

    def run_on(self, cluster: Cluster) -> Generator[None, None, None]:
        left, running = deque(self._left()), dict[Future[Point], int]()
        while left or running:
            while left and len(running) < cluster.width:
                index = left.popleft()
                running[cluster.submit(partial(self._run_at_seat, index))] = index
            for future in wait(running, _HEARTBEAT_SECONDS, FIRST_COMPLETED).done:
                index, error = running.pop(future), future.exception()
                if isinstance(error, ClusterError):
                    raise error
                self._end(index, self._failed(index, error) if error else future.result())
            yield

    def _run_at_seat(self, index: int, seat: Seat) -> Point:
        """On a thread of the cluster, which alone writes this point until it ends."""
        task, last = self.tasks[index], self._begin(index, seat.label)
        seat.send(task.run.input_files())
        remote = task.trajectory and seat.folder / task.trajectory.name
        moved = Task(with_paths_moved(task.run, seat.path_of), task.first_step, remote)
        for last in seat.run(partial(_run_at_desk, self._points[index], moved)):
            self._points[index] = replace(last, status="running")
        if remote and task.trajectory:
            seat.fetch(remote, task.trajectory)
        return last

    def _left(self) -> list[int]:
        return [index for index, point in enumerate(self._points) if point.status != "done"]

    def _begin(self, index: int, device: str) -> Point:
        point = self._points[index]
        self._points[index] = Point(
            point.values, point.key, "running", device=device, attempts=point.attempts + 1
        )
        return self._points[index]

    def _failed(self, index: int, error: BaseException) -> Point:
        point = self._points[index]
        log.warning("At %s: %s", point.label, describe(error), exc_info=None if is_expected(error) else error)
        return replace(point, status="failed", fraction=1.0, means={}, errors={}, notes=(describe(error),))

    def _end(self, index: int, point: Point) -> None:
        if point.status == "done":
            point = replace(point, trajectory=self.tasks[index].trajectory)
            if self._folder:
                self._folder.store(point)
        self._points[index] = point
        if time.monotonic() > self._table_due:
            self.save_table()


def _run_at_desk(point: Point, task: Task, desk: Desk) -> Iterator[Point]:
    try:
        yield from run_point(point, task, desk.device)
    except Exception:
        if task.trajectory:  # no one will fetch it
            task.trajectory.unlink(missing_ok=True)
        raise


def _key_of(task: Task, digests: Mapping[Path, Path]) -> str:
    """Files count by their content, and defaults not at all, so that a later release finds the same key."""
    run = with_paths_moved(task.run, digests.__getitem__)
    described = run.model_dump(mode="json", exclude_defaults=True)
    kinds = [type(part).__name__ for part in _parts(run)]
    text = json.dumps([described, kinds, task.first_step], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def _parts(value: Any) -> Iterator[Settings]:
    """The models inside a run. Their tags are defaults, so only their classes tell them apart."""
    if isinstance(value, Settings):
        yield value
        value = tuple(item for name, item in value if item != type(value).model_fields[name].default)
    for item in value if isinstance(value, tuple) else ():
        yield from _parts(item)
