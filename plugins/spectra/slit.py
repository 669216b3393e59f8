"""Instrument functions, as weights on the spectrum's grid."""

import math

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.spectra.measured import read_measurement
from femtolab.plugins.spectra.settings import MeasuredSlit, Slit

MAX_WEIGHTS = 10_000_001
_GAUSSIAN_REACH = 3.0  # full widths, beyond which 2e-12 of the area lies


def slit_weights(slit: Slit, step: float) -> np.ndarray:
    """An odd number of weights that add up to one, centred on the middle one."""
    if isinstance(slit, MeasuredSlit):
        weights = _measured(slit, step)
    elif slit.shape == "gaussian":
        weights = np.exp(-4 * math.log(2) * (_offsets(_GAUSSIAN_REACH * slit.width, step) / slit.width) ** 2)
    else:
        weights = np.maximum(1 - np.abs(_offsets(slit.width, step)) / slit.width, 0)
    return weights / weights.sum()


def _offsets(reach: float, step: float) -> np.ndarray:
    if 2 * reach / step > MAX_WEIGHTS:
        raise InputError(f"The slit spans over {MAX_WEIGHTS:,} steps. Narrow it, or use a larger step.")
    half = math.ceil(reach / step)
    return step * np.arange(-half, half + 1)


def _measured(slit: MeasuredSlit, step: float) -> np.ndarray:
    response = read_measurement(slit.file, unit=slit.unit)
    x, y = response.wavenumber, np.maximum(response.values, 0)
    area = np.trapezoid(y, x)
    if not area > 0:
        raise InputError(f"The slit function in {slit.file.name} is nowhere positive.")
    x = x - np.trapezoid(x * y, x) / area
    weights = np.interp(_offsets(max(-x[0], x[-1]), step), x, y, left=0, right=0)
    return weights if weights.any() else np.ones(1)


def convolve(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Only the points that every weight covers."""
    from scipy import fft

    size = fft.next_fast_len(len(values), real=True)
    wrapped = fft.irfft(fft.rfft(values, size) * fft.rfft(weights, size), size)
    return np.maximum(wrapped[len(weights) - 1 : len(values)], 0)
