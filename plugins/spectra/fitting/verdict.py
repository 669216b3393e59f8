"""Whether a fit describes its data, and if not, what is likely to be wrong."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from femtolab.plugins.spectra.completeness import missing_share
from femtolab.plugins.spectra.measured import Measurement
from femtolab.plugins.spectra.quantities import AXIS_LABELS, HERTZ, is_wavelength, title_of, to_wavenumber
from femtolab.plugins.spectra.spectrum import Spectrum

#: A residual this many times the noise is no accident, given points enough.
_NOISES = 1.5
#: Of the signal. Less is what a Voigt profile and a good list's own errors leave.
_TOLERATED_SHARE = 0.05
#: In chi-squared, what a few free parameters may gain on noise alone.
_CHANCE_GAIN = 15
_LAGS = 1, 2, 4
_POINTS_COMPARED = 4096


@dataclass(frozen=True)
class Misfit:
    """Root mean squares."""

    residual: float
    noise: float
    signal: float  #: the data, less what the baseline alone could follow
    points: int

    @classmethod
    def of(cls, measured: np.ndarray, model: np.ndarray, baseline_terms: np.ndarray) -> "Misfit":
        residual = measured - model
        terms = baseline_terms if baseline_terms.size else np.ones((len(measured), 1))
        signal = measured - terms @ np.linalg.lstsq(terms, measured)[0]
        return cls(_rms(residual), _noise(residual, model), _rms(signal), len(measured))

    @property
    def is_significant(self) -> bool:
        return self.residual > self.noise * (_NOISES + 4 / math.sqrt(self.points))

    @property
    def share(self) -> float:
        """Of the signal, what neither the model nor the noise accounts for."""
        return math.sqrt(max(self.residual**2 - self.noise**2, 0)) / (self.signal or math.inf)

    @property
    def is_failure(self) -> bool:
        return self._is_blind or (self.is_significant and self.share > _TOLERATED_SHARE)

    @property
    def _is_blind(self) -> bool:
        """The lines gain nothing over the baseline. Sparse points can make any misfit look like noise."""
        return self.signal <= self.residual * math.sqrt(1 + _CHANCE_GAIN / self.points)

    @property
    def failure(self) -> str:
        how = "the baseline alone does as well" if self._is_blind else self._in_words
        return f"The fit does not describe the data: {how}."

    @property
    def warnings(self) -> tuple[str, ...]:
        if not (self.is_significant and self.share > 2e-3):
            return ()
        return (f"The fit is imperfect: {self._in_words}. The uncertainties leave that out.",)

    @property
    def _in_words(self) -> str:
        times = self.residual / max(self.noise, 1e-300)
        noise = f"{times:.3g} times the noise" if times < 1000 else "far above the noise"
        return f"its residual is {noise}, and {100 * self.share:.2g}% of the signal".replace("1e+02", "100")


def _rms(values: np.ndarray) -> float:
    scale = float(np.abs(values).max()) or 1.0
    return scale * float(np.sqrt(np.mean((values / scale) ** 2)))


def _noise(residual: np.ndarray, model: np.ndarray) -> float:
    """From second differences, whose median a misfit at the lines hardly moves.

    Smoothed noise needs a lag of several points. Noise may grow with the signal, hence the groups.
    """
    estimates = [0.0]
    for lag in (lag for lag in _LAGS if len(residual) > 2 * lag and (lag == 1 or len(residual) > 100 * lag)):
        bends = np.abs(residual[2 * lag :] - 2 * residual[lag:-lag] + residual[: -2 * lag])
        groups = np.array_split(bends[np.argsort(model[lag:-lag])], min(len(bends) // 200 + 1, 4))
        estimates.append(_rms(np.array([np.median(group) for group in groups])) / (0.6745 * math.sqrt(6)))
    return max(estimates)


def likely_causes(
    measurement: Measurement, varied: Sequence[str], start: Spectrum, fitted: Spectrum
) -> list[str]:
    """First those that the data point to. `start` is the spectrum at the starting values."""
    calculation, x, y = fitted.calculation, measurement.wavenumber, measurement.values
    found, possible = [], []

    is_dips = np.mean(y) < np.median(y) - 0.05 * np.std(y)
    if is_dips and measurement.quantity != "transmittance" and 0.5 < np.median(y) < 1.5:
        found.append(
            f"The values look like a transmittance, and were read as {title_of(measurement.quantity)}."
        )
    else:
        possible.append(f"The values are not {title_of(measurement.quantity)} (--quantity, --value-unit).")

    if "mole_fraction" in varied and sum(gas.mole_fraction for gas in calculation.gases) > 0.999:
        found.append(
            f"Even the pure gas is too weak: the path is longer than {calculation.path_length:g} cm "
            "(--path-length), or the pressure is higher."
        )

    for gas, lines in enumerate(fitted.lines):
        if missing_share(lines, calculation, gas, x[0], x[-1]):
            found.append(f"The list of {lines.molecule} lacks lines that matter at this temperature.")
        if not np.ptp(lines.wavenumber.searchsorted((x[0], x[-1]))):
            found.append(f"{lines.molecule} has no line from {x[0]:g} to {x[-1]:g} cm⁻¹ (--unit).")

    even = np.linspace(x[0], x[-1], min(len(x), _POINTS_COMPARED))
    data, curve = np.interp(even, x, y), start.through_slit(measurement.quantity)
    model = np.interp(even, start.wavenumber, curve)
    if is_wavelength(measurement.unit):
        is_air = measurement.unit.endswith("-air")
        offset = (to_wavenumber(1e7 / even, "nm-air") - even) * (-1 if is_air else 1)
        is_better = _likeness(data, np.interp(even + offset, start.wavenumber, curve)) > _likeness(
            data, model
        )
        other = measurement.unit.removesuffix("-air") if is_air else f"{measurement.unit}-air"
        cause = f"The wavelengths are in {'vacuum' if is_air else 'air'}, and were read as "
        cause += f"{AXIS_LABELS[measurement.unit]}{' in vacuum' * (not is_air)} (--unit {other})."
        (found if is_better else possible).append(cause)
    elif measurement.unit in HERTZ:
        possible.append("The frequencies are a detuning, and were read as absolute.")

    ratio = 1.0 if found else _feature_width(data) / _feature_width(model)  # other faults change it too
    slit = "the slit's width is wrong" if calculation.slit else "no slit is given (--slit)"
    pressure = f"{calculation.pressure:.3g} bar"
    widths = f"{slit}, or the pressure is not {pressure}" + " (--vary)" * ("pressure" not in varied)
    if not 0.75 < ratio < 1.33:
        found.append(
            f"The measured lines are {'wider' if ratio > 1 else 'narrower'} than calculated: {widths}."
        )
    else:
        possible.append(f"The lines' widths are off: {widths}.")

    if measurement.quantity == "radiance" and "scale" not in varied:
        possible.append("The radiance is not calibrated (--vary scale), or a source shines through the gas.")
    if not calculation.vibrational_temperature:
        possible.append("The gas is out of equilibrium (--vary vibrational-temperature).")
    possible.append("Another gas absorbs here, or the list lacks a band or an isotopologue.")
    possible.append(
        "The axis is off by more than a few line widths, or the baseline needs more terms (--baseline)."
    )
    possible.append("The starting values are too far off, or one that is held fixed is wrong.")
    return found + possible


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float((a / (_rms(a) or 1)) @ (b / (_rms(b) or 1)))


def _feature_width(values: np.ndarray) -> float:
    """In points: the lag at which the autocorrelation has halved. Lag 0, with the noise, is left out."""
    centred = values - values.mean()
    scaled = centred / (_rms(centred) or 1)
    correlation = np.correlate(scaled, scaled, "full")[len(values) :]
    return 1.0 + float(np.argmax(correlation < correlation[0] / 2))
