"""Histogram edges, and their exact counterparts in an array's own type."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtolab.compute.reductions.elements import working_type
from femtolab.errors import InputError

MAX_BINS = 2**20
_LARGEST = float(np.finfo(np.float64).max)


def widened(low: float, high: float, logarithmic: bool) -> tuple[float, float]:
    """A range with room in it, for data that is constant or has no usable value."""
    if not low <= high:
        return (1.0, 10.0) if logarithmic else (0.0, 1.0)
    if low < high:
        return low, high
    if logarithmic:
        return max(low / 2, math.ulp(0)), min(low * 2, _LARGEST)
    margin = abs(low) / 2 or 0.5
    return max(low - margin, -_LARGEST), min(low + margin, _LARGEST)


def make_edges(bins: int, low: float, high: float, logarithmic: bool) -> NDArray[np.float64]:
    if not isinstance(bins, int | np.integer) or not 1 <= bins <= MAX_BINS:
        raise InputError(f"A histogram has 1 to {MAX_BINS:,} bins, not {bins!r}.")
    if not (math.isfinite(low) and math.isfinite(high) and low < high):
        raise InputError(f"A histogram's range must be finite and rising, not {low} to {high}.")
    if logarithmic and low <= 0:
        raise InputError(f"A logarithmic histogram must start above zero, not at {low}.")
    with np.errstate(over="ignore"):
        if logarithmic:
            edges = np.geomspace(low, high, bins + 1)
        elif math.isfinite(high - low):
            edges = np.linspace(low, high, bins + 1)
        else:
            edges = 2 * np.linspace(low / 2, high / 2, bins + 1)
    return np.maximum.accumulate(edges.clip(low, high))


def exact_limits(edges: NDArray[np.float64], dtype: np.dtype) -> tuple[NDArray[Any], Any] | None:
    """The least value of the working type in each bin, and the greatest in the last.

    Comparing with these sorts each value exactly as the float64 edges do. Bins beyond the type's
    range are left off, and None means that no value of the type falls in any bin.
    """
    working = working_type(dtype)
    if working.kind == "f":
        with np.errstate(over="ignore"):
            rounded = edges.astype(working)
            starts = np.where(rounded < edges, np.nextafter(rounded, np.inf), rounded)[:-1]
            last = np.nextafter(rounded[-1], -np.inf) if rounded[-1] > edges[-1] else rounded[-1]
        return (starts, last) if starts[0] <= last else None
    bounds = np.iinfo(working)
    least = [max(math.ceil(edge), bounds.min) for edge in edges[:-1].tolist() if edge <= bounds.max]
    greatest = min(math.floor(edges[-1]), bounds.max)
    return (np.array(least, working), working.type(greatest)) if least and least[0] <= greatest else None
