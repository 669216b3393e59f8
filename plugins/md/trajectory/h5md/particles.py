"""Assembling frames from the particle groups of an H5MD file."""

from collections.abc import Collection, Mapping
from functools import cached_property, reduce
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.model.elements import element_symbols, masses_of
from femtolab.plugins.md.model.file_units import ASE_TIME, factor_between, respelt, system_of
from femtolab.plugins.md.model.frame import TERMS, Box, Frame, Integers, Topology
from femtolab.plugins.md.trajectory.base import (
    MAX_PARTICLES,
    check_size,
    guess_origin,
    number_types,
    rows_of,
    texts,
)
from femtolab.plugins.md.trajectory.h5md.elements import Element
from femtolab.plugins.md.trajectory.h5md.layout import FIELDS, OWN, QUANTITIES, Counts
from femtolab.plugins.md.trajectory.hdf5_view import dataset_in, group_in, member, names_in, required
from femtolab.plugins.md.trajectory.restarts import continued_frames

_SYNONYMS = {
    "positions": "position",
    "forces": "force",
    "velocities": "velocity",
    "masses": "mass",
    "charges": "charge",
    "initial_charges": "charge",
    "momenta": "momentum",
}
#: The lists under `connectivity` by their members, unless a name says that they are impropers or constraints.
_BY_MEMBERS = {2: "bonds", 3: "angles", 4: "dihedrals"}
#: Properties that stay as last stored. Any other element belongs only to frames with its exact step.
_HELD = ("species", "mass", "charge", "diameter", "id")
#: The element in which a conversion keeps its source's ids. Its `id` only marks the rows that are in use,
#: since H5MD would otherwise have the bonds refer to ids.
OWN_IDS = "file_id"
_IDENTIFYING = ("species", "mass", "id", OWN_IDS)
#: The one group of femtolab's own files. In any file, the groups beside it are selections from it.
_ALL = "all"
_MAX_GROUPS = 1000
Arrays = Mapping[str, NDArray[Any]]
_NONE: Arrays = {}


class _Group:
    """One of the groups under `particles`."""

    def __init__(self, name: str, group: h5py.Group, limit: int | None) -> None:
        self.name = name
        found = {
            key: Element.find(group, key, limit) for key in names_in(group) if key != "box" and "~" not in key
        }
        elements = {_SYNONYMS.get(key, key): element for key, element in found.items() if element}
        self.position = elements["position"]
        if len(self.position.shape) != 2 or self.position.shape[1] not in (2, 3):
            raise ValueError(f"the positions of '{name}' have shape {self.position.value.shape}")
        count, self.dimensions = self.position.shape
        check_size(count, MAX_PARTICLES, "particles")
        self.elements = {key: e for key, e in elements.items() if e.shape[:1] == (count,)}
        self.edges = Element.find(group, "box/edges", limit)
        self.edge_factor = 1.0  #: from the unit of the edges to that of the positions
        self.offset = Element.find(group, "box/offset", limit)
        self.shear = Element.find(group, "lees_edwards/offset", limit)
        self._shear_axes = [
            Element.find(group, f"lees_edwards/{key}", limit) for key in ("normal", "direction")
        ]
        boundary = texts(group["box"].attrs.get("boundary", [])) if "box" in group else []
        boundary = boundary if len(boundary) == self.dimensions else ["periodic"] * self.dimensions
        self.periodic = tuple(axis.lower() != "none" for axis in boundary)
        if self.edges and not self.edges.is_constant:
            shape, size = self.edges.value.shape, self.dimensions
            lacks_time_axis = shape == (size, size) and size not in (self.position.rows, limit)
            self.edges.is_constant = len(shape) == 1 or (
                lacks_time_axis and limit is None and len(self.edges.steps) != size
            )

    def read(
        self, row: int, step: int, unread: Collection[str] = (), at_hand: Arrays = _NONE
    ) -> dict[str, NDArray[Any]]:
        samples = {
            key: at_hand[key] if key in at_hand else e.at(row, step, key in _HELD)
            for key, e in self.elements.items()
            if key not in unread
        }
        values = {key: sample for key, sample in samples.items() if sample is not None}
        if row:  # these belong to one moment, so a constant is the first frame's
            for key in ("image", "velocity", "force", "momentum"):
                if key in values and self.elements[key].is_constant:
                    del values[key]
        if "image" in values and not all(self.periodic):  # the format allows any placeholder there
            values["image"] = np.where(self.periodic, values["image"], 0)
        if "id" in values:
            ids, stored = values["id"], self.elements["id"].value
            used = ids >= 0
            if stored.fillvalue:
                used &= ids != stored.fillvalue
            if used.all() and (ids[1:] > ids[:-1]).all():
                return values
            order = np.flatnonzero(used)[np.argsort(ids[used], kind="stable")]
            # Where rows move between frames, a constant cannot move with them: it is in the order of ids.
            moving = not self.elements["id"].is_constant
            values = {
                key: array if moving and self.elements[key].is_constant and used.all() else array[order]
                for key, array in values.items()
            }
        return values

    def matrix(self, row: int, step: int) -> NDArray[np.float64] | None:
        edges = self.edges.at(row, step, hold=True) if self.edges else None
        if edges is None or not edges.any():
            return None
        matrix = np.array(np.diag(edges) if edges.ndim == 1 else edges, np.float64) * self.edge_factor
        if matrix.shape != (self.dimensions, self.dimensions):
            raise ValueError(f"the box edges have shape {edges.shape}")
        if self.shear and (shift := self.shear.at(row, step, hold=True)) is not None:
            axes = (axis.at(row, step, hold=True) if axis else None for axis in self._shear_axes)
            normal, direction = (
                usual if axis is None else int(axis.flat[0]) for axis, usual in zip(axes, (1, 0), strict=True)
            )
            matrix[normal, direction] += float(np.ravel(shift)[0])
        return matrix


class Particles:
    """All groups as one system, at the steps that they share."""

    def __init__(self, file: h5py.File, counts: Counts | None) -> None:
        self._file = file
        self._is_own = counts is not None
        self.warnings: list[str] = []
        if (root := group_in(file, "particles")) is None:
            raise ValueError("it is an H5MD file with no particles")
        check_size(len(root), _MAX_GROUPS, "particle groups")
        names = [
            n
            for n in names_in(root)
            if any(Element.find(root, f"{n}/{k}") for k in ("position", "positions"))
        ]
        if not names:
            raise ValueError("it is an H5MD file with no particle positions")
        if _ALL in names:
            names = [_ALL]
        self._groups = [_Group(name, root[name], counts.frames if counts else None) for name in names]
        self._overlap = len(names) > 1 and self._drop_selections()
        position = self._groups[0].position
        self.steps, self.times = position.steps, position.times
        self.declared_frames = position.rows
        if self.times is not None and len(self.times) != len(self.steps):
            whole = min(len(self.times), len(self.steps))
            self.steps, self.times = self.steps[:whole], self.times[:whole]
        self._rows: Integers = np.arange(len(self.steps))
        if len(self._groups) > 1:
            shared = reduce(np.intersect1d, (group.position.steps for group in self._groups))
            self._rows = np.flatnonzero(np.isin(self.steps, shared))
            if len(self._rows) < max(group.position.rows for group in self._groups):
                self.warnings.append("Only the steps at which every particle group was stored are shown.")
            self.steps = self.steps[self._rows]
            self.times = None if self.times is None else self.times[self._rows]
            self.declared_frames = len(self._rows)
        elif counts is None and not position.is_constant:
            self._rows, self.warnings = continued_frames(self.steps, self._are_same)
            self.declared_frames -= len(self.steps) - len(self._rows)
            self.steps = self.steps[self._rows]
            self.times = None if self.times is None else self.times[self._rows]
        creator = member(file, "h5md/creator")
        self._is_from_ase = (
            creator is not None and texts(creator.attrs.get("name", ""))[0].lower() == "znh5md"
        )
        self._find_units()

    def _are_same(self, one: int, other: int) -> bool:
        return np.array_equal(*(self._groups[0].position.value[row] for row in (one, other)))

    def _drop_selections(self) -> bool:
        """Leave out each group whose particles are all in others. True if the rest still share some."""
        shared = reduce(np.intersect1d, (group.position.steps for group in self._groups))
        if not len(shared):
            return False
        groups = sorted(self._groups, key=lambda group: -group.position.shape[0])
        news = []
        for step in shared[[0, -1]].tolist():  # distinct particles may start in one place
            rows = [int(np.argmax(group.position.steps == step)) for group in groups]
            news.append(
                _new_particles([group.read(row, step) for group, row in zip(groups, rows, strict=True)])
            )
        counts = np.max([[mask.sum() for mask in masks] for masks in news], axis=0)
        is_whole = [any(masks[place].all() for masks in news) for place in range(len(groups))]
        overlap = any(count and not whole for count, whole in zip(counts, is_whole, strict=True))
        kept = [group for group, count in zip(groups, counts, strict=True) if count] or groups[:1]
        self._groups = kept if overlap else [group for group in self._groups if group in kept]
        return overlap

    def _find_units(self) -> None:
        group = self._groups[0]
        units = {QUANTITIES.get(key, key): element.unit for key, element in group.elements.items()}
        units = {key: unit for key, unit in (units | {"time": group.position.time_unit}).items() if unit}
        self.units = units if self._is_own else {key: respelt(unit) for key, unit in units.items()}
        self._factors = {"velocity": 1.0, "momentum": 1.0}
        units = self.units
        if "length" in units and group.edges and group.edges.unit:
            group.edge_factor = factor_between(group.edges.unit, units["length"]) or 1.0
        if "length" in units and "time" in units and group.elements.keys() & self._factors.keys():
            speed = f"{units['length']} {units['time']}-1"
            if "velocity" in group.elements:
                name, factor = "velocity", factor_between(units.get("velocity", speed), speed)
            else:
                momentum = f"{units.get('mass', 'u')} {speed}"
                name, factor = "momentum", factor_between(units.get("momentum", momentum), momentum)
            if self._is_from_ase:  # ZnH5MD labels ASE's numbers as per fs without converting them
                factor = (factor_between("Angstrom fs-1", speed) or 0) / ASE_TIME
            if factor:
                self._factors[name], units["velocity"] = factor, speed

    def described(self, metadata: Mapping[str, Any]) -> tuple[str | None, list[str]]:
        """The file's unit system and other physics. A conversion has its source's in `metadata`."""
        lists = [name.lower() for name in names_in(group_in(self._file, "connectivity"))]
        physics = ["constraints"] * any("constraint" in name for name in lists)
        system = "metal" if self._is_from_ase else system_of(self.units)
        return metadata.get("unit_system", system), metadata.get("other_physics", physics)

    def __len__(self) -> int:
        return len(self.steps)

    def probe(self, index: int) -> None:
        """Fail if the file ends before this frame does."""
        row, step = int(self._rows[index]), int(self.steps[index])
        for group in self._groups:
            group.matrix(row, step)
            for element in (*group.elements.values(), group.offset):
                if element and not element.is_constant and row < element.rows and element.value.size:
                    element.value[(row, *(size - 1 for size in element.shape))]

    def beyond(self, fields: Collection[str]) -> set[str]:
        """The elements that a frame can do without, if of its optional fields only these are wanted."""
        names = {key for group in self._groups for key in group.elements} - {*_IDENTIFYING, "position"}
        as_fields = FIELDS | {"momentum": "velocities"}
        return {name for name in names if as_fields.get(name, "extras") not in fields}

    def frame(self, index: int, unread: Collection[str] = (), at_hand: Arrays = _NONE) -> Frame:
        """`at_hand` has, by name, elements of the group "all" that were read already."""
        row, step = int(self._rows[index]), int(self.steps[index])
        parts = [
            group.read(row, step, unread, at_hand if group.name == _ALL else _NONE) for group in self._groups
        ]
        if self._overlap:
            masks = zip(parts, _new_particles(parts), strict=True)
            parts = [{key: array[mask] for key, array in part.items()} for part, mask in masks]
        values = parts[0]
        if len(parts) > 1:
            shared = [key for key in values if all(key in part for part in parts)]
            values = {key: np.concatenate([part[key] for part in parts]) for key in shared}
        if self._is_own:  # a conversion marks what a frame lacked with NaN
            values = {key: v for key, v in values.items() if key == "position" or not _is_blank(v)}
        types, names = self._types(values.pop("species", None), [len(part["position"]) for part in parts])
        positions, masses = _reals(values.pop("position")), values.pop("mass", None)
        images, ids = values.pop("image", None), values.pop("id", None)
        velocities, forces = values.pop("velocity", None), values.pop("force", None)
        if masses is None and self._is_from_ase:
            masses = masses_of(types, names)
        if velocities is None and masses is not None and "momentum" in values:
            velocities = values.pop("momentum") * self._factors["momentum"] / masses[:, None]
        elif velocities is not None and self._factors["velocity"] != 1:
            velocities = velocities * self._factors["velocity"]
        topology = self._fixed_topology or self._topology(row, step, ids, len(positions))
        if self._is_own:
            ids = values.pop(OWN_IDS, None)
        return Frame(
            positions,
            self._box(row, step),
            types,
            names,
            step,
            None if self.times is None else float(self.times[index]),
            images=None if images is None else images.astype(np.int32, copy=False),
            velocities=velocities,
            forces=forces,
            masses=masses,
            extras={key: _reals(array) for key, array in values.items()},
            topology=topology,
            first_molecule=self._first_molecule,
            ids=ids.astype(np.int64)
            if ids is not None and np.diff(np.sort(ids, kind="stable")).all()
            else None,
        )

    def _box(self, row: int, step: int) -> Box | None:
        group = self._groups[0]
        matrix = group.matrix(row, step)
        if matrix is None:
            return None
        origin = group.offset.at(row, step, hold=True) if group.offset else None
        if origin is None:
            origin = -matrix.sum(axis=0) / 2 if self._is_centred else np.zeros(len(matrix))
        return Box(matrix, np.asarray(origin, np.float64), group.periodic)

    @cached_property
    def _is_centred(self) -> bool:
        """H5MD stores no origin: tell from the first frame whether the box is centred or starts at zero."""
        if self._is_own:
            return True
        group, step = self._groups[0], int(self.steps[0])
        matrix = group.matrix(0, step)
        if matrix is None:
            return False
        return bool(guess_origin(matrix, group.read(0, step)["position"]).any())

    def _types(self, species: NDArray[Any] | None, sizes: list[int]) -> tuple[Integers, tuple[str, ...]]:
        if self._is_own and species is not None:
            return species.astype(np.int32, copy=False), self._own_type_names
        if len(sizes) > 1 and (species is None or np.ptp(species) == 0):
            return number_types(np.repeat([group.name for group in self._groups], sizes))
        if species is None:
            return np.zeros(sizes[0], np.int32), ("A",)
        types, numbers = number_types(species.ravel().astype(np.int64))
        names = tuple(self._species_names.get(number, number) for number in numbers)
        symbols = member(self._file, "parameters/atom_symbols")
        if isinstance(symbols, h5py.Dataset) and symbols.shape == types.shape:
            names = tuple(texts([symbols[row] for row in np.unique(types, return_index=True)[1]]))
        return types, names if len(set(names)) == len(names) else numbers

    @cached_property
    def _own_type_names(self) -> tuple[str, ...]:
        return tuple(texts(required(self._file, f"{OWN}/type_names", "SO")[()]))

    @cached_property
    def _species_names(self) -> dict[str, str]:
        if self._is_from_ase:
            return {str(number): symbol for number, symbol in element_symbols().items()}
        numbers = dataset_in(self._file, "parameters/vmd_structure/indexOfSpecies")
        names = dataset_in(self._file, "parameters/vmd_structure/name", "SO")
        if numbers is None or names is None:
            return {}
        return dict(zip(texts(numbers[()]), texts(names[()]), strict=False))

    @cached_property
    def _first_molecule(self) -> int:
        name = f"{OWN}/first_molecule"
        return int(required(self._file, name)[...].item()) if self._is_own and name in self._file else 0

    @cached_property
    def _fixed_topology(self) -> Topology | None:
        """femtolab's own, which has the types of terms and the molecules too."""
        if not self._is_own:
            return None
        own = self._file[OWN]
        terms = {
            name: np.column_stack(
                [required(self._file, f"connectivity/{name}")[()], required(own, f"term_types/{name}")[()]]
            )
            for name in TERMS
            if f"term_types/{name}" in own
        }
        return Topology(**terms, molecules=required(own, "molecules")[...] if "molecules" in own else None)

    def _topology(self, row: int, step: int, ids: Integers | None, count: int) -> Topology:
        root = group_in(self._file, "connectivity")
        if root is None or len(self._groups) > 1:
            return Topology()
        lists: dict[str, list[Integers]] = {}
        for name in names_in(root):
            element = None if "constraint" in name.lower() else Element.find(root, name)
            tuples = element.at(row, step, hold=True) if element else None
            if tuples is not None and tuples.ndim == 2 and 2 <= tuples.shape[1] <= 4:
                tuples = tuples[(tuples >= 0).all(axis=1)]
                rows = rows_of(np.arange(count) if ids is None else ids, tuples)
                is_improper = "improper" in name.lower() and tuples.shape[1] == 4
                kind = lists.setdefault("impropers" if is_improper else _BY_MEMBERS[tuples.shape[1]], [])
                kind.append(np.column_stack([rows, np.full(len(rows), len(kind), np.int32)]))
        return Topology(**{name: np.concatenate(parts) for name, parts in lists.items()})


def _new_particles(parts: list[dict[str, NDArray[Any]]]) -> list[NDArray[np.bool_]]:
    """For each group, the particles that no group before it has: none at their place, with their id."""
    keys = np.concatenate([part["position"] for part in parts]).astype(np.float32).astype(np.float64)
    if all("id" in part for part in parts):
        keys = np.column_stack([keys, np.concatenate([part["id"] for part in parts])])
    sizes = [len(part["position"]) for part in parts]
    owners = np.repeat(np.arange(len(parts)), sizes)
    _, first, same = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.split(owners[first[same.ravel()]] == owners, np.cumsum(sizes)[:-1])


def _reals(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def _is_blank(array: NDArray[Any]) -> bool:
    return array.size > 0 and bool(np.isnan(array.flat[0])) and bool(np.isnan(array).all())
