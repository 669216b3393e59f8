"""Whether a line list reaches as far as a window, and as the wings that fall into it."""

import math
from collections.abc import Callable

import numpy as np

from femtolab.plugins.spectra.lines.kept import kept_with_list
from femtolab.plugins.spectra.lines.line_list import Coverage, LineList, intensities_at
from femtolab.plugins.spectra.questions import OpenQuestion
from femtolab.plugins.spectra.settings import Calculation, slabs_of
from femtolab.plugins.spectra.spectrum import columns_of

#: Fewer lines were picked by hand, and not cut from a database by their range or strength.
FEWEST_LINES = 10
#: In cm⁻¹: the distance from which wings usually still matter.
WING_REACH = 25.0
#: What the transmittance is good to.
_NOTABLE_DEPTH = 2e-3
#: Of the mean absorption in the window. Missing wings above it show in a cross-section, however thin the gas.
_NOTABLE_SHARE = 0.01
_LINES_SAMPLED = 20_000
#: The lines are looked at again only when the temperature or the pressure has moved by a few percent.
_STEPS_PER_OCTAVE, _SUMS_KEPT = 16, 1024

_Chosen = tuple[int, ...] | None


def judge_range(calculation: Calculation, gas: int, lines: LineList, low: float, high: float) -> str:
    """A warning, or "". A list that falls short raises `OpenQuestion`, unless `partial_lists` allows it."""
    if lines.coverage:
        fault, is_grave = _against_record(calculation, gas, lines, lines.coverage, low, high)
    else:
        fault, is_grave = _against_lines(calculation, gas, lines, low, high)
    if is_grave and not calculation.partial_lists:
        raise OpenQuestion(fault, "partial_lists", {"true": "Use only the listed lines"})
    return fault


@kept_with_list(1)
def reach_of(lines: LineList) -> tuple[float, float]:
    """The range that a list was probably cut to. Its lines stop short by their spacing or by rounding."""
    first, last = _ends_of(lines)
    gaps = np.diff(lines.wavenumber[:12]), np.diff(lines.wavenumber[-12:])
    below, above = (max(3 * gap.max(initial=0), 0.02 * (last - first)) for gap in gaps)
    return min(first - below, math.floor(first) - 1), max(last + above, math.ceil(last) + 1)


def clear_of_cuts(calculation: Calculation, gas: int, lines: LineList) -> Calculation:
    """With a window that keeps far enough from the list's ends, if up to half of it can be spared."""
    (low, high), first, last = calculation.window.wavenumbers, lines.wavenumber[0], lines.wavenumber[-1]
    for room in (-math.inf, 0.5, 2, 5, 10, WING_REACH):
        start, stop = float(max(low, np.ceil(first + room))), float(min(high, np.floor(last - room)))
        if stop - start >= (high - low) / 2 and not _against_lines(calculation, gas, lines, start, stop)[1]:
            return calculation.replace(window={"start": start, "stop": stop})
    return calculation


def _against_lines(
    calculation: Calculation, gas: int, lines: LineList, low: float, high: float
) -> tuple[str, bool]:
    if not lines.files:
        return _outside(lines, low, high), False
    first, last = _ends_of(lines)
    is_among = first <= low and high <= last
    start, stop = (-math.inf, math.inf) if is_among else reach_of(lines)
    if start <= low and high <= stop:
        if (outside := _outside(lines, low, high)) or len(lines) < FEWEST_LINES:
            return outside, False
        return _against_ends(calculation, gas, lines, low, high)
    return (
        f"The lines of {lines.molecule} lie from {first:g} to {last:g} cm⁻¹, "
        f"and the spectrum runs from {low:.10g} to {high:.10g}, so any lines that the gas has beyond them "
        "are missing. Narrow the window, or use a wider list.",
        len(lines) >= FEWEST_LINES,
    )


def _against_ends(
    calculation: Calculation, gas: int, lines: LineList, low: float, high: float
) -> tuple[str, bool]:
    """A band fades out. A list that ends among strong lines was cut, and more of them lie beyond."""
    first, last = _ends_of(lines)
    reach, depth, end = min(calculation.wing_cut or math.inf, WING_REACH), 0.0, first
    for each, room in ((first, low - first), (last, last - high)):
        if room < reach and each > WING_REACH:
            depth, end = max((depth, end), (_depth(_mirrored, calculation, gas, lines, each, room), each))
    is_faint = depth <= _NOTABLE_DEPTH
    if not depth or (
        is_faint and depth <= _NOTABLE_SHARE * _depth(_mean, calculation, gas, lines, low, high)
    ):
        return "", False
    return (
        f"The list of {lines.molecule} seems to have been cut at {end:g} cm⁻¹, so the wings of the lines "
        f"beyond are missing: an optical depth of about {depth:.1g} at that end of the spectrum. Use a list "
        f"that reaches {WING_REACH:g} cm⁻¹ further, or narrow the window.",
        not is_faint,
    )


def _against_record(
    calculation: Calculation, gas: int, lines: LineList, coverage: Coverage, low: float, high: float
) -> tuple[str, bool]:
    slack = 1e-9 * high
    inside = [(a, b) for a, b in coverage.ranges if a - slack <= low and high <= b + slack]
    if not inside:
        ranges = " and ".join(f"{a:g} to {b:g}" for a, b in coverage.ranges[:4])
        return (
            f"The list of {lines.molecule} covers {ranges} cm⁻¹, and the spectrum runs from "
            f"{low:.10g} to {high:.10g}. {coverage.remedy}",
            True,
        )
    start, stop = inside[0][0] - coverage.margin, inside[0][1] + coverage.margin
    rooms = {start: low - start if start > 0 else math.inf, stop: stop - high}
    reach = min(calculation.wing_cut or math.inf, WING_REACH)
    if not (near := {end: max(room, 0) for end, room in rooms.items() if room < reach}):
        return _outside(lines, low, high), False
    depths = (_depth(_continued, calculation, gas, lines, end, room) for end, room in near.items())
    return (
        f"The list of {lines.molecule} ends {min(near.values()):g} cm⁻¹ from the window, so the "
        f"wings of the lines beyond are missing. {coverage.remedy}",
        coverage.is_cut_at_window or max(depths) > _NOTABLE_DEPTH,
    )


def _outside(lines: LineList, low: float, high: float) -> str:
    first, last = _ends_of(lines)
    if last < low or first > high:
        return f"The lines of {lines.molecule} lie from {first:g} to {last:g} cm⁻¹, outside the window."
    return ""


def _depth(
    cross_section: Callable[..., float], calculation: Calculation, gas: int, lines: LineList, *place: float
) -> float:
    chosen, depth = calculation.gases[gas].isotopologues, 0.0
    for slab, columns in zip(slabs_of(calculation), columns_of(calculation), strict=True):
        temperature, pressure = _rounded(slab.temperature), _rounded(max(slab.pressure, 1e-12))
        depth += columns[gas] * _summed(lines, cross_section, temperature, pressure, chosen, *place)
    return depth


@kept_with_list(_SUMS_KEPT)
def _summed(
    lines: LineList,
    cross_section: Callable[..., float],
    temperature: float,
    pressure: float,
    chosen: _Chosen,
    *place: float,
) -> float:
    coldest, hottest = lines.temperature_range(chosen)
    return cross_section(lines, min(max(temperature, coldest), hottest), pressure, chosen, *place)


def _ends_of(lines: LineList) -> tuple[float, float]:
    return lines.wavenumber.item(0), lines.wavenumber.item(-1)


def _mirrored(
    lines: LineList, temperature: float, pressure: float, chosen: _Chosen, end: float, room: float
) -> float:
    """The cross-section `room` within an end of the list, if the lines beyond it mirror those before it."""
    near = _sample(lines, end - WING_REACH, end + WING_REACH)
    if not len(distances := np.abs(lines.wavenumber[near] - end)):
        return 0.0
    nearest = np.sort(distances)[:12]
    distances += max(room, 0) + nearest[-1] / len(nearest)  # the first one beyond is a usual gap away
    widths = np.maximum(lines.broadeners["air"].width[near].astype(float) * pressure, 1e-12)
    profiles = widths / (math.pi * (distances**2 + widths**2))
    return near.step * float(intensities_at(lines, temperature, near, chosen) @ profiles)


def _continued(
    lines: LineList, temperature: float, pressure: float, chosen: _Chosen, end: float, room: float
) -> float:
    """The same for an end that is known to be a cut, where a line may lie just beyond."""
    reach = end - WING_REACH, end + WING_REACH
    if not len(widths := lines.broadeners["air"].width[_sample(lines, *reach)]):
        return 0.0
    share = math.atan2(float(widths.mean()) * pressure, room) / math.pi
    return 2 * _mean(lines, temperature, pressure, chosen, *reach) * share  # half of the range has lines


def _mean(lines: LineList, temperature: float, _: float, chosen: _Chosen, low: float, high: float) -> float:
    inside = _sample(lines, low, high)
    return inside.step * float(intensities_at(lines, temperature, inside, chosen).sum()) / (high - low)


def _sample(lines: LineList, low: float, high: float) -> slice:
    first, end = lines.wavenumber.searchsorted((low, high)).tolist()
    return slice(first, end, (end - first) // _LINES_SAMPLED + 1)


def _rounded(value: float) -> float:
    return 2.0 ** (round(_STEPS_PER_OCTAVE * math.log2(value)) / _STEPS_PER_OCTAVE)
