"""The unit in which the kernels count a list's strengths, and what else follows from temperatures alone."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from femtolab.plugins.spectra.constants import (
    BOLTZMANN,
    DALTON,
    LIGHT_SPEED,
    REFERENCE_TEMPERATURE,
    SECOND_RADIATION,
)
from femtolab.plugins.spectra.lines.line_list import MAX_ISOTOPOLOGUES, LineList, population_ratio
from femtolab.plugins.spectra.lines.vibration import Excitation, vibration_of

#: ln of the strongest line in the kernels' units. It leaves 44 decades of float32 for weaker lines.
_STRONGEST = 15.0
#: The lines that are strongest at these temperatures tell well enough how strong any is in between.
_PROBE_TEMPERATURES = 1e5, 1500.0, 300.0, 50.0, 1.0


class Thermal(NamedTuple):
    log_unit: float  #: ln of the cm/molecule for a strength of one in the kernels
    isotopologues: bytes  #: the end of the kernels' `Gas`


class Strengths:
    """`each` is like `map`, and takes the `blocks` of the list in parallel."""

    def __init__(self, lines: LineList, blocks: Sequence[slice], each: Callable[..., Iterable]) -> None:
        self._lines, self._pack = lines, struct.Struct(f"{2 * len(lines.isotopologues)}f").pack
        found = np.concatenate(list(each(self._find_leaders, blocks)))
        self._leaders = {tuple(found[index].tolist()) for index in _leading(*found.T)}
        self.log_origin = max(max(strength for strength, _ in self._leaders), -1e3)

    def at(
        self,
        temperature: float,
        chosen: tuple[int, ...] | None,
        enrichment: tuple[float, ...] | None,
        excitation: Excitation | None,
        counts_upper: bool,
    ) -> Thermal:
        """The arguments are fields of `Conditions`."""
        shares = dict(zip(chosen, enrichment, strict=False)) if chosen and enrichment else {}
        factors: list[float] = []
        for number, species in self._lines.isotopologues.items():
            share = shares.get(number, 1.0) if not chosen or number in chosen else None
            population = 0.0 if share is None else share * population_ratio(species, temperature)
            factors += population, doppler_ratio(temperature, species.mass)
        packed = self._pack(*factors).ljust(8 * MAX_ISOTOPOLOGUES, b"\0")
        c2_over_t = SECOND_RADIATION / temperature
        if excitation is None:
            strongest = max([strength - c2_over_t * energy for strength, energy in self._leaders])
        else:
            strength, energy, level = self._leaders_of_levels[counts_upper]
            departures = vibration_of(self._lines).departures(temperature, excitation)
            strongest = float((strength - c2_over_t * energy + departures[level]).max())
        return Thermal(min(max(strongest, -700), 700) - _STRONGEST, packed)

    def logarithms(self, block: slice) -> np.ndarray:
        """ln S(296 K) without the factors that depend on temperature, which alone exceed float32's range."""
        lines, c2_over_t = self._lines, SECOND_RADIATION / REFERENCE_TEMPERATURE
        stimulated = -np.expm1(-c2_over_t * np.maximum(lines.wavenumber[block], 1e-12))
        boltzmann = c2_over_t * lines.lower_energy[block].astype(np.float64)
        intensity = lines.intensity[block]
        logarithm = np.log(np.maximum(intensity, np.float64(1e-320)) / stimulated) + boltzmann
        return np.where(intensity > 0, logarithm, -1e9)

    @cached_property
    def _leaders_of_levels(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """As `_leaders`, among the lines from each vibrational level, and among those to each."""
        lines, strength, found = self._lines, self.logarithms(slice(None)), []
        energies = lines.lower_energy, lines.lower_energy + lines.wavenumber
        for level, energy in zip(vibration_of(lines).ends.T.astype(np.intp), energies, strict=True):
            leaders = np.zeros((len(_PROBE_TEMPERATURES), level.max() + 1), np.intp)
            for row, temperature in zip(leaders, _PROBE_TEMPERATURES, strict=True):
                score, best = strength - SECOND_RADIATION / temperature * energy, np.full(len(row), -np.inf)
                np.maximum.at(best, level, score)
                winners = np.flatnonzero(score == best[level])
                row[level[winners]] = winners
            chosen = np.unique(leaders)
            found.append((strength[chosen], energy[chosen], level[chosen]))
        return found

    def _find_leaders(self, block: slice) -> np.ndarray:
        strength, energy = self.logarithms(block), self._lines.lower_energy[block]
        return np.array([(strength[index], energy[index]) for index in _leading(strength, energy)])


def doppler_ratio(temperature: float, mass: float) -> float:
    """A line's standard deviation over its wavenumber."""
    return 100 * math.sqrt(BOLTZMANN * temperature / (mass * DALTON)) / LIGHT_SPEED


def _leading(log_strength: np.ndarray, energy: np.ndarray) -> list[np.intp]:
    return [np.argmax(log_strength - SECOND_RADIATION / t * energy) for t in _PROBE_TEMPERATURES]
