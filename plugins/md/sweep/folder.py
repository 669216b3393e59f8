"""A sweep's folder: `sweep.json`, `means.csv`, and in `points/` a record and a trajectory of each point."""

import logging
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from femtolab.arguments import checked
from femtolab.errors import InputError, NewerFormat
from femtolab.folders import NameClaim, NameTaken, check_output, clear_dead_claims, despite_moves, sync_folder
from femtolab.plugins.md.sweep.rebuilding import origin_of, rebuilt_index
from femtolab.plugins.md.sweep.recognition import INDEX, MEANS, POINTS
from femtolab.plugins.md.sweep.records import (
    DAMAGE,
    as_record,
    has_lost_tail,
    read_record,
    settings_in,
    tail_of,
    write_record,
)
from femtolab.plugins.md.sweep.results import Point, SweepResults, write_means
from femtolab.plugins.md.sweep.settings import SweepSettings
from femtolab.session import follow_move
from femtolab.settings import with_paths_moved

log = logging.getLogger(__name__)

KEY_LENGTH = 16
_POINT_FILE = re.compile(rf".*-([0-9a-f]{{{KEY_LENGTH}}})\.(json|h5)")
_NAME_LENGTH = 80


class Folder:
    """Files are named by the key of their point, so a result is reused only for the very same run."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._claim: NameClaim | None = None
        self._inputs: Collection[Path] = ()
        self._stems: dict[str, str] = {}
        self._origin: dict[str, Any] = {}  # of the one sweep that it stores
        self._doomed: set[str] | None = None  # the files of a sweep that the first result will replace

    @property
    def path(self) -> Path:
        """While it is claimed, this follows a folder that is moved."""
        return self._claim.folder if self._claim else self._path

    @property
    def _points(self) -> Path:
        return self.path / POINTS

    @property
    def holds_sweep(self) -> bool:
        return any((self.path / name).exists() for name in (INDEX, MEANS, POINTS))

    def is_of_version_1(self) -> bool:
        """Whether the sweep that it holds has the defaults of the first release."""
        if index := self.holds_sweep and self._stored_index():
            return index[0].version == 1
        records = [stored[1] for file in self._record_files() if (stored := self._stored(file))]
        return bool(records) and records[-1].get("unswept", {}).get("version", 1) == 1

    def check(self, may_exist: bool, advice: str) -> None:
        """Refuse, before any work, a folder that cannot be used."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give the name of a folder.")
        if not self.path.parent.is_dir():
            raise InputError(f"The folder {self.path.parent} does not exist.")
        if not may_exist and self.holds_sweep:
            raise InputError(f"{self.path} holds a sweep. {advice}")

    @contextmanager
    def claimed(self, inputs: Collection[Path]) -> Iterator[None]:
        """Keep other sweeps out. `inputs` are the files that this one must not replace."""
        path = self._path.resolve()
        path.mkdir(exist_ok=True)
        sync_folder(path.parent)
        try:
            self._claim, self._inputs = NameClaim(path / POINTS), inputs
        except NameTaken:
            raise NameTaken(f"Another sweep is writing to {self._path}.") from None
        try:
            for name in (INDEX, MEANS):
                check_output(path / name, True, *inputs)
            for folder in (path, self._points):
                clear_dead_claims(folder)
            yield
        finally:
            self._claim.release()

    def replace_with(self, results: SweepResults) -> None:
        """Begin anew. An earlier sweep stays as it is until the first point is stored."""
        if not self.holds_sweep:
            self._begin(results)
            return
        files = [file for file, _ in self._point_files()]
        if needed := {file.resolve() for file in files} & {file.resolve() for file in self._inputs}:
            raise InputError(
                f"{needed.pop()} is an input of this sweep. Give another folder for the results."
            )
        for file in files:
            check_output(file, True)  # a run may be extending it
        self._points.mkdir(exist_ok=True)
        self._doomed = {file.name for file in files}

    def resume_with(self, results: SweepResults) -> list[Point]:
        """Go on with these points. Gives them with the results of those that are finished."""
        if self.holds_sweep and self._stored_index() is None:
            if not self._points.is_dir():
                raise InputError(f"{self._path} has a {INDEX} or {MEANS} that is no sweep's. Give another.")
            log.warning("%s is damaged or missing, and is made again.", self._path / INDEX)
        points = self._recall(results, results.settings.trajectories)
        self._begin(results)
        return points

    def other_points(self, keys: Collection[str]) -> Iterator[Point]:
        """The finished points that have none of these keys, the oldest first."""
        for file in self._record_files():
            if file.stem[-KEY_LENGTH:] not in keys and (stored := self._stored(file)):
                yield stored[0]

    def trajectory_of(self, point: Point) -> Path:
        """Where the point is to be recorded."""
        file = self._file(point, ".h5")
        return self._draft_of(file) if file.name in (self._doomed or ()) else file

    def store(self, results: SweepResults, number: int) -> Point:
        """Keep a point that is done. Gives it with its trajectory."""
        return despite_moves(lambda: self.path, lambda _: self._store(results, number))

    def _store(self, results: SweepResults, number: int) -> Point:
        assert self._claim
        points = self._claim.address / POINTS  # for what would miss a moved folder in silence
        point, keeps = results.points[number], results.settings.trajectories
        record = self._file(point, ".json")
        trajectory, new_record = record.with_suffix(".h5"), self._draft_of(record)
        if keeps:
            draft = new_record.with_suffix(".h5")
            with (draft if draft.exists() else trajectory).open("r+b") as file:
                os.fsync(file.fileno())
            if draft.exists():
                check_output(trajectory, True)
                draft.replace(trajectory)
        facts = {"trajectory": None, "trajectory_tail": tail_of(trajectory) if keeps else None}
        self._origin = self._origin or origin_of(results.settings)
        # The folder's claim covers the record, which so needs none of its own.
        with new_record.open("wb") as file:
            file.write(as_record(point.to_dict() | facts | {"number": number} | self._origin))
            file.flush()
            os.fsync(file.fileno())
        new_record.replace(record)
        sync_folder(points)
        if self._doomed is not None:
            self._begin(results)
            for name in self._doomed - {record.name, trajectory.name if keeps else ""}:
                (points / name).unlink(missing_ok=True)
            sync_folder(points)
            self._doomed = None
        return replace(point, trajectory=trajectory if keeps else None)

    def write_means(self, points: Sequence[Point]) -> None:
        if self._doomed is None:
            despite_moves(lambda: self.path, lambda path: write_means(path / MEANS, points, self._inputs))

    def load(self) -> SweepResults:
        settings, points = self._stored_index() or self._rebuilt_index()
        points = self._recall(SweepResults(settings, tuple(points)), need_trajectories=False)
        return SweepResults(settings, tuple(points))

    def _begin(self, results: SweepResults) -> None:
        self._points.mkdir(exist_ok=True)
        points = [{"values": point.values, "key": point.key} for point in results.points]
        index = {"folder": str(self.path), "settings": results.settings.to_dict(), "points": points}
        write_record(self.path / INDEX, index, self._inputs)

    def _stored_index(self) -> tuple[SweepSettings, list[Point]] | None:
        try:
            return self._unpacked(read_record(self.path / INDEX))
        except NewerFormat:
            raise
        except (*DAMAGE, FileNotFoundError):
            return None

    def _rebuilt_index(self) -> tuple[SweepSettings, list[Point]]:
        index = self.path / INDEX
        if not self._points.is_dir():
            index.stat()
            raise InputError(f"{index} is not the record of a sweep.")
        stored = filter(None, map(self._stored, self._record_files()))
        with suppress(*DAMAGE):
            if records := [record for _, record in stored if record.get("unswept")]:
                unpacked = self._unpacked(rebuilt_index(records))
                log.warning("%s is damaged or missing. These are the finished points beside it.", index)
                return unpacked
        raise InputError(f"{index} is damaged or missing. Run the sweep with --resume to make it again.")

    def _unpacked(self, index: dict[str, Any]) -> tuple[SweepSettings, list[Point]]:
        def followed(file: Path) -> Path:
            # Where the index does not say, the results were most likely beside the inputs.
            was = index.get("folder", str(file.parent / "results"))
            return file if file.exists() else follow_move(str(file), was, self.path.resolve()) or file

        settings = with_paths_moved(settings_in(index), followed)
        return settings, [
            Point({name: point["values"][name] for name in settings.names}, str(point["key"]))
            for point in index["points"]
        ]

    def _recall(self, results: SweepResults, need_trajectories: bool) -> list[Point]:
        files = sorted(self._point_files(), key=lambda found: found[0].suffix == ".json")
        self._stems = {key: file.stem for file, key in files}  # of two names, that which has a record
        return [self._recalled(point, results.settings, need_trajectories) for point in results.points]

    def _recalled(self, point: Point, settings: SweepSettings, need_trajectory: bool) -> Point:
        if point.key not in self._stems or not (stored := self._stored(self._file(point, ".json"))):
            return point
        done, record = stored
        tail, run = record.get("trajectory_tail"), partial(settings.run_at, point.values)
        if need_trajectory and (not done.trajectory or has_lost_tail(done.trajectory, tail, run)):
            return point
        return replace(done, values=point.values)

    def _stored(self, file: Path) -> tuple[Point, dict[str, Any]] | None:
        try:
            point = Point.from_dict(record := read_record(file))
            if not file.stem.endswith(point.key):
                raise ValueError("it is another point's")
        except FileNotFoundError:
            return None
        except NewerFormat:
            raise
        except DAMAGE:
            log.warning("%s is damaged, so its point counts as not run.", file)
            return None
        trajectory = file.with_suffix(".h5")
        # Beside a record that was made without one, a trajectory is unfinished. Version 1 does not say.
        has_one = record.get("trajectory_tail", True) and trajectory.exists()
        return replace(point, trajectory=trajectory if has_one else None), record

    def _file(self, point: Point, suffix: str) -> Path:
        words = re.sub(r"[^A-Za-z0-9.=+-]+", "_", point.label.replace(" = ", "="))[:_NAME_LENGTH]
        return self._points / (self._stems.get(point.key, f"{words}-{point.key}") + suffix)

    def _draft_of(self, file: Path) -> Path:
        assert self._claim
        return self._claim.drafts / file.name

    def _point_files(self) -> Iterator[tuple[Path, str]]:
        for file in sorted(self._points.glob("[!.]*")):
            if match := _POINT_FILE.fullmatch(file.name):
                yield file, match[1]

    def _record_files(self) -> list[Path]:
        records = [file for file, _ in self._point_files() if file.suffix == ".json"]
        return sorted(records, key=lambda file: file.lstat().st_mtime_ns)


@checked
def open_sweep(folder: str | Path) -> SweepResults:
    """The results in a sweep's folder, so far. The sweep may still be running.

    Args:
        folder: The `output` of the sweep, or its index file.
    """
    path = Path(folder)
    return Folder(path.parent if path.name == INDEX else path).load()
