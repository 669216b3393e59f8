"""Instrument functions, and what they make of values on the grid that the lines are computed on."""

import math
from pathlib import Path

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.spectra import interferometer
from femtolab.plugins.spectra.engine.layout import Grid
from femtolab.plugins.spectra.instrument_settings import (
    GaussianSlit,
    Interferometer,
    MeasuredSlit,
    ResolvingPower,
    Slit,
    TriangularSlit,
)
from femtolab.plugins.spectra.measured import read_slit
from femtolab.plugins.spectra.quantities import (
    AXIS_LABELS,
    AxisUnit,
    from_wavenumber,
    is_wavelength,
    to_wavenumber,
)
from femtolab.plugins.spectra.questions import OpenQuestion
from femtolab.plugins.spectra.settings import MAX_POINTS, Window

MAX_WEIGHTS = 10_000_001
_GAUSSIAN_REACH = 3.0  # full widths, beyond which 2e-12 of the area lies
#: Bins in a full width, for a slit that is even on another axis. Linear weights then err by under 1e-4.
_BINS_PER_WIDTH = {"gaussian": 100, "triangular": 400}


def check_slit_unit(slit: Slit | None, unit: AxisUnit) -> None:
    """Beside an axis in another unit than cm⁻¹, a bare width could be meant either way."""
    if unit != "cm-1" and isinstance(slit, GaussianSlit | TriangularSlit) and slit.unit is None:
        choices = {str(each): AXIS_LABELS[each] for each in (unit, "cm-1")}
        raise OpenQuestion(f"In which unit is the slit's width of {slit.width:g}?", "slit.unit", choices)


class SlitFunction:
    """`width` is the least in the window and `reach` the most, in cm⁻¹. A measured slit and an interferometer
    are as wide as a box of their area and height.
    """

    def __init__(self, slit: Slit, window: Window) -> None:
        self._slit = slit
        self._shape = "gaussian" if isinstance(slit, ResolvingPower) else slit.shape
        self.unit: AxisUnit = "cm-1"  #: of its file or its width
        self.file: Path | None = None
        #: Whether it has one width in wavenumber, so that `weights` describe it.
        self.is_even = True
        if isinstance(slit, MeasuredSlit):
            self.file = slit.file.expanduser().absolute()
            x, response, self.unit = read_slit(slit)
            area = np.trapezoid(response, x)
            if not area > 1e-3 * np.trapezoid(np.abs(response), x):
                raise InputError(f"The slit function in {slit.file.name} has no positive area.")
            self._x, self._response = x - _centre(x, response), response
            self.width, self.reach = float(area / response.max()), float(np.abs(self._x).max())
        elif isinstance(slit, Interferometer):
            self.width = 1 / (slit.path_difference * float(interferometer.response(slit, np.zeros(1))[0]))
            self.reach = interferometer.reach_of(slit)
        else:
            is_relative = isinstance(slit, ResolvingPower)
            self.unit = getattr(slit, "unit", None) or "cm-1"
            self.is_even = not (is_wavelength(self.unit) or is_relative)
            self._own_width = 1 / slit.power if isinstance(slit, ResolvingPower) else slit.width
            if self.is_even:
                self._own_width = float(to_wavenumber(self._own_width, self.unit))
            self._own_reach = self._own_width * (_GAUSSIAN_REACH if self._shape == "gaussian" else 1)
            self.width, self.reach = (self._own_width, self._own_reach) if self.is_even else self._in(window)

    def _in(self, window: Window) -> tuple[float, float]:
        low, high = window.wavenumbers
        if isinstance(self._slit, ResolvingPower):
            width, reach = low * self._own_width, high * math.expm1(self._own_reach)
        else:
            longest, shortest = from_wavenumber((low, high), self.unit).tolist()
            if self._own_reach > shortest / 2:
                raise InputError(
                    f"A slit of {self._own_width:g} {self.unit} is too wide for these wavelengths."
                )
            width = low * self._own_width / longest
            reach = float(to_wavenumber(shortest - self._own_reach, self.unit)) - high
        if reach >= low:
            raise InputError(f"This slit reaches {reach:.3g} cm⁻¹, so the window must start above that.")
        return width, reach

    @property
    def density_power(self) -> int:
        """An amount per cm⁻¹, times the wavenumber to this power, is one per step of the slit's own axis."""
        return 0 if self.is_even else 1 if isinstance(self._slit, ResolvingPower) else 2

    @property
    def longest_step(self) -> float:
        """That samples it well. Corners need more points than a Gaussian does."""
        return self.width / (2.5 if self._shape in ("gaussian", "interferometer") else 25)

    def half_points(self, step: float) -> int:
        if 2 * self.reach / step > MAX_WEIGHTS:
            raise InputError(f"The slit spans over {MAX_WEIGHTS:,} steps of {step:g} cm⁻¹. Narrow it.")
        return math.ceil(self.reach / step)

    def weights(self, step: float) -> np.ndarray:
        """An odd number of them, of either sign, that add up to one and are centred on the middle one."""
        half = self.half_points(step)
        offsets = step * np.arange(-half, half + 1)
        if isinstance(self._slit, MeasuredSlit):
            weights = self._areas(np.r_[offsets - step / 2, offsets[-1] + step / 2])
        elif isinstance(self._slit, Interferometer):
            weights = interferometer.response(self._slit, offsets)
        else:
            weights = self._profile(offsets / self.width)
        if not weights.sum() > 1e-3 * np.abs(weights).max():
            raise InputError("The instrument function has no positive area. Let it reach further.")
        return weights / weights.sum()

    def unevenly(self, values: np.ndarray, grid: Grid, points: Grid) -> np.ndarray:
        """Gathers the values into even bins on the axis where the width is constant, and convolves those."""
        x, wanted = self._own_axis(grid.wavenumbers()), self._own_axis(points.wavenumbers())
        per_width = _BINS_PER_WIDTH[self._shape]
        size, half = self._own_width / per_width, math.ceil(per_width * self._own_reach / self._own_width)
        if (x[-1] - x[0]) / size > MAX_POINTS:
            raise InputError(
                "The window holds too many widths of this slit. Narrow it, or give the width in cm⁻¹."
            )
        bins, fraction = np.divmod((x - x[0]) / size, 1)
        bins, count = bins.astype(np.intp) + half, int(bins[-1]) + 2 * half + 2
        weights, lengths = self._profile(np.arange(-half, half + 1) / per_width), np.gradient(x)

        def smoothed(amounts: np.ndarray) -> np.ndarray:
            gathered = np.bincount(bins, amounts * (1 - fraction), count) + np.bincount(
                bins + 1, amounts * fraction, count
            )
            return np.interp((wanted - x[0]) / size, np.arange(count - 2 * half), convolve(gathered, weights))

        return smoothed(values * lengths) / smoothed(lengths)

    def _own_axis(self, wavenumbers: np.ndarray) -> np.ndarray:
        """It rises with the wavenumber."""
        is_relative = isinstance(self._slit, ResolvingPower)
        return (
            np.log(np.maximum(wavenumbers, 1e-9)) if is_relative else -from_wavenumber(wavenumbers, self.unit)
        )

    def _profile(self, widths: np.ndarray) -> np.ndarray:
        return 0.5 ** (4 * widths**2) if self._shape == "gaussian" else np.maximum(1 - np.abs(widths), 0)

    def _areas(self, edges: np.ndarray) -> np.ndarray:
        """Of the response between each pair of edges, so that nothing narrower than a step is missed."""
        edges = edges.clip(self._x[0], self._x[-1])
        x = np.union1d(self._x, edges)
        y = np.interp(x, self._x, self._response)
        return np.diff(np.r_[0, np.cumsum(np.diff(x) * (y[1:] + y[:-1]) / 2)][x.searchsorted(edges)])


def _centre(x: np.ndarray, response: np.ndarray) -> float:
    """The centroid up to the first negative lobes. That of a whole sinc depends on where it is cut."""
    peak, negative = response.argmax(), np.flatnonzero(response < -0.02 * response.max())
    lobe = slice(negative[negative < peak].max(initial=0), negative[negative > peak].min(initial=len(x)) + 1)
    x, y = x[lobe], np.maximum(response[lobe], 0)
    area = np.trapezoid(y, x)
    return float(np.trapezoid(x * y, x) / area if area > 0 else x[y.argmax()])


def convolve(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Only the points that every weight covers."""
    from scipy import fft

    size = fft.next_fast_len(len(values), real=True)
    wrapped = fft.irfft(fft.rfft(values, size) * fft.rfft(weights, size), size)
    return wrapped[len(weights) - 1 : len(values)]
