"""Random views, and references that share no code with the library."""

import math
from fractions import Fraction

import numpy as np
import pyopencl.array as cl_array
from hypothesis import strategies as st

ALL_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
GPU_SHAPED = {"group_size": 64, "groups_per_unit": 8, "width": 4, "unroll": 2}


def random_values(random, shape, dtype, flavour):
    dtype = np.dtype(dtype)
    if flavour == "ties" or dtype.kind == "b":
        values = random.integers(0 if dtype.kind in "ub" else -2, 2, shape).astype(dtype)
    elif dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        values.ravel()[random.random(values.size) < 0.05] = limits.min
        values.ravel()[random.random(values.size) < 0.05] = limits.max
    elif dtype.kind == "c":  # magnitudes that every hypot gets exactly
        values = (random.integers(-900, 900, shape) * random.choice([1, 1j, -1j], shape)).astype(dtype)
    else:
        values = (random.normal(size=shape) * 10.0 ** random.integers(-3, 4, shape)).astype(dtype)
    values = np.asarray(values)
    if dtype.kind in "fc" and flavour in ("holes", "mostly holes"):
        holes = random.random(shape) < (0.1 if flavour == "holes" else 0.97)
        values[holes] = random.choice([np.nan, np.inf, -np.inf], np.count_nonzero(holes))
    return values


@st.composite
def view_cases(draw, dtype):
    """An array, a view of it that is offset, strided, reversed and transposed, an axis and keepdims."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = random.integers(1, 7, random.integers(1, 5))
    shape[random.integers(len(shape))] = random.choice([1, 17, 70, 300, 9000 // shape.prod() + 1])
    flavour = random.choice(["plain", "ties", "holes", "mostly holes"])
    base = random_values(random, tuple(shape), dtype, flavour)
    cuts = [np.s_[:], np.s_[:], np.s_[:], np.s_[::-1], np.s_[::2], np.s_[::-3], np.s_[1:]]
    view = base[tuple(cuts[random.integers(len(cuts) - (size == 1))] for size in shape)]
    view = view.transpose(random.permutation(view.ndim))
    some = [axis - view.ndim * random.integers(2) for axis in random.permutation(view.ndim)]
    axis = [None, int(some[0]), int(some[0]), tuple(map(int, some[:2]))][random.integers(4)]
    return base, view, axis, bool(random.integers(2))


def device_view(queue, base, view):
    whole = cl_array.to_device(queue, base)
    offset = view.ctypes.data - base.ctypes.data
    return cl_array.Array(queue, view.shape, view.dtype, data=whole.data, offset=offset, strides=view.strides)


def slice_by_slice(function, view, axis, keepdims):
    """`function` of each slice as a list of Python numbers, in an array of objects."""
    axes = list(range(view.ndim)) if axis is None else sorted(np.atleast_1d(axis) % view.ndim)
    kept = [a for a in range(view.ndim) if a not in axes]
    moved = (np.abs(view) if view.dtype.kind == "c" else view).transpose(kept + axes)
    results = np.empty(moved.shape[: len(kept)], object)
    for index in np.ndindex(results.shape):
        results[index] = function(moved[index].ravel().tolist())
    return np.expand_dims(results, tuple(axes)) if keepdims else results


def finite(values):
    return [value for value in values if math.isfinite(value)]


def total(values):
    values = finite(values)
    return math.fsum(values) if values and isinstance(values[0], float) else sum(values)


def variance(values):
    values = finite(values)
    if not values:
        return math.nan
    mean = Fraction(total(values)) / len(values)
    centre = float(mean) if isinstance(values[0], float) else mean
    return math.fsum((value - centre) ** 2 for value in values) / len(values)


def first_position(choose):
    return lambda values: values.index(choose(finite(values))) if finite(values) else -1


def assert_same(found, expected):
    """Exactly, also for integers that no float holds."""
    assert np.shape(found) == expected.shape
    pairs = zip(np.ravel(np.array(found, object)).tolist(), expected.ravel().tolist(), strict=True)
    assert [(a, b) for a, b in pairs if a != b and (a == a or b == b)] == []
