"""The smallest matrix that holds a given range of lines to a given accuracy."""

import math
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

from femtolab.plugins.spectra.engine.layout import Grid
from femtolab.plugins.spectra.lines.line_shapes import LineShape

_SHORTEST_ROW, _LONGEST_ROW = 1024, 2**22
#: Cells of 12 bytes. A larger matrix is halved if that helps, and may be 8 times this if not.
_USUAL_CELLS = 2**23
#: The matrix counts in 60 bits, up to this many times the strength that it expects. 42 are plenty.
_HEADROOM, _LEAST_FILLED = 2.0**8, 2.0**-18
_TWO_LN_2 = 2 * math.log(2)
_FLOAT32 = struct.Struct("f")


@dataclass(frozen=True)
class Tolerance:
    interpolation: float  #: the error that each width axis may add, as a share of a line's peak
    bins_per_half_width: float
    contrast: float  #: how many times the window's peak a line beside it may be, given float32
    faint: float  #: below this share of the matrix's highest line, rounding spoils a value


TOLERANCES = {"normal": Tolerance(2.5e-4, 3.5, 1000, 1e-4), "high": Tolerance(1e-5, 8.0, 150, 5e-4)}


def tolerance_for(accuracy: str, shape: LineShape | None) -> Tolerance:
    """The slowest molecules of a speed-dependent line are narrower than its width says."""
    usual = TOLERANCES[accuracy]
    if shape is None:
        return usual
    return replace(
        usual, bins_per_half_width=usual.bins_per_half_width / (1 - 1.5 * (shape.speed_dependence or 0))
    )


# The error of interpolating through n nodes that are h apart is under factors[n] h^n of the peak.
# Each factor is the remainder of Lagrange's formula times a bound on the profile's n-th derivative.
_LORENTZ_FACTORS = {2: 0.125 * 1.6, 3: 0.0642 * 2.5, 4: 0.0417 * 5.0}
_GAUSS_FACTORS = {2: 0.125 * 0.5, 3: 0.0642 * 0.6, 4: 0.0417 * 1.2}


class Survey(NamedTuple):
    """The range of the near lines at the current conditions, in cm⁻¹, or bounds on it."""

    least_width: float
    most_width: float
    least_variance: float
    most_variance: float
    least_shift: float
    most_shift: float
    narrowest: float  #: the least Voigt half width
    narrowest_unwidened: float
    strength: float  #: of them all


class Findings(NamedTuple):
    """What the near lines turned out to be when they went into the matrix, and the result's extremes."""

    strength: float
    outer_height: float  #: a rough bound on the spectrum of those in the margins
    narrowest: float
    narrowest_unwidened: float
    highest: float
    highest_in_window: float
    lowest: float
    lowest_in_window: float
    with_margins: float  #: the peak of the whole matrix


def voigt_half_width(variance: float, width: float) -> float:
    return 0.5346 * width + math.sqrt(0.2166 * width * width + _TWO_LN_2 * variance)


def are_widened(lines: Survey | Findings) -> bool:
    return lines.narrowest > 1.0001 * lines.narrowest_unwidened


def _axis(
    low: float, high: float, offset: float, factors: dict[int, float], tolerance: float
) -> tuple[float, float, float, int]:
    """The kernels' `Axis`. Its nodes are spaced logarithmically, until the other width takes over."""
    span = math.log1p((high - low) / (low + offset))
    if high - low <= 1e-6 * high:
        return low, low + offset, 1.0, 1
    # Never one node for a range: wings are proportional to the width, however small it is.
    if factors[2] * span**2 <= tolerance:
        nodes = 2
    elif factors[3] * (span / 2) ** 3 <= tolerance:
        nodes = 3
    else:
        nodes = max(4, math.ceil(span / (tolerance / factors[4]) ** 0.25) + 1)
    return low, low + offset, span / (nodes - 1), nodes


class Shape:
    def __init__(self, survey: Survey, period: float, start: float, tolerance: Tolerance) -> None:
        allowed, narrowest = tolerance.interpolation, survey.narrowest
        self.gauss = _axis(
            survey.least_variance, survey.most_variance, 0.3 * narrowest**2, _GAUSS_FACTORS, allowed
        )
        # A wing is proportional to its width, so a width far below the offset needs closer nodes.
        offset, least = 0.3 * narrowest, max(survey.least_width, 0.01 * survey.most_width)
        for_wings = min(1.0, 8 * least / (least + offset))
        self.lorentz = _axis(
            survey.least_width, survey.most_width, offset, _LORENTZ_FACTORS, allowed * for_wings
        )
        self.planes = self.gauss[-1] * self.lorentz[-1]
        self.pairs = (self.planes + 1) // 2
        bins = period * tolerance.bins_per_half_width / narrowest
        self.size = max(_SHORTEST_ROW, 2 ** math.ceil(math.log2(bins)))
        # The device defines the bins by these two float32 numbers, so the host uses the same ones.
        self.bins_per_wavenumber = _as_float32(self.size / period)
        self.origin = _as_float32(math.floor(start * self.bins_per_wavenumber))
        self.survey, self._capacity = survey, _HEADROOM * survey.strength

    def holds(self, found: Findings) -> bool:
        """Whether the matrix's integers neither overflowed nor left these lines too few digits."""
        return _LEAST_FILLED * self._capacity < found.strength < self._capacity

    @property
    def load(self) -> float:
        """Its size over the usual limit."""
        return max(self.size * self.planes / _USUAL_CELLS, 8 * self.size / _LONGEST_ROW)

    def values(self, grid: Grid) -> tuple[float, ...]:
        """Those of the kernels' `Matrix`, and the first of their `Sampling`."""
        bins, capacity, survey = self.bins_per_wavenumber, self._capacity, self.survey
        rest = bins, self.origin, 1 / capacity, survey.least_shift, survey.most_shift, self.size
        first, step = round((grid.start * bins - self.origin) * 2**40), round(grid.step * bins * 2**40)
        return *self.gauss, *self.lorentz, *rest, first, step, capacity * bins / self.size


def _as_float32(value: float) -> float:
    return _FLOAT32.unpack(_FLOAT32.pack(value))[0]
