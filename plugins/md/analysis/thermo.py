"""Thermodynamic means and fluctuations, with errors from block averaging."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np

from femtolab.plugins.md.analysis.accumulator import Accumulator, Analysis, DeviceChoice, Source
from femtolab.plugins.md.analysis.blocks import Blocks
from femtolab.plugins.md.analysis.result import Column, Result
from femtolab.plugins.md.analysis.scalars import ScalarAccumulator
from femtolab.plugins.md.frame import Integers, Reals
from femtolab.plugins.md.units import REDUCED, Units
from femtolab.settings import setting

U, K, W, V, P = "potential_energy", "kinetic_energy", "virial", "volume", "pressure"
_PRODUCTS = ((U, U), (K, K), (W, W), (V, V), (U, K), (U, W), (U, V))
#: Integrators whose fluctuations are those of no ensemble that has a formula here.
_WITHOUT_HEAT_CAPACITY = ("nvu", "sllod", "active_ou", "gradient_descent", "fire")


class Thermo(Analysis):
    """The mean of every observable; heat capacity per particle in units of k; and the U–W correlation.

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
        self.blocks = Blocks(len(self.names) + len(self.products), blocks)

    def add(self, values: Mapping[str, Reals]) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            shifted = {
                name: values[name] - first for name, first in zip(self.names, self.firsts, strict=True)
            }
            self.blocks.add(
                np.column_stack([*shifted.values(), *(shifted[a] * shifted[b] for a, b in self.products)])
            )

    def moments(self, row: Reals) -> tuple[dict[str, float], dict[tuple[str, str], float]]:
        """Means and covariances, from a mean row of the blocks."""
        shifted, products = dict(zip(self.names, row, strict=False)), row[len(self.names) :]
        covariances = {
            (a, b): p - shifted[a] * shifted[b] for (a, b), p in zip(self.products, products, strict=True)
        }
        return dict(zip(self.names, row[: len(self.names)] + self.firsts, strict=True)), covariances


def _agree(mean: Mapping[str, float], units: Units, particles: int) -> bool:
    """Whether the kinetic energy and the temperature imply a possible number of degrees of freedom."""
    kt = units.boltzmann * mean["temperature"]
    return kt > 0 and max(1.9, particles / 50) * kt < 2 * mean[K] <= 6.1 * particles * kt


class _Means(ScalarAccumulator[Thermo]):
    def __init__(self, settings: Thermo, source: Source) -> None:
        super().__init__(settings, source)
        self._series: dict[frozenset[str], _Series] = {}

    def _add_rows(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:
        if (names := frozenset(values)) not in self._series:
            self._series[names] = _Series(values, self._settings.blocks)
        self._series[names].add(values)

    def result(self) -> Result:
        if not self._series:
            return Result(Thermo.title, ())
        means: dict[str, float] = {}
        errors: dict[str, float] = {}
        notes: list[str] = []
        for series in self._series.values():
            ensemble = self._ensemble(series, notes)
            names = list(self._quantities(series, series.blocks.mean, ensemble))

            values, spreads = series.blocks.estimate(partial(self._values, series, ensemble))
            means |= zip(names, values.tolist(), strict=True)
            errors |= zip(names, spreads.tolist(), strict=True)
            if slow := [
                n for n in (U, P) if n in series.names and series.blocks.are_correlated(series.names.index(n))
            ]:
                notes.append(
                    f"The {slow[0]} drifts, so the errors are too small. Set first_step, or run longer."
                )
            if broken := [name for name in series.names if not np.isfinite(means[name])]:
                notes.append(f"Some values of {broken[0]} are not finite. Set first_step or last_step.")
        columns = (
            Column("quantity", "Quantity", np.array(list(means))),
            Column("mean", "Mean", np.array(list(means.values()))),
            Column("error", "Error", np.array(list(errors.values()))),
        )
        samples = max(series.blocks.rows for series in self._series.values())
        return Result(Thermo.title, columns, summary=means, notes=tuple(notes), samples=samples)

    def _ensemble(self, series: _Series, notes: list[str]) -> str | None:
        """None where the heat capacity cannot be had."""
        mean, covariance = series.moments(series.blocks.mean)
        if (U, K) not in covariance or (self._particles or 0) < 2 or not covariance[U, U] > 0:
            return None
        ensemble: str = self._settings.ensemble
        if ensemble == "auto":
            if (kind := self._last_integrator()) in _WITHOUT_HEAT_CAPACITY:
                notes.append(f"Fluctuations under the {kind} integrator give no heat capacity.")
                return None
            energy_variance = covariance[U, U] + 2 * covariance[U, K] + covariance[K, K]
            is_volume_free = V in mean and covariance[V, V] > (1e-6 * mean[V]) ** 2
            ensemble = (
                "npt" if is_volume_free else "nve" if energy_variance < 0.1 * covariance[U, U] else "nvt"
            )
        if ensemble == "npt" and not (self._units and {V, P} <= set(mean)):
            notes.append("The heat capacity at constant pressure needs volume and pressure in known units.")
            return None

        if self._units and "temperature" in mean and not _agree(mean, self._units, self._particles or 0):
            notes.append("The energies are not totals in known units, so there is no heat capacity.")
            return None
        notes.append(f"The heat capacity is that of the {ensemble.upper()} ensemble in equilibrium.")
        return ensemble

    def _last_integrator(self) -> str | None:
        """The kind that the range of steps ends under, if that is known."""
        run = self._source.settings or {}
        stages = run.get("stage") or [{}]
        if len(stages) > 1 and self._settings.last_step is not None:
            return None
        return (stages[-1].get("integrator") or run.get("integrator", {})).get("kind")

    def _values(self, series: _Series, ensemble: str | None, row: Reals) -> Reals:
        return np.array(list(self._quantities(series, row, ensemble).values()))

    def _quantities(self, series: _Series, row: Reals, ensemble: str | None) -> dict[str, float]:
        found, covariance = series.moments(row)
        count = self._particles or 0
        if (U, K) in covariance:
            found.setdefault("total_energy", found[U] + found[K])
            if count:  # with no kinetic energy beside it, an energy may be per particle already
                found |= {
                    f"{n}_per_particle": found[n] / count for n in (U, K, "total_energy", W) if n in found
                }
        if count and V in found:
            found.setdefault("density", count / found[V])
        with np.errstate(divide="ignore", invalid="ignore"):
            if ensemble:
                found |= self._responses(found, covariance, ensemble, count)
            if (U, W) in covariance:
                found["R"] = covariance[U, W] / np.sqrt(covariance[U, U] * covariance[W, W])
                found["gamma"] = covariance[U, W] / covariance[U, U]
        return found

    def _responses(
        self,
        mean: Mapping[str, float],
        covariance: Mapping[tuple[str, str], float],
        ensemble: str,
        count: int,
    ) -> dict[str, float]:
        dimensions = self._dimensions or 3
        freedoms = dimensions * (count - 1)
        kt = 2 * mean[K] / freedoms
        units = self._units or REDUCED
        if self._units and "temperature" in mean:  # constraints and frozen particles take freedoms
            kt = units.boltzmann * mean["temperature"]
            freedoms = round(2 * mean[K] / kt)
        responses = {}
        if ensemble == "nve":  # Lebowitz, Percus and Verlet
            excess = freedoms / 2 / (1 - covariance[K, K] / (freedoms / 2 * kt**2)) - freedoms / 2
        elif ensemble == "npt":
            pressure = mean[P] / units.pressure
            excess = (
                covariance[U, U] + 2 * pressure * covariance[U, V] + pressure**2 * covariance[V, V]
            ) / kt**2
            responses["compressibility"] = covariance[V, V] / (kt * mean[V] * units.pressure)
        else:
            excess = covariance[U, U] / kt**2
        responses["heat_capacity"] = excess / count + dimensions / 2
        return responses | ({} if ensemble == "npt" else {"excess_heat_capacity": excess / count})
