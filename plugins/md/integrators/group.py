"""Thermostats that can be limited to some types and some axes."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from femtolab.compute import read_source
from femtolab.errors import InputError
from femtolab.plugins.md.actions.base import RuntimeAction
from femtolab.plugins.md.actions.momentum_reset import MomentumReset
from femtolab.plugins.md.axes import Axes, axis_mask
from femtolab.plugins.md.engine.piece import Columns, Piece, System
from femtolab.plugins.md.integrators.base import Thermostat
from femtolab.settings import setting


def _as_names(value: Any) -> Any:
    """One name needs no list, and a numbered type no quotes."""
    names = value if isinstance(value, list | tuple) else [value]
    return None if value is None else [str(name) if type(name) is int else name for name in names]


class GroupThermostat(Thermostat):
    """Velocity components outside the group follow Newton's equations."""

    types: Annotated[tuple[str, ...] | None, BeforeValidator(_as_names)] = setting(
        None, help="The types that the thermostat acts on; if empty, all", advanced=True
    )
    axes: Axes = setting(
        None, help="The velocity components that it acts on. Leave out the axis of a flow", advanced=True
    )

    def default_actions(self, system: System) -> list[RuntimeAction]:
        return [MomentumReset(axes=self.axes)] if system.conserves_momentum else []

    def _on_group(self, system: System, piece: Piece) -> Piece:
        """Give the piece `OWN(coupling)`, and as `FREEDOM` the degrees of freedom that it acts on."""
        configuration, chosen = system.configuration, self._chosen_types(system)
        axes = axis_mask(self.axes, system.dimensions)
        members = int(chosen[configuration.types].sum())
        if not members:
            raise InputError(
                f"The thermostat's group is empty: no particle is a {' or '.join(self.types or ())}."
            )
        everyone = members == len(configuration)
        conserving = piece.conserves_momentum and everyone
        pinned = conserving and system.conserves_momentum and members > 1
        freedom = int(axes.sum()) * (members - pinned)
        piece = replace(
            piece,
            source=read_source(__file__, "group.cl") + piece.source,
            values={**piece.values, "freedom": freedom, "boltzmann": system.units.boltzmann},
            defines={**piece.defines, "grouped": False},
        )
        if everyone and axes.sum() == system.dimensions:
            return piece
        observe_others = piece.observe

        def observe(sums: Columns) -> Columns:
            temperature = sums["group_twice_kinetic"] / (freedom * system.units.boltzmann)
            return {"group_temperature": temperature, **(observe_others(sums) if observe_others else {})}

        return replace(
            piece,
            defines={**piece.defines, "grouped": True},
            arrays={"couplings": np.outer(chosen, axes).astype(np.float64).ravel()},
            records=("group_twice_kinetic",),
            observe=observe,
            conserves_momentum=conserving,
        )

    def _chosen_types(self, system: System) -> NDArray[np.bool_]:
        configuration = system.configuration
        indices = [configuration.type_index(name) for name in self.types or configuration.type_names]
        return np.isin(np.arange(len(configuration.type_names)), indices)
