"""The embedded-atom method for metals."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BeforeValidator

from femtolab.arguments import as_numbers, checked
from femtolab.compute import read_source
from femtolab.errors import InputError
from femtolab.plugins.md.engine.piece import Phase, Piece, System
from femtolab.plugins.md.interactions.cutoffs import Matrix
from femtolab.plugins.md.interactions.elemental import (
    ELEMENTS_HELP,
    LEFT_OUT,
    ElementalPotential,
    elements_of_types,
)
from femtolab.plugins.md.interactions.funcfl import is_funcfl, read_funcfl
from femtolab.plugins.md.interactions.pair import Names
from femtolab.plugins.md.interactions.potential_files import read_lines, stated_units
from femtolab.plugins.md.interactions.setfl import Setfl, read_setfl
from femtolab.plugins.md.interactions.splines import (
    MAX_ROWS,
    Values,
    cubic_rows,
    look_up,
    thinned,
    widest_stride,
)
from femtolab.plugins.md.model.configuration import Configuration
from femtolab.plugins.md.model.units import UNITS, Units, units_named
from femtolab.settings import setting

_Files = Annotated[tuple[Path, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | Path) else v)]


class EAM(ElementalPotential, title="EAM (metals)"):
    """Pair energies, plus for each atom an embedding energy of the density that its neighbours give."""

    potential: Literal["eam"] = "eam"
    file: Annotated[Path, setting(help="A file of LAMMPS's eam, eam/alloy or eam/fs style")]
    elements: dict[str, str] | None = setting(None, help=ELEMENTS_HELP)
    alloyed_with: _Files | None = setting(
        None, help="With a funcfl file, those of the other elements", max_length=32, advanced=True
    )

    def _tables(self) -> Setfl:
        if self.alloyed_with or is_funcfl(self.file):
            return read_funcfl([self.file, *(self.alloyed_with or ())])
        return read_setfl(self.file)

    def _energy_unit(self, units: Units) -> float:
        """The run's, in that of the files."""
        paths = (self.file, *(self.alloyed_with or ()))
        stated = {stated_units(read_lines(path)[0]) or "metal" for path in paths}
        if len(stated) > 1 or "reduced" in stated:
            raise InputError(f"EAM files must all be in metal or all in real units: {', '.join(stated)}.")
        return units.electronvolts / UNITS[stated.pop()].electronvolts

    def _read(self, type_names: Names) -> tuple[Setfl, NDArray[np.intp]]:
        """The tables, and each type's element in them."""
        setfl = self._tables()
        elements = elements_of_types(self.file, setfl.elements, self.elements, type_names)
        if LEFT_OUT in elements:  # an element whose tables are zeros
            more, same = (0, 1), (0, 0)
            setfl = replace(
                setfl,
                elements=(*setfl.elements, ""),
                masses=np.append(setfl.masses, 0),
                embedding=np.pad(setfl.embedding, (more, same)),
                densities=np.pad(setfl.densities, (more, more, same)),
                pairs=np.pad(setfl.pairs, (more, more, same)),
            )
        return setfl, elements % len(setfl.elements)

    def masses(self, type_names: Names) -> dict[str, float]:
        setfl, elements = self._read(type_names)
        masses = zip(type_names, setfl.masses[elements].tolist(), strict=True)
        return {name: mass for name, mass in masses if mass}

    def cutoffs(self, type_names: Names) -> Matrix:
        """The file's cutoff in Å, as a (types, types) matrix.

        Args:
            type_names: The types, in the order of the rows and columns.
        """
        return np.full((len(type_names),) * 2, self._tables().cutoff)

    @checked
    def energies(self, distances: ArrayLike, type_names: Names = ("A",), units: str = "metal") -> Matrix:
        """The pair part of the energy, without the embedding.

        Args:
            distances: In Å.
            type_names: The types, in the order of the rows and columns.
            units: "metal" or "real".

        Returns:
            (distances, types, types), in eV or kcal/mol.
        """
        setfl, elements = self._read(type_names)
        r, length = as_numbers("distances", distances, np.float64).reshape(-1, 1, 1), setfl.pairs.shape[-1]
        first = np.add.outer(elements * len(setfl.elements), elements) * length
        scaled = look_up(_rows(setfl.pairs), first, length - 1, r / setfl.distance_step)[0]
        return np.where(r < setfl.cutoff, scaled / r / self._energy_unit(units_named(units)), 0.0)

    def completed(self, particles: Configuration, units: Units, longest_cutoff: float) -> Self:
        if not units.is_physical:
            raise InputError('An EAM file is in eV and Å, so set units = "metal" or "real" in [run].')
        return self

    def piece(self, system: System) -> Piece:
        configuration = system.configuration
        setfl, of_type = self._read(configuration.type_names)
        if (configuration.masses == 1).all() and setfl.masses[of_type].max() > 2:
            masses = self.masses(configuration.type_names)
            raise InputError(f"Every mass is 1 u. Set the atoms' masses; the EAM file gives {masses}.")
        used, elements = np.unique(of_type, return_inverse=True)
        among = np.ix_(used, used)
        unit = self._energy_unit(system.units)
        pairs, embedding = setfl.pairs[among] / unit, setfl.embedding[used] / unit
        if pairs.size + setfl.densities[among].size + embedding.size > MAX_ROWS:
            raise InputError(f"The tables in {self.file} need over {MAX_ROWS:,} rows.")
        tables = _rows(np.array([pairs, setfl.densities[among]])).reshape(2 * len(used) ** 2, -1, 4)
        steps = setfl.cutoff / setfl.distance_step
        stride = 1 if system.is_double else widest_stride(tables, steps)
        tables = thinned(tables, stride, steps)
        radial, embedded = tables.shape[1], setfl.embedding.shape[-1]
        pair_row = np.add.outer(elements * len(used), elements) * radial
        given_row = len(used) ** 2 * radial + pair_row
        first_rows = {"pair_row": pair_row, "given_row": given_row, "received_row": given_row.T}
        return Piece(
            self.potential,
            read_source(__file__, "spline.cl", "eam.cl"),
            values={
                "cutoff2": setfl.cutoff**2,
                "per_step": 1 / (stride * setfl.distance_step),
                "last_step": radial - 1,
                "per_density_step": 1 / setfl.density_step,
                "last_density_step": embedded - 1,
            },
            defines={"one_element": len(used) == 1},
            arrays={
                "rows": tables.ravel(),
                "embedding": _rows(embedding).ravel(),
                "first_rows": np.append(elements * embedded, given_row),
                "embedding_energy": np.zeros(len(configuration)),
                "embedding_slope": np.zeros(len(configuration)),
            },
            local_array="rows",
            coefficients=first_rows,
            phases=(Phase(over_pairs="add_density", each_particle="look_up_embedding"),),
            cutoff=float(setfl.cutoff),
            checksums={str(self.file): setfl.checksum},
            gives_laplacian=False,
            is_symmetric=True,
        )


def _rows(values: Values) -> Values:
    """Slopes come from five-point differences. Published files were fitted with this interpolation."""
    slopes = np.gradient(values, axis=-1)
    slopes[..., 2:-2] = (
        values[..., :-4] - values[..., 4:] + 8 * (values[..., 3:-1] - values[..., 1:-3])
    ) / 12
    return cubic_rows(values, slopes).reshape(-1, 4)
