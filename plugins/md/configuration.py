"""The particles that a simulation starts from, and that a script reads and changes between blocks."""

import copy
import math
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtolab.errors import InputError
from femtolab.plugins.md.frame import Box, Frame, Topology
from femtolab.plugins.md.lattices import MAX_PARTICLES, lattice_sites
from femtolab.plugins.md.units import UNITS
from femtolab.settings import suggestion

MAX_TYPES = 256
_ARRAYS = ("positions", "velocities", "images", "types", "masses", "diameters")


class Configuration:
    """N particles in a periodic box, in 2 or 3 dimensions. Its arrays can be changed in place or replaced.

    `box` is a `Box` or the edge lengths. `types` count from 0 and index `type_names`.
    """

    def __init__(
        self,
        positions: ArrayLike,
        box: Box | ArrayLike,
        *,
        velocities: ArrayLike = 0.0,
        types: ArrayLike = 0,
        type_names: Sequence[str] | None = None,
        masses: ArrayLike = 1.0,
        images: ArrayLike = 0,
        diameters: ArrayLike | None = None,
        topology: Topology | None = None,
    ) -> None:
        self.positions: NDArray[np.float64] = np.array(positions, dtype=np.float64)
        if self.positions.ndim != 2 or self.dimensions not in (2, 3) or not 0 < len(self) <= MAX_PARTICLES:
            raise InputError(
                f"Positions must have the shape (N, 2) or (N, 3), with N from 1 to {MAX_PARTICLES:,}, "
                f"not {self.positions.shape}."
            )
        self.box = box if isinstance(box, Box) else Box.centred(box)
        self.velocities: NDArray[np.float64] = _filled(
            "velocities", velocities, self.positions.shape, np.float64
        )
        self.images: NDArray[np.int32] = _filled("images", images, self.positions.shape, np.int32)
        self.types: NDArray[np.int32] = _filled("types", types, (len(self),), np.int32)
        self.masses: NDArray[np.float64] = _filled("masses", masses, (len(self),), np.float64)
        self.diameters: NDArray[np.float64] | None = (
            None if diameters is None else _filled("diameters", diameters, (len(self),), np.float64)
        )
        self.topology = topology or Topology()
        if not 0 <= self.types.min() <= self.types.max() < MAX_TYPES:
            raise InputError(f"Types must be from 0 to {MAX_TYPES - 1}.")
        self.type_names = tuple(type_names or _default_names(self.types.max() + 1))
        self._check()

    @classmethod
    def from_lattice(
        cls,
        lattice: str,
        cells: Sequence[int],
        density: float,
        *,
        temperature: float = 0.0,
        composition: Mapping[str, float] | None = None,
        masses: Mapping[str, float] | None = None,
        seed: int = 1,
        units: str = "reduced",
    ) -> "Configuration":
        """A crystal with types scattered at random in the proportions of `composition`.

        `lattice` is fcc, bcc, sc, hcp or diamond, or in two dimensions hexagonal or square.
        """
        positions, lengths = lattice_sites(lattice, cells)
        names = sorted(composition or ["A"], key=alphabetical)
        shares = np.array([composition[name] for name in names] if composition else [1.0])
        if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.sum() > 0):
            raise InputError("The shares in a composition must not be negative, nor all zero.")
        ends = np.rint(np.cumsum(shares) / shares.sum() * len(positions)).astype(int)
        types = np.repeat(np.arange(len(names)), np.diff(ends, prepend=0))
        if len(names) > 1:
            np.random.default_rng([seed, 0]).shuffle(types)
        crystal = cls(positions, lengths, types=types, type_names=names)
        crystal.scale_to_density(density)
        crystal.set_masses(masses or {})
        crystal.draw_velocities(temperature, seed, units)
        return crystal

    @classmethod
    def from_frame(cls, frame: Frame, sort_types: bool = True) -> "Configuration":
        """A frame of any trajectory, with its types renumbered in alphabetical order."""
        if frame.box is None:
            raise InputError("This frame has no box, and a simulation needs a periodic one.")
        names = sorted(frame.type_names, key=alphabetical) if sort_types else list(frame.type_names)
        return cls(
            frame.positions,
            frame.box,
            velocities=0.0 if frame.velocities is None else frame.velocities,
            types=np.array([names.index(name) for name in frame.type_names])[frame.types],
            type_names=names,
            masses=1.0 if frame.masses is None else frame.masses,
            images=0 if frame.images is None else frame.images,
            diameters=frame.extras.get("diameter"),
            topology=frame.topology,
        )

    def to_frame(self) -> Frame:
        own = self.copy()
        extras = {} if own.diameters is None else {"diameter": own.diameters}
        return Frame(
            own.positions,
            own.box,
            own.types,
            own.type_names,
            time=0.0,
            images=own.images,
            velocities=own.velocities,
            masses=own.masses,
            extras=extras,
            topology=own.topology,
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        lengths = " x ".join(f"{length:.5g}" for length in self.box.lengths)
        return f"<Configuration: {len(self):,} particles of {', '.join(self.type_names)} in {lengths}>"

    @property
    def dimensions(self) -> int:
        return self.positions.shape[1]

    @property
    def density(self) -> float:
        return len(self) / self.box.volume

    def copy(self) -> "Configuration":
        """An independent copy. Making it checks whatever has been changed."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        box, topology = copy.deepcopy((self.box, self.topology))
        return Configuration(box=box, type_names=self.type_names, topology=topology, **arrays)

    def assign(self, other: "Configuration") -> None:
        """Become a copy of `other`. Arrays stay the same objects where their shape and type allow it."""
        for name, value in vars(other.copy()).items():
            own = getattr(self, name)
            are_arrays = isinstance(own, np.ndarray) and isinstance(value, np.ndarray)
            if are_arrays and (own.shape, own.dtype, own.flags.writeable) == (value.shape, value.dtype, True):
                own[...] = value
            elif name != "topology" or not _all_equal(vars(own).values(), vars(value).values()):
                setattr(self, name, value)

    def equals(self, other: "Configuration") -> bool:
        return _all_equal(self._parts(), other._parts())

    def _parts(self) -> list[Any]:
        arrays = (getattr(self, name) for name in _ARRAYS)
        return [
            *arrays,
            *vars(self.topology).values(),
            getattr(self.box, "matrix", self.box),
            self.type_names,
        ]

    def type_index(self, name: str) -> int:
        for spelling in (self.type_names, [known.casefold() for known in self.type_names]):
            for wanted in (name, name.casefold()):
                if wanted in spelling:
                    return spelling.index(wanted)
        raise InputError(f"The system has no type '{name}'. {suggestion(name, self.type_names)}")

    def set_masses(self, masses: Mapping[str, float]) -> None:
        """Set the mass of each named type."""
        for name, mass in masses.items():
            self.masses[self.types == self.type_index(name)] = mass
        self._check()

    def scale_to_density(self, density: float) -> None:
        """Stretch the box and all positions equally along every axis."""
        if not 0 < density < math.inf:
            raise InputError(f"The density must be a positive number, not {density}.")
        factor = (self.density / density) ** (1 / self.dimensions)
        self.positions *= factor
        self.box = Box(self.box.matrix * factor, self.box.origin * factor, self.box.periodic)

    def draw_velocities(self, temperature: float, seed: int = 1, units: str = "reduced") -> None:
        """Maxwell velocities with no total momentum, at exactly this temperature."""
        if not 0 <= temperature < math.inf:
            raise InputError(f"The temperature must be a number from 0 up, not {temperature}.")
        self.velocities[...] = 0
        if temperature == 0 or len(self) == 1:
            return
        masses = self.masses[:, None] * UNITS[units].mass
        drawn = np.random.default_rng([seed, 1]).standard_normal(self.positions.shape) / np.sqrt(masses)
        drawn -= (masses * drawn).sum(axis=0) / masses.sum()
        wanted = self.dimensions * (len(self) - 1) * UNITS[units].boltzmann * temperature
        self.velocities[...] = drawn * np.sqrt(wanted / (masses * drawn**2).sum())

    def _check(self) -> None:
        for name in ("positions", "velocities", "masses", "diameters"):
            values = getattr(self, name)
            if values is None:
                continue
            good = np.isfinite(values) if values.ndim == 2 else np.isfinite(values) & (values > 0)
            if not good.all():
                index = np.argwhere(~good)[0][0]
                need = "finite" if values.ndim == 2 else "positive"
                raise InputError(f"All {name} must be {need}, but particle {index} has {values[index]}.")
        if not self.types.max() < len(self.type_names) <= MAX_TYPES:
            raise InputError(f"Every type needs a name, and there can be at most {MAX_TYPES}.")
        self._check_box()

    def _check_box(self) -> None:
        matrix = self.box.matrix
        if matrix.shape != (self.dimensions,) * 2:
            raise InputError(
                f"The positions have {self.dimensions} dimensions, and the box has {len(matrix)}."
            )
        if not (np.isfinite(matrix).all() and self.box.lengths.min() > 0):
            raise InputError(f"The box's edges must be positive, not {self.box.lengths}.")
        tilts = matrix - np.diag(self.box.lengths)
        tilts[1, 0] = 0
        if np.abs(tilts).max() > 1e-7 * self.box.lengths.max():
            raise InputError(
                "This box is triclinic. The engine takes orthorhombic boxes, and boxes sheared along x by y."
            )
        if not all(self.box.periodic):
            raise InputError(
                "This box is not periodic along every axis, and the engine takes only those that are."
            )


def _all_equal(first: Iterable[Any], second: Iterable[Any]) -> bool:
    return all(np.array_equal(*pair) for pair in zip(first, second, strict=True))


def _filled(name: str, values: ArrayLike, shape: tuple[int, ...], dtype: type) -> NDArray:
    given = np.asarray(values)
    if given.shape not in ((), shape):
        raise InputError(f"The {name} must be one number or have the shape {shape}, not {given.shape}.")
    return np.array(np.broadcast_to(given, shape), dtype=dtype, order="C")


def alphabetical(name: str) -> tuple[int, str, str]:
    """Numbered types keep their numerical order."""
    return len(name) if name.isdecimal() else 1000, name.casefold(), name


def _default_names(count: int) -> list[str]:
    return list(string.ascii_uppercase[:count]) if count <= 26 else [str(index) for index in range(count)]
