"""Reading an HDF5 file that may be growing, abandoned by a killed writer, or cut short.

The HDF5 library is shown the file through a Python object. It then takes no lock, ignores the writer's
flag, and shares no state with other handles to the same file in this process, such as a resumed run's.
"""

import io
import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5f, h5g, h5i, h5l, h5o
from numpy.typing import NDArray

from femtolab.folders import open_replaceable
from femtolab.hdf5_filters import require_filters
from femtolab.plugins.md.trajectory.h5md import superblock

_ENDLESS = 2**60


class _EndlessFile(io.FileIO):
    """Claims to be endless, so that only a read past the true end fails."""

    patches: Mapping[int, bytes]  #: by address: shown in place of what is there
    end = _ENDLESS  #: where reads begin to fail, if that is before the true end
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
        if filled < len(view) or start + filled > self.end:
            raise OSError("the file ends early")
        self.patch(view, start)
        return len(view)

    def patch(self, content: memoryview, start: int) -> None:
        for address, shown in self.patches.items():
            low, high = max(start, address), min(start + len(content), address + len(shown))
            if low < high:
                content[low - start : high - start] = shown[low - address : high - address]


class Hdf5View:
    """The file as it is now. Open another view to see later additions."""

    def __init__(
        self, path: Path, end: int | None = None, patches: Mapping[int, bytes] | None = None
    ) -> None:
        """The file is taken to stop at `end`, and to hold `patches` at their addresses."""
        self._raw = raw = _EndlessFile(path, opener=open_replaceable)
        raw.patches, raw.end = dict(patches or {}), _ENDLESS if end is None else end
        try:
            head = raw.read(superblock.SIZE)
            #: Whether a writer has the file open, or had when it was killed.
            self.is_flagged = superblock.is_flagged(head)
            if self.is_flagged:
                raw.patches = {**raw.patches, 0: superblock.mended(head, _ENDLESS)}
            # With no chunk cache, HDF5 reads just the bytes asked for, straight into the array.
            self.file = h5py.File(raw, "r", rdcc_nbytes=0)
        except BaseException:
            raw.close()
            raise
        # HDF5 would otherwise call into the file object after the interpreter has gone.
        self.close = weakref.finalize(self, _close, self.file, raw)

    def read(self, start: int, size: int) -> bytes:
        """The bytes as HDF5 sees them, but fewer at the end of the file."""
        self._raw.seek(min(start, os.fstat(self._raw.fileno()).st_size))
        content = bytearray(self._raw.read(size))
        self._raw.patch(memoryview(content), start)
        return bytes(content)


def _close(file: h5py.File, raw: io.FileIO) -> None:
    file.close()
    raw.close()


def member(group: h5py.Group, name: str) -> Any:
    """The group or dataset at this path, or None. What lies in another file or lacks a filter is refused."""
    # By HDF5's own identifiers: h5py's objects for the file and each group would be most of the time.
    found = group.id if isinstance(group, h5py.Group) else None
    for part in name.encode().split(b"/"):
        if not isinstance(found, h5g.GroupID) or not part or not found.links.exists(part):
            return None
        if (kind := found.links.get_info(part).type) == h5l.TYPE_EXTERNAL:
            target = os.fsdecode(found.links.get_val(part)[0])
            raise ValueError(f"'{name}' is a link to {target}. Open that file instead")
        try:
            found = h5o.open(found, part)
        except KeyError:  # a link that leads nowhere
            return None
    if kind == h5l.TYPE_HARD and isinstance(found, h5g.GroupID):
        return h5py.Group(found)
    if kind == h5l.TYPE_HARD and isinstance(found, h5d.DatasetID) and _is_plain(found):
        return h5py.Dataset(found, readonly=h5i.get_file_id(found).get_intent() == h5f.ACC_RDONLY)
    node = group.get(name)
    if isinstance(node, h5py.Dataset):
        sources = [source.file_name for source in node.virtual_sources()] if node.is_virtual else []
        if node.external or any(source != "." for source in sources):
            raise ValueError(f"the values of '{name}' are kept in other files")
        require_filters(node, f"The dataset '{node.name}'")
    return node


def _is_plain(dataset: h5d.DatasetID) -> bool:
    made = dataset.get_create_plist()
    return not (made.get_nfilters() or made.get_external_count() or made.get_layout() == h5d.VIRTUAL)


def names_in(group: h5py.Group | None) -> list[str]:
    """The names of its members. h5py gives bytes for one that is not UTF-8, which no format here allows."""
    names = list(group or ())
    if not all(isinstance(name, str) for name in names):
        raise ValueError("the name of a group or dataset is not text")
    return names


def group_in(parent: h5py.Group, name: str) -> h5py.Group | None:
    """As `member`, but anything other than a group is refused."""
    node = member(parent, name)
    if node is not None and not isinstance(node, h5py.Group):
        raise ValueError(f"'{node.name}' is not a group")
    return node


def dataset_in(parent: h5py.Group, name: str, kinds: str = "iuf") -> h5py.Dataset | None:
    """As `member`, but anything other than a dataset of one of these NumPy kinds is refused."""
    node = member(parent, name)
    if node is not None and not (
        isinstance(node, h5py.Dataset) and node.shape is not None and node.dtype.kind in kinds
    ):
        raise ValueError(f"'{node.name}' does not hold {'numbers' if kinds == 'iuf' else 'what it should'}")
    return node


def required(parent: h5py.Group, name: str, kinds: str = "iuf") -> h5py.Dataset:
    """As `dataset_in`, for one that must be there."""
    if (dataset := dataset_in(parent, name, kinds)) is None:
        raise KeyError(f"{parent.name.rstrip('/')}/{name}")
    return dataset


def numbers_of(node: h5py.HLObject, attribute: str, default: float | None = None) -> NDArray[Any]:
    """An attribute's numbers, in a row. With no default it must be there."""
    values = np.ravel(node.attrs[attribute] if default is None else node.attrs.get(attribute, default))
    if values.dtype.kind not in "iuf" or not values.size:
        raise ValueError(f"the attribute '{attribute}' of '{node.name}' does not hold numbers")
    return values
