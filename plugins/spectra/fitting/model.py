"""The curve that a fit compares with the data, as a function of one vector."""

import math
from collections.abc import Generator, Sequence

import numpy as np

from femtolab.errors import InputError
from femtolab.jobs import Progress
from femtolab.plugins.spectra.fitting.parameters import Parameter, Place, chosen_parameters, with_values
from femtolab.plugins.spectra.fitting.result import Estimate
from femtolab.plugins.spectra.lines.line_list import LineList
from femtolab.plugins.spectra.measured import Measurement
from femtolab.plugins.spectra.measurement_settings import FitSettings
from femtolab.plugins.spectra.quantities import HERTZ, from_wavenumber, is_wavelength
from femtolab.plugins.spectra.sampling import good_step
from femtolab.plugins.spectra.settings import MAX_POINTS, USUAL_STEP, Calculation, Window
from femtolab.plugins.spectra.slit import check_slit_unit
from femtolab.plugins.spectra.spectrum import Spectrum, temperature_range
from femtolab.plugins.spectra.synthesis import Synthesizer
from femtolab.plugins.spectra.taken import conditions_in_words

_BASELINE_TERMS = {"none": 0, "constant": 1, "linear": 2, "quadratic": 3, "cubic": 4}
#: Of an entry of the vector. Smaller steps would differentiate the rounding of float32.
_DIFFERENCE = 3e-3
#: The shift stays within this share of the measured range.
_LARGEST_SHIFT = 0.05
_SHIFTS_TRIED = 201
#: Below this optical depth, a spectrum's shape says next to nothing of the amount of gas.
_THIN = 0.05


class Model:
    """The vector holds the calculation's parameters, the shift, ln of the scale, and the baseline.

    Each entry is in a unit in which one is a large change.
    """

    def __init__(
        self,
        synthesizer: Synthesizer,
        start: Calculation,
        settings: FitSettings,
        measurement: Measurement,
        lists: Sequence[LineList],
    ) -> None:
        is_frequency, has_window = measurement.unit in HERTZ, bool(start.window.model_fields_set)
        check_slit_unit(
            start.slit, measurement.unit if is_frequency and not has_window else start.window.unit
        )
        if is_frequency and not start.absorbers:
            _refuse_detuning(measurement, lists)
        self._synthesizer, self.start, self.settings, self.measurement = (
            synthesizer,
            start,
            settings,
            measurement,
        )
        x, self._is_product = measurement.wavenumber, measurement.quantity == "transmittance"
        self._base, self.parameters, of_data = chosen_parameters(
            start, settings, lists, not measurement.is_calibrated
        )
        terms = _BASELINE_TERMS[settings.baseline]
        self.baseline_terms = np.vander(2 * (x - x[0]) / (x[-1] - x[0]) - 1, terms, increasing=True)
        if (
            measurement.quantity == "radiance"
            and is_wavelength(measurement.unit)
            and not measurement.is_export
        ):
            self.baseline_terms *= (x.mean() / x[:, None]) ** 2  # a dark signal is flat per wavelength
        self.names = [parameter.name for parameter in self.parameters]
        self.names += [name for name in ("shift", "scale") if name in of_data]
        self._baseline = slice(len(self.names), None)
        self.names += [f"baseline_{n}" for n in range(terms)]
        self._refuse_hopeless(of_data)
        #: The data's size, in which residuals and the baseline are counted.
        self.norm = 1.0 if self._is_product else float(np.abs(measurement.values).max()) or 1.0
        self.initial = np.zeros(len(self.names))
        self.initial[: len(self.parameters)] = [_coded(p, p.start) for p in self.parameters]
        self.low, self.high = np.full((2, len(self.names)), [[-math.inf], [math.inf]])
        self._step = min(start.window.wavenumber_step or USUAL_STEP, (x[-1] - x[0]) / 16)
        self._reach = self._shift_unit = _LARGEST_SHIFT * (x[-1] - x[0])

    def _refuse_hopeless(self, of_data: set[str]) -> None:
        measurement = self.measurement
        if not self.names:
            raise InputError("Nothing is chosen to be fitted.")
        if len(measurement.values) <= len(self.names):
            raise InputError(
                f"{len(measurement.values)} points cannot determine {len(self.names)} parameters."
            )
        if "scale" in of_data and self._is_product and self.baseline_terms.size:
            raise InputError("The baseline of a transmittance is a scale already. Do not vary both.")
        if not measurement.is_calibrated and "scale" not in of_data:
            raise InputError(f"{measurement.name} is in arbitrary units, so its scale cannot be fixed.")

    def calculation(self, vector: np.ndarray) -> Calculation:
        # Seven digits are all that the kernels use, and they read better in a form or a file.
        values: dict[Place, float] = {
            p.place: min(max(float(f"{_decoded(p, entry):.7g}"), p.low), p.high)
            for p, entry in zip(self.parameters, vector, strict=False)
        }
        gases = self._base.gases
        _within_one(values, {("gases", n, "mole_fraction"): gas.mole_fraction for n, gas in enumerate(gases)})
        for n, gas in enumerate(gases):
            _within_one(
                values, {("gases", n, "abundances", k): x for k, x in enumerate(gas.abundances or ())}
            )
        return with_values(self._base, values)

    def spectra(self, vectors: Sequence[np.ndarray]) -> Generator[Progress, None, list[Spectrum]]:
        x, room = self.measurement.wavenumber, self._reach + 4 * self._step
        window = Window.from_dict({"start": max(x[0] - room, 0), "stop": x[-1] + room, "step": self._step})
        accuracy = "exact" if self.start.accuracy == "exact" else "high"
        calculations = [self.calculation(each).replace(window=window, accuracy=accuracy) for each in vectors]
        return self._synthesizer.many_steps(calculations, true_wings=False, wanted=(x[0], x[-1]))

    def resolve(self, vector: np.ndarray) -> Generator[Progress, None, Spectrum]:
        """The spectrum, on a step that is first made fine enough to interpolate."""
        (spectrum,) = yield from self.spectra([vector])
        if spectrum.narrowest_line < 4 * self._step:
            finest = 4 * np.ptp(self.measurement.wavenumber) / MAX_POINTS
            self._step = min(self._step, max(good_step(max(spectrum.narrowest_line, 1e-8) / 3), finest))
            (spectrum,) = yield from self.spectra([vector])
        return spectrum

    def prepare(self, spectrum: Spectrum) -> None:
        """Set the limits, and start from the shift and the scale at which the lines match best."""
        coldest, hottest = temperature_range(spectrum)
        for index, p in enumerate(self.parameters):
            is_kinetic = p.place[-1] == "temperature" and p.place[0] != "source"
            low, high = (coldest * (1 + 1e-6), hottest * (1 - 1e-6)) if is_kinetic else (p.low, p.high)
            self.low[index], self.high[index] = _coded(p, low), _coded(p, high)
        if "shift" in self.names:
            self._find_shift(spectrum)
        if "scale" in self.names:
            self._find_scale(spectrum)

    def _find_shift(self, spectrum: Spectrum) -> None:
        index, slit = self.names.index("shift"), spectrum.sampling.slit
        self._shift_unit = min(max(2 * spectrum.narrowest_line, slit.width if slit else 0), self._reach)
        self.high[index] = self._reach / self._shift_unit
        self.low[index] = -self.high[index]
        # Not further than a few line widths: a band's lines are alike, and the wrong one could match.
        shifts = np.linspace(-1, 1, _SHIFTS_TRIED) * min(self.high[index], 10)
        shifts = shifts[np.argsort(np.abs(shifts), kind="stable")]
        thinned = slice(None, None, len(self.measurement.values) // 20_000 + 1)
        x, y = self.measurement.wavenumber[thinned], self.measurement.values[thinned]
        values = self._as_measured(spectrum)
        overlaps = [
            np.interp(x + s * self._shift_unit, spectrum.wavenumber, values) @ (y - y.mean()) for s in shifts
        ]
        self.initial[index] = shifts[np.argmax(overlaps)]

    def _find_scale(self, spectrum: Spectrum) -> None:
        amounts = [p for p in self.parameters if p.family in ("mole_fraction", "absorber_fraction")]
        gases = len(self.start.gases) + len(self.start.absorbers)
        has_amount = len(amounts) >= gases or "path_length" in self.names
        depth = np.abs(spectrum.absorption_coefficient).max() * self.start.path_length
        is_linear = self.measurement.quantity not in ("radiance", "emissivity", "transmittance")
        if has_amount and not self.start.source and (depth < _THIN or (is_linear and not self.start.slit)):
            raise InputError(
                "In this spectrum the scale cannot be told from the amount of gas. Vary either the scale, or "
                "the mole fraction or the path length."
            )
        signal, data = np.std(self.curve(self.initial, spectrum)), np.std(self.measurement.values)
        self.initial[self.names.index("scale")] = math.log(data / signal) if signal > 0 < data else 0.0

    def _as_measured(self, spectrum: Spectrum) -> np.ndarray:
        quantity = self.measurement.quantity
        return getattr(spectrum, quantity) if self.measurement.is_export else spectrum.through_slit(quantity)

    def curve(self, vector: np.ndarray, spectrum: Spectrum) -> np.ndarray:
        from scipy.ndimage import map_coordinates

        entries, points = dict(zip(self.names, vector.tolist(), strict=True)), spectrum.sampling.points
        shifted = self.measurement.wavenumber + entries.get("shift", 0.0) * self._shift_unit
        values = map_coordinates(
            self._as_measured(spectrum), [(shifted - points.start) / points.step], mode="nearest"
        )
        values *= math.exp(min(entries.get("scale", 0.0), 700))
        baseline = self.baseline_terms @ vector[self._baseline]
        return values * (1 + baseline) if self._is_product else values + baseline * self.norm

    def jacobian(self, vector: np.ndarray, spectrum: Spectrum) -> Generator[Progress, None, np.ndarray]:
        nudges = _DIFFERENCE * np.eye(len(vector))
        ends = [np.clip(vector + sign * nudge, self.low, self.high) for nudge in nudges for sign in (1, -1)]
        spectra = (yield from self.spectra(ends[: 2 * len(self.parameters)])) if self.parameters else []
        curves = []
        for end in ends:
            curves.append(self.curve(end, spectra.pop(0) if spectra else spectrum))
            yield Progress(0)
        distances = np.diag(np.subtract(ends[::2], ends[1::2]))
        return np.subtract(curves[::2], curves[1::2]).T / distances / self.norm

    def fixed(self, only_defaults: bool = False) -> dict[str, str]:
        held = conditions_in_words(self.start, only_defaults)
        if not only_defaults:
            held |= {} if "shift" in self.names else {"shift": "0 cm⁻¹"}
            held |= {"baseline": "none"} if self.settings.baseline == "none" else {}
        varied = {*self.names, *(name for p in self.parameters for name in p.also_known_as)}
        return {name: words for name, words in held.items() if name not in varied}

    def estimates(self, vector: np.ndarray, deviations: np.ndarray) -> dict[str, Estimate]:
        estimates, parameters = {}, {p.name: p for p in self.parameters}
        for name, entry, deviation in zip(self.names, vector.tolist(), deviations.tolist(), strict=True):
            if p := parameters.get(name):
                value = _decoded(p, entry)
                estimates[name] = Estimate(value, (p.size or value) * deviation, p.unit)
            elif name == "scale":
                estimates[name] = Estimate(math.exp(entry), math.exp(entry) * deviation)
            else:
                factor, unit = (self._shift_unit, "cm⁻¹") if name == "shift" else (self.norm, "")
                estimates[name] = Estimate(float(factor * entry), float(factor * deviation), unit)
        return estimates


def _refuse_detuning(measurement: Measurement, lists: Sequence[LineList]) -> None:
    """A scan of 5 to 35 GHz may be a microwave spectrum. Only the lines can tell that it is none."""
    ends, unit = measurement.wavenumber[[0, -1]], measurement.unit
    if (first := min(lines.wavenumber[0] for lines in lists)) > 2 * ends[1]:
        low, high, line = from_wavenumber([*ends, first], unit)
        raise InputError(
            f"{measurement.name} runs from {low:g} to {high:g} {unit}, and the first line is at {line:g}. "
            "If the positions are a detuning, add the frequency of its centre to each. "
            "If not, check their unit (--unit) and the line list."
        )


def _coded(parameter: Parameter, value: float) -> float:
    return value / parameter.size if parameter.size else math.log(value)


def _decoded(parameter: Parameter, entry: float) -> float:
    return entry * parameter.size if parameter.size else math.exp(entry)


def _within_one(values: dict[Place, float], shares: dict[Place, float]) -> None:
    """If varying one of the shares takes their sum over one, all give way in proportion."""
    total = sum(values.get(place, share) for place, share in shares.items())
    if total > 1 and values.keys() & shares.keys():
        values |= {place: values.get(place, share) / total for place, share in shares.items()}
