"""What the viewer shows: one system, with the frames that it can be asked for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.interactions.pair import PairPotential
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.rendering.legend import usual_caption
from femtolab.plugins.md.rendering.scale import Scale
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.plugins.md.viewmodel.history import only_minimises

if TYPE_CHECKING:
    from femtolab.plugins.md.trajectory import Trajectory

_UNFELT_SIZE = 0.6  # of the smallest other type
_REDUCED_UNITS = {"length": "σ", "time": "τ", "velocity": "σ/τ", "force": "ε/σ", "mass": "m", "energy": "ε"}


@dataclass(frozen=True, eq=False)
class ViewedSystem:
    first: Frame
    scale: Scale
    #: By quantity: length, time, velocity, force, mass, energy.
    units: Mapping[str, str] = field(default_factory=dict)
    trajectory: "Trajectory | None" = None
    settings: RunSettings | None = None  #: of a femtolab run

    @property
    def caption(self) -> str:
        has_no_time = self.settings is not None and only_minimises(self.settings)
        return usual_caption(self.first.time is not None and not has_no_time)

    def is_like(self, other: "ViewedSystem") -> bool:
        """Whether they may well be the same particles."""
        mine, theirs = self.first, other.first
        return (mine.positions.shape, mine.type_names) == (theirs.positions.shape, theirs.type_names)


def system_of_run(
    first: Frame, settings: RunSettings, trajectory: "Trajectory | None" = None
) -> ViewedSystem:
    """A run's system, from its first frame. Spheres are as wide as the pair potential's sigma, if any."""
    diameters = None
    with suppress(InputError, StopIteration):  # the run itself says what is wrong
        sized = next(p for p in settings.pair if isinstance(p, PairPotential) and hasattr(p, "sigma"))
        diameters = sized.matrix("sigma", first.type_names).diagonal()
        if hasattr(sized, "epsilon"):  # a sigma that nothing feels is no size, as of water's hydrogen
            is_felt = sized.matrix("epsilon", first.type_names).any(axis=1)
            unfelt = _UNFELT_SIZE * diameters[is_felt].min(initial=diameters.max())
            diameters = np.where(is_felt, diameters, unfelt)
    units = {name: settings.units.label(unit) for name, unit in _REDUCED_UNITS.items()}
    return ViewedSystem(first, Scale.of(first, diameters), units, trajectory, settings)
