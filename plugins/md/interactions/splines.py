"""Functions given at even steps, as the rows of cubics that `spline.cl` reads. And their files."""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from femtolab.errors import InputError
from femtolab.packed import read_unpacked

Values = NDArray[np.float64]
MAX_FILE_BYTES = 2**27
MAX_VALUE = 1e30  # leaves room for slopes in single precision
MAX_ROWS = 2**24  # a row's number is exact in single precision


def cubic_rows(values: Values, slopes: Values) -> Values:
    """(..., n, 4) Hermite cubics of (..., n) values, with slopes per step. The last one is straight."""
    rows = np.zeros((*values.shape, 4))
    rise = np.diff(values)
    rows[..., 0], rows[..., 1] = values, slopes
    rows[..., :-1, 2] = 3 * rise - 2 * slopes[..., :-1] - slopes[..., 1:]
    rows[..., :-1, 3] = slopes[..., :-1] + slopes[..., 1:] - 2 * rise
    return rows


def look_up(rows: Values, first: NDArray, last: NDArray | int, steps: Values) -> tuple[Values, ...]:
    """As `spline.cl`: the value, and its first two derivatives per step."""
    row = np.floor(np.clip(steps, 0, last))
    t = steps - row
    a, b, c, d = np.moveaxis(rows[(first + row).astype(np.intp)], -1, 0)
    return a + t * (b + t * (c + t * d)), b + t * (2 * c + 3 * t * d), 2 * c + 6 * t * d


def read_lines(path: Path) -> tuple[list[str], int]:
    """A potential file's lines, and a checksum of its words."""
    content = read_unpacked(path, MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large for a potential.")
    if b"\0" in content:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    lines = (
        content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    )
    return lines, zlib.crc32(b" ".join(content.split())) >> 1
