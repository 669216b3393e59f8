"""Shrinking images and curves so that no peak is lost."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def pooled(values: NDArray[Any], steps: tuple[int, int], choose: np.ufunc) -> NDArray[Any]:
    """`numpy.fmax` or `numpy.fmin` of each block of `steps` rows and columns, partial blocks included."""
    for axis, step in enumerate(steps):
        if step > 32:
            values = choose.reduceat(values, np.arange(0, values.shape[axis], step), axis)
        elif step > 1:  # several times faster than reduceat for short runs
            lines = values.swapaxes(0, axis)
            best = lines[::step].copy(order="K")
            for offset in range(1, step):
                others = lines[offset::step]
                choose(best[: len(others)], others, out=best[: len(others)])
            values = best.swapaxes(0, axis)
    return values


def sampled(values: NDArray[Any], steps: tuple[int, int]) -> NDArray[Any]:
    """The first of each block, for angles, which have no largest."""
    return values[:: steps[0], :: steps[1]]
