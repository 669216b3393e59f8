"""Reading large arrays past HDF5, which serves one thread at a time. Their checksums vouch for them."""

import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from femtolab.folders import open_replaceable
from femtolab.plugins.md.trajectory.base import DAMAGE
from femtolab.plugins.md.trajectory.h5md.checksums import crc

_LEAST_BYTES = 2**17  # of a row; for less, opening the file again costs more than it saves


class DirectRows:
    """Where the rows of a dataset lie. Making it needs the file's lock, and reading does not."""

    def __init__(self, source: Path, dataset: h5py.Dataset) -> None:
        self._source, self._shape, self._dtype = source, dataset.shape[1:], dataset.dtype
        self._chunks: dict[int, list[tuple[slice, int]]] = defaultdict(list)  # by row: a part and its address
        shape = dataset.chunks

        def note(chunk: Any) -> None:
            row, start, *_ = chunk.chunk_offset
            self._chunks[row].append((slice(start, start + shape[1]), chunk.byte_offset))

        if shape and shape[0] == 1 and math.prod(self._shape) * self._dtype.itemsize >= _LEAST_BYTES:
            with suppress(*DAMAGE):  # as in an index that has lost its end
                dataset.id.chunk_iter(note)

    def read(self, row: int, checksum: int) -> NDArray[Any] | None:
        """None if the row is not as simple as that, or is damaged."""
        if row not in self._chunks:
            return None
        values = np.empty(self._shape, self._dtype)
        with suppress(OSError, OverflowError), open(self._source, "rb", opener=open_replaceable) as file:
            for part, address in self._chunks[row]:
                file.seek(address)
                file.readinto(values[part].data)
            return values if crc([values]) == checksum else None
        return None
