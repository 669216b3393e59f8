"""The pressure tensor, which is minus the stress."""

from typing import Literal

from femtolab.compute import read_source
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.engine.piece import Columns, Piece, System
from femtolab.settings import Settings

_COMPONENTS = ("xx", "yy", "zz", "xy", "xz", "yz")


class StressTensor(Settings, RuntimeAction, title="Stress tensor"):
    """Records pressure_xx, pressure_xy and the rest: (sum of m v_a v_b + r_a f_b) / V, with the tails."""

    kind: Literal["stress"] = "stress"

    def piece(self, system: System) -> Piece:
        components = [axes for axes in _COMPONENTS if system.dimensions == 3 or "z" not in axes]

        def observe(sums: Columns) -> Columns:
            tail, per_volume = system.tail_virial / sums["volume"], system.units.pressure / sums["volume"]
            return {
                f"pressure_{a}{b}": (sums[f"flux_{a}{b}"] + tail * (a == b)) * per_volume
                for a, b in map(tuple, components)
            }

        return Piece(
            self.kind,
            read_source(__file__, "stress.cl"),
            defines={"kinetic": all(piece.has_inertia for piece in system.pieces)},
            records=tuple(f"flux_{axes}" for axes in components),
            observe=observe,
            needs_stress=True,
        )
