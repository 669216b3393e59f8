"""The stored state of the whole workbench."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from femtolab.errors import InputError
from femtolab.folders import data_folder, replacing
from femtolab.settings import explain

MAX_SESSION_BYTES = 64 * 2**20


class Session(BaseModel):
    format: Literal["femtolab-session"] = "femtolab-session"
    version: Literal[1] = 1
    current: str = ""
    device: str = ""
    geometry: str = ""  #: Qt's window geometry, in base64
    layout: str = ""  #: Qt's dock layout, in base64
    closed_docks: list[str] = []
    recent_files: list[str] = []
    workspaces: dict[str, dict[str, Any]] = {}

    @classmethod
    def load(cls, path: Path) -> "Session":
        if path.stat().st_size > MAX_SESSION_BYTES:
            raise InputError(f"{path} is over {MAX_SESSION_BYTES >> 20} MiB, too large for a session.")
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(f"{path} is not a session that this femtolab reads: {explain(error)}") from None

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.model_dump_json(indent=1), encoding="utf-8")


def last_session_path() -> Path:
    return data_folder("window") / "last-session.json"
