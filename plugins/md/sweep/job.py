"""The sweep: which points are left, where they run, and storing each as it ends."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from femtolab.arguments import checked
from femtolab.compute import Device, find_device
from femtolab.errors import InputError
from femtolab.jobs import Progress, finish
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.sweep.axes import assign, full_name
from femtolab.plugins.md.sweep.batching import Batcher
from femtolab.plugins.md.sweep.folder import KEY_LENGTH, Folder
from femtolab.plugins.md.sweep.ladders import check_exchanges, temperature_axis
from femtolab.plugins.md.sweep.point import Task, failed, run_points
from femtolab.plugins.md.sweep.results import Point, SweepResults
from femtolab.plugins.md.sweep.settings import SweepSettings, Values, label_of
from femtolab.plugins.md.sweep.tempering import Rung
from femtolab.settings import Settings, with_paths_moved

if TYPE_CHECKING:  # a sweep on this machine starts sooner without them
    from femtolab.compute.cluster import Cluster, Seat

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.1
_SECONDS_BETWEEN_TABLES = 2.0
_DIGEST_BYTES = 2**22
#: The stage of the progress until all points are checked. No point has a key or a result yet.
CHECKING = "Checking"


@checked
def sweep_points(
    settings: SweepSettings,
    output: str | Path | None = None,
    *,
    device: Device | str | int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    force: bool = False,
    earlier: Iterable[Point] = (),
    watch: Callable[[], int | None] | None = None,
) -> Generator[SweepResults, None, None]:
    """A job that runs the points of a sweep. Small ones run together, and a point may fail alone.

    Args:
        settings: The base run, and the values to sweep.
        output: A folder for the results, or None to keep none. One that holds a sweep needs `resume` or
            `force`.
        device: A `Device`, its index or a part of its name. On a cluster it is looked up on each worker.
        scheduler: The file or address of a Dask cluster, or None to run here.
        resume: Skip the points that the folder has.
        force: Delete the folder's points, once a new one is done.
        earlier: Without a folder, the finished ones among these points are skipped.
        watch: Asked again and again for the number of a point, from 0, or None. While that point runs, it has
            a `snapshot` of its particles. On a cluster, other threads ask.

    Yields:
        The results so far, ten or more times a second.
    """
    folder = None if output is None else Folder(Path(output))
    if resume and force:
        raise InputError("A sweep is either resumed or replaced, not both.")
    if folder:
        folder.check(resume or force, "Pass resume=True to continue it, or force=True to replace it.")
    if folder and resume and settings.version > 1 and folder.is_of_version_1():
        log.warning("%s was begun in format version 1, so its points keep the defaults of that.", output)
        settings = settings.replace(version=1)
    sweep = _Sweep(settings, folder, watch or (lambda: None))
    yield from _while_checking(settings, sweep.check())
    with ExitStack() as stack:
        if scheduler is None:
            points = sweep.run_here(find_device(device))
        else:
            from femtolab.compute.cluster import Cluster

            points = sweep.run_on(stack.enter_context(Cluster(scheduler, device)))
        if folder:
            stack.enter_context(folder.claimed(sweep.input_files))
            folder.check(resume or force, "Another one has written it just now.")
            if resume:
                yield from _while_checking(settings, sweep.recall(folder))
            else:
                folder.replace_with(sweep.results())
            stack.callback(sweep.save_table)
        else:
            sweep.reuse(earlier)
        yield sweep.results()
        for _ in stack.enter_context(closing(points)):
            yield sweep.results()
    yield sweep.results()


def run_sweep(settings: SweepSettings, output: str | Path | None = None, **options: Any) -> SweepResults:
    """Run every point of a sweep, and give the results.

    Args:
        settings: The base run, and the values to sweep.
        output: A folder for the results, or None to keep none.
        **options: `device`, `scheduler`, `resume`, `force` and `earlier`, as for `sweep_points`.

    Example:
        >>> from femtolab.plugins import md
        >>> start = md.Start(lattice="fcc", cells=(4, 4, 4), density=0.8, temperature=1.44)
        >>> run = md.Run(timeblocks=2, steps_per_timeblock=10)
        >>> base = md.RunSettings(system=start, pair=(md.LennardJones(cutoff=2.5),), run=run)
        >>> results = md.run_sweep(md.SweepSettings(base=base, grid={"density": [0.8, 1.0]}))
        >>> (curve,) = results.curves("volume")
        >>> curve.mean.round().tolist()
        [320.0, 256.0]
    """
    return finish(sweep_points(settings, output, **options))


def _while_checking(settings: SweepSettings, counts: Iterable[int]) -> Iterator[SweepResults]:
    """Chances to cancel a check that takes long."""
    points, due = tuple(map(Point, settings.points())), time.monotonic() + _HEARTBEAT_SECONDS
    for count in counts:
        if time.monotonic() >= due:
            yield SweepResults(settings, points, Progress(count, len(points), "points", stage=CHECKING))
            due = time.monotonic() + _HEARTBEAT_SECONDS


class _Sweep:
    def __init__(
        self, settings: SweepSettings, folder: Folder | None, watch: Callable[[], int | None]
    ) -> None:
        self._settings, self._folder, self._watch = settings, folder, watch
        self.tasks: list[Task] = []
        self._points: list[Point] = []
        # In the folder, and no part of this sweep; with their runs, where those are known.
        self._earlier: list[tuple[Point, RunSettings | None]] = []
        self._digests: dict[Path, Path] = {}
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._table_due = 0.0

    @property
    def input_files(self) -> list[Path]:
        return list(self._digests)

    def check(self) -> Iterator[int]:
        """Refuse any point's bad settings or files before the first runs. Yields how many are checked."""
        labels: dict[str, str] = {}
        rungs = _rungs_of(self._settings)
        for number, values in enumerate(self._settings.points()):
            label = label_of(values)
            task, key = yield from self._identify(self._settings, values, rungs.get(number))
            if key in labels:
                raise InputError(f"Two points are the same run: {labels[key]}, and {label}.")
            labels[key] = label
            self.tasks.append(task)
            self._points.append(Point(values, key))
            yield len(self.tasks)

    def _identify(
        self, settings: SweepSettings, values: Values, rung: Rung | None = None
    ) -> Generator[int, None, tuple[Task, str]]:
        """A point's task and key. Yields as `check` does, while it reads the run's files."""
        run = settings.run_at(values)
        try:
            protocol, block = Protocol.from_settings(run), self._settings.first_block(run)
            if rung:
                check_exchanges(run, rung.every, block)
        except InputError as error:
            raise InputError(f"At {label_of(values)}: {error}") from None
        task = Task(run, protocol.stage_of(block).step_at(block) + 1, None, protocol.last_step, rung=rung)
        files = set(run.input_files())
        for file in files - self._digests.keys():
            self._stamps[file] = _stamp_of(file)
            for digest in _digests_of(file):  # noqa: B007
                yield len(self.tasks)
            self._digests[file] = digest
        is_plain = not files and settings.version > 1
        identity = (
            run if is_plain else with_paths_moved(settings.identity_at(values), self._digests.__getitem__)
        )
        return task, _key_of(identity, task.first_step, settings.version, rung)

    def recall(self, folder: Folder) -> Iterator[int]:
        """Take the finished points from the folder. Those of earlier sweeps keep their rows in its table."""
        self._points = folder.resume_with(self.results())
        for point in folder.other_points({point.key for point in self._points}):
            known = None
            with suppress(InputError, OSError):
                axes = {name: [value] for name, value in point.values.items()}
                task, key = yield from self._identify(
                    self._settings.replace(grid=(), table=axes), point.values
                )
                known = task.run if key == point.key else None
            self._earlier.append((point if known else replace(point, status="other settings"), known))
            yield len(self.tasks)

    def reuse(self, earlier: Iterable[Point]) -> None:
        done = {point.key: point for point in earlier if point.status == "done"}
        self._points = [
            replace(done[point.key], values=point.values, attempts=0) if point.key in done else point
            for point in self._points
        ]

    def results(self) -> SweepResults:
        points = tuple(self._points)
        done = sum(task.steps * point.fraction for task, point in zip(self.tasks, points, strict=True))
        rate = sum(point.steps_per_second for point in points if point.status == "running")
        total = sum(task.steps for task in self.tasks)
        return SweepResults(self._settings, points, Progress(done, total, "steps", rate or None))

    def save_table(self) -> None:
        if self._folder:
            rows = [*zip(self._points, (task.run for task in self.tasks), strict=True), *self._earlier]
            names = list(dict.fromkeys(name for point, _ in rows for name in point.values))
            self._folder.write_means([_with_values_of(names, point, run) for point, run in rows])
            self._table_due = time.monotonic() + _SECONDS_BETWEEN_TABLES

    def run_here(self, device: Device) -> Generator[None, None, None]:
        batcher = self._batcher()
        while batch := batcher.take(device.cl.max_compute_units, device.kind != "cpu"):
            self._check_inputs(batch)
            begun = [self._begin(index, device.name) for index in batch]
            yield
            task_at, watch = partial(self._task, batcher, batch), partial(self._watched_in, batch)
            with closing(run_points(begun, task_at, device, watch)) as updates:
                for changes in updates:
                    for place, point in changes.items():
                        self._take(batch[place], point)
                    yield

    def run_on(self, cluster: "Cluster") -> Generator[None, None, None]:
        from femtolab.compute.cluster import ClusterError, JobLost

        batcher, running = self._batcher(), dict[Future[Sequence[Point]], list[int]]()
        while batcher or running:
            while batcher and len(running) < cluster.width:
                batch: list[int] = []  # it is filled for the device that takes it
                takers = partial(_takers, cluster, running)
                running[cluster.submit(partial(self._run_at_seat, batcher, batch, takers))] = batch
            for future in wait(list(running), _HEARTBEAT_SECONDS, FIRST_COMPLETED).done:
                batch, error = running.pop(future), future.exception()
                if isinstance(error, ClusterError):
                    raise error
                if isinstance(error, JobLost) and batcher.is_divisible(
                    batch
                ):  # one may be what kills workers
                    for index in batch:
                        self._points[index] = replace(self._points[index], status="waiting", fraction=0.0)
                    batcher.take_back(batch)
                    continue
                for place, index in enumerate(batch):
                    point = failed(self._points[index], error) if error else future.result()[place]
                    if point.status == "failed" and not error:
                        log.warning("At %s: %s", point.label, *point.notes)
                    self._take(index, point)
                    yield
            yield

    def _run_at_seat(
        self, batcher: Batcher, batch: list[int], takers: Callable[[], int], seat: "Seat"
    ) -> Sequence[Point]:
        """On a thread of the cluster, which alone writes the batch's points until they end."""
        from femtolab.plugins.md.sweep.remote import run_at_seat

        if not batch:
            batch += batcher.take(seat.device.compute_units, seat.device.kind != "cpu", takers())
        self._check_inputs(batch)
        points: Sequence[Point] = [self._begin(index, seat.label) for index in batch]
        task_at, watch = partial(self._task, batcher, batch), partial(self._watched_in, batch)
        for points in run_at_seat(seat, points, task_at, watch) if batch else ():  # noqa: B020
            for index, point in zip(batch, points, strict=True):
                self._points[index] = replace(point, status="running")
        return points

    def _check_inputs(self, batch: Sequence[int]) -> None:
        """Results of a file's new content would be stored under keys of the old."""
        for file in {file for index in batch if self._stamps for file in self.tasks[index].run.input_files()}:
            if file.exists() and (stamp := _stamp_of(file)) != self._stamps[file]:
                *_, digest = _digests_of(file)
                if digest != self._digests[file]:
                    raise InputError(
                        f"{file} has changed since the sweep began. Put it back, or resume the sweep to run "
                        "all its points with the new content."
                    )
                self._stamps[file] = stamp

    def _batcher(self) -> Batcher:
        left = (index for index, point in enumerate(self._points) if point.status != "done")
        return Batcher([task.run for task in self.tasks], left, self._settings.ladders())

    def _task(self, batcher: Batcher, batch: Sequence[int], place: int) -> Task:
        index, trajectory = batch[place], None
        if self._folder and self._settings.trajectories:
            trajectory = self._folder.trajectory_of(self._points[index])
        is_batched = bool(self.tasks[index].rung or batcher.replica_size(index))
        return replace(self.tasks[index], trajectory=trajectory, is_batched=is_batched)

    def _watched_in(self, batch: Sequence[int]) -> int | None:
        return batch.index(index) if (index := self._watch()) in batch and index is not None else None

    def _begin(self, index: int, device: str) -> Point:
        point = self._points[index]
        self._points[index] = Point(
            point.values, point.key, "running", device=device, attempts=point.attempts + 1
        )
        return self._points[index]

    def _take(self, index: int, point: Point) -> None:
        """One that is done is stored."""
        self._points[index] = point
        if point.status == "running":
            return
        if point.status == "done" and self._folder:
            self._points[index] = self._folder.store(self.results(), index)
        if time.monotonic() > self._table_due:
            self.save_table()


def _with_values_of(names: Sequence[str], point: Point, run: RunSettings | None) -> Point:
    """What only another sweep in the folder varied has, in this point, the value of its run."""
    values = dict(point.values)
    for name in names:
        if run and name not in values:
            with suppress(InputError, LookupError):
                scratch = run.to_dict()
                value: Any = run.to_dict()
                for key in assign(scratch, full_name(name, scratch), None):
                    value = value[key]
                values[name] = value
    return point if len(values) == len(point.values) else replace(point, values=values)


def _takers(cluster: "Cluster", running: Mapping[Any, Sequence[int]]) -> int:
    """The workers that have no batch yet, among which the points that are left are shared."""
    return max(1, cluster.workers - sum(map(bool, list(running.values()))))


def _rungs_of(settings: SweepSettings) -> dict[int, Rung]:
    """By the numbers of the points."""
    rungs, points = {}, list(settings.points())
    for ladder, numbers in enumerate(settings.ladders()):
        axis = temperature_axis(points[0], settings.base)
        temperatures = tuple(float(points[number][axis]) for number in numbers)
        for place, number in enumerate(numbers):
            rungs[number] = Rung(ladder, temperatures, place, settings.exchange_every or 0)
    return rungs


def _digests_of(file: Path) -> Iterator[Path]:
    """Of more and more of the file. The last one stands for its name in a key."""
    digest = hashlib.sha256()
    with file.open("rb") as content:
        while True:
            digest.update(chunk := content.read(_DIGEST_BYTES))
            yield Path(digest.hexdigest())
            if not chunk:
                return


def _stamp_of(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _key_of(run: RunSettings, first_step: int, version: int, rung: Rung | None) -> str:
    """Files count by their content, and defaults by the format's version, so that the key lasts."""
    described = run.model_dump(mode="json", exclude_defaults=True)
    kinds = [type(part).__name__ for part in _parts(run)]
    parts = [described, kinds, first_step, version][: 4 if version > 1 else 3]
    text = json.dumps([*parts, rung.temperatures, rung.every] if rung else parts, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def _parts(value: Any) -> Iterator[Settings]:
    """The models inside a run. Their tags are defaults, so only their classes tell them apart."""
    if isinstance(value, Settings):
        yield value
        fields = type(value).model_fields  # a slow property
        value = tuple(item for name, item in value if item != fields[name].default)
    for item in value if isinstance(value, tuple) else ():
        yield from _parts(item)
