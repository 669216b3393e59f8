"""The result of a calculation. Each quantity is worked out when it is first asked for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from femtolab.arguments import checked
from femtolab.errors import InputError
from femtolab.folders import replacing
from femtolab.plugins.spectra.absorbers import Amount, taken_for
from femtolab.plugins.spectra.constants import FIRST_RADIATION, SECOND_RADIATION, number_density
from femtolab.plugins.spectra.engine.layout import Grid
from femtolab.plugins.spectra.engine.section import CrossSection
from femtolab.plugins.spectra.instrument_settings import MeasuredSlit
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.quantities import (
    AXIS_LABELS,
    AxisUnit,
    Quantity,
    axis_unit_given,
    is_wavelength,
    per_nm,
)
from femtolab.plugins.spectra.sampling import Sampling, good_step
from femtolab.plugins.spectra.settings import Calculation, slabs_of
from femtolab.plugins.spectra.taken import taken_in

#: Through a slit, rounding hides a transmittance below this.
_DARKEST = 1e-14
#: The most negative optical depth that is not refused. Small-signal gain has no meaning long before.
_MOST_GAIN = 300.0
#: Values at the points stand for the steps between them if they add up to the area within this share.
_AREA_TOLERANCE = 3e-4


def columns_of(calculation: Calculation) -> list[list[float]]:
    """Molecules per cm², by layer and gas."""
    return [
        [
            fraction * number_density(s.temperature, s.pressure) * s.path_length
            for fraction in s.mole_fractions
        ]
        for s in slabs_of(calculation)
    ]


def planck(grid: Grid, temperature: float) -> np.ndarray:
    """In W/(cm² sr cm⁻¹)."""
    wavenumber, cubes = _radiation_terms(grid)
    values = SECOND_RADIATION / temperature * wavenumber
    with np.errstate(over="ignore"):
        return np.divide(cubes, np.expm1(values, out=values), out=values)


@lru_cache(1)
def _radiation_terms(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """ν and c₁ν³. A pass over the points takes as long as a GPU's kernel, so they are kept for a slider."""
    wavenumber = np.maximum(grid.wavenumbers(), 1e-30)
    return _read_only(wavenumber), _read_only(FIRST_RADIATION * wavenumber * wavenumber * wavenumber)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Read-only float64 arrays over `wavenumber`.

    With several layers or gases, the absorption coefficient is the mean along the path, and the
    cross-section the mean over all absorbing molecules. The slit applies to every quantity but these two.
    Where a gas out of equilibrium has gain, they are negative, and the transmittance is above one.

    `compute_spectrum` and `Synthesizer` make one.

    Args:
        calculation: What was asked for.
        lines: The list of each gas.
        device: The name of the device that computed it.
        stage_ms: The device's time for each stage in ms, if `times_stages` is set and lines were recomputed.
        has_true_wings: Whether faint values are right too, and not only the transmittance.
        sampling: The points, the finer grid under them, and the slit.
        sections: The cross-sections on that grid, by layer and gas.
        amounts: The table of each further absorber, and how much there is of it.
    """

    calculation: Calculation
    lines: tuple[LineList, ...] = field(repr=False)
    device: str
    stage_ms: Mapping[str, float]
    has_true_wings: bool
    _warnings: tuple[str, ...] = field(repr=False)
    sampling: Sampling = field(repr=False)
    sections: Sequence[Sequence[CrossSection]] = field(repr=False)  # by layer and gas
    amounts: Sequence[Amount] = field(default=(), repr=False)
    _only: int | None = field(default=None, repr=False)  # among the gases and then the absorbers

    @cached_property
    def wavenumber(self) -> np.ndarray:
        """The points, in cm⁻¹ in vacuum."""
        return _read_only(self.sampling.points.wavenumbers())

    @property
    def step(self) -> float:
        """The distance between points, in cm⁻¹."""
        return self.sampling.points.step

    @cached_property
    def absorption_coefficient(self) -> np.ndarray:
        """The absorption coefficient of the mixture, in cm⁻¹."""
        length = self.calculation.path_length + sum(layer.path_length for layer in self.calculation.layers)
        return self._sampled(self._depth(1 / length))

    @cached_property
    def cross_section(self) -> np.ndarray:
        """The absorption cross-section, in cm²/molecule."""
        return self._sampled(self._per_molecule())

    @cached_property
    def absorbance(self) -> np.ndarray:
        """The optical depth: -ln of the transmittance."""
        if self.sampling.slit:
            return _read_only(-np.log1p(-np.minimum(self.emissivity, 1 - _DARKEST)))
        if not self.is_averaged:
            return self._sampled(self._depth())
        depths = self.sampling.in_steps(self._depth())
        least = depths.min(axis=1)
        return _read_only(least - np.log1p(np.expm1(least[:, None] - depths).mean(axis=1)))

    @cached_property
    def decadic_absorbance(self) -> np.ndarray:
        """-log₁₀ of the transmittance."""
        return _read_only(self.absorbance / math.log(10))

    @cached_property
    def transmittance(self) -> np.ndarray:
        """The share of the light that passes all layers."""
        if self.sampling.slit:
            return _read_only(1 - self.emissivity)
        values = -_finite_gain(self.absorbance)
        return _read_only(np.exp(values, out=values))

    @cached_property
    def emissivity(self) -> np.ndarray:
        """One minus the transmittance."""
        if not self.sampling.slit:
            return _read_only(_absorbed(_finite_gain(self.absorbance)))
        return _read_only(self.sampling.through_slit(_absorbed(_finite_gain(self._depth()))))

    @cached_property
    def radiance(self) -> np.ndarray:
        """What the layers emit and pass on of the source's light, in W/(cm² sr cm⁻¹)."""
        sampling, source = self.sampling, self.calculation.source
        grid = sampling.used_grid
        radiance = source.emissivity * planck(grid, source.temperature) if source else None
        for number, (slab, columns) in enumerate(zip(slabs_of(self.calculation), self._columns, strict=True)):
            depth = _finite_gain(self._in_layer(number, columns))
            passed = None if radiance is None else radiance * np.exp(-depth)
            if any(section.emission for section in self.sections[number]):
                gain = np.subtract(-1e-300, depth, out=depth)  # never 0, where all that is emitted escapes
                radiance = np.expm1(gain)
                radiance /= gain
                radiance *= self._emission(number, grid, slab.temperature)
            else:
                radiance = planck(grid, slab.temperature)
                radiance *= _absorbed(depth)
            if passed is not None:
                radiance += passed
        assert radiance is not None
        if not sampling.slit:
            return self._sampled(radiance)
        # A slit conserves energy, so it acts on the radiance per step of the axis on which it is even.
        power, wavenumber = sampling.slit.density_power, grid.wavenumbers()
        return _read_only(sampling.through_slit(radiance * wavenumber**power) / self.wavenumber**power)

    @cached_property
    def radiance_per_nm(self) -> np.ndarray:
        """The radiance per wavelength in vacuum, in W/(cm² sr nm)."""
        return _read_only(per_nm(self.wavenumber, self.radiance))

    def through_slit(self, quantity: Quantity) -> np.ndarray:
        """A quantity as an instrument would measure it, in its usual unit.

        Here the slit widens the absorption coefficient and the cross-section too.

        Args:
            quantity: Its name, such as "cross_section".
        """
        if not self.sampling.slit or quantity not in ("absorption_coefficient", "cross_section"):
            return getattr(self, quantity)
        if quantity == "cross_section":
            return self.sampling.through_slit(self._per_molecule())
        return self.sampling.through_slit(
            self._depth(1 / sum(s.path_length for s in slabs_of(self.calculation)))
        )

    @cached_property
    def parts(self) -> dict[str, "Spectrum"]:
        """By name, the spectrum of each gas and further absorber alone, with the widths that it has here."""
        names = [*(lines.molecule for lines in self.lines), *(amount.table.name for amount in self.amounts)]
        return {
            f"{name} ({index + 1})" if names.count(name) > 1 else name: replace(self, _only=index)
            for index, name in enumerate(names)
        }

    @property
    def is_averaged(self) -> bool:
        """Whether lines would fall between the points, so that each value is the mean over its step."""
        return self.sampling.is_coarse and self._loses_area

    @cached_property
    def _loses_area(self) -> bool:
        depth = np.abs(self._depth())
        for values in (depth, -np.expm1(-depth)):
            area = self.sampling.in_steps(values).mean()
            if abs(self.sampling.at_points(values).mean() - area) > _AREA_TOLERANCE * area:
                return True
        return False

    @property
    def narrowest_line(self) -> float:
        """The least half width, in cm⁻¹, of the lines in and near the window; infinite if there are none."""
        return min((section.narrowest for layer in self.sections for section in layer), default=math.inf)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What limits the result, such as a step that is too coarse, in sentences."""
        is_widened = any(section.is_widened for layer in self.sections for section in layer)
        if not (is_widened or self.is_averaged):
            return self._warnings
        values = "each coefficient and cross-section" if self.sampling.slit else "each value"
        cure = (
            f"{values} is the mean over its step"
            if self.is_averaged
            else "they are widened to keep their area"
        )
        return (
            f"The step of {self.step:g} cm⁻¹ is too coarse for the narrowest lines, so {cure}. A step of "
            f"{good_step(max(self.narrowest_line, 2e-9)):g} cm⁻¹ resolves them, as does the automatic one.",
            *self._warnings,
        )

    @cached_property
    def taken(self) -> dict[str, str]:
        """The values that the calculation did not give, in words."""
        calculation, slit = self.calculation, self.sampling.slit
        taken = taken_in(calculation, self.step) | taken_for(self.amounts)
        if slit and isinstance(calculation.slit, MeasuredSlit) and calculation.slit.unit != slit.unit:
            taken["slit_axis"] = AXIS_LABELS[slit.unit]
        if slit and slit.file and is_wavelength(slit.unit):
            taken["slit_width"] = f"{slit.width:.3g} cm⁻¹, as at the wavelength where it was measured"
        return taken

    @property
    def files(self) -> list[Path]:
        """The files that it was computed from."""
        slit = [self.sampling.slit.file] if self.sampling.slit else []
        of_lists = [file for lines in self.lines for file in lines.files]
        return [*of_lists, *(file for each in self.amounts for file in each.table.files), *filter(None, slit)]

    @property
    def notes(self) -> dict[str, str]:
        """For each of the `parts`, where its lines or its table come from."""
        of_lists = (f"{len(lines):,} lines. {lines.note}" for lines in self.lines)
        return dict(zip(self.parts, (*of_lists, *(each.table.note for each in self.amounts)), strict=True))

    @checked
    def save(self, path: str | Path, unit: AxisUnit | None = None) -> None:
        """Write every quantity and all conditions, as CSV if the name ends in .csv and else as HDF5.

        Args:
            path: The file to write. One of that name is replaced, unless it is one of `files`.
            unit: Positions in this unit, such as "nm" or "GHz", are written too. None means the window's.
        """
        with replacing(Path(path), inputs=self.files) as draft:
            self.write(draft, Path(path).suffix, unit)

    def write(self, draft: Path, suffix: str, unit: AxisUnit | None = None) -> None:
        """Write what `save` does, into a file that the caller has claimed.

        Args:
            draft: The `draft` of an `Output`.
            suffix: That of the output's name. ".csv" gives CSV, and any other HDF5.
            unit: As for `save`.
        """
        from femtolab.plugins.spectra.export import description, write_spectrum  # h5py is slow to import

        axis = axis_unit_given(unit) or self.calculation.window.unit
        calculation, slit = self.calculation, self.sampling.slit
        if slit and isinstance(calculation.slit, MeasuredSlit):
            calculation = calculation.replace(slit=calculation.slit.replace(unit=slit.unit))
        lists = [f"{len(lines)} lines of {lines.molecule}. {lines.note}" for lines in self.lines]
        lists += [f"{each.table.name}: {each.table.note}" for each in self.amounts]
        head = description(
            calculation, self.device, line_lists=lists, warnings=self.warnings, taken=self.taken
        )
        write_spectrum(draft, suffix, head, partial(getattr, self), calculation, axis)

    @cached_property
    def _columns(self) -> list[list[float]]:
        """By layer: those of the gases, and then those of the further absorbers."""
        layers = columns_of(self.calculation)
        for number, layer in enumerate(layers):
            layer += [amount.columns[number] for amount in self.amounts]
        if self._only is None:
            return layers
        return [[column * (index == self._only) for index, column in enumerate(layer)] for layer in layers]

    def _sampled(self, used: np.ndarray) -> np.ndarray:
        if self.is_averaged:
            return _read_only(self.sampling.in_steps(used).mean(axis=1))
        return _read_only(np.ascontiguousarray(self.sampling.at_points(used)))

    def _depth(self, factor: float = 1.0, columns: list[list[float]] | None = None) -> np.ndarray:
        """The optical depth over the used part of the grid, times a factor."""
        layers = enumerate(columns or self._columns)
        total, *others = (self._in_layer(number, [factor * c for c in layer]) for number, layer in layers)
        for depth in others:
            total += depth
        return total

    def _per_molecule(self) -> np.ndarray:
        """What pairs absorb is counted too, and they are no further molecules."""
        is_single = [True] * len(self.lines) + [len(each.table.partners) == 1 for each in self.amounts]
        columns = self._columns
        if not any(map(any, columns)):
            chosen = [float(flag and self._only in (None, index)) for index, flag in enumerate(is_single)]
            columns = [chosen] * len(columns)
        molecules = sum(c for layer in columns for c, flag in zip(layer, is_single, strict=True) if flag)
        slabs = slabs_of(self.calculation)
        molecules = molecules or sum(number_density(s.temperature, s.pressure) * s.path_length for s in slabs)
        return self._depth(1 / (molecules or 1), columns)

    def _emission(self, number: int, grid: Grid, temperature: float) -> np.ndarray:
        """What a layer would emit if it absorbed none of it. Gases in equilibrium follow Kirchhoff's law."""
        others, upper = list(self._columns[number]), []
        for index, section in enumerate(self.sections[number]):
            if section.emission:
                upper.append((others[index], section.emission))
                others[index] = 0.0
        emitted = _weighted_sum(upper, self.sampling.used)
        emitted *= _radiation_terms(grid)[1]
        if any(others):
            emitted += planck(grid, temperature) * self._in_layer(number, others)
        return emitted

    def _in_layer(self, number: int, columns: Sequence[float]) -> np.ndarray:
        total = _weighted_sum(list(zip(columns, self.sections[number], strict=False)), self.sampling.used)
        for column, amount in zip(columns[len(self.lines) :], self.amounts, strict=True):
            if column:
                slab = slabs_of(self.calculation)[number]
                total += column * amount.table.on(self.sampling.used_grid, slab.temperature, slab.pressure)
        return total


def temperature_range(spectrum: Spectrum) -> tuple[float, float]:
    """Where the partition sums of all its gases are known, and the tables of its further absorbers hold."""
    calculation = spectrum.calculation
    gases = zip(spectrum.lines, calculation.gases, strict=True)
    ranges = [(1e-3, 1e5), *(lines.temperature_range(gas.isotopologues) for lines, gas in gases)]
    if not calculation.nearest_temperature:
        ranges += [each.table.temperature_range(*calculation.window.wavenumbers) for each in spectrum.amounts]
    lows, highs = zip(*ranges, strict=True)
    return max(lows), min(highs)


def _weighted_sum(terms: list[tuple[float, CrossSection]], part: slice) -> np.ndarray:
    if not terms:
        return np.zeros(part.stop - part.start)
    total = _net(*terms[0], part)
    for weight, section in terms[1:]:
        if weight:
            total += _net(weight, section, part)
    return total


def _net(weight: float, section: CrossSection, part: slice) -> np.ndarray:
    """Absorption less stimulated emission, in float64. Steps of one type are quicker than mixed ones."""
    values, unit, emission = section.values[part], section.unit, section.emission
    if emission and emission.unit <= unit:
        values = values - emission.values[part] * np.float32(emission.unit / unit)
    elif emission:
        values, unit = values * np.float32(unit / emission.unit) - emission.values[part], emission.unit
    total = values.astype(np.float64)
    total *= weight * unit
    return total


def _absorbed(depth: np.ndarray) -> np.ndarray:
    """1 - exp(-depth). Fresh memory costs more than the arithmetic, so this takes it once."""
    values = -depth
    return np.negative(np.expm1(values, out=values), out=values)


def _finite_gain(depth: np.ndarray) -> np.ndarray:
    if (least := depth.min()) < -_MOST_GAIN:
        raise InputError(
            f"The gas amplifies by exp({-least:.3g}) along this path, and would saturate long before. "
            "Shorten the path, or look at the absorption coefficient."
        )
    return depth


def _read_only(values: np.ndarray) -> np.ndarray:
    values.flags.writeable = False
    return values
