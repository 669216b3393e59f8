"""What a line list lacks for a given window and temperature."""

import math
from collections.abc import Sequence

from femtolab.errors import InputError
from femtolab.plugins.spectra.constants import REFERENCE_TEMPERATURE, SECOND_RADIATION
from femtolab.plugins.spectra.coverage import FEWEST_LINES, judge_range
from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.lines.kept import kept_with_list
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.lines.vibration import vibration_of
from femtolab.plugins.spectra.settings import Calculation, slabs_of

#: Of the absorption. A smaller loss is within what a list's intensities are good to.
_NOTABLE_LOSS = 0.02
#: In cm⁻¹: the lines this near the window show how high the list reaches in its band.
_BAND_REACH = 100.0
_WINDOWS_KEPT = 16


def judge_lists(
    calculation: Calculation,
    lists: Sequence[LineList],
    layers: Sequence[Sequence[Conditions]],
    wanted: tuple[float, float],
) -> tuple[str, ...]:
    """Warnings. A range that a list does not cover is refused."""
    warnings = [judge_range(calculation, gas, lines, *wanted) for gas, lines in enumerate(lists)]
    for layer in layers:
        for lines, state in zip(lists, layer, strict=True):
            if state.excitation and (fault := _unassigned(lines, *wanted)):
                warnings.append(f"{fault}, and follow the rotational temperature of {state.temperature:g} K.")
    for gas, lines in enumerate(lists):
        if not lines.files:
            continue
        if share := _unknown_share(lines, calculation, *wanted):
            warnings.append(
                f"{100 * share:.0f}% of the intensity of {lines.molecule} here is in lines with no known "
                "lower energy, which cannot be brought from 296 K to another temperature."
            )
        if share := missing_share(lines, calculation, gas, *wanted):
            warnings.append(
                f"The list of {lines.molecule} is incomplete at {_hottest(calculation, gas):.0f} K, as a "
                "room-temperature list is. It has no lower level above "
                f"{lines.highest_level(*_band(*wanted)):.0f} cm⁻¹ here, and is likely to miss about "
                f"{min(round(100 * share), 99)}% of the absorption. Use HITEMP or ExoMol."
            )
    return tuple(dict.fromkeys(filter(None, warnings)))


def missing_share(lines: LineList, calculation: Calculation, gas: int, low: float, high: float) -> float:
    """The share of a band's absorption that heating from 296 K moves above the list's levels, if notable."""
    if not lines.files or len(lines) < FEWEST_LINES:
        return 0.0
    highest, hottest, cold = _levels_in(lines, low, high)
    temperature = _hottest(calculation, gas)
    if not REFERENCE_TEMPERATURE < temperature <= hottest:
        return 0.0
    moved = _share_above(lines, highest, temperature, (low + high) / 2) - cold
    return moved if moved >= _NOTABLE_LOSS else 0.0


@kept_with_list(_WINDOWS_KEPT)
def _levels_in(lines: LineList, low: float, high: float) -> tuple[float, float, float]:
    """The band's highest level, the hottest gas that can be judged, and the share above it at 296 K."""
    highest = lines.highest_level(*_band(low, high))
    coldest, hottest = lines.temperature_range((min(lines.isotopologues),))
    if highest <= 0 or not coldest * 1.2 < REFERENCE_TEMPERATURE < hottest:
        return highest, 0.0, 0.0
    return highest, hottest, _share_above(lines, highest, REFERENCE_TEMPERATURE, (low + high) / 2)


def _unknown_share(lines: LineList, calculation: Calculation, low: float, high: float) -> float:
    if not len(lines.without_lower_energy):
        return 0.0
    if all(abs(slab.temperature - REFERENCE_TEMPERATURE) < 5 for slab in slabs_of(calculation)):
        return 0.0
    share = _share_without_energy(lines, low, high)
    return share if share >= _NOTABLE_LOSS else 0.0


@kept_with_list(_WINDOWS_KEPT)
def _share_without_energy(lines: LineList, low: float, high: float) -> float:
    unknown, (first, end) = lines.without_lower_energy, lines.wavenumber.searchsorted((low, high))
    part = lines.intensity[unknown[(unknown >= first) & (unknown < end)]].sum()
    return float(part / lines.intensity[first:end].sum()) if part else 0.0


@kept_with_list(_WINDOWS_KEPT)
def _unassigned(lines: LineList, low: float, high: float) -> str:
    """The lines that two temperatures do not reach, in words. Too many of them are refused."""
    unassigned = vibration_of(lines).unassigned
    first, end = lines.wavenumber.searchsorted((low, high)).tolist()
    if not len(here := unassigned[slice(*unassigned.searchsorted((first, end)))]):
        return ""
    fault = f"{len(here):,} lines of {lines.molecule} here are unassigned or of an excited electronic state"
    if lines.intensity[here].sum() > _NOTABLE_LOSS * lines.intensity[first:end].sum():
        raise InputError(f"{fault}, so two temperatures do not give their populations.")
    return fault


def _hottest(calculation: Calculation, gas: int) -> float:
    """Of the layers that hold this gas. Its own temperatures are those of the first."""
    (first, *further), own = slabs_of(calculation), calculation.gases[gas]
    vibration = own.vibrational_temperature or first.vibrational_temperature
    by_layer = [
        (first.mole_fractions[gas], max(first.temperature, vibration or 0, own.asymmetric_temperature or 0)),
        *((s.mole_fractions[gas], max(s.temperature, s.vibrational_temperature or 0)) for s in further),
    ]
    return max((hottest for fraction, hottest in by_layer if fraction), default=by_layer[0][1])


def _band(low: float, high: float) -> tuple[float, float]:
    return low - _BAND_REACH, high + _BAND_REACH


def _share_above(lines: LineList, energy: float, temperature: float, wavenumber: float) -> float:
    """From a gamma distribution with the mean and variance of energy that the partition sum implies.

    A band's strength grows with its own quantum number, which weighs the levels as one more oscillator would.
    """
    from scipy.special import gammaincc

    species = lines.isotopologues[min(lines.isotopologues)]
    beta, change = SECOND_RADIATION / temperature, 0.05
    middle = max(beta, SECOND_RADIATION / species.temperatures[-1] / (1 - change) * (1 + 1e-9))
    colder, here, hotter = (
        math.log(species.partition_sum(SECOND_RADIATION / (middle * (1 + k * change)))) for k in (1, 0, -1)
    )
    quantum = max(wavenumber, 1e-3)
    excited = 1 / math.expm1(min(beta * quantum, 700))
    mean = (hotter - colder) / (2 * change * middle) + quantum * excited
    variance = (hotter - 2 * here + colder) / (change * middle) ** 2 + quantum**2 * excited * (1 + excited)
    return float(gammaincc(mean**2 / variance, energy * mean / variance)) if min(mean, variance) > 0 else 0.0
