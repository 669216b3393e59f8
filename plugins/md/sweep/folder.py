"""A sweep's folder: `sweep.json`, `means.csv`, and in `points/` a record and a trajectory of each point."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import portalocker

from femtolab.errors import InputError, NewerFormat, refuse_newer
from femtolab.folders import replacing
from femtolab.plugins.md.sweep.recognition import FORMAT, INDEX
from femtolab.plugins.md.sweep.results import Point, SweepResults
from femtolab.plugins.md.sweep.settings import SweepSettings

log = logging.getLogger(__name__)

VERSION = 1
MEANS = "means.csv"
KEY_LENGTH = 16
_POINT_FILE = re.compile(rf".*-([0-9a-f]{{{KEY_LENGTH}}})\.(json|h5)")
_NAME_LENGTH = 80
_MAX_BYTES = 64 * 2**20
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class Folder:
    """Files are named by the key of their point, so a result is reused only for the very same run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._points = path / "points"
        self._stems: dict[str, str] = {}

    def check(self, may_exist: bool, advice: str) -> None:
        """Refuse, before any work, a folder that cannot be used."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give the name of a folder.")
        if not self.path.parent.is_dir():
            raise InputError(f"The folder {self.path.parent} does not exist.")
        if not may_exist and any((self.path / name).exists() for name in (INDEX, MEANS, self._points.name)):
            raise InputError(f"{self.path} holds a sweep. {advice}")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self.path.mkdir(exist_ok=True)
        lock = portalocker.Lock(self.path / ".lock", "a", fail_when_locked=True, timeout=0)
        try:
            lock.acquire()
        except portalocker.LockException:
            raise InputError(f"Another sweep is writing to {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def clear(self, inputs: Sequence[Path]) -> None:
        """Delete the points of an earlier sweep, and nothing else."""
        files = [file for file, _ in self._point_files()]
        if needed := {file.resolve() for file in files} & {file.resolve() for file in inputs}:
            raise InputError(
                f"{needed.pop()} is an input of this sweep. Give another folder for the results."
            )
        for file in files:
            file.unlink()

    def recall(self, points: Sequence[Point], need_trajectories: bool = False) -> list[Point]:
        """The same points, with the results of those that are finished."""
        if (self.path / INDEX).exists():
            self._read_index()
        self._stems = {key: file.stem for file, key in self._point_files()}
        return [self._recalled(point, need_trajectories) for point in points]

    def begin(self, results: SweepResults) -> None:
        self._points.mkdir(exist_ok=True)
        points = [{"values": point.values, "key": point.key} for point in results.points]
        _write(self.path / INDEX, {"settings": results.settings.to_dict(), "points": points})

    def trajectory_of(self, point: Point) -> Path:
        return self._file(point, ".h5")

    def store(self, point: Point) -> None:
        _write(self._file(point, ".json"), point.to_dict() | {"trajectory": None})

    def load(self) -> SweepResults:
        settings, points = self._read_index()
        return SweepResults(settings, tuple(self.recall(points)))

    def _read_index(self) -> tuple[SweepSettings, list[Point]]:
        try:
            index = _read(self.path / INDEX)
            settings = SweepSettings.from_dict(index["settings"])
            points = [
                Point({name: point["values"][name] for name in settings.names}, str(point["key"]))
                for point in index["points"]
            ]
        except NewerFormat:
            raise
        except _DAMAGE as error:
            raise InputError(f"{self.path / INDEX} is not the record of a sweep: {error}") from None
        return settings, points

    def _recalled(self, point: Point, need_trajectory: bool) -> Point:
        record, trajectory = self._file(point, ".json"), self.trajectory_of(point)
        if (
            point.key not in self._stems
            or not record.exists()
            or (need_trajectory and not trajectory.exists())
        ):
            return point
        try:
            stored = Point.from_dict(_read(record))
        except NewerFormat:
            raise
        except _DAMAGE:
            log.warning("%s is damaged, so its point counts as not run.", record)
            return point
        return replace(stored, values=point.values, trajectory=trajectory if trajectory.exists() else None)

    def _file(self, point: Point, suffix: str) -> Path:
        words = re.sub(r"[^A-Za-z0-9.=+-]+", "_", point.label.replace(" = ", "="))[:_NAME_LENGTH]
        return self._points / (self._stems.get(point.key, f"{words}-{point.key}") + suffix)

    def _point_files(self) -> Iterator[tuple[Path, str]]:
        for file in sorted(self._points.glob("[!.]*")):
            if match := _POINT_FILE.fullmatch(file.name):
                yield file, match[1]


def open_sweep(folder: str | Path) -> SweepResults:
    """The results in a sweep's folder, so far. The sweep may still be running."""
    path = Path(folder)
    return Folder(path.parent if path.name == INDEX else path).load()


def _write(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        text = json.dumps({"format": FORMAT, "version": VERSION} | content, indent=1, allow_nan=False)
        scratch.write_text(text, encoding="utf-8")


def _read(path: Path) -> Any:
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is over {_MAX_BYTES >> 20} MiB")
    content = json.loads(path.read_bytes())
    if content["format"] != FORMAT:
        raise ValueError("it has another format")
    refuse_newer(content["version"], VERSION, str(path))
    return content
