"""The Nosé-Hoover thermostat."""

from typing import Literal

from femtolab.compute import read_source
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.integrators.base import Thermostat
from femtolab.settings import setting


class NVT(Thermostat, title="NVT (Nosé-Hoover)"):
    """A friction xi on all velocities, with d xi / dt = (T(t) / temperature - 1) / tau^2."""

    kind: Literal["nvt"] = "nvt"
    tau: float = setting(
        0.2, label="Relaxation", help="The thermostat's response time", unit="τ", gt=0, advanced=True
    )

    def piece(self, system: System) -> Piece:
        freedom = system.degrees_of_freedom * system.units.boltzmann
        return Piece(
            self.kind,
            read_source(__file__, "nose_hoover.cl"),
            values={"dt": self.dt, "temperature": self.temperature, "tau": self.tau, "freedom": freedom},
            state={"friction": 0.0, "half_step_gain": 0.0},
            move_sums=("twice_kinetic",),
        )
