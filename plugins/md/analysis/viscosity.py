"""Shear viscosity, from fluctuations at rest and from the stress under steady shear."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft

from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import Accumulator, Analysis, DeviceChoice, Source
from femtolab.plugins.md.analysis.blocks import Blocks
from femtolab.plugins.md.analysis.result import Column, Plot, Result
from femtolab.plugins.md.analysis.scalars import ScalarAccumulator, check_finite_rows
from femtolab.plugins.md.analysis.units import units_of_run
from femtolab.plugins.md.frame import Integers, Reals
from femtolab.settings import setting

_SHEAR_PRESSURES = ("pressure_xy", "pressure_xz", "pressure_yz")
#: Of time, viscosity and squared pressure.
_UNITS = {"reduced": ("τ", "ετ/σ³", "ε²/σ⁶"), "metal": ("ps", "bar ps", "bar2")}


class GreenKubo(Analysis):
    """η(t) = V/kT ∫ <Pxy(0) Pxy(t′)> dt′, averaged over the off-diagonal components."""

    name = "viscosity"
    title = "Viscosity (Green–Kubo)"
    reads = "scalars"
    needs = ("pressure_xy", "temperature")

    lags: int = setting(512, ge=2, le=1_000_000, help="The longest lag, in rows of scalars.")
    volume: float | None = setting(None, gt=0, help="For a file that does not give it.", advanced=True)

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _StressCorrelation(self, source)


class ShearViscosity(Analysis):
    """η = −<Pxy> / shear rate, under steady shear."""

    name = "shear"
    title = "Viscosity under shear"
    reads = "scalars"
    needs = ("pressure_xy",)

    shear_rate: float | None = setting(None, help="For a file that does not give it.")
    blocks: int = setting(
        16, ge=2, le=1000, help="Errors come from this many blocks, or up to twice as many."
    )

    def _accumulator(self, device: DeviceChoice, source: Source) -> Accumulator:
        return _ShearStress(self, source)


def _lagged_products(rows: Reals, origins: int, lags: int) -> Reals:
    """For each lag, the sum over the first rows of their product with later ones, averaged over columns."""
    size = next_fast_len(len(rows) + lags, real=True)
    spectrum = rfft(rows[:origins], size, axis=0).conj() * rfft(rows, size, axis=0)
    return irfft(spectrum.mean(axis=1), size)[:lags]


def _running_integral(values: Reals) -> Reals:
    return np.cumsum(values) - (values + values[0]) / 2


class _StressCorrelation(ScalarAccumulator[GreenKubo]):
    """Rows are correlated a segment at a time, as soon as the longest lag after the segment has come."""

    def __init__(self, settings: GreenKubo, source: Source) -> None:
        super().__init__(settings, source)
        self._span = settings.lags + 1
        self._segments = Blocks(self._span, 8)
        self._waiting: Reals | None = None
        self._means = {name: Blocks(1, 1) for name in ("temperature", "volume")}
        self._first: Reals | None = None  # a step and its time
        self._interval: Reals | None = None
        self._taken = 0

    def _add_rows(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:
        for name in self._means.keys() & values.keys():
            self._means[name].add(values[name][:, None])
        if "pressure_xy" not in values:
            return
        if times is None:
            raise InputError("The viscosity needs times, and the file has only steps.")
        rows = np.column_stack([values[name] for name in _SHEAR_PRESSURES if name in values])
        rows = rows[:, :1] if self._dimensions == 2 else rows
        check_finite_rows("The pressure", steps, rows.sum(axis=1))
        rows = rows[self._on_grid(steps, times)]
        waiting = rows if self._waiting is None else np.vstack([self._waiting, rows])
        while len(waiting) >= 2 * self._span:
            self._segments.add(
                _lagged_products(waiting[: 2 * self._span], self._span, self._span)[None] / self._span
            )
            waiting = waiting[self._span :]
        self._waiting = waiting.copy()

    def _on_grid(self, steps: Integers, times: Reals) -> NDArray[np.bool_]:
        """Leaves out the extra row with which a run ends, even if the run was then extended."""
        clock = np.column_stack([steps, times])
        self._first = clock[0] if self._first is None else self._first
        if self._interval is None and len(later := clock[steps > self._first[0]]):
            self._interval = later[0] - self._first
        places, offsets = np.divmod(
            steps - self._first[0], 1 if self._interval is None else self._interval[0]
        )
        wanted = offsets == 0
        expected = self._taken + np.cumsum(wanted) - 1
        if (uneven := steps[places != expected]).size:
            raise InputError(f"The scalars must be evenly spaced, and are not at step {uneven[0]}.")
        self._taken += int(wanted.sum())
        return wanted

    def result(self) -> Result:
        temperatures, volumes = self._means["temperature"], self._means["volume"]
        if self._waiting is None or self._interval is None or not temperatures.rows:
            return Result(GreenKubo.title, ())
        volume = self._settings.volume or (volumes.mean[0] if volumes.rows else self._volume)
        if volume is None:
            raise InputError("The viscosity needs the volume, and the file does not give it. Set volume.")
        waiting, done = len(self._waiting), self._segments.rows * self._span
        lags = min(self._span, waiting)
        sums = _lagged_products(self._waiting, waiting, lags) + (self._segments.mean * done if done else 0)
        correlation = sums / (done + waiting - np.arange(lags))
        if self._units is None:
            raise InputError("The viscosity needs reduced units, or a run made by femtolab.")
        thermal_pressure = self._units.pressure * self._units.boltzmann * temperatures.mean[0] / volume
        factor = self._interval[1] / thermal_pressure
        viscosity = factor * _running_integral(correlation)
        errors = factor * self._segments.estimate(_running_integral)[1] if done else np.full(lags, np.nan)
        # Past the point where the correlation is lost in noise, the integral only wanders.
        end = int(np.argmax(correlation <= 0)) or lags - 1
        times = np.arange(lags) * self._interval[1]
        notes = []
        if correlation[: end + 1].min() > 0:
            notes.append("The correlation has not decayed by the longest lag, so the viscosity is too low.")
        if correlation[1] < 0.5 * correlation[0]:
            notes.append("The scalars are too far apart to resolve the decay, so the viscosity is too high.")
        stated = units_of_run(self._source.settings)
        time_unit, unit, squared = _UNITS[stated.name] if stated else ("", "", "")
        columns = (
            Column("time", "Time", times, time_unit),
            Column("viscosity", "η", viscosity, unit),
            Column("error", "Error", errors, unit),
            Column("correlation", "Stress correlation", correlation, squared),
        )
        plots = (Plot("Viscosity", "time", ("viscosity",)), Plot("<Pxy(0) Pxy(t)>", "time", ("correlation",)))
        summary = {"viscosity": viscosity[end], "viscosity_error": errors[end], "integrated_to": times[end]}
        return Result(
            GreenKubo.title,
            columns,
            plots,
            {k: float(v) for k, v in summary.items()},
            tuple(notes),
            done + waiting,
        )


class _ShearStress(ScalarAccumulator[ShearViscosity]):
    def __init__(self, settings: ShearViscosity, source: Source) -> None:
        super().__init__(settings, source)
        self._pressures = Blocks(1, settings.blocks)
        self._rate = settings.shear_rate

    def _add_rows(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:
        if "shear_rate" in values and self._settings.shear_rate is None:
            rates = np.nan_to_num(values["shear_rate"])  # NaN in a stage without shear
            self._rate = float(rates[0]) if self._rate is None else self._rate
            if (changed := steps[~np.isclose(rates, self._rate, rtol=1e-6, atol=0)]).size:
                raise InputError(f"The shear rate changes at step {changed[0]}. Set first_step or last_step.")
        if "pressure_xy" in values:
            check_finite_rows("The pressure", steps, values["pressure_xy"])
            self._pressures.add(values["pressure_xy"][:, None])

    def result(self) -> Result:
        if not self._pressures.rows:
            return Result(ShearViscosity.title, ())
        if not self._rate:
            raise InputError(
                "The run is not sheared, or does not give its rate. Set shear_rate, or use 'viscosity'."
            )
        (stress,), (error,) = self._pressures.estimate(np.negative)
        means = {
            "viscosity": float(stress / self._rate),
            "shear_stress": float(stress),
            "shear_rate": self._rate,
        }
        columns = (
            Column("quantity", "Quantity", np.array(list(means))),
            Column("mean", "Mean", np.array(list(means.values()))),
            Column("error", "Error", np.array([error / abs(self._rate), error, 0])),
        )
        drifts = self._pressures.are_correlated(0)
        notes = ("The stress drifts, so the error is too small. Set first_step.",) if drifts else ()
        return Result(ShearViscosity.title, columns, summary=means, notes=notes, samples=self._pressures.rows)
