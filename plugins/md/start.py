"""The `[system]` table of a run file: what a run starts from."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from femtolab.errors import InputError
from femtolab.plugins.md.configuration import Configuration
from femtolab.plugins.md.frame import Box, Frame
from femtolab.plugins.md.interactions.base import TypeNames
from femtolab.plugins.md.lattices import LatticeName, lattice_sites, site_count
from femtolab.plugins.md.molecules import chains_on_grid, replicated
from femtolab.plugins.md.shaping import Slab, add_vacuum, rename, spread_diameters
from femtolab.settings import Settings, setting

_OF_A_LATTICE = (
    "lattice",
    "cells",
    "lattice_constant",
    "composition",
    "chain_length",
    "sequence",
    "molecule",
)
_RIVALS = (
    ("density", "lattice_constant"),
    ("composition", "sequence"),
    ("molecule", "composition"),
    ("molecule", "chain_length"),
    ("topology", "chain_length"),
    ("topology", "molecule"),
)


class Start(Settings):
    """A lattice of particles, chains or molecules, or a frame of a file."""

    lattice: LatticeName | None = setting(None, help="The starting crystal; hexagonal and square are 2D")
    cells: tuple[int, ...] | None = setting(
        None, help="Unit cells along each axis", min_length=2, max_length=3
    )
    density: float | None = setting(
        None, help="Particles per volume, before any vacuum; it rescales a file's box", unit="σ⁻³", gt=0
    )
    temperature: float | None = setting(
        None,
        label="Initial temperature",
        help="Velocities are drawn at this temperature, unless the file has its own",
        unit="ε/k",
        ge=0,
    )
    lattice_constant: float | None = setting(
        None, help="The unit cell's edge, in place of the density", unit="σ", gt=0, advanced=True
    )
    composition: dict[str, float] | None = setting(
        None, help="Each type's share of the lattice sites, as {A = 0.8, B = 0.2}", advanced=True
    )
    masses: dict[str, float] | None = setting(
        None, help="Masses by type, as {A = 1, B = 2}; others are 1", unit="m", advanced=True
    )
    chain_length: int | None = setting(
        None, help="Bond the sites of an sc or square lattice into chains of this many", ge=2, advanced=True
    )
    sequence: TypeNames | None = setting(
        None, help="The types along a chain, repeated to its end, as A, A, B", advanced=True
    )
    molecule: Path | None = setting(
        None, help="Put a copy of the molecule in this file on each lattice site", advanced=True
    )
    polydispersity: float | None = setting(
        None, help="The standard deviation of the diameters, whose mean is 1", gt=0, le=0.5, advanced=True
    )
    sizes: Literal["uniform", "lognormal", "inverse_cube"] | None = setting(
        None, help="How the diameters are distributed; uniform if not chosen", advanced=True
    )
    vacuum: tuple[NonNegativeFloat, ...] | None = setting(
        None, help="Empty length added along each axis", unit="σ", min_length=2, max_length=3, advanced=True
    )
    seed: int = setting(1, help="Fixes every random number of the run", ge=0, lt=2**63, advanced=True)
    file: Path | None = setting(
        None, help="Start from a frame of this trajectory, not a lattice", advanced=True
    )
    frame: int = setting(-1, help="The frame of the file, from 0; -1 is the last", advanced=True)
    topology: Path | None = setting(
        None, help="Take the bonds, angles and dihedrals from this file", advanced=True
    )
    slab: tuple[Slab, ...] = setting(
        (), label="Slabs", help="Layers whose particles get another type", advanced=True, max_length=64
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        given = [name for name, value in self if value is not None]
        for rivals in _RIVALS:
            if set(rivals) <= set(given):
                raise ValueError(f"give either {rivals[0]} or {rivals[1]}, not both")
        for name, needed in (("sequence", "chain_length"), ("sizes", "polydispersity")):
            if name in given and needed not in given:
                raise ValueError(f"{name} needs a {needed}")
        if self.file is not None:
            if extra := [name for name in _OF_A_LATTICE if name in given]:
                raise ValueError(f"the particles come from the file, so leave out: {', '.join(extra)}")
            return self
        required = ("lattice", "cells", "lattice_constant" if self.lattice_constant else "density")
        if missing := [name for name in required if name not in given]:
            raise ValueError(
                f"give a file, or a lattice with its cells and density (missing: {', '.join(missing)})"
            )
        site_count(str(self.lattice), self.cells or ())
        if self.chain_length and self.lattice not in ("sc", "square"):
            raise ValueError('chains are laid on the lattice "sc", or "square" in two dimensions')
        return self

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_dict().items() if value != []}

    def configuration(
        self,
        units: str = "reduced",
        default_temperature: float = 0.0,
        default_masses: Callable[[tuple[str, ...]], Mapping[str, float]] | None = None,
    ) -> Configuration:
        """Build or read the particles. `default_masses` gives masses for type names, where none are known."""
        particles = self._build() if self.file is None else _read(self.file, self.frame)
        if self.file is not None and self.density is not None:
            particles.scale_to_density(self.density)
        if self.topology is not None:
            bonded = _frame_of(self.topology, 0)
            if len(bonded) != len(particles) or not len(bonded.topology.bonds):
                raise InputError(
                    f"{self.topology} must hold bonds among the system's {len(particles):,} particles, "
                    f"but has {len(bonded.topology.bonds):,} bonds among {len(bonded):,}."
                )
            particles.topology = bonded.topology
        if self.vacuum and any(self.vacuum):
            add_vacuum(particles, self.vacuum)
        for slab in self.slab:
            rename(particles, slab.holds(particles), slab.type)
        if self.polydispersity:
            spread_diameters(particles, self.polydispersity, self.sizes or "uniform", self.seed)
        if default_masses and (particles.masses == 1).all():
            particles.set_masses(default_masses(particles.type_names))
        particles.set_masses(self.masses or {})
        if not particles.velocities.any():
            temperature = default_temperature if self.temperature is None else self.temperature
            particles.draw_velocities(temperature, self.seed, units)
        return particles

    def _build(self) -> Configuration:
        assert self.lattice and self.cells
        if self.molecule is not None:
            molecule = _read(self.molecule, 0, needs_box=False)
            sites, lengths = lattice_sites(self.lattice, self.cells)
            scale = self._scale(len(sites) * len(molecule), lengths)
            return replicated(molecule, sites * scale, lengths * scale, self.seed)
        unit_density = 1.0 if self.density is None else self.density
        crystal = Configuration.from_lattice(
            self.lattice, self.cells, unit_density, composition=self.composition, seed=self.seed
        )
        if self.chain_length:
            positions, topology = chains_on_grid(self.cells, self.chain_length)
            types, names = crystal.types[: len(positions)], crystal.type_names
            crystal = Configuration(positions, self.cells, types=types, type_names=names, topology=topology)
            crystal.scale_to_density(unit_density)
            beads = np.resize(np.resize(np.array(self.sequence or ()), self.chain_length), len(crystal))
            for name in dict.fromkeys(self.sequence or ()):
                rename(crystal, beads == name, name)
        if self.lattice_constant:
            stretch = self.lattice_constant * self.cells[0] / crystal.box.lengths[0]
            crystal.scale_to_density(crystal.density / stretch**crystal.dimensions)
        return crystal

    def _scale(self, count: int, lengths: np.ndarray) -> float:
        """The lattice constant."""
        return self.lattice_constant or float(count / (self.density or 1) / lengths.prod()) ** (
            1 / len(lengths)
        )


def _frame_of(path: Path, index: int) -> Frame:
    from femtolab.plugins.md.trajectory import open_trajectory

    with open_trajectory(path) as trajectory:
        if not -len(trajectory) <= index < len(trajectory):
            raise InputError(f"{path} has {len(trajectory)} frames, so there is no frame {index}.")
        return trajectory[index]


def _read(path: Path, index: int, needs_box: bool = True) -> Configuration:
    frame = _frame_of(path, index)
    if frame.box is None and not needs_box:
        frame = replace(frame, box=Box.centred(4 * np.ptp(frame.positions, axis=0) + 1))
    try:
        return Configuration.from_frame(frame)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
