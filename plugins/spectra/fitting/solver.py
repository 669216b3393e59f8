"""Fitting a calculation to a measured spectrum, by Levenberg and Marquardt's method."""

import math
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from femtolab.arguments import checked
from femtolab.errors import InputError
from femtolab.jobs import Progress
from femtolab.plugins.spectra.absorbers import taken_for
from femtolab.plugins.spectra.fitting.model import Model
from femtolab.plugins.spectra.fitting.result import Fit
from femtolab.plugins.spectra.fitting.verdict import Misfit, likely_causes
from femtolab.plugins.spectra.measured import Measurement, measurement_for, within_range
from femtolab.plugins.spectra.measurement_settings import FitSettings
from femtolab.plugins.spectra.questions import OpenQuestion
from femtolab.plugins.spectra.settings import Calculation
from femtolab.plugins.spectra.synthesis import Synthesizer

MAX_ITERATIONS = 100
_LONGEST_STEP = 1.0


@checked
def fit_spectrum(
    start: Calculation,
    settings: FitSettings,
    synthesizer: Synthesizer | None = None,
    measurement: Measurement | None = None,
) -> Iterator[Fit | Progress]:
    """A job that fits a calculation to a measured spectrum. Its last result is the final `Fit`.

    A fit that does not describe the data is not `converged`, and its `problems` say why.

    Args:
        start: The gases, the slit and the starting values.
        settings: The measured file, and what is varied.
        synthesizer: One to reuse. None makes one on the default device.
        measurement: Data to use in place of `settings.file`.

    Example:
        >>> from femtolab.jobs import finish
        >>> from femtolab.plugins import spectra
        >>> hot = spectra.Calculation(temperature=1400, window=spectra.Window(start=2170, stop=2180))
        >>> spectrum = spectra.compute_spectrum(hot)
        >>> measured = spectra.Measurement(spectrum.wavenumber, spectrum.absorbance)
        >>> fit = finish(fit_spectrum(hot.replace(temperature=1200), spectra.FitSettings(), None, measured))
        >>> fit.converged, round(fit.estimates["temperature"].value, -1)
        (True, 1400.0)
    """
    synthesizer = synthesizer or Synthesizer()
    lists = yield from synthesizer.line_lists(start)
    if measurement is None:
        measurement = measurement_for(settings, [lines.wavenumber for lines in lists])
    iteration = 0.0
    for result in _iterate(Model(synthesizer, start, settings, within_range(measurement, settings), lists)):
        iteration = result.progress.done if isinstance(result, Fit) else iteration
        yield result if isinstance(result, Fit) else Progress(iteration, None, "iterations")


def _iterate(model: Model) -> Iterator[Any]:
    measurement, damping = model.measurement, 1e-2
    first = yield from model.resolve(model.initial)
    model.prepare(first)
    vector = np.clip(model.initial, model.low, model.high)
    for iteration in range(1, MAX_ITERATIONS + 1):
        spectrum = yield from model.resolve(vector)
        curve = model.curve(vector, spectrum)
        residual = (measurement.values - curve) / model.norm
        jacobian = yield from model.jacobian(vector, spectrum)
        cost, gradient = residual @ residual, jacobian.T @ residual
        variance = cost / (len(residual) - len(vector))
        deviations, correlations = _spread(jacobian)
        deviations *= math.sqrt(variance or 1e-300)
        held = ((vector <= model.low) & (gradient < 0)) | ((vector >= model.high) & (gradient > 0))
        normal, gradient = (jacobian.T @ jacobian) * np.outer(~held, ~held), gradient * ~held

        better, gain = None, 0.0
        while better is None and damping < 1e6:
            damped = normal + np.diag(damping * np.diag(normal) + 1e-30)
            trial = _moved(model, vector, damped, gradient)
            missed, expected = (yield from _residual(model, trial)), residual - jacobian @ (trial - vector)
            gain, promised = cost - _cost(missed), cost - _cost(expected)
            if math.isfinite(gain) and gain < 0.75 * promised and promised > variance:
                # The valley curves, as that of a temperature and an amount does. A second step on the same
                # derivatives leads back into it, for far less than new ones cost.
                bent = _moved(model, trial, damped, jacobian.T @ (missed - expected) * ~held)
                if (further := cost - _cost((yield from _residual(model, bent)))) > gain:
                    trial, gain = bent, further
            if gain > 0:
                better, damping = trial, max(damping / 10, 1e-9)
            else:
                damping *= 10
        # A gain of a thousandth in chi-squared is a step of 3% of the uncertainty.
        is_settled = better is None or (gain < 1e-3 * variance and damping < 1e-2)
        warnings = measurement.warnings + spectrum.warnings + _doubts(model.names, held, deviations)
        problems: tuple[str, ...] = ()
        if is_settled or iteration == MAX_ITERATIONS:
            misfit = Misfit.of(measurement.values, curve, model.baseline_terms)
            if misfit.is_failure or not is_settled:
                how = (
                    misfit.failure
                    if misfit.is_failure
                    else f"The fit has not settled in {iteration} iterations."
                )
                problems = (how, *likely_causes(measurement, model.names, first, spectrum))
                warnings += (how,)
            else:
                warnings += misfit.warnings
        yield Fit(
            Progress(iteration, None, "iterations"),
            model.calculation(vector),
            model.estimates(vector, deviations),
            measurement,
            curve,
            bool(is_settled) and not problems,
            warnings,
            problems,
            model.fixed(),
            model.fixed(only_defaults=True) | taken_for(spectrum.amounts) | dict(measurement.taken),
            (*spectrum.files, *filter(None, [measurement.file])),
            correlations,
            model.start,
            model.settings,
        )
        if is_settled or better is None:
            return
        vector = better


def _moved(model: Model, vector: np.ndarray, normal: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """A parameter that the data hardly see asks for a huge step. Only its own is cut, so the rest go on."""
    step, is_free = np.zeros(len(vector)), np.ones(len(vector), bool)
    while True:
        rest = gradient - normal @ (step * ~is_free)
        step[is_free] = np.linalg.solve(normal[np.ix_(is_free, is_free)], rest[is_free])
        lengths = np.abs(step[: len(model.parameters)])
        if not lengths.max(initial=0) > _LONGEST_STEP:
            return np.clip(vector + step, model.low, model.high)
        worst = lengths.argmax()
        step[worst], is_free[worst] = math.copysign(_LONGEST_STEP, step[worst]), False


def _residual(model: Model, vector: np.ndarray) -> Generator[Progress, None, np.ndarray]:
    try:
        (spectrum,) = yield from model.spectra([vector])
        return (model.measurement.values - model.curve(vector, spectrum)) / model.norm
    except OpenQuestion:  # it would be a wall that the fit stops at
        raise
    except InputError:  # the step went where no spectrum can be computed, so a shorter one is tried
        return np.full(len(model.measurement.values), math.inf)


def _cost(residual: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        return float(residual @ residual)


def _spread(jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard deviations for unit noise, infinite for what the data do not determine; and correlations."""
    norms = np.linalg.norm(jacobian, axis=0)
    _, singular, directions = np.linalg.svd(jacobian / np.where(norms > 0, norms, 1), full_matrices=False)
    roots = directions.T / np.maximum(singular, 1e-15)
    spread = np.linalg.norm(roots, axis=1)
    # Beyond 1e4 the columns differ by no more than the error of their own differences.
    deviations = np.divide(
        spread, norms, np.full(len(norms), math.inf), where=(norms > 1e-300) & (spread < 1e4)
    )
    return deviations, (roots @ roots.T / np.outer(spread, spread)).clip(-1, 1)


def _doubts(names: list[str], held: np.ndarray, deviations: np.ndarray) -> tuple[str, ...]:
    doubts = []
    for name, at_limit, deviation in zip(names, held, deviations, strict=True):
        if at_limit:
            doubts.append(f"The {name.replace('_', ' ')} has run into its limit.")
        elif deviation > 1:
            doubts.append(f"The data do not determine the {name.replace('_', ' ')}.")
    return tuple(doubts)
