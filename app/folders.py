"""Where femtolab keeps its own files, which `FEMTOLAB_HOME` moves, and care in writing any file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from femtolab.errors import InputError

__all__ = ["cache_folder", "check_output", "data_folder", "replacing"]


def cache_folder(name: str) -> Path:
    """A folder for what can be made again, such as built programs."""
    return _folder("cache", platformdirs.user_cache_path("femtolab"), name)


def data_folder(name: str) -> Path:
    """A folder for what the user would miss, such as tuned plans."""
    return _folder("data", platformdirs.user_data_path("femtolab"), name)


def _folder(kind: str, default: Path, name: str) -> Path:
    home = os.environ.get("FEMTOLAB_HOME")
    folder = (Path(home) / kind if home else default) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def check_output(path: Path, force: bool, *inputs: Path, advice: str = "Add --force to replace it.") -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also the input. Give another name for the output.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. {advice}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success, so that no one sees a half-written file."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
