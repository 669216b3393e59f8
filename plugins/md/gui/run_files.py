"""Telling a run file from other text."""

import re
from pathlib import Path

_HEAD_BYTES = 2**16
_RUN_TABLE = re.compile(
    rb"^(\xef\xbb\xbf)?[ \t]*(\[[ \t]*(system|integrator)[ \t]*\]|system[ \t]*(=[ \t]*\{|\.))",
    re.IGNORECASE | re.MULTILINE,
)


def is_run_file(path: Path) -> bool:
    """By its tables alone, so that one with a mistake in it is opened and the mistake named."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return b"\0" not in head and _RUN_TABLE.search(head) is not None
