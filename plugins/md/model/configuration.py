"""The particles that a simulation starts from, and that a script reads and changes between blocks."""

import copy
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from femtolab.arguments import as_numbers, checked
from femtolab.errors import InputError, suggestion
from femtolab.plugins.md.model import validity
from femtolab.plugins.md.model.composition import MAX_TYPES, alphabetical, default_names, scattered_types
from femtolab.plugins.md.model.file_units import in_run_units
from femtolab.plugins.md.model.frame import Box, Frame, Topology
from femtolab.plugins.md.model.lattices import MAX_PARTICLES, lattice_sites
from femtolab.plugins.md.model.provenance import PHYSICS, Draw, Provenance, checksum
from femtolab.plugins.md.model.rigidity import rigid_motion
from femtolab.plugins.md.model.units import UNITS, units_named

_ARRAYS = ("positions", "velocities", "images", "types", "masses", "ids")
#: The properties that every start and reader knows, as `Frame.extras` names them.
STANDARD_PROPERTIES = ("diameter", "charge")
#: The property "group_NAME" is 1 for the members of the group NAME, and 0 for the others.
GROUP_PREFIX = "group_"


class Configuration:
    """N particles in a periodic box, in D = 2 or 3 dimensions.

    Its arrays can be changed in place or replaced. One number in place of an array holds for all particles.

    Args:
        positions: (N, D), in σ or Å.
        box: A `Box`, or the edge lengths of one that is centred on 0, in σ or Å.
        velocities: (N, D), in σ/τ, Å/ps (metal) or Å/fs (real). If None, a run with a thermostat draws them.
        types: (N,) indices into `type_names`, from 0.
        type_names: The name of each type. None gives A, B and so on.
        masses: (N,), in m or u. If None, they are 1 in reduced units, and else those of the elements that the
            types are named after.
        images: (N, D) counts of the box edges that each particle has crossed.
        diameters: (N,) factors on the lengths of pair potentials that use them. This is the property
            "diameter".
        topology: The bonds, angles, dihedrals and impropers.
        charges: (N,), in e unless the units are reduced. This is the property "charge".
        ids: (N,) numbers that the particles have in files.
        properties: Further (N,) arrays by name, which pieces can read and change and a trajectory stores.
        units: "reduced", "metal" or "real". If None, the numbers are in the units of the run that takes them.

    Example:
        >>> pair = Configuration([[0, 0, 0], [1.5, 0, 0]], box=[10, 10, 10], types=[0, 1])
        >>> pair.type_names, round(pair.density, 6)
        (('A', 'B'), 0.002)
    """

    @checked
    def __init__(
        self,
        positions: ArrayLike,
        box: Box | ArrayLike,
        *,
        velocities: ArrayLike | None = None,
        types: ArrayLike = 0,
        type_names: Sequence[str] | None = None,
        masses: ArrayLike | None = None,
        images: ArrayLike = 0,
        diameters: ArrayLike | None = None,
        topology: Topology | None = None,
        charges: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        properties: Mapping[str, ArrayLike] | None = None,
        units: str | None = None,
    ) -> None:
        self.positions: NDArray[np.float64] = np.array(as_numbers("positions", positions), dtype=np.float64)
        if self.positions.ndim != 2 or self.dimensions not in (2, 3) or not 0 < len(self) <= MAX_PARTICLES:
            raise InputError(
                f"Positions must have the shape (N, 2) or (N, 3), with N from 1 to {MAX_PARTICLES:,}, "
                f"not {self.positions.shape}."
            )
        self.box = box if isinstance(box, Box) else Box.centred(box)
        self.velocities: NDArray[np.float64] = _filled(
            "velocities", 0.0 if velocities is None else velocities, self.positions.shape, np.float64
        )
        self.images: NDArray[np.int32] = _filled("images", images, self.positions.shape, np.int32)
        self.types: NDArray[np.int32] = _filled("types", types, (len(self),), np.int32)
        each = (len(self),)
        self.masses: NDArray[np.float64] = _filled(
            "masses", 1 if masses is None else masses, each, np.float64
        )
        given = {"diameter": diameters, "charge": charges, **(properties or {})}
        self.properties: dict[str, NDArray[np.float64]] = {
            name: _filled(f"{name} values", values, each, np.float64)
            for name, values in given.items()
            if values is not None
        }
        self.ids = None if ids is None else _filled("ids", ids, each, np.int64)
        self.units = units and units_named(units).name
        self.provenance = Provenance(
            weighed=frozenset() if masses is None else None, why_at_rest="" if velocities is None else None
        )
        self.topology = topology or Topology()
        if not 0 <= self.types.min() <= self.types.max() < MAX_TYPES:
            raise InputError(f"Types must be from 0 to {MAX_TYPES - 1}.")
        self.type_names = tuple(() if type_names is None else type_names) or tuple(
            default_names(self.types.max() + 1)
        )
        self._check()

    @classmethod
    @checked
    def from_lattice(
        cls,
        lattice: str,
        cells: Sequence[int],
        density: float,
        *,
        temperature: float | None = None,
        composition: Mapping[str, float] | None = None,
        masses: Mapping[str, float] | None = None,
        seed: int = 1,
        units: str | None = None,
    ) -> "Configuration":
        """A crystal that is centred on 0, with its types scattered at random.

        Args:
            lattice: fcc, bcc, sc, hcp or diamond, or in two dimensions hexagonal or square.
            cells: The number of unit cells along each axis.
            density: Particles per volume, in σ⁻³ or Å⁻³; per area in two dimensions.
            temperature: In ε/k or K. If None, the run draws velocities at that of its thermostat.
            composition: Each type's share of the sites, by name. None is one type, A.
            masses: By type, in m or u.
            seed: Fixes the places of the types, and the velocities.
            units: "reduced", "metal" or "real". None leaves it to the run.
        """
        validity.check_seed(seed)
        positions, lengths = lattice_sites(lattice, cells)
        types, names = scattered_types(composition or {"A": 1.0}, len(positions), seed)
        crystal = cls(positions, lengths, types=types, type_names=names, units=units)
        crystal.note(listed_order=tuple(composition or ()))
        crystal.scale_to_density(density)
        crystal.set_masses(masses or {})
        if temperature is not None:
            crystal.draw_velocities(temperature, seed)
        return crystal

    @classmethod
    @checked
    def from_frame(
        cls, frame: Frame, sort_types: bool = True, properties: Sequence[str] = ()
    ) -> "Configuration":
        """The particles of a frame of any trajectory, with its units.

        If the box's first edge is not along x, or its second not in the xy plane, everything is turned so.

        Args:
            frame: A frame that has a box.
            sort_types: Renumber the types into alphabetical order.
            properties: The names of those `extras` of the frame that are taken besides diameters and charges.
        """
        if frame.box is None:
            raise InputError("This frame has no box, and a simulation needs a periodic one.")
        frame, units = in_run_units(frame)
        as_given, frame = frame, _upright(frame)
        assert frame.box is not None
        if missing := [name for name in properties if name not in frame.extras]:
            raise InputError(
                f"The frame has no property '{missing[0]}'. {suggestion(missing[0], frame.extras)}"
            )
        known = [name for name in STANDARD_PROPERTIES if np.any(frame.extras.get(name, 0))]
        known += [name for name in frame.extras if re.fullmatch(f"{GROUP_PREFIX}[a-z][a-z0-9_]*", name)]
        particles = cls(
            frame.positions,
            frame.box,
            velocities=frame.velocities,
            types=frame.types,
            type_names=frame.type_names,
            masses=frame.masses,
            images=0 if frame.images is None else frame.images,
            topology=frame.topology,
            properties={name: frame.extras[name] for name in (*known, *properties)},
            ids=frame.ids,
            units=units,
        )
        if sort_types:
            particles.order_types(sorted(frame.type_names, key=alphabetical))
        particles.note(
            why_at_rest="The frame has no velocities",
            listed_order=frame.type_names,
            in_file=(*frame.other_physics, *["diameters"] * ("diameter" in frame.extras)),
            velocities_lack_units=units is None and bool(particles.velocities.any()),
            was_turned=frame is not as_given,
            first_molecule=frame.first_molecule,
        )
        return particles

    def to_frame(self) -> Frame:
        """A `Frame` with copies of the arrays, at step 0."""
        own = self.copy()
        return Frame(
            own.positions,
            own.box,
            own.types,
            own.type_names,
            time=0.0,
            images=own.images,
            velocities=own.velocities,
            masses=own.masses,
            extras=own.properties,
            topology=own.topology,
            ids=own.ids,
            unit_system=own.units,
            first_molecule=own.provenance.first_molecule,
        )

    @property
    def diameters(self) -> NDArray[np.float64] | None:
        """The property "diameter", (N,), or None if the particles have none."""
        return self.properties.get("diameter")

    @diameters.setter
    def diameters(self, values: ArrayLike | None) -> None:
        self._set_property("diameter", values)

    @property
    def charges(self) -> NDArray[np.float64] | None:
        """The property "charge", (N,), or None. It is in e unless the units are reduced."""
        return self.properties.get("charge")

    @charges.setter
    def charges(self, values: ArrayLike | None) -> None:
        self._set_property("charge", values)

    def _set_property(self, name: str, values: ArrayLike | None) -> None:
        if values is None:
            self.properties.pop(name, None)
        else:
            self.properties[name] = np.asarray(values, np.float64)

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        lengths = " x ".join(f"{length:.5g}" for length in self.box.lengths)
        return f"<Configuration: {len(self):,} particles of {', '.join(self.type_names)} in {lengths}>"

    @property
    def dimensions(self) -> int:
        """2 or 3."""
        return self.positions.shape[1]

    @property
    def density(self) -> float:
        """Particles per volume, in σ⁻³ or Å⁻³; per area in two dimensions."""
        return len(self) / self.box.volume

    def copy(self) -> "Configuration":
        """An independent copy. Making it checks whatever has been changed."""
        arrays = {name: getattr(self, name) for name in (*_ARRAYS, "properties")}
        box, topology = copy.deepcopy((self.box, self.topology))
        own = Configuration(
            box=box, type_names=self.type_names, topology=topology, units=self.units, **arrays
        )
        own.provenance = self.provenance
        return own

    @checked
    def assign(self, other: "Configuration") -> None:
        """Become a copy of `other`. Arrays stay the same objects where their shape and type allow it.

        Args:
            other: The configuration to copy.
        """
        self._refill(other.copy())

    def _refill(self, other: "Configuration") -> None:
        """The same from one that needs no check. The two share nothing that can change."""
        for name, value in vars(other).items():
            if name == "properties":
                kept = {key: _refilled(self.properties.get(key), values) for key, values in value.items()}
                self.properties.clear()
                self.properties.update(kept)
            elif name == "box":
                self.box = Box(value.matrix.copy(), value.origin.copy(), value.periodic)
            elif name != "topology":
                setattr(self, name, _refilled(getattr(self, name), value))
            elif not _all_equal(vars(self.topology).values(), vars(value).values()):
                self.topology = copy.deepcopy(value)

    @checked
    def equals(self, other: "Configuration") -> bool:
        """Whether both have exactly the same particles, box and topology.

        Args:
            other: The configuration to compare with.
        """
        return self.properties.keys() == other.properties.keys() and _all_equal(self._parts(), other._parts())

    def _parts(self) -> list[Any]:
        arrays = (getattr(self, name) for name in _ARRAYS)
        return [
            *arrays,
            *(self.properties[name] for name in sorted(self.properties)),
            *vars(self.topology).values(),
            getattr(self.box, "matrix", self.box),
            getattr(self.box, "origin", None),
            self.type_names,
        ]

    @checked
    def type_index(self, name: str) -> int:
        """The number that a type has in `types`.

        Args:
            name: The type's name. Letter case counts only where it tells two types apart.
        """
        for spelling in (self.type_names, [known.casefold() for known in self.type_names]):
            for wanted in (name, name.casefold()):
                if wanted in spelling:
                    return spelling.index(wanted)
        raise InputError(f"The system has no type '{name}'. {suggestion(name, self.type_names)}")

    def note(self, **facts: Any) -> None:
        """Record where the particles' values came from, which a run consults for its defaults and checks.

        Args:
            **facts: New values for fields of `provenance`.
        """
        self.provenance = replace(self.provenance, **facts)

    def ignore(self, *physics: str) -> None:
        """Say that a run is meant to leave some physics out, as `ignore` in a run file does.

        Args:
            *physics: Names such as "charges" and "pair coefficients".
        """
        if unknown := [name for name in physics if name not in PHYSICS]:
            raise InputError(f"There is no '{unknown[0]}' to ignore. {suggestion(unknown[0], PHYSICS)}")
        self.note(ignored=self.provenance.ignored | set(physics))

    @checked
    def order_types(self, names: Sequence[str]) -> None:
        """Renumber the types. Their order is that of the rows of a potential's matrices.

        Args:
            names: Every type's name once, in the new order.
        """
        old = [self.type_index(name) for name in names]
        if sorted(old) != list(range(len(self.type_names))):
            raise InputError(f"An order of the types must name each one once: {', '.join(self.type_names)}.")
        self.types[...] = np.argsort(old)[self.types]
        self.type_names = tuple(self.type_names[index] for index in old)
        self.note(listed_order=())

    @checked
    def set_masses(self, masses: Mapping[str, float]) -> None:
        """Set the mass of each named type. Velocities that were drawn keep their temperature.

        Args:
            masses: By the type's name, in m or u.
        """
        indices = [self.type_index(name) for name in masses]
        for index, mass in zip(indices, masses.values(), strict=True):
            self.masses[self.types == index] = mass
        self._check()
        if (weighed := self.provenance.weighed) is not None:
            self.note(weighed=weighed | {self.type_names[index] for index in indices})
        if masses:
            self.keep_drawn_temperature()

    def keep_drawn_temperature(self) -> None:
        """Draw velocities again if the masses or units have changed since, and the velocities have not."""
        draw = self.provenance.draw
        if draw is None or not draw.temperature:
            return
        same_units = (draw.units or "reduced") == (self.units or "reduced")
        if same_units and draw.masses == checksum(self.masses):
            return
        if draw.velocities == checksum(self.velocities):
            self.draw_velocities(draw.temperature, draw.seed)
        elif not same_units and draw.units is None:
            raise InputError(
                f"The velocities were drawn in reduced units and then changed, and the run is in "
                f'{self.units} units. Pass units="{self.units}" where they are drawn.'
            )

    @checked
    def convert_units(self, units: str) -> None:
        """Express the numbers in other units. Numbers with no units yet are taken to be in them.

        Args:
            units: "reduced", "metal" or "real". Reduced units do not convert to the other two.
        """
        new = units_named(units)
        old = UNITS[self.units or new.name]
        if old.is_physical != new.is_physical:
            raise InputError(
                f"The particles are in {old.name} units, and the run is in {new.name} units. Leave the run's "
                "units out, or take a file's numbers as they are with file_units in [system]."
            )
        self.units = new.name
        if old is not new:
            draw = self.provenance.draw
            if draw is None or draw.velocities != checksum(self.velocities):
                self.velocities *= new.femtoseconds / old.femtoseconds
        self.keep_drawn_temperature()

    @property
    def kinetic_temperature(self) -> float:
        """The temperature of the velocities in ε/k or K, with D (N - 1) degrees of freedom.

        In a run's configuration each constraint takes one of those.
        """
        units = UNITS[self.units or "reduced"]
        twice_kinetic = units.mass * float(self.masses @ np.einsum("ij,ij->i", *[self.velocities] * 2))
        return twice_kinetic / (self._freedom * units.boltzmann)

    @property
    def _freedom(self) -> int:
        return max(self.dimensions * max(len(self) - 1, 1) - len(self.provenance.rigid_pairs), 1)

    def _hold(self, pairs: NDArray[np.int64]) -> None:
        """Take a run's constraints. Velocities that are still as they were drawn keep their temperature."""
        if not np.array_equal(pairs, self.provenance.rigid_pairs):
            self.note(rigid_pairs=pairs)
            if (draw := self.provenance.draw) and draw.velocities == checksum(self.velocities):
                self.draw_velocities(draw.temperature, draw.seed)

    @property
    def lacks_velocities(self) -> bool:
        """Whether velocities are yet to be chosen: all were left at zero, or a minimiser left them."""
        known = self.provenance
        if known.working_state is not None and known.working_state == checksum(self.velocities):
            return True
        return known.why_at_rest is not None and not self.velocities.any()

    @checked
    def scale_to_density(self, density: float) -> None:
        """Stretch the box and all positions equally along every axis.

        Args:
            density: Particles per volume, in σ⁻³ or Å⁻³; per area in two dimensions.
        """
        if not 0 < density < math.inf:
            raise InputError(f"The density must be a positive number, not {density}.")
        factor = (self.density / density) ** (1 / self.dimensions)
        self.positions *= factor
        self.box = Box(self.box.matrix * factor, self.box.origin * factor, self.box.periodic)

    @checked
    def draw_velocities(self, temperature: float, seed: int = 1, units: str | None = None) -> None:
        """Maxwell velocities with no total momentum, at exactly this temperature.

        They keep it if the masses are set later, and in whichever units the run turns out to be.

        Args:
            temperature: In ε/k or K.
            seed: Fixes the random numbers.
            units: If given, the configuration is first put into these: "reduced", "metal" or "real".
        """
        if not 0 <= temperature < math.inf:
            raise InputError(f"The temperature must be a number from 0 up, not {temperature}.")
        validity.check_seed(seed)
        self.velocities[...] = 0
        if units is not None:
            self.note(draw=None)
            self.convert_units(units)
        if temperature > 0 and len(self) > 1:
            own = UNITS[self.units or "reduced"]
            masses = self.masses[:, None] * own.mass
            drawn = np.random.default_rng([seed, 1]).standard_normal(self.positions.shape) / np.sqrt(masses)
            drawn -= (masses * drawn).sum(axis=0) / masses.sum()
            if len(pairs := self.provenance.rigid_pairs):
                drawn[...] = rigid_motion(drawn, self.masses, self.positions, self.box, pairs)
            wanted = self._freedom * own.boltzmann * temperature
            self.velocities[...] = drawn * np.sqrt(wanted / (masses * drawn**2).sum())
        draw = Draw(temperature, seed, self.units, checksum(self.velocities), checksum(self.masses))
        self.note(draw=draw, why_at_rest=None, working_state=None, velocities_lack_units=False)

    def _check(self) -> None:
        validity.check_values(self.positions, self.velocities, self.masses, self.properties)
        validity.check_types(self.types, self.type_names)
        validity.check_box(self.box, self.dimensions)


def _upright(frame: Frame) -> Frame:
    """The frame itself if it is upright, or if its box has no volume and will be refused."""
    box, images = frame.box, frame.images
    if box is None or not 0 < box.volume < math.inf or validity.is_upright(box):
        return frame
    if np.linalg.det(box.matrix) < 0:  # the same lattice, by the last edge's opposite
        signs = np.append(np.ones(frame.dimensions - 1, np.int32), -1)
        box = Box(box.matrix * signs[:, None], box.origin + box.matrix[-1], box.periodic)
        images = None if images is None else images * signs
    box, rotation = replace(box, matrix=box.matrix.astype(np.float64)).upright()
    velocities = None if frame.velocities is None else frame.velocities @ rotation
    return replace(frame, box=box, positions=frame.positions @ rotation, velocities=velocities, images=images)


def _all_equal(first: Iterable[Any], second: Iterable[Any]) -> bool:
    return all(a is b or np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def _refilled(own: Any, value: Any) -> Any:
    """`own` with the content of `value`, if it is an array that can hold it; else a copy."""
    are_arrays = isinstance(own, np.ndarray) and isinstance(value, np.ndarray)
    if are_arrays and (own.shape, own.dtype, own.flags.writeable) == (value.shape, value.dtype, True):
        own[...] = value
        return own
    return value.copy() if isinstance(value, np.ndarray) else value


def _filled(name: str, values: ArrayLike, shape: tuple[int, ...], dtype: type) -> NDArray:
    given = as_numbers(name, values, dtype)
    if given.shape not in ((), shape):
        raise InputError(f"The {name} must be one number or have the shape {shape}, not {given.shape}.")
    return np.array(np.broadcast_to(given, shape), dtype=dtype, order="C")
