"""Systems of units. The engine computes in energy, length and time; masses and temperatures are converted."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Units:
    name: str
    boltzmann: float  #: energy per unit of temperature
    mass: float  #: a unit of mass, in energy x time^2 / length^2
    pressure: float  #: units of pressure in one energy / volume
    labels: Mapping[str, str]  #: by the reduced unit that settings are annotated with

    def label(self, reduced: str) -> str:
        """This system's name for a unit such as "σ", "τ" or "ε/k"."""
        return self.labels.get(reduced, reduced)


REDUCED = Units("reduced", 1.0, 1.0, 1.0, {})

_ELECTRONVOLT = 1.602176634e-19  # J
_DALTON = 1.66053906660e-27  # kg
METAL = Units(
    "metal",
    boltzmann=1.380649e-23 / _ELECTRONVOLT,
    mass=_DALTON * 1e4 / _ELECTRONVOLT,
    pressure=_ELECTRONVOLT * 1e25,
    labels={
        "σ": "Å",
        "1/σ": "1/Å",
        "σ³": "Å³",
        "σ⁻³": "Å⁻³",
        "σ/τ": "Å/ps",
        "σ²/τ": "Å²/ps",
        "σ²/ετ": "Å²/eV ps",
        "σ/τ²": "Å/ps²",
        "τ": "ps",
        "1/τ": "1/ps",
        "ε": "eV",
        "ε/σ": "eV/Å",
        "ε/σ²": "eV/Å²",
        "ε/σ³": "bar",
        "ε/k": "K",
        "m": "u",
    },
)

UNITS = {units.name: units for units in (REDUCED, METAL)}

#: The reduced unit of each observable that has one.
OBSERVABLE_UNITS = {
    "potential_energy": "ε",
    "kinetic_energy": "ε",
    "virial": "ε",
    "temperature": "ε/k",
    "pressure": "ε/σ³",
    "volume": "σ³",
    **{f"pressure_{axes}": "ε/σ³" for axes in ("xx", "yy", "zz", "xy", "xz", "yz")},
    "group_temperature": "ε/k",
    "configurational_temperature": "ε/k",
    "shear_rate": "1/τ",
    "rms_force": "ε/σ",
    "laplacian": "ε/σ²",
}
