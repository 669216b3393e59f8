"""Reading an HDF5 file that may be growing, abandoned by a killed writer, or cut short.

The HDF5 library is shown the file through a Python object. It then takes no lock, ignores the writer's
flag, and shares no state with other handles to the same file in this process, such as a resumed run's.
"""

import io
import os
import weakref
from pathlib import Path
from typing import Any

import h5py

from femtolab.hdf5_filters import require_filters
from femtolab.plugins.md.trajectory import superblock

_ENDLESS = 2**60


class _EndlessFile(io.FileIO):
    """Claims to be endless, so that only a read past the true end fails."""

    head = b""  #: shown in place of the first bytes
    _at_end = False

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._at_end = whence == os.SEEK_END
        return _ENDLESS if self._at_end else super().seek(offset, whence)

    def tell(self) -> int:
        return _ENDLESS if self._at_end else super().tell()

    def readinto(self, buffer: Any, /) -> int:
        view = memoryview(buffer).cast("B")
        start, filled = super().tell(), 0
        while filled < len(view) and (count := super().readinto(view[filled:])):
            filled += count
        if filled < len(view):
            raise OSError("the file ends early")
        if start < superblock.SIZE and self.head:
            shown = self.head[start : start + len(view)]
            view[: len(shown)] = shown
        return len(view)


class Hdf5View:
    """The file as it is now. Open another view to see later additions."""

    def __init__(self, path: Path) -> None:
        raw = _EndlessFile(path)
        try:
            head = raw.read(superblock.SIZE)
            #: Whether a writer has the file open, or had when it was killed.
            self.is_flagged = superblock.is_flagged(head)
            if self.is_flagged:
                raw.head = superblock.mended(head, _ENDLESS)
            # With no chunk cache, HDF5 reads just the bytes asked for, straight into the array.
            self.file = h5py.File(raw, "r", rdcc_nbytes=0)
        except BaseException:
            raw.close()
            raise
        # HDF5 would otherwise call into the file object after the interpreter has gone.
        self.close = weakref.finalize(self, _close, self.file, raw)


def _close(file: h5py.File, raw: io.FileIO) -> None:
    file.close()
    raw.close()


def member(group: h5py.Group, name: str) -> Any:
    """The group or dataset at this path, or None. What lies in another file or lacks a filter is refused."""
    node = group
    for part in name.split("/"):
        if not isinstance(node, h5py.Group) or (link := node.get(part, getlink=True)) is None:
            return None
        if isinstance(link, h5py.ExternalLink):
            raise ValueError(f"'{name}' is a link to {link.filename}. Open that file instead")
        node = node.get(part)
    if isinstance(node, h5py.Dataset):
        sources = [source.file_name for source in node.virtual_sources()] if node.is_virtual else []
        if node.external or any(source != "." for source in sources):
            raise ValueError(f"the values of '{name}' are kept in other files")
        require_filters(node, f"The dataset '{node.name}'")
    return node
