"""Constant energy."""

from typing import Literal

from femtolab.compute import read_source
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.integrators.base import Integrator


class NVE(Integrator, title="NVE (constant energy)"):
    """Newton's equations, by velocity Verlet."""

    kind: Literal["nve"] = "nve"

    def piece(self, system: System) -> Piece:
        return Piece(self.kind, read_source(__file__, "nve.cl"), values={"dt": self.dt})
