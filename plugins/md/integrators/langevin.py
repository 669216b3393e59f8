"""The Langevin thermostat."""

import math
from typing import Literal

from femtolab.compute import read_source
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.integrators.base import Thermostat
from femtolab.settings import setting


class Langevin(Thermostat, title="Langevin"):
    """m dv/dt = f - friction m v + noise, with the noise that gives the temperature."""

    kind: Literal["langevin"] = "langevin"
    friction: float = setting(1.0, help="The rate at which a velocity is forgotten", unit="1/τ", gt=0)

    def piece(self, system: System) -> Piece:
        decay = self.friction * self.dt
        values = {"loss": -math.expm1(-decay), "noise": -math.expm1(-2 * decay) * system.units.boltzmann}
        return Piece(
            self.kind,
            read_source(__file__, "langevin.cl"),
            values={"dt": self.dt, "temperature": self.temperature, **values},
            conserves_momentum=False,
            uses_random=True,
        )
