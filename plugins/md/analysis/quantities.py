"""The values that each particle of a frame has, by name: what colours show, and what selections ask about."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from femtolab.compute import Device
from femtolab.compute.levels import rounding_noise
from femtolab.errors import InputError, suggestion
from femtolab.plugins.md.analysis.expressions import evaluate
from femtolab.plugins.md.analysis.particles import (
    Mask,
    displacements,
    ids_of,
    part_of,
    rows_in,
    wrapped_positions,
)
from femtolab.plugins.md.model.frame import Frame, Integers, Reals

if TYPE_CHECKING:
    from femtolab.plugins.md.analysis.kernels import Kernels
    from femtolab.plugins.md.analysis.neighbourhood import Neighbourhood

#: The names of the values of the quantity "structure", in their order.
STRUCTURES = ("other", "fcc", "hcp", "bcc", "ico")
_STORED_TITLES = {
    "potential_energy": "Potential energy",
    "propensity": "Propensity",
    "propensity_error": "Error of the propensity",
    "mean_distance": "Mean distance moved",
}
_TITLES = {
    "type": "Type",
    "molecule": "Molecule",
    "speed": "Speed",
    "displacement": "Displacement",
    "local_order": "Local order Q6",
    "structure": "Crystal structure",
    "centrosymmetry": "Centrosymmetry",
    "coordination": "Coordination",
    "cluster": "Cluster",
    "cluster_size": "Cluster size",
    "nonaffine": "Non-affine D²min",
    "shear_strain": "Shear strain",
}
#: Columns that a LAMMPS dump has under another name, which its owner will type.
_IN_DUMPS = {"q": "charge", "c_pe": "potential_energy"}
_NEVER_THE_FILES = ("type", "molecule", "speed", "displacement", "local_order")
_BLURRED = ("local_order", "centrosymmetry", "displacement", "nonaffine", "shear_strain")
_TYPED_DIGITS = 2e-4  # of a spacing: what the six digits of a text file leave of a perfect lattice
_MOST_BONDS = 3  # of an atom in a molecule, on average
_LEAST_BCC = 0.05  # of the particles; a liquid has fewer


def computed_quantities(frame: Frame) -> list[str]:
    """Those that femtolab works out for this frame. A file's own column of such a name comes first."""
    lacks = {
        "molecule": frame.topology.molecules is None,
        "speed": frame.velocities is None,
        "structure": frame.dimensions != 3,
    }
    return [n for n in _TITLES if not lacks.get(n) and (n in _NEVER_THE_FILES or n not in frame.extras)]


def quantities(frame: Frame) -> dict[str, str]:
    """What the frame's particles can be coloured by, with titles."""
    offered = {name: _TITLES[name] for name in computed_quantities(frame)}
    if frame.dimensions == 2:
        offered["local_order"] = "Local order |ψ6|"
    for name, values in frame.extras.items():
        if values.ndim == 1:
            offered.setdefault(name, _STORED_TITLES.get(name, name))
    return offered


@dataclass(frozen=True)
class Criteria:
    """Which particles count as neighbours. None leaves it to the frame."""

    cutoff: float | None = None
    neighbours: int | None = None
    clusters_among: str | None = None


class Measurer:
    """Keeps the device's buffers from frame to frame. For one thread at a time."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._sorted: dict[str, tuple[Frame, Neighbourhood]] = {}

    @cached_property
    def kernels(self) -> "Kernels":
        from femtolab.plugins.md.analysis.neighbourhood import neighbour_kernels

        return neighbour_kernels(self.device)

    def neighbourhood(self, frame: Frame, role: str = "") -> "Neighbourhood":
        from femtolab.plugins.md.analysis.neighbourhood import Neighbourhood

        if role not in self._sorted or self._sorted[role][0] is not frame:
            self._sorted[role] = frame, Neighbourhood(self.kernels, frame, role)
        return self._sorted[role][1]

    def forget(self) -> None:
        self._sorted.clear()


class ParticleValues:
    """Works each of a frame's quantities out when it is first asked for.

    `first` is the frame that displacements and strains are measured from.
    """

    def __init__(
        self, measurer: Measurer, frame: Frame, first: Frame | None = None, criteria: Criteria | None = None
    ) -> None:
        self.frame, self.first = frame, frame if first is None else first
        self.criteria = criteria or Criteria()
        self._measurer = measurer
        self._known: dict[str, NDArray[Any]] = {}
        self._masks: dict[str, Mask] = {}
        self._is_clustering = False
        #: By quantity: the cutoff or the number of neighbours that it was worked out with.
        self.used: dict[str, tuple[str, float]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if (name := self.spelt(name)) not in self._known:
            self._known[name] = self._sources[name](self)
        return self._known[name]

    def has(self, name: str) -> bool:
        return name.lower() in map(str.lower, self._sources)

    def spelt(self, name: str) -> str:
        """A quantity's own name, from one in any letter case."""
        same = [name] if name in self._sources else [n for n in self._sources if n.lower() == name.lower()]
        if not same:
            raise InputError(f"This frame has no '{name}'. {suggestion(name, self._sources)}")
        return same[0]

    def where(self, condition: str) -> Mask:
        """For each particle, whether the expression holds. An empty one holds for none."""
        if condition not in self._masks:
            if len(self._masks) > 16:
                self._masks.clear()
            labels = {"type": self.frame.type_names}
            if "structure" in computed_quantities(self.frame):
                labels["structure"] = STRUCTURES
            self._masks[condition] = evaluate(
                condition, len(self.frame), self._sources, self.__getitem__, labels
            )
        return self._masks[condition]

    def noise(self, name: str) -> float:
        """The spread that the rounding of the positions alone gives a quantity."""
        if name not in _BLURRED or name not in computed_quantities(self.frame) or not len(self.first):
            return 0.0
        positions = self.first.positions
        farthest = max(np.fmax.reduce(positions, None), -np.fmin.reduce(positions, None))
        blur = rounding_noise(self.frame.positions.dtype) * float(np.nan_to_num(farthest, posinf=0))
        if name == "displacement":
            return blur
        around = self.around
        blur = max(blur, around.rounding, _TYPED_DIGITS * around.spacing * (name in _BLURRED[:2]))
        return 50 * blur**2 if name in ("centrosymmetry", "nonaffine") else blur / around.spacing

    @property
    def around(self) -> "Neighbourhood":
        return self._measurer.neighbourhood(self.frame)

    @cached_property
    def moves(self) -> Reals:
        return displacements(self.frame, self.first)

    @cached_property
    def structure(self) -> Integers:
        return self.around.structure()

    @cached_property
    def usual_neighbours(self) -> int:
        """The size of the first shell: 8 where the crystal is mainly bcc, and else that of close packing."""
        if self.frame.dimensions == 2:
            return 6
        fcc, hcp, bcc = (int(np.count_nonzero(self.structure == kind)) for kind in (1, 2, 3))
        return 8 if bcc > max(fcc + hcp, _LEAST_BCC * len(self.frame)) else 12

    def centrosymmetry(self) -> Reals:
        neighbours = self.usual_neighbours if self.criteria.neighbours is None else self.criteria.neighbours
        self.used["centrosymmetry"] = "neighbours", neighbours
        return self.around.centrosymmetry(neighbours)

    def coordination(self) -> Integers:
        return self.around.coordination(self._cutoff(self.around, "coordination"))

    def cluster_cutoff(self) -> float:
        """The usual one, unless it is a bond's length and joins no two members, as with water's oxygens."""
        members, around = self._members, self.around
        cutoff = around.default_cutoff
        if members is None or members.sum() < 2 or around.coordination(cutoff).mean() >= _MOST_BONDS:
            return cutoff
        alone = self._measurer.neighbourhood(part_of(self.frame, np.flatnonzero(members)), "members")
        return cutoff if alone.coordination(cutoff).any() else alone.first_minimum or cutoff

    @cached_property
    def _members(self) -> Mask | None:
        if self._is_clustering:
            raise InputError("The particles that clusters are made of cannot be chosen by their cluster.")
        try:
            self._is_clustering = True
            return self.where(among) if (among := self.criteria.clusters_among) else None
        finally:
            self._is_clustering = False

    @cached_property
    def clusters(self) -> tuple[Integers, Integers]:
        """Each particle's cluster, from 1 for the largest, or 0; and the size of each, with 0 first."""
        cutoff = self.cluster_cutoff() if self.criteria.cutoff is None else self.criteria.cutoff
        self.used |= dict.fromkeys(("cluster", "cluster_size"), ("cutoff", cutoff))
        members = self._members
        roots = self.around.cluster_roots(cutoff, members) + 1
        sizes = np.bincount(roots, minlength=1)
        found = np.flatnonzero(sizes[1:]) + 1
        found = found[np.argsort(-sizes[found], kind="stable")]
        numbers = np.zeros(len(sizes), np.int32)
        numbers[found] = np.arange(1, len(found) + 1)
        return numbers.take(roots), np.r_[0, sizes[found]].astype(np.int32)

    @cached_property
    def strains(self) -> tuple[Reals, Reals]:
        """D²min and the shear strain. Particles that only one of the frames has are left out."""
        frame, first, rows = self.frame, self.first, rows_in(self.first, self.frame)
        kept: Any = slice(None)
        if rows is not None or not np.isfinite(frame.positions).all():
            rows = np.arange(len(frame)) if rows is None else rows
            kept = np.flatnonzero((rows >= 0) & np.isfinite(frame.positions).all(axis=1))
            first = part_of(first, rows[kept])
        before = self._measurer.neighbourhood(first, "first")
        cutoff = self._cutoff(before, "nonaffine", "shear_strain")
        both = np.full((2, len(frame)), np.nan, np.float32)
        both[0, kept], both[1, kept] = before.strain(frame.positions[kept], frame.box, cutoff)
        return both[0], both[1]

    def _cutoff(self, around: "Neighbourhood", *names: str) -> float:
        cutoff = around.default_cutoff if self.criteria.cutoff is None else self.criteria.cutoff
        self.used |= dict.fromkeys(names, ("cutoff", cutoff))
        return cutoff

    @cached_property
    def _wrapped(self) -> Reals:
        return wrapped_positions(self.frame)

    @cached_property
    def _sources(self) -> Mapping[str, "_Source"]:
        return _sources_for(self.frame)


#: It is given the values and does not hold them: in that cycle the frame's device memory would wait for the
#: garbage collector.
_Source = Callable[[ParticleValues], NDArray[Any]]
_COMPUTED: Mapping[str, _Source] = {
    "type": lambda own: own.frame.types,
    "molecule": lambda own: np.asarray(own.frame.topology.molecules) + own.frame.first_molecule,
    "speed": lambda own: _lengths(np.asarray(own.frame.velocities)),
    "displacement": lambda own: _lengths(own.moves),
    "local_order": lambda own: own.around.local_order(),
    "structure": lambda own: own.structure,
    "centrosymmetry": lambda own: own.centrosymmetry(),
    "coordination": lambda own: own.coordination(),
    "cluster": lambda own: own.clusters[0],
    "cluster_size": lambda own: own.clusters[1].take(own.clusters[0]),
    "nonaffine": lambda own: own.strains[0],
    "shear_strain": lambda own: own.strains[1],
}


def _sources_for(frame: Frame) -> dict[str, _Source]:
    sources: dict[str, _Source] = {"id": lambda _: ids_of(frame), "index": lambda _: np.arange(len(frame))}
    if frame.masses is not None:
        sources["mass"] = _stored(frame.masses)
    vectors: dict[str, _Source] = {
        "{}": lambda own: own._wrapped,
        "{}u": lambda _: frame.unwrapped(),
        "d{}": lambda own: own.moves,
    }
    for pattern, stored in (("v{}", frame.velocities), ("f{}", frame.forces)):
        if stored is not None:
            vectors[pattern] = _stored(stored)
    for pattern, vector in vectors.items():
        for axis, letter in enumerate("xyz"[: frame.dimensions]):
            sources[pattern.format(letter)] = _column_of(vector, axis)
    for name, values in frame.extras.items():
        for place in range(min(values.shape[1], 64) if values.ndim == 2 else 0):
            sources[f"{name}[{place + 1}]"] = _column_of(_stored(values), place)
        if values.ndim == 1:
            sources[name] = _stored(values)
    sources = {own: sources[name] for own, name in _IN_DUMPS.items() if name in sources} | sources
    return sources | {name: _COMPUTED[name] for name in computed_quantities(frame)}


def _stored(values: NDArray[Any]) -> _Source:
    return lambda _: values


def _column_of(table: _Source, place: int) -> _Source:
    return lambda own: table(own)[:, place]


def _lengths(vectors: Reals) -> Reals:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).astype(np.float32)
