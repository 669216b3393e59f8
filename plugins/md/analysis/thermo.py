"""Thermodynamic means and fluctuations, with errors from block averaging."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

import numpy as np

from femtolab.plugins.md.analysis.accumulator import Accumulator, Analysis, DeviceChoice, Source
from femtolab.plugins.md.analysis.blocks import Blocks, Settling
from femtolab.plugins.md.analysis.result import Result
from femtolab.plugins.md.analysis.scalars import ScalarAccumulator, table_of_means
from femtolab.plugins.md.analysis.units import SourceUnits
from femtolab.plugins.md.model.frame import Integers, Reals
from femtolab.settings import setting

U, K, W, V, P = "potential_energy", "kinetic_energy", "virial", "volume", "pressure"
_PRODUCTS = ((U, U), (K, K), (W, W), (V, V), (U, K), (U, W), (K, W), (U, V))
_UNITS = {
    "total_energy": "ε",
    "compressibility": "σ³/ε",
    "adiabatic_compressibility": "σ³/ε",
    "bulk_modulus": "ε/σ³",
    "thermal_expansion": "k/ε",
    "thermal_pressure_coefficient": "k/σ³",
    "joule_thomson_coefficient": "σ³/k",
}
_LEAST_ROWS = 16

Means = dict[str, float]
Covariances = dict[tuple[str, str], float]


class Thermo(Analysis):
    """The mean of every observable; heat capacity and other responses; and the U–W correlation.

    R = <ΔU ΔW> / √(<ΔU²> <ΔW²>) and γ = <ΔU ΔW> / <ΔU²>.
    """

    name = "thermo"
    title = "Thermodynamics"
    reads = "scalars"

    blocks: int = setting(
        16, ge=2, le=1000, help="Errors come from this many blocks, or up to twice as many."
    )
    ensemble: Literal["auto", "nve", "nvt", "npt"] = setting(
        "auto", help="Which formula gives the heat capacity. By default, told from what fluctuates."
    )

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _Means(self, source)


class _Series:
    """Observables on one schedule. Their first values are taken off, so that variances keep their digits."""

    def __init__(self, values: Mapping[str, Reals], blocks: int) -> None:
        self.names = list(values)
        self.firsts = np.array([column[0] for column in values.values()])
        self.products = [pair for pair in _PRODUCTS if set(pair) <= set(values)]
        #: Those that are NaN throughout, as another stage's observables are.
        self.absent = set(values)
        self.blocks = Settling(len(self.names) + len(self.products), blocks)

    def add(self, steps: Integers, values: Mapping[str, Reals]) -> None:
        self.absent = {name for name in self.absent if np.isnan(values[name]).all()}
        with np.errstate(invalid="ignore", over="ignore"):
            shifted = {
                name: values[name] - first for name, first in zip(self.names, self.firsts, strict=True)
            }
            self.blocks.add(
                np.column_stack([*shifted.values(), *(shifted[a] * shifted[b] for a, b in self.products)]),
                steps,
            )

    def moments(self, row: Reals) -> tuple[Means, Covariances]:
        """Means and covariances, from a mean row of the blocks, or from many as the columns of a matrix."""
        shifted, products = dict(zip(self.names, row, strict=False)), row[len(self.names) :]
        covariances = {
            (a, b): p - shifted[a] * shifted[b] for (a, b), p in zip(self.products, products, strict=True)
        }
        return dict(zip(self.names, (row[: len(self.names)].T + self.firsts).T, strict=True)), covariances

    def estimate(
        self, blocks: Blocks, formulas: Callable[[Means, Covariances], Means]
    ) -> tuple[Means, Means]:
        """What the formulas give, and its errors."""
        with np.errstate(divide="ignore", invalid="ignore"):
            names = list(formulas(*self.moments(blocks.mean)))
        values, errors = blocks.estimate(
            lambda row: np.array(list(formulas(*self.moments(row)).values())), by_columns=True
        )
        return dict(zip(names, values.tolist(), strict=True)), dict(zip(names, errors.tolist(), strict=True))

    def drifting(self, blocks: Blocks, names: tuple[str, ...], share: float = 0.0) -> str | None:
        """The first of these that drifts, with over this share of its variance between the blocks."""
        for name in (name for name in names if name in self.names):
            column, variance = self.names.index(name), self.moments(blocks.mean)[1].get((name, name), 0)
            if blocks.are_correlated(column) and blocks.means[:, column].var() > share * variance:
                return name
        return None


def _agree(mean: Means, boltzmann: float, particles: int) -> bool:
    """Whether the kinetic energy and the temperature imply a possible number of degrees of freedom."""
    kt = boltzmann * mean["temperature"]
    return kt > 0 and max(1.9, particles / 50) * kt < 2 * mean[K] <= 6.1 * particles * kt


class _Means(ScalarAccumulator[Thermo]):
    def __init__(self, settings: Thermo, source: Source) -> None:
        super().__init__(settings, source)
        self._series: dict[frozenset[str], _Series] = {}

    def _add_rows(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:
        if (names := frozenset(values)) not in self._series:
            self._series[names] = _Series(values, self._settings.blocks)
        self._series[names].add(steps, values)

    def result(self) -> Result:
        if not self._series:
            return Result(Thermo.title, ())
        disturbance = self._disturbance()
        settled = None if disturbance else self._settled_step()
        start = settled if self._given.first_step is None else None
        self._take("first_step", start or self._settings.first_step)
        self._take("ensemble", None)
        means: Means = {}
        errors: Means = {}
        notes: list[str] = []
        rows = 0
        for series in self._series.values():
            blocks = series.blocks.since(start)
            rows = max(rows, blocks.rows)
            found = [series.estimate(blocks, self._means)]
            if (U, U) in series.products and disturbance:
                notes.append(f"Fluctuations give no heat capacity, R or γ here, since {disturbance}.")
            elif (U, U) in series.products:
                found += self._fluctuations(series, series.blocks.since(settled), notes)
            for values, spreads in found:
                means |= {name: value for name, value in values.items() if name not in series.absent}
                errors |= spreads
            if slow := series.drifting(blocks, (U, P)):
                notes.append(
                    f"The {slow} drifts, so its mean depends on the range. Set first_step, or run longer."
                )
            if broken := [name for name in series.names if not np.isfinite(means.get(name, 0))]:
                notes.append(f"Some values of {broken[0]} are not finite. Set first_step or last_step.")
        if settled is not None:
            use = " of the fluctuations" if start is None else ""
            notes.append(f"The run has settled by step {settled}, and the rows before are left out{use}.")
        units = {name: self._unit_of(name) for name in means}
        return self._finished(table_of_means(Thermo.title, means, errors, units, notes), rows)

    def _settled_step(self) -> int | None:
        steps = (
            series.blocks.settled_step([series.names.index(n) for n in (U, K, V, P) if n in series.names])
            for series in self._series.values()
        )
        return max((step for step in steps if step is not None), default=None)

    def _unit_of(self, name: str) -> str:
        if name == "density":
            return self._unit("σ⁻²" if self._dimensions == 2 else "σ⁻³")
        if name.endswith("heat_capacity"):
            return "k" if self._unit("ε") and not self._units.is_reduced else ""
        name = name.removesuffix("_per_particle")
        return self._units.of_observable(name) or self._unit(_UNITS.get(name, ""))

    def _means(self, mean: Means, covariance: Covariances) -> Means:
        count = self._particles or 0
        if (U, K) in covariance:
            mean.setdefault("total_energy", mean[U] + mean[K])
            if count:  # with no kinetic energy beside it, an energy may be per particle already
                mean |= {f"{n}_per_particle": mean[n] / count for n in (U, K, "total_energy", W) if n in mean}
        if count and V in mean:
            mean.setdefault("density", count / mean[V])
        return mean

    def _fluctuations(self, series: _Series, blocks: Blocks, notes: list[str]) -> list[tuple[Means, Means]]:
        """Values and errors from the formulas that hold for these rows."""
        mean, covariance = series.moments(blocks.mean)
        if not covariance[U, U] > 0 or not {K, W} & set(mean):
            return []
        if blocks.rows < _LEAST_ROWS or series.drifting(blocks, (U, V), 0.25):
            notes.append(
                "Fluctuations give no heat capacity, R or γ until the run is steady and much longer."
            )
            return []
        found, is_volume_free = [], V in mean and covariance[V, V] > (1e-6 * mean[V]) ** 2
        if K in mean and (self._particles or 0) > 1:
            ensemble: str = self._settings.ensemble
            if ensemble == "auto":
                energy_variance = covariance[U, U] + 2 * covariance[U, K] + covariance[K, K]
                is_isolated = energy_variance < 0.1 * covariance[U, U]
                ensemble = "npt" if is_volume_free else "nve" if is_isolated else "nvt"
            units = self._units_of(mean)
            if problem := self._check_units(mean, units, ensemble):
                notes.append(f"There is no heat capacity, since {problem}.")
            elif ensemble != "nve" and (problem := self._check_canonical(series, blocks, units)):
                notes.append(f"Fluctuations give no heat capacity, R or γ here, since {problem}.")
                return []
            else:
                notes.append(f"The heat capacity is that of the {ensemble.upper()} ensemble in equilibrium.")
                self._take("ensemble", ensemble)
                found.append(series.estimate(blocks, partial(self._responses, ensemble, units)))
        if W in mean and not is_volume_free:  # they are defined at constant volume
            found.append(series.estimate(blocks, _virial_correlation))
        return found

    def _units_of(self, mean: Means) -> SourceUnits:
        """A file that names no units is in reduced ones if its temperature is 2K per degree of freedom."""
        units = self._formula_units()
        if (
            units.is_stated
            or units.system
            or "temperature" not in mean
            or not _agree(mean, 1, self._particles or 0)
        ):
            return units
        self._take("units", "reduced")
        return SourceUnits("reduced", {}, None)

    def _check_units(self, mean: Means, units: SourceUnits, ensemble: str) -> str | None:
        if "temperature" in mean and not (
            units.boltzmann and _agree(mean, units.boltzmann, self._particles or 0)
        ):
            return "the energies are not totals in known units. Set units"
        if ensemble == "npt" and not (units.boltzmann and units.thermal_pressure and {V, P} <= set(mean)):
            return "at constant pressure it needs volume and pressure in known units. Set units"
        return None

    def _check_canonical(self, series: _Series, blocks: Blocks, units: SourceUnits) -> str | None:
        """A thermostat that rings, or that holds the temperature too tightly, shows in the kinetic energy."""

        def width(mean: Means, covariance: Covariances) -> Means:
            kt, freedoms = self._temperature(mean, units)
            return {K: covariance[K, K] / (freedoms / 2 * kt**2)}

        value, error = (part[K] for part in series.estimate(blocks, width))
        is_trusted = self._settings.ensemble != "auto" and value < 1  # an isokinetic run's U is canonical
        if is_trusted or (1 / 3 < value < 3 and abs(value - 1) < max(0.25, 3 * error)):
            return None
        return (
            f"the kinetic energy has {value:.3g} times its canonical variance, so the thermostat does not "
            "sample that ensemble. Run longer, or use another"
        )

    def _temperature(self, mean: Means, units: SourceUnits) -> tuple[float, float]:
        """kT as an energy, and the degrees of freedom."""
        if units.boltzmann and "temperature" in mean:  # constraints and frozen particles take freedoms
            kt = units.boltzmann * mean["temperature"]
            return kt, round(float(np.mean(2 * mean[K] / kt)))
        freedoms = (self._dimensions or 3) * ((self._particles or 0) - 1)
        return 2 * mean[K] / freedoms, freedoms

    def _responses(self, ensemble: str, units: SourceUnits, mean: Means, covariance: Covariances) -> Means:
        (kt, freedoms), count = self._temperature(mean, units), self._particles or 0
        if ensemble == "nve":  # Lebowitz, Percus and Verlet
            excess = freedoms / 2 / (1 - covariance[K, K] / (freedoms / 2 * kt**2)) - freedoms / 2
        elif ensemble == "npt":
            assert units.thermal_pressure and units.boltzmann
            per_energy_density = units.thermal_pressure / units.boltzmann
            pressure = mean[P] / per_energy_density
            excess = (
                covariance[U, U] + 2 * pressure * covariance[U, V] + pressure**2 * covariance[V, V]
            ) / kt**2
        else:
            excess = covariance[U, U] / kt**2
        conditions, moving = self._source.conditions, float(self._dimensions or 3)
        is_rigid = conditions.is_rigid_at(self._span[1] if self._span else 0)
        is_rigid |= not conditions.frozen_axes and freedoms < 0.98 * moving * (count - 1)  # as under SHAKE
        moving = freedoms / count if conditions.frozen_axes or is_rigid else moving
        capacity = excess / count + moving / 2
        if ensemble == "npt":
            with_enthalpy = covariance[U, V] + pressure * covariance[V, V]
            others = _at_constant_pressure(
                units, kt, count * capacity, mean[V], covariance[V, V], with_enthalpy
            )
            isochoric = capacity / others["adiabatic_index"]
            return {"heat_capacity": capacity, "isochoric_heat_capacity": isochoric, **others}
        responses = {"heat_capacity": capacity, "excess_heat_capacity": excess / count}
        if ensemble == "nvt" and units.thermal_pressure and {V, W} <= set(mean):
            slope = freedoms / (self._dimensions or 3) + covariance[U, W] / kt**2  # of PV by kT
            if is_rigid:  # the constraints' forces grow with the motion
                slope += covariance[K, W] / kt**2
            responses["thermal_pressure_coefficient"] = slope * units.thermal_pressure / mean[V]
            responses["grueneisen"] = slope / (count * capacity)
        return responses


def _at_constant_pressure(
    units: SourceUnits, kt: float, capacity: float, volume: float, variance: float, with_enthalpy: float
) -> Means:
    """From the whole heat capacity over k, and the volume's mean, variance and covariance with H."""
    assert units.thermal_pressure and units.boltzmann
    per_energy_density = units.thermal_pressure / units.boltzmann
    compressibility, expansion = variance / (kt * volume), with_enthalpy / (kt**2 * volume)  # by energies
    isochoric = capacity - kt * volume * expansion**2 / compressibility
    return {
        "compressibility": compressibility / per_energy_density,
        "bulk_modulus": per_energy_density / compressibility,
        "thermal_expansion": expansion * units.boltzmann,
        "adiabatic_index": capacity / isochoric,
        "adiabatic_compressibility": compressibility * isochoric / (capacity * per_energy_density),
        "thermal_pressure_coefficient": expansion / compressibility * units.thermal_pressure,
        "grueneisen": volume * expansion / (compressibility * isochoric),
        "joule_thomson_coefficient": volume * (kt * expansion - 1) / (capacity * units.thermal_pressure),
    }


def _virial_correlation(mean: Means, covariance: Covariances) -> Means:
    return {
        "R": covariance[U, W] / np.sqrt(covariance[U, U] * covariance[W, W]),
        "gamma": covariance[U, W] / covariance[U, U],
    }
