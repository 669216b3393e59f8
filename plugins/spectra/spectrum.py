"""The result of a calculation. Each quantity is worked out when it is first asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from femtolab.plugins.spectra.constants import BOLTZMANN, FIRST_RADIATION, SECOND_RADIATION
from femtolab.plugins.spectra.engine.absorber import CrossSection
from femtolab.plugins.spectra.engine.layout import Grid
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.settings import Calculation, slabs_of
from femtolab.plugins.spectra.slit import convolve

#: Through a slit, rounding hides a transmittance below this.
_DARKEST = 1e-14


def number_density(temperature: float, pressure: float) -> float:
    """Molecules per cm³ of an ideal gas at a pressure in bar."""
    return 0.1 * pressure / (BOLTZMANN * temperature)


def planck(wavenumber: np.ndarray, temperature: float) -> np.ndarray:
    """In W/(cm² sr cm⁻¹)."""
    positive = np.maximum(wavenumber, 1e-30)
    x = SECOND_RADIATION / temperature * positive
    return FIRST_RADIATION * positive**3 * np.exp(-x) / -np.expm1(-x)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Read-only float64 arrays over `wavenumber`.

    With several layers or gases, the absorption coefficient is the mean along the path, and the
    cross-section the mean over all absorbing molecules. The slit applies to every quantity but these two.
    """

    calculation: Calculation
    lines: tuple[LineList, ...] = field(repr=False)  #: of each gas
    device: str
    stage_ms: Mapping[str, float]  #: the device's time, if `times_stages` is set and lines were recomputed
    warnings: tuple[str, ...]
    _grid: Grid = field(repr=False)  # wider than the window, for the slit
    _sections: Sequence[Sequence[CrossSection]] = field(repr=False)  # by layer and gas
    _slit: np.ndarray | None = field(repr=False)

    @cached_property
    def wavenumber(self) -> np.ndarray:
        window = self.calculation.window
        return _read_only(Grid(window.start, window.step, window.points).wavenumbers())

    @cached_property
    def absorption_coefficient(self) -> np.ndarray:
        length = sum(slab.path_length for slab in slabs_of(self.calculation))
        return _read_only(self._sum(self._columns, self._part(0), 1 / length))

    @cached_property
    def cross_section(self) -> np.ndarray:
        columns = self._columns if any(map(any, self._columns)) else [[1.0] * len(r) for r in self._columns]
        return _read_only(self._sum(columns, self._part(0), 1 / sum(map(sum, columns))))

    @cached_property
    def absorbance(self) -> np.ndarray:
        """The optical depth: -ln of the transmittance."""
        if self._slit is None:
            return _read_only(self._sum(self._columns, self._part(0)))
        return _read_only(-np.log1p(-np.minimum(self.emissivity, 1 - _DARKEST)))

    @cached_property
    def transmittance(self) -> np.ndarray:
        return _read_only(np.exp(-self.absorbance) if self._slit is None else 1 - self.emissivity)

    @cached_property
    def emissivity(self) -> np.ndarray:
        if self._slit is None:
            return _read_only(-np.expm1(-self.absorbance))
        absorbed = -np.expm1(-self._sum(self._columns, self._part(len(self._slit) // 2)))
        return _read_only(np.minimum(convolve(absorbed, self._slit), 1))

    @cached_property
    def radiance(self) -> np.ndarray:
        """What the layers emit towards the observer in local equilibrium, with nothing behind them."""
        part = self._part(0 if self._slit is None else len(self._slit) // 2)
        wavenumber = self._grid.wavenumbers()[part]
        radiance = np.zeros(len(wavenumber))
        for slab, columns, sections in zip(
            slabs_of(self.calculation), self._columns, self._sections, strict=True
        ):
            depth = _weighted_sum(list(zip(columns, sections, strict=True)), part)
            radiance = radiance * np.exp(-depth) - planck(wavenumber, slab.temperature) * np.expm1(-depth)
        return _read_only(radiance if self._slit is None else convolve(radiance, self._slit))

    @property
    def narrowest_line(self) -> float:
        """The least half width, in cm⁻¹, of the lines in and near the window; infinite if there are none."""
        return min(section.narrowest for layer in self._sections for section in layer)

    def save(self, path: str | Path) -> None:
        """Write every quantity and all conditions, as CSV if the name ends in .csv and else as HDF5."""
        from femtolab.plugins.spectra.export import save_spectrum

        save_spectrum(self, Path(path))

    @cached_property
    def _columns(self) -> list[list[float]]:
        """Molecules per cm², by layer and gas."""
        return [
            [fraction * number_density(temperature, pressure) * length for fraction in fractions]
            for temperature, pressure, length, fractions in slabs_of(self.calculation)
        ]

    def _part(self, extra: int) -> slice:
        padding = (self._grid.points - self.calculation.window.points) // 2
        return slice(padding - extra, self._grid.points - padding + extra)

    def _sum(self, columns: list[list[float]], part: slice, factor: float = 1.0) -> np.ndarray:
        layers = zip(columns, self._sections, strict=True)
        return _weighted_sum([(factor * c, s) for layer in layers for c, s in zip(*layer, strict=True)], part)


def temperature_range(spectrum: Spectrum) -> tuple[float, float]:
    """Where the partition sums of all its gases are known."""
    gases = zip(spectrum.lines, spectrum.calculation.gases, strict=True)
    lows, highs = zip(*(lines.temperature_range(gas.isotopologues) for lines, gas in gases), strict=True)
    return max(lows), min(highs)


def _weighted_sum(terms: list[tuple[float, CrossSection]], part: slice) -> np.ndarray:
    (weight, first), *others = terms
    total = first.values[part].astype(np.float64)
    total *= weight * first.unit
    for weight, section in others:
        total += np.float64(weight * section.unit) * section.values[part]
    return total


def _read_only(values: np.ndarray) -> np.ndarray:
    values.flags.writeable = False
    return values
