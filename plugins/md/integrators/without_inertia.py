"""The observables of integrators whose velocities are not thermal motion."""

import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.engine.piece import Columns, System


def at_temperature(system: System, found: Columns, temperature: NDArray[np.float64], freedom: int) -> Columns:
    """Replace what was taken from the velocities with the ideal gas's values. For pieces without inertia."""
    kinetic = freedom * system.units.boltzmann * temperature / 2
    per_volume = system.units.pressure / found["volume"]
    ideal = 2 * kinetic / system.dimensions * per_volume
    normal: Columns = {
        name: found[name] + ideal for name in ("pressure_xx", "pressure_yy", "pressure_zz") if name in found
    }
    pressure = found["virial"] * per_volume + ideal
    return {"temperature": temperature, "kinetic_energy": kinetic, "pressure": pressure, **normal}
