"""Where femtolab keeps its own files. `FEMTOLAB_HOME` moves all of them under one folder."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

__all__ = ["cache_folder", "data_folder", "replacing"]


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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success, so that no one sees a half-written file."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
