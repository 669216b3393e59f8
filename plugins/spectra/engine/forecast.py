"""Bounds on the near lines in any state, from surveys at a few fixed temperatures.

They size a matrix without a pass over the lines, and without waiting for the device. The logarithm of a
line's width is linear in ln T, so between two surveys the geometric mean of their least widths bounds every
line from below, and that of their greatest from above. The strength is only an estimate, which
`Shape.holds` judges afterwards.
"""

import math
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


class Forecasts:
    """Those of one layout. Each depends on its state alone, and not on what was asked before it."""

    def __init__(self, launcher: Launcher, lines: DeviceLines, layout: Layout) -> None:
        self.layout, self._lines = layout, lines
        self._anchor = lru_cache(_SURVEYS_KEPT)(partial(_surveyed, launcher, lines, layout))

    def of(self, state: Conditions, step: float, kernels: MatrixKernels) -> Survey | None:
        """None if only a survey of the state itself can tell. It may overwrite the kernels' arguments."""
        temperature, log_unit = state.temperature, self._lines.log_unit(state)
        number = math.floor(_PER_OCTAVE * math.log2(temperature))
        alike = state.isotopologues, state.excitation and _rounded(state.excitation), state.counts_upper
        cold, hot = self._anchor(kernels, number, *alike), self._anchor(kernels, number + 1, *alike)
        if not (cold and hot and cold.temperature < hot.temperature):
            return None
        up = math.log(temperature / cold.temperature) / math.log(hot.temperature / cold.temperature)
        down, atm = 1 - up, state.pressure / BAR_PER_ATM
        log_strength = down * cold.log_strength + up * hot.log_strength - log_unit
        if state.enrichment:
            log_strength += math.log(max(*state.enrichment, 1e-300))
        if not (-1e-9 <= up <= 1 + 1e-9 and _LOG_STRENGTHS[0] < log_strength < _LOG_STRENGTHS[1]):
            return None

        up, down = abs(up), abs(down)
        least = most = least_shift = most_shift = 0.0
        for (_, share), a, b in zip(state.terms, cold.surveys, hot.surveys, strict=True):
            pressure = atm * share
            least += pressure * a.least_width**down * b.least_width**up
            most += pressure * a.most_width**down * b.most_width**up
            shifts = pressure * min(a.least_shift, b.least_shift), pressure * max(a.most_shift, b.most_shift)
            least_shift += min(shifts)
            most_shift += max(shifts)
        doppler = a.least_variance**down * b.least_variance**up
        floor, per_width = variance_floor(step)
        return Survey(
            least,
            most,
            max(doppler, floor - per_width * most),
            max(a.most_variance**down * b.most_variance**up, floor - per_width * least),
            least_shift,
            most_shift,
            voigt_half_width(max(doppler, floor - per_width * least), least),
            voigt_half_width(doppler, least),
            math.exp(log_strength),
        )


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
