"""The engine's exact state between blocks, and its translation from and to a configuration."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from femtolab.errors import InputError
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.frame import Box, box_matrices
from femtolab.plugins.md.model.units import Units

_COARSEST_GRID = 2e-5  # of the cutoff


@dataclass(frozen=True, eq=False)
class State:
    """Rows are in any order: the last column of `tags` is each one's id."""

    step: int
    positions: NDArray[np.signedinteger]  #: (N, 4): fixed-point fractions from the box's centre; type
    velocities: NDArray[np.floating]  #: (N, 4): with the mass, in the engine's unit
    tags: NDArray[np.int32]  #: (N, 4): images and id
    box: NDArray[np.floating]  #: as `Box.as_numbers` gives it
    memory: NDArray[np.floating] | None = None  #: (N, 4), by id
    values: Mapping[str, float] = field(default_factory=dict)  #: the pieces' state
    #: (N,), by id: those that the kernel may have changed. The others are the configuration's.
    properties: Mapping[str, NDArray[np.floating]] = field(default_factory=dict)

    @classmethod
    def of(cls, configuration: Configuration, units: Units, real: np.dtype, step: int = 0) -> "State":
        count, dimensions = configuration.positions.shape
        box, lengths = configuration.box.as_numbers().astype(real), configuration.box.lengths
        xy, xz, yz = box[3:].tolist()
        fractions = (configuration.positions - configuration.box.centre) / lengths
        if xz or yz:
            fractions[:, :2] -= np.outer(fractions[:, 2], [xz, yz] / lengths[:2])
        fractions[:, 0] -= fractions[:, 1] * (xy / lengths[0])

        fixed = np.dtype(f"i{real.itemsize}")
        whole = 2.0 ** (8 * fixed.itemsize)
        scaled = np.rint(fractions * whole)
        crossings = np.floor(scaled / whole + 0.5)
        scaled -= crossings * whole
        if np.abs(crossings).max() >= 2**31:
            raise InputError("A particle lies more than 2^31 boxes away.")
        positions = np.zeros((count, 4), fixed)
        positions[:, :dimensions], positions[:, 3] = scaled, configuration.types
        velocities = np.zeros((count, 4), real)
        velocities[:, :dimensions], velocities[:, 3] = (
            configuration.velocities,
            configuration.masses * units.mass,
        )
        tags = np.zeros((count, 4), np.int32)
        tags[:, :dimensions], tags[:, 3] = configuration.images + crossings, np.arange(count)
        return cls(step, positions, velocities, tags, box)

    def rows_by_id(self) -> NDArray[np.intp]:
        rows = np.empty(len(self.tags), np.intp)
        rows[self.tags[:, 3]] = np.arange(len(rows))
        return rows

    def with_velocities_of(self, configuration: Configuration) -> "State":
        velocities = self.velocities.copy()
        velocities[self.rows_by_id(), : configuration.dimensions] = configuration.velocities
        return replace(self, velocities=velocities)

    def write_into(self, configuration: Configuration) -> None:
        """Update the positions, images, velocities, box, and the types and properties that changed."""
        rows, dimensions = self.rows_by_id(), configuration.dimensions
        centre = configuration.box.centre
        configuration.box = Box.centred(box_matrices(self.box, dimensions), centre)
        positions, velocities = self.positions.take(rows, 0), self.velocities.take(rows, 0)
        tags = self.tags.take(rows, 0)
        fractions = positions * 0.5 ** (8 * positions.itemsize)
        configuration.positions[...] = fractions[:, :dimensions] @ configuration.box.matrix
        if centre.any():
            configuration.positions += centre
        for axis in range(dimensions):  # NumPy is slow along rows that are so short
            configuration.velocities[:, axis] = velocities[:, axis]
            configuration.images[:, axis] = tags[:, axis]
        types = positions[:, 3]
        configuration.masses[...], configuration.types[...] = masses_as(configuration, types), types
        configuration.properties |= {
            name: values.astype(np.float64) for name, values in self.properties.items()
        }


def masses_as(particles: Configuration, types: NDArray[np.integer]) -> NDArray[np.float64]:
    """The masses if the particles had these types, (..., N). One that has changed its type has that one's."""
    if np.array_equal(types, particles.types):
        return particles.masses
    by_type = np.zeros(len(particles.type_names))
    by_type[particles.types] = particles.masses
    return np.where(types == particles.types, particles.masses, by_type[types])


def least_widths(box: NDArray[np.floating], dimensions: int, is_sheared: bool) -> NDArray[np.float64]:
    """Between opposite faces, with the tilts flipped as in the kernel. Shear takes x's to a half."""
    x, y, z, xy, xz, yz = box.astype(np.float64)
    flips = np.rint(yz / y)
    xz, yz = xz - flips * xy, yz - flips * y
    xy, xz = xy - np.rint(xy / x) * x, xz - np.rint(xz / x) * x
    halves = (x / 2, -x / 2)
    tilts = product(halves if is_sheared else [xy], halves if is_sheared and yz else [xz])
    boxes = box_matrices(np.array([[x, y, z, *along_x, yz] for along_x in tilts]), dimensions)
    return np.min([Box.centred(edges).widths for edges in boxes], axis=0)


def check_box(state: State, dimensions: int, cutoff: float, is_sheared: bool) -> float:
    """Refuse a box that the cutoff does not fit, and give half its narrowest width."""
    lengths = state.box[:dimensions].astype(np.float64)
    widths = least_widths(state.box, dimensions, is_sheared)
    if cutoff > widths.min() / 2 * (1 + 1e-7):
        when = " when it is tilted by shear" if widths.argmin() == 0 and is_sheared else ""
        raise InputError(
            f"The cutoff {cutoff:g} is over half the box, which is {widths.min():.6g} wide{when}. "
            "Use more particles or a shorter cutoff."
        )
    if cutoff and lengths.max() * 0.5 ** (8 * state.positions.itemsize) > _COARSEST_GRID * cutoff:
        raise InputError(
            f'A box {lengths.max():g} long needs precision = "double" for a cutoff of {cutoff:g}.'
        )
    return float(widths.min() / 2)
