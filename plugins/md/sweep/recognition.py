"""Telling a sweep's files from others, by a look at their start."""

from pathlib import Path

from femtolab.plugins.md.recognition import has_table, head_of

INDEX = "sweep.json"
FORMAT = "femtolab md sweep"


def is_sweep(path: Path) -> bool:
    """A sweep file, or the index in a folder of results."""
    head = head_of(path)
    if path.name == INDEX and FORMAT.encode() in head:
        return True
    return has_table(head, rb"\[\[?[ \t]*sweep[ \t]*[].]", b"sweep")
