"""The Nosé-Hoover thermostat."""

from typing import Literal, Self

from pydantic import model_validator

from femtolab.compute import read_source
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.integrators.base import Thermostat, require_steps
from femtolab.plugins.md.integrators.group import GroupThermostat
from femtolab.plugins.md.schedules import ahead
from femtolab.settings import setting


class NoseHooverFriction(Thermostat):
    tau: float = setting(
        0.2, label="Relaxation", help="The thermostat's response time", unit="τ", gt=0, advanced=True
    )

    @model_validator(mode="after")
    def _check_tau(self) -> Self:
        require_steps("tau", self.tau, 2, self.dt)
        return self


class NoseHoover(NoseHooverFriction, GroupThermostat):
    def _thermostat(self, motion_file: str) -> Piece:
        return Piece(
            self.kind,
            read_source(__file__, "growth.cl", "nose_hoover.cl", motion_file),
            values={"dt": self.dt, "temperature": ahead(self.temperature, 0.5), "tau": self.tau},
            state={"friction": 0.0, "half_step_gain": 0.0},
            move_sums=("twice_kinetic",),
        )


class NVT(NoseHoover, title="NVT (Nosé-Hoover)"):
    """A friction xi on the velocities, with d xi / dt = (T(t) / temperature - 1) / tau^2."""

    kind: Literal["nvt"] = "nvt"

    def piece(self, system: System) -> Piece:
        return self._on_group(system, self._thermostat("nvt.cl"))
