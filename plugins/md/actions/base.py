"""The base of all runtime actions."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from femtolab.plugins.md.engine.piece import Piece, System
    from femtolab.plugins.md.simulation import Simulation


class RuntimeAction:
    """Override `after_block` to act from Python, `piece` to act inside the step kernel, or both."""

    def piece(self, system: System) -> Piece | None:
        return None

    def after_block(self, simulation: Simulation) -> None:
        """Called at the end of each timeblock. It may change the configuration and the integrator."""
