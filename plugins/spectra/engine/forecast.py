"""Bounds on the near lines in any state, from surveys at a few fixed temperatures.

They size a matrix without a pass over the lines, and without waiting for the device. The logarithm of a
line's width is linear in ln T, so between two surveys the geometric mean of their least widths bounds every
line from below, and that of their greatest from above. The strength is only an estimate, which
`Shape.holds` judges afterwards.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple, cast

from femtolab.errors import InputError
from femtolab.plugins.spectra.constants import BAR_PER_ATM
from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.engine.device_lines import DeviceLines, variance_floor
from femtolab.plugins.spectra.engine.launcher import Launcher
from femtolab.plugins.spectra.engine.layout import Layout
from femtolab.plugins.spectra.engine.matrix import MatrixKernels
from femtolab.plugins.spectra.engine.shape import Survey, voigt_half_width
from femtolab.plugins.spectra.lines.vibration import Excitation

#: With so many temperatures, the bounds are within 4% of the widths for each 1 by which exponents differ.
_PER_OCTAVE = 4
_SURVEYS_KEPT = 1024
#: Of a strength in the kernels' units: outside this range of its logarithm, nothing is forecast.
_LOG_STRENGTHS = -55.0, 75.0


class _Anchor(NamedTuple):
    temperature: float
    log_strength: float  #: in cm/molecule
    surveys: list[Survey]  #: with one atmosphere of each broadener alone


class _Interval(NamedTuple):
    """Between two neighbouring anchors."""

    cold: _Anchor
    hot: _Anchor
    log_ratio: float  #: of their temperatures
    #: For each broadener: the least and the most width when cold, the same when hot, and the shift's range.
    ranges: list[tuple[float, float, float, float, float, float]]


class Forecasts:
    """Those of one layout. Each depends on its state alone, and not on what was asked before it."""

    def __init__(self, launcher: Launcher, lines: DeviceLines, layout: Layout) -> None:
        self.layout, self._lines = layout, lines
        anchor = lru_cache(_SURVEYS_KEPT)(partial(_surveyed, launcher, lines, layout))
        self._interval = lru_cache(_SURVEYS_KEPT)(partial(_interval, anchor))

    def of(self, state: Conditions, step: float, kernels: MatrixKernels) -> Survey | None:
        """None if only a survey of the state itself can tell. It may overwrite the kernels' arguments."""
        temperature, log_unit = state.temperature, self._lines.log_unit(state)
        number = math.floor(_PER_OCTAVE * math.log2(temperature))
        excitation = state.excitation and _rounded(state.excitation)
        interval = self._interval(kernels, number, state.isotopologues, excitation, state.counts_upper)
        if interval is None:
            return None
        cold, hot, log_ratio, ranges = interval
        up = math.log(temperature / cold.temperature) / log_ratio
        down, atm = 1 - up, state.pressure / BAR_PER_ATM
        log_strength = down * cold.log_strength + up * hot.log_strength - log_unit
        if state.enrichment:
            log_strength += math.log(max(*state.enrichment, 1e-300))
        if not (-1e-9 <= up <= 1 + 1e-9 and _LOG_STRENGTHS[0] < log_strength < _LOG_STRENGTHS[1]):
            return None

        up, down = abs(up), abs(down)
        least = most = least_shift = most_shift = 0.0
        for (_, share), (cold_least, cold_most, hot_least, hot_most, low, high) in zip(
            state.terms, ranges, strict=True
        ):
            pressure = atm * share
            least += pressure * cold_least**down * hot_least**up
            most += pressure * cold_most**down * hot_most**up
            least_shift += pressure * (high if pressure < 0 else low)  # a shift of your own may be negative
            most_shift += pressure * (low if pressure < 0 else high)
        a, b = cold.surveys[-1], hot.surveys[-1]
        doppler = a.least_variance**down * b.least_variance**up
        floor, per_width = variance_floor(step)
        widened = floor - per_width * least
        return Survey(
            least,
            most,
            max(doppler, floor - per_width * most),
            max(a.most_variance**down * b.most_variance**up, widened),
            least_shift,
            most_shift,
            voigt_half_width(max(doppler, widened), least),
            voigt_half_width(doppler, least),
            math.exp(log_strength),
        )


def _interval(
    anchor: Callable[..., _Anchor | None], kernels: MatrixKernels, number: int, *alike: object
) -> _Interval | None:
    cold, hot = anchor(kernels, number, *alike), anchor(kernels, number + 1, *alike)
    if not (cold and hot and cold.temperature < hot.temperature):
        return None
    ranges = [
        (*a[:2], *b[:2], min(a.least_shift, b.least_shift), max(a.most_shift, b.most_shift))
        for a, b in zip(cold.surveys, hot.surveys, strict=True)
    ]
    return _Interval(cold, hot, math.log(hot.temperature / cold.temperature), ranges)


def _surveyed(
    launcher: Launcher,
    lines: DeviceLines,
    layout: Layout,
    kernels: MatrixKernels,
    number: int,
    isotopologues: tuple[int, ...] | None,
    excitation: Excitation | None,
    counts_upper: bool,
) -> _Anchor | None:
    coldest, hottest = lines.lines.temperature_range(isotopologues)
    temperature = min(max(2.0 ** (number / _PER_OCTAVE), coldest), hottest)
    first = Conditions(temperature, BAR_PER_ATM, (), isotopologues)
    first = first._replace(excitation=excitation, counts_upper=counts_upper)
    names = cast(tuple[str, ...], lines.columns)  # without widths of its own, a state takes any column
    states = [
        first._replace(broadeners=tuple((name, float(n == alone)) for n, name in enumerate(names)))
        for alone in range(len(names))
    ]
    launcher.stage = "survey"
    try:
        arguments = lines.arguments(launcher, states, 0.0)
    except InputError:  # the partition sums fail at a temperature that nobody asked for
        return None
    surveys = [survey for survey in kernels.survey(arguments, layout, len(states)) if survey]
    if not surveys:
        return None
    return _Anchor(temperature, math.log(surveys[0].strength) + lines.log_unit(first), surveys)


def _rounded(excitation: Excitation) -> Excitation:
    first, last = (2.0 ** (round(_PER_OCTAVE * math.log2(t)) / _PER_OCTAVE) for t in excitation[:2])
    return Excitation(first, last, excitation.is_treanor)
