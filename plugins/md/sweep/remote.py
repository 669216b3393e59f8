"""Running a batch of points on a cluster's worker, and bringing their files back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from femtolab.compute.cluster import Desk, Seat
from femtolab.errors import InputError
from femtolab.folders import Output, despite_moves
from femtolab.plugins.md.sweep.point import STARTED_AGAIN, Task, Watch, run_points, set_aside
from femtolab.plugins.md.sweep.results import Point
from femtolab.settings import with_paths_moved

_WATCHED = "md.watched"


def run_at_seat(
    seat: Seat, points: Sequence[Point], task_at: Callable[[int], Task], watch: Watch
) -> Iterator[Sequence[Point]]:
    """Yields all the points. A finished one's trajectory is here only when the last has been yielded."""
    present = [partial(task_at, place) for place in range(len(points))]  # the folder may move at any time
    tasks = [despite_moves(now, partial(_sent, seat, now)) for now in present]
    told = None
    for points in seat.run(partial(_run_at_desk, list(points), tasks)):  # noqa: B020
        yield points
        if told != (told := watch()):
            seat.call(_watch, told)
    for point, task, now in zip(points, tasks, present, strict=True):
        if point.status == "done" and task.trajectory:
            despite_moves(now, partial(_fetch, seat, task.trajectory, point, now))


def _sent(seat: Seat, now: Callable[[], Task], task: Task) -> Task:
    """As the worker sees it."""
    begun = [task.trajectory] if task.trajectory and task.trajectory.exists() else []
    _check_unmoved(task, now)
    seat.send([*task.run.input_files(), *begun])
    remote = task.trajectory and (seat.path_of(*begun) if begun else seat.folder / task.trajectory.name)
    return replace(task, run=with_paths_moved(task.run, seat.path_of), trajectory=remote)


def _fetch(seat: Seat, remote: Path, point: Point, now: Callable[[], Task], task: Task) -> None:
    assert task.trajectory
    with Output(task.trajectory, force=True, inputs=task.run.input_files()) as output:
        if STARTED_AGAIN in point.notes and task.trajectory.exists():
            set_aside(task.trajectory)
        _check_unmoved(task, now)  # from here on, the claim follows the folder
        seat.fetch(remote, output.draft)
        output.publish()


def _check_unmoved(task: Task, now: Callable[[], Task]) -> None:
    """After a move, its name has led nowhere or into another folder, with no error."""
    if now() != task:
        raise InputError(f"The folder of {task.trajectory} has been moved.")


def _watch(desk: Desk, place: int | None) -> None:
    desk.kept[_WATCHED] = place


def _run_at_desk(points: list[Point], tasks: Sequence[Task], desk: Desk) -> Iterator[list[Point]]:
    _watch(desk, None)
    for changes in run_points(tuple(points), tasks.__getitem__, desk.device, lambda: desk.kept[_WATCHED]):
        for place, point in changes.items():
            points[place] = point
            if point.status == "failed" and (trajectory := tasks[place].trajectory):  # no one will fetch it
                trajectory.unlink(missing_ok=True)
        yield list(points)
