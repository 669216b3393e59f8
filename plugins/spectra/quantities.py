"""The quantities and axes of a spectrum, with their units."""

import re
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from femtolab.errors import InputError, suggestion
from femtolab.plugins.spectra.constants import LIGHT_SPEED

Quantity = Literal[
    "absorbance",
    "decadic_absorbance",
    "transmittance",
    "absorption_coefficient",
    "cross_section",
    "emissivity",
    "radiance",
]
AxisUnit = Literal[
    "cm-1", "nm", "um", "angstrom", "nm-air", "um-air", "angstrom-air", "THz", "GHz", "MHz", "kHz", "Hz"
]
UNITS: dict[Quantity, str] = {
    "absorbance": "",
    "decadic_absorbance": "",
    "transmittance": "",
    "absorption_coefficient": "cm⁻¹",
    "cross_section": "cm²/molecule",
    "emissivity": "",
    "radiance": "W/(cm² sr cm⁻¹)",
}
PER_NM_UNIT = "W/(cm² sr nm)"
PER_NM_LABEL = f"Radiance ({PER_NM_UNIT})"
HERTZ: dict[AxisUnit, float] = {"THz": 1e12, "GHz": 1e9, "MHz": 1e6, "kHz": 1e3, "Hz": 1.0}
AXIS_LABELS: dict[AxisUnit, str] = {
    "cm-1": "Wavenumber (cm⁻¹)",
    "nm": "Wavelength (nm)",
    "um": "Wavelength (µm)",
    "angstrom": "Wavelength (Å)",
    "nm-air": "Wavelength in air (nm)",
    "um-air": "Wavelength in air (µm)",
    "angstrom-air": "Wavelength in air (Å)",
    **{unit: f"Frequency ({unit})" for unit in HERTZ},
}
_PER_CENTIMETRE = {"nm": 1e7, "um": 1e4, "angstrom": 1e8}
_DEFINITIONS = {"absorbance": "-ln T", "decadic_absorbance": "-log10 T"}
#: In cm⁻¹. Air is opaque beyond 200 nm, and its formula has poles there.
LAST_IN_AIR = 5e4


def name_of(quantity: Quantity) -> str:
    return quantity.replace("cross_", "cross-").replace("_", " ")


def label_of(quantity: Quantity) -> str:
    """With the unit, or with the logarithm that an absorbance takes."""
    name, remark = name_of(quantity).capitalize(), _DEFINITIONS.get(quantity) or UNITS[quantity]
    return f"{name} ({remark})" if remark else name


def title_of(quantity: Quantity) -> str:
    """Without the unit, which a measured file need not share."""
    return label_of(quantity).replace(f" ({UNITS[quantity]})", "")


def unit_symbol(unit: AxisUnit) -> str:
    """As it follows a number: "µm in air"."""
    return AXIS_LABELS[unit].partition("(")[2].rstrip(")") + " in air" * unit.endswith("-air")


def is_wavelength(unit: AxisUnit) -> bool:
    """Any other axis is in proportion to the wavenumber."""
    return unit != "cm-1" and unit not in HERTZ


def per_nm(wavenumber: np.ndarray, radiance: np.ndarray) -> np.ndarray:
    """From per cm⁻¹. The nanometres are those in vacuum."""
    return radiance * (wavenumber**2 / _PER_CENTIMETRE["nm"])


def from_wavenumber(wavenumber: ArrayLike, unit: AxisUnit) -> np.ndarray:
    if unit == "cm-1":
        return np.asarray(wavenumber)
    if unit in HERTZ:
        return np.multiply(wavenumber, LIGHT_SPEED / HERTZ[unit])
    name = unit.removesuffix("-air")
    wavelength = in_vacuum = 1 / np.maximum(wavenumber, 1e-9)
    for _ in range(3 * (name != unit)):  # each round gains four digits
        wavelength = in_vacuum / _index_of_air(1 / wavelength)
    return _PER_CENTIMETRE[name] * wavelength


def to_wavenumber(position: ArrayLike, unit: AxisUnit) -> np.ndarray:
    if unit == "cm-1":
        return np.asarray(position)
    if unit in HERTZ:
        return np.divide(position, LIGHT_SPEED / HERTZ[unit])
    waves = _PER_CENTIMETRE[unit.removesuffix("-air")] / np.maximum(position, 1e-9)
    return waves / _index_of_air(waves) if unit.endswith("-air") else waves


def _index_of_air(waves: ArrayLike) -> np.ndarray:
    """Of standard dry air, by Ciddor's formula, for this many waves to a centimetre of it."""
    squared = (np.minimum(waves, LAST_IN_AIR) / 1e4) ** 2
    return 1 + 1e-8 * (5792105 / (238.0185 - squared) + 167917 / (57.362 - squared))


def quantity_spelled(text: Any) -> Any:
    """From "Decadic-absorbance" and the like."""
    return re.sub(r"[- ]", "_", text.strip().lower()) if isinstance(text, str) else text


def axis_unit_spelled(text: Any) -> Any:
    """From "µm", "Å", "1/cm", "ghz", "nm in air" and the like."""
    if not isinstance(text, str):
        return text
    name, in_air = re.subn(r"[-_ (]*(in )?air[-_ )]*", "", text.strip().lower())
    name = re.sub(r"^(å|å|a|[aå]ngstr[oö]ms?)$", "angstrom", re.sub("[µμ]", "u", name))
    name = next((unit for unit in HERTZ if unit.lower() == name), name)
    return re.sub(r"^(1/cm|cm\^-1|cm⁻¹)$", "cm-1", name) + "-air" * in_air


def axis_unit_given(text: str | None) -> AxisUnit | None:
    """A script's argument, checked."""
    if (unit := axis_unit_spelled(text)) is not None and unit not in AXIS_LABELS:
        raise InputError(f"There is no unit '{text}'. {suggestion(unit, AXIS_LABELS)}")
    return unit
