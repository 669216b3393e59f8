"""NumPy's .npy files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtolab.errors import InputError
from femtolab.plugins.arrays import regions
from femtolab.plugins.arrays.regions import Region
from femtolab.plugins.arrays.stored import StoredArray

_MAPPED_BYTES = 2**26


class NpyArray(StoredArray):
    def __init__(self, path: Path) -> None:
        mapped = _mapped(path)
        super().__init__(
            path, "", mapped.shape, mapped.dtype, fortran=mapped.ndim > 1 and np.isfortran(mapped)
        )

    def _read(self, region: Region) -> NDArray[Any]:
        values = np.empty(regions.shape_of(region), self.dtype, "F" if self._fortran else "C")
        # Pages count as our memory while they are mapped, so each mapping serves one stretch of the file.
        stretch = tuple(range(max(1, size)) for size in self.shape)
        most = _MAPPED_BYTES // self.dtype.itemsize
        steps = regions.shape_of(next(regions.blocks(stretch, [1] * len(region), most, self._fortran)))
        for part in regions.blocks(region, steps, 1, self._fortran):
            mapped = _mapped(self.path)
            if mapped.shape != self.shape:
                raise InputError(f"{self.label} has changed its shape. Open the file again.")
            values[regions.slices(part, region)] = mapped[regions.slices(part)]
        return values


def _mapped(path: Path) -> np.memmap:
    try:
        return np.lib.format.open_memmap(path, "r")
    except OSError:
        raise
    except Exception as error:  # a damaged header raises whatever Python's parser does
        reason = str(error)
        if "Python objects" in reason:
            reason = "it holds pickled Python objects, and loading those could run code"
        elif "greater than file size" in reason:
            reason = "it is shorter than its header says, so it was cut off or is still being written"
        raise InputError(f"{path.name} cannot be read: {reason}.") from None
