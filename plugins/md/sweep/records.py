"""The JSON files of a sweep's folder. From version 2 each ends with a checksum of all that it holds."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from femtolab.documents import read_json
from femtolab.errors import refuse_newer
from femtolab.folders import is_claimed, replacing
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.sweep.recognition import FORMAT
from femtolab.plugins.md.sweep.settings import SweepSettings, blocks_of
from femtolab.plugins.md.trajectory.base import DAMAGE as TRAJECTORY_DAMAGE
from femtolab.plugins.md.trajectory.h5md.salvage import Salvage

VERSION = 2
#: What reading a damaged file, or taking it apart, raises. A `NewerFormat` is among them, and is no damage.
#: A `TypeError` is not, since `read_record` has checked the kind of each value.
DAMAGE = (ValueError, KeyError)
_MAX_BYTES = 64 * 2**20
_TAIL_BYTES = 2**18


class _Listed(BaseModel, strict=True):
    values: dict[str, Any]
    key: str


class _Tail(BaseModel, strict=True):
    bytes: int


class _Unswept(BaseModel, strict=True):
    sweep: dict[str, Any]


class _Kinds(BaseModel, strict=True):
    """The kind of each value that an index or a point's record may hold."""

    folder: str = ""
    settings: dict[str, Any] = {}
    points: list[_Listed] = []
    values: dict[str, Any] = {}
    means: dict[str, float | None] = {}
    errors: dict[str, float | None] = {}
    notes: list[str] = []
    steps_per_second: float = 0.0
    trajectory_tail: _Tail | None = None
    number: int = 0
    unswept: _Unswept | None = None
    table: list[str] = []


def write_record(path: Path, content: dict[str, Any], inputs: Iterable[Path]) -> None:
    with replacing(path, inputs=inputs) as draft:
        draft.write_bytes(as_record(content))


def as_record(content: dict[str, Any]) -> bytes:
    record = json.loads(json.dumps({"format": FORMAT, "version": VERSION} | content, allow_nan=False))
    # A line for each key. With `indent`, json takes ten times as long.
    lines = (
        json.dumps({key: value})[1:-1] for key, value in (record | {"sha256": _checksum(record)}).items()
    )
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_record(path: Path) -> dict[str, Any]:
    record = read_json(path, _MAX_BYTES)
    if not isinstance(record, dict) or record["format"] != FORMAT:
        raise ValueError("it has another format")
    refuse_newer(record["version"], VERSION, str(path))
    if (record["version"] > 1 or "sha256" in record) and record.pop("sha256") != _checksum(record):
        raise ValueError("its checksum is wrong")
    _Kinds.model_validate(record)
    return record


def settings_in(record: dict[str, Any]) -> SweepSettings:
    return SweepSettings.from_stored(record["settings"])


def tail_of(trajectory: Path) -> dict[str, Any]:
    """Enough to see that a file has lost its end, without reading it all."""
    with trajectory.open("rb") as file:
        size = trajectory.stat().st_size
        file.seek(max(0, size - _TAIL_BYTES))
        return {"bytes": size, "sha256": hashlib.sha256(file.read()).hexdigest()}


def has_lost_tail(trajectory: Path, before: dict[str, Any] | None, run: Callable[[], RunSettings]) -> bool:
    """One that has grown was extended by its owner, or else was killed while it was being made again."""
    if before is None:
        return False
    if trajectory.stat().st_size <= before["bytes"]:
        return tail_of(trajectory) != before
    try:
        with closing(Salvage(trajectory, trajectory.name, is_claimed(trajectory))) as found:
            blocks = found.counts.blocks if found.counts else 0
    except TRAJECTORY_DAMAGE:
        return True
    return blocks < sum(blocks_of(run()))


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()
