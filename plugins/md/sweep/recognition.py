"""Telling a sweep's files from others, by a look at their start."""

import re
from pathlib import Path

INDEX = "sweep.json"
FORMAT = "femtolab md sweep"
_HEAD_BYTES = 2**16
_SWEEP_TABLE = re.compile(
    rb"^(\xef\xbb\xbf)?[ \t]*(\[\[?[ \t]*sweep[ \t]*[].]|sweep[ \t]*(=[ \t]*\{|\.))",
    re.IGNORECASE | re.MULTILINE,
)


def is_sweep(path: Path) -> bool:
    """A sweep file, or the index in a folder of results."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if path.name == INDEX and FORMAT.encode() in head:
        return True
    return b"\0" not in head and _SWEEP_TABLE.search(head) is not None
