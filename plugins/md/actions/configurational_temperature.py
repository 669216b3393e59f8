"""The temperature that the positions alone show."""

from typing import Literal

import numpy as np

from femtolab.compute import read_source
from femtolab.errors import InputError
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.engine.piece import Columns, Piece, System
from femtolab.settings import Settings


class ConfigurationalTemperature(Settings, RuntimeAction, title="Configurational temperature"):
    """Records the sum of squared forces, the Laplacian of the energy, and their ratio, which is kT."""

    kind: Literal["configurational_temperature"] = "configurational_temperature"

    def piece(self, system: System) -> Piece:
        if lacking := [piece.name for piece in system.pieces if not piece.gives_laplacian]:
            raise InputError(
                "The configurational temperature needs the second derivatives of every interaction, "
                f"and has none for: {', '.join(lacking)}."
            )

        def observe(sums: Columns) -> Columns:
            squares, laplacian = sums["force_squared"], sums["laplacian"]
            with np.errstate(divide="ignore", invalid="ignore"):
                temperature = squares / (system.units.boltzmann * laplacian)
            return {
                "configurational_temperature": temperature,
                "force_squared": squares,
                "laplacian": laplacian,
            }

        return Piece(
            self.kind,
            read_source(__file__, "configurational_temperature.cl"),
            records=("force_squared", "laplacian"),
            observe=observe,
            needs_laplacian=True,
        )
