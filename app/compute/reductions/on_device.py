"""The reductions on a device, with what each call sets up kept for the next one like it."""

from typing import Any, TypeVar

import numpy as np
import pyopencl.array as cl_array
from numpy.typing import NDArray

from femtolab.compute.reductions import counting
from femtolab.compute.reductions.counting import Counter
from femtolab.compute.reductions.elements import real_type
from femtolab.compute.reductions.folding import Fold
from femtolab.compute.reductions.launcher import Launcher
from femtolab.compute.reductions.layout import lay_out
from femtolab.compute.reductions.views import View

Axes = tuple[int, ...]
Prepared = TypeVar("Prepared", Fold, Counter)

_KEPT_CALLS = 32
_KEPT_BYTES = 64 * 2**20


class DeviceReductions:
    def __init__(self, launcher: Launcher) -> None:
        self.launcher = launcher
        self._prepared: dict[tuple[Any, ...], Any] = {}

    def fold(self, operation: str, view: View, axes: Axes, absolute: bool = False) -> Fold:
        """Launch an operation. Its results must be taken before the next call."""
        key = operation, view.dtype, view.shape, view.strides, axes, absolute
        fold = self._prepared.get(key) or self._keep(
            key, Fold(self.launcher, operation, view, axes, absolute)
        )
        centres: Any = (
            self.fold("sums", view, axes).to_device("mean").data if operation == "variance" else None
        )
        fold.launch(view, centres)
        return fold

    def histogram(self, view: View, axes: Axes, edges: NDArray[np.float64], log: bool) -> cl_array.Array:
        return self._counter("bins", view, axes).histogram(view, edges, log)

    def percentiles(self, view: View, axes: Axes, percents: NDArray[np.float64]) -> NDArray[np.float64]:
        layout = lay_out(view.shape, view.element_strides, axes)
        if counting.has_many_short_slices(layout):
            counts = layout.length - self.fold("summary", view, axes).to_host("nonfinite")
            return counting.percentiles_by_bisection(self.launcher, view, layout, counts, percents)
        return self._counter("digits", view, axes).percentiles(view, percents)

    def _counter(self, operation: str, view: View, axes: Axes) -> Counter:
        key = operation, view.dtype, view.shape, view.strides, axes
        if key in self._prepared:
            return self._prepared[key]
        layout = lay_out(view.shape, view.element_strides, axes)
        return self._keep(key, Counter(self.launcher, operation, view.dtype, layout))

    def _keep(self, key: tuple[Any, ...], prepared: Prepared) -> Prepared:
        kept = self._prepared
        kept[key] = prepared
        while len(kept) > _KEPT_CALLS or sum(each.bytes_held for each in kept.values()) > _KEPT_BYTES:
            del kept[next(iter(kept))]
        return prepared


def read_numbers(fold: Fold) -> dict[str, Any]:
    numbers = fold.numbers()
    if "low_word" in numbers:
        numbers["sum"] = (numbers["high_word"] << 64) + numbers["low_word"]
    return numbers


def read_array(fold: Fold, field: str, dtype: np.dtype) -> NDArray[Any]:
    """A field in the type that the NumPy path gives it."""
    if field == "sum" and dtype.kind in "biu":
        low, high = fold.to_host("low_word"), fold.to_host("high_word")
        return high.astype(object) * 2**64 + low.astype(object) if high.any() else low
    array = fold.to_host(field)
    if field in ("min", "max", "min_positive"):
        return array.astype(real_type(dtype), copy=False)
    if field == "max_abs":
        return array.astype(f"u{dtype.itemsize}" if dtype.kind == "i" else real_type(dtype), copy=False)
    return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array


def leave_on_device(fold: Fold, field: str, dtype: np.dtype) -> cl_array.Array:
    """An integer sum is int64 where it cannot overflow, and otherwise a float."""
    exact = field == "sum" and dtype.kind in "biu" and fold.length << (8 * dtype.itemsize) <= 2**63
    return fold.to_device("low_word" if exact else field)
