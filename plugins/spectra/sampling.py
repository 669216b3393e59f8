"""The points of a spectrum, and the grid under them on which the lines are computed."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.spectra.engine.layout import Grid, padded_grid
from femtolab.plugins.spectra.settings import MAX_POINTS, USUAL_STEP, Window
from femtolab.plugins.spectra.slit import SlitFunction, convolve

#: Up to this optical depth, a line that keeps its area keeps its absorption too.
_THIN = 0.01
#: Beyond this one a line is flat, with edges that are steeper than its width suggests.
_SATURATED = 5.0
_FEWEST_POINTS = 16


def good_step(half_width: float) -> float:
    """A round step that puts at least four points across a line's full width."""
    decade = 10.0 ** math.floor(math.log10(half_width / 2))
    return float(f"{max(n for n in (1, 2, 5) if n == 1 or n * decade <= half_width / 2) * decade:.0e}")


@dataclass(frozen=True)
class Sampling:
    """The grid has `stride` points for each of `points`, an odd number, and room for the slit."""

    points: Grid
    slit: SlitFunction | None = None
    stride: int = 1
    is_coarse: bool = False  #: whether some lines are too narrow for the step between the points

    @classmethod
    def first(cls, window: Window, slit: SlitFunction | None = None) -> "Sampling":
        """The one to try before anything is known of the lines."""
        plain = cls._plain(window)
        return cls(plain.points, slit) if slit else plain

    @staticmethod
    @lru_cache(16)  # making one anew would be a few percent of a GPU's time for a spectrum
    def _plain(window: Window) -> "Sampling":
        low, high = window.wavenumbers
        span = high - low
        step = window.wavenumber_step or (
            USUAL_STEP if span >= _FEWEST_POINTS * USUAL_STEP else good_step(span / 8)
        )
        if window.points_at(step) > MAX_POINTS:
            raise InputError(f"The window has over {MAX_POINTS:,} steps of {step:g} cm⁻¹. Give a step.")
        return Sampling(Grid(low, step, window.points_at(step)))

    def finer(self, window: Window, narrowest: float, is_widened: bool, depth: float) -> "Sampling | None":
        """One that suits lines of this least half width and greatest optical depth; None if this one does."""
        step, narrowest = self.grid.step, max(narrowest, 2e-9)
        if window.step is None and narrowest < 2 * self.points.step:
            step = good_step(narrowest)
            self._refuse_too_many(window.points_at(step), narrowest, "or give a coarser step")
            return Sampling(Grid(self.points.start, step, window.points_at(step)), self.slit)
        is_thin = depth * max(1, 2 * step / narrowest) < _THIN
        needed = narrowest / (4 if depth > _SATURATED else 2)
        if self.slit:
            for_slit = max(self.slit.longest_step, min(narrowest / 16, step))
            # Widening a thin line is harmless while the slit is far wider still.
            needed = min(for_slit, max(needed, self.slit.width / 50) if is_thin else needed)
        elif is_thin or not (is_widened or self.is_coarse):
            return None
        if step <= needed * (1 + 1e-9):
            return None
        stride = math.ceil(self.points.step / needed) | 1
        self._refuse_too_many(
            stride * self.points.points, narrowest, "or for cross-sections shorten the path"
        )
        return Sampling(self.points, self.slit, stride, self.is_coarse or is_widened)

    def _refuse_too_many(self, points: int, narrowest: float, other_cure: str) -> None:
        if points > MAX_POINTS:
            raise InputError(
                f"Lines as narrow as {narrowest:.2g} cm⁻¹ need {points:,} points across this window, and the "
                f"limit is {MAX_POINTS:,}. Narrow the window, {other_cure}."
            )

    @cached_property
    def grid(self) -> Grid:
        window = Grid(self.points.start, self.points.step / self.stride, self._inner_points)
        return padded_grid(window, self._reach)

    @cached_property
    def window(self) -> slice:
        """Of the grid."""
        return self._around(0)

    @cached_property
    def used(self) -> slice:
        """The part of the grid that the points depend on."""
        return self._around(self._reach)

    @property
    def used_grid(self) -> Grid:
        return self.grid.part(self.used.start, self.used.stop - self.used.start)

    @cached_property
    def weights(self) -> np.ndarray | None:
        return self.slit.weights(self.grid.step) if self.slit and self.slit.is_even else None

    def at_points(self, used: np.ndarray) -> np.ndarray:
        """Of values over `used`, as are those of the next two."""
        return used[self._reach : len(used) - self._reach : self.stride]

    def in_steps(self, used: np.ndarray) -> np.ndarray:
        """A row for each point, with the values within half a step of it."""
        spare = self._reach - self.stride // 2
        return used[spare : len(used) - spare].reshape(-1, self.stride)

    def through_slit(self, used: np.ndarray) -> np.ndarray:
        """Only a slit with negative lobes can lead out of the values' range, apart from rounding."""
        assert self.slit is not None
        if self.weights is None:
            return self.slit.unevenly(used, self.used_grid, self.points).clip(used.min(), used.max())
        spare = self._reach - len(self.weights) // 2
        values = convolve(used[spare : len(used) - spare], self.weights)[:: self.stride]
        return values.clip(used.min(), used.max()) if self.weights.min() >= 0 else values.copy()

    @cached_property
    def _reach(self) -> int:
        return max(
            self.slit.half_points(self.points.step / self.stride) if self.slit else 0, self.stride // 2
        )

    @property
    def _inner_points(self) -> int:
        return (self.points.points - 1) * self.stride + 1

    def _around(self, extra: int) -> slice:
        padding = (self.grid.points - self._inner_points) // 2
        return slice(padding - extra, self.grid.points - padding + extra)
