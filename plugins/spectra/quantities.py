"""The quantities and axes of a spectrum, with their units."""

import numpy as np
from numpy.typing import ArrayLike

from femtolab.plugins.spectra.settings import AxisUnit, Quantity

UNITS: dict[Quantity, str] = {
    "absorbance": "",
    "transmittance": "",
    "absorption_coefficient": "cm⁻¹",
    "cross_section": "cm²/molecule",
    "emissivity": "",
    "radiance": "W/(cm² sr cm⁻¹)",
}
AXIS_LABELS: dict[AxisUnit, str] = {
    "cm-1": "Wavenumber (cm⁻¹)",
    "nm": "Wavelength (nm)",
    "um": "Wavelength (µm)",
}


def label_of(quantity: Quantity) -> str:
    name = quantity.replace("cross_", "cross-").replace("_", " ").capitalize()
    return f"{name} ({UNITS[quantity]})" if UNITS[quantity] else name


def convert_axis(values: ArrayLike, unit: AxisUnit) -> np.ndarray:
    """Wavenumbers to vacuum wavelengths in this unit, or back."""
    if unit == "cm-1":
        return np.asarray(values)
    return {"nm": 1e7, "um": 1e4}[unit] / np.maximum(values, 1e-9)
