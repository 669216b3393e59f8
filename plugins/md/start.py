"""The `[system]` table of a run file: what a run starts from."""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from femtolab.errors import InputError
from femtolab.plugins.md.configuration import Configuration
from femtolab.plugins.md.lattices import LatticeName, site_count
from femtolab.settings import Settings, setting


class Start(Settings):
    """A lattice, or a frame of a file."""

    lattice: LatticeName | None = setting(None, help="The starting crystal; hexagonal and square are 2D")
    cells: tuple[int, ...] | None = setting(
        None, help="Unit cells along each axis", min_length=2, max_length=3
    )
    density: float | None = setting(
        None, help="Particles per volume; it rescales a file's box", unit="σ⁻³", gt=0
    )
    temperature: float | None = setting(
        None,
        label="Initial temperature",
        help="Velocities are drawn at this temperature, unless the file has its own",
        unit="ε/k",
        ge=0,
    )
    composition: dict[str, float] | None = setting(
        None, help="Each type's share of the lattice sites, as {A = 0.8, B = 0.2}", advanced=True
    )
    masses: dict[str, float] | None = setting(
        None, help="Masses by type, as {A = 1, B = 2}; others are 1", unit="m", advanced=True
    )
    seed: int = setting(1, help="Fixes every random number of the run", ge=0, lt=2**63, advanced=True)
    file: Path | None = setting(
        None, help="Start from a frame of this trajectory, not a lattice", advanced=True
    )
    frame: int = setting(-1, help="The frame of the file, from 0; -1 is the last", advanced=True)

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.file is not None:
            if given := [
                name for name in ("lattice", "cells", "composition") if getattr(self, name) is not None
            ]:
                raise ValueError(f"the particles come from the file, so leave out: {', '.join(given)}")
        elif missing := [name for name in ("lattice", "cells", "density") if getattr(self, name) is None]:
            raise ValueError(
                f"give a file, or a lattice with its cells and density (missing: {', '.join(missing)})"
            )
        else:
            site_count(str(self.lattice), self.cells or ())
        return self

    def configuration(self, units: str = "reduced", default_temperature: float = 0.0) -> Configuration:
        """Build or read the particles."""
        temperature = default_temperature if self.temperature is None else self.temperature
        if self.file is None:
            assert self.lattice and self.cells and self.density
            options: dict[str, Any] = {
                "composition": self.composition,
                "masses": self.masses,
                "seed": self.seed,
            }
            return Configuration.from_lattice(
                self.lattice, self.cells, self.density, temperature=temperature, units=units, **options
            )
        from femtolab.plugins.md.trajectory import open_trajectory

        with open_trajectory(self.file) as trajectory:
            if not -len(trajectory) <= self.frame < len(trajectory):
                raise InputError(
                    f"{self.file} has {len(trajectory)} frames, so there is no frame {self.frame}."
                )
            frame = trajectory[self.frame]
        try:
            configuration = Configuration.from_frame(frame)
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from None
        configuration.set_masses(self.masses or {})
        if self.density is not None:
            configuration.scale_to_density(self.density)
        if frame.velocities is None or not frame.velocities.any():
            configuration.draw_velocities(temperature, self.seed, units)
        return configuration
