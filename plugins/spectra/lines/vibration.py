"""The vibrational levels of a list's lines, and their populations when vibration has its own temperature."""

from typing import NamedTuple

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.spectra.constants import SECOND_RADIATION
from femtolab.plugins.spectra.lines.kept import kept_with_list
from femtolab.plugins.spectra.lines.ladders import LADDER_STEPS, co2_rotational_sum, ladders_of
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.lines.quanta import Levels

_MOST_LEVELS = 2**16
#: In K. Up to here, CO2's modes add up as if they were uncoupled.
_NO_EXCESS = 296.0


class Excitation(NamedTuple):
    temperature: float  #: K
    last_mode_temperature: float  #: that of CO2's asymmetric stretch, and the same again for a diatomic
    is_treanor: bool


class Vibration:
    """`ends` holds the numbers of each line's lower and upper level. An unassigned line has the lowest."""

    def __init__(self, lines: LineList) -> None:
        levels, (self._energy, weight, self._offset) = ladders_of(lines)
        self._species = list(lines.isotopologues.values()) if lines.molecule == "CO2" else []
        slots = np.zeros(256, np.int64)
        slots[list(lines.isotopologues)] = range(len(lines.isotopologues))
        slot, modes = slots[lines.isotopologue], np.arange(weight.shape[1])
        with np.errstate(divide="ignore"):
            self._log_weight = np.log(weight)

        def is_known(end: Levels) -> np.ndarray:
            steps = end.v.clip(0, LADDER_STEPS - 1)
            return ((end.v == steps) & (weight[slot[:, None], modes, steps] > 0)).all(axis=1)

        assigned = is_known(levels[0]) & is_known(levels[1])
        self.unassigned = np.flatnonzero(~assigned)
        sizes = (len(weight), *[LADDER_STEPS] * len(modes))
        keys = [np.ravel_multi_index((slot, *(end.v * assigned[:, None]).T), sizes) for end in levels]
        used = np.flatnonzero(np.bincount(np.concatenate(keys)))
        if len(used) > _MOST_LEVELS:
            raise InputError(f"The list of {lines.molecule} has over {_MOST_LEVELS:,} vibrational levels.")
        self.ends = np.stack([used.searchsorted(key) for key in keys], axis=1).astype(np.uint16)
        of_slot, *steps = np.unravel_index(used, sizes)
        self._places = np.array([(of_slot * len(modes) + m) * LADDER_STEPS + v for m, v in enumerate(steps)])
        self._newest: tuple[object, np.ndarray] = None, np.empty(0)

    def departures(self, temperature: float, excitation: Excitation) -> np.ndarray:
        """For each level, ln of its population over that in equilibrium at the rotational temperature."""
        key, found = self._newest
        if key != (temperature, excitation):
            found = self._of_modes(temperature, excitation).ravel()[self._places].sum(axis=0)
            self._newest = (temperature, excitation), found
        return found

    def _of_modes(self, temperature: float, excitation: Excitation) -> np.ndarray:
        energy, cold = self._energy, -SECOND_RADIATION / temperature * self._energy
        beta = np.full((energy.shape[1], 1), SECOND_RADIATION / excitation.temperature)
        beta[-1] = SECOND_RADIATION / excitation.last_mode_temperature
        if excitation.is_treanor:
            harmonic = energy[..., 1:2] * np.arange(LADDER_STEPS)
            hot = _with_plateau(cold + (SECOND_RADIATION / temperature - beta) * harmonic)
        else:
            hot = -beta * energy
        weight = self._log_weight - SECOND_RADIATION / temperature * self._offset
        hot_sum, cold_sum = (np.exp(weight + x).sum(axis=-1, keepdims=True) for x in (hot, cold))
        departures = hot - cold - np.log(hot_sum / cold_sum)
        if self._species and (vibration := max(*excitation[:2], _NO_EXCESS)) < temperature:
            departures[:, 0] += (self._excess(temperature) - self._excess(vibration))[:, None]
        return departures

    def _excess(self, temperature: float) -> np.ndarray:
        """ln of CO2's partition sum over that of its uncoupled modes.

        It is 0.7% at 1500 K and comes from high vibrational levels, so it goes when vibration is colder.
        """
        terms = np.exp(self._log_weight - SECOND_RADIATION / temperature * (self._energy + self._offset))
        uncoupled = co2_rotational_sum(temperature) * terms.sum(axis=-1).prod(axis=-1)
        return np.log([species.partition_sum(temperature) for species in self._species] / uncoupled)


def _with_plateau(logarithm: np.ndarray) -> np.ndarray:
    """Treanor's formula rises again past its minimum, where real populations fall as 1/v (Gordiets)."""
    v = np.arange(LADDER_STEPS)
    turns = np.diff(logarithm, append=np.inf) > 0
    minimum = np.maximum(turns.argmax(axis=-1, keepdims=True), 1)
    plateau = np.take_along_axis(logarithm, minimum, -1) - np.log(np.maximum(v, minimum) / minimum)
    return np.where(v > minimum, plateau, logarithm)


@kept_with_list(1)
def vibration_of(lines: LineList) -> Vibration:
    return Vibration(lines)
