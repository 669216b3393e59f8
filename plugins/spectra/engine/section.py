"""The cross-section of one gas in one state: what is asked for, and what the device gave."""

from typing import NamedTuple

import numpy as np

from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.engine.faint import Patch
from femtolab.plugins.spectra.engine.layout import Grid


class Request(NamedTuple):
    conditions: Conditions
    grid: Grid
    accuracy: str
    wing_cut: float | None
    padding: int = 0  #: the points at each end of the grid that lie outside the window

    @property
    def needs_tree(self) -> bool:
        """Whether the matrix cannot give the shape of its lines."""
        shape = self.conditions.shape
        return shape is not None and not (shape.is_alike_for_all_lines and self.wing_cut is None)


class CrossSection(NamedTuple):
    values: np.ndarray  #: float32, in multiples of `unit`
    unit: float  #: cm²/molecule
    narrowest: float  #: the least half width of a line in or near the window, in cm⁻¹; infinite if none
    is_widened: bool  #: whether some line was too narrow for the step
    patches: tuple[Patch, ...]  #: the parts that a matrix gave, whose faint values are not to be trusted
    #: Out of equilibrium, that of stimulated emission, which `values` then leave out.
    emission: "CrossSection | None" = None
    #: A weight that the device was given, and that times the window's net cross-section, in float64.
    widened: tuple[float, np.ndarray] | None = None
