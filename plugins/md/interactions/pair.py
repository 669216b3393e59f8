"""Pair potentials: a law u(r), how it ends, and its scaling by the particles' diameters."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from femtolab.compute import read_source
from femtolab.errors import InputError
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.interactions.base import Interaction, NonNegativePerPair, pair_matrix
from femtolab.plugins.md.interactions.cutoffs import Ending, Matrix, Profile, Shift, tail_integrals
from femtolab.plugins.md.units import UNITS, Units
from femtolab.settings import setting

Names = tuple[str, ...]
_MOST_TYPES_IN_REGISTERS = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PairLaw:
    #: Defines `INLINE PairTerm OWN(law)(const World *w, const Pair *pair, vreal r2)`.
    source: str
    coefficients: Mapping[str, Matrix]
    profile: Profile
    arrays: Mapping[str, NDArray] = field(default_factory=dict)
    checksums: Mapping[str, int] = field(default_factory=dict)


class PairPotential(Interaction):
    """A subclass gives the law and the cutoffs. Several pair potentials add up."""

    potential: str
    diameters: bool = setting(
        False, help="Multiply all lengths by the mean diameter of the two particles", advanced=True
    )
    nonadditivity: float = setting(
        0.0, help="With diameters: their mean is multiplied by 1 - this |d1 - d2|", ge=0, advanced=True
    )

    @model_validator(mode="after")
    def _check_diameters(self) -> Self:
        if self.nonadditivity and not self.diameters:
            raise ValueError("nonadditivity needs diameters = true")
        return self

    def _law(self, type_names: Names, units: Units) -> PairLaw:
        raise NotImplementedError

    def cutoffs(self, type_names: Names) -> Matrix:
        """For each pair of types, at diameters of 1."""
        raise NotImplementedError

    def _ending(self, law: PairLaw, type_names: Names) -> Ending:
        return Ending.of(law.profile, "potential", self.cutoffs(type_names))

    def energies(self, distances: ArrayLike, type_names: Names = ("A",), units: str = "reduced") -> Matrix:
        """The energy as it is simulated at diameters of 1, with the shape (distances, types, types)."""
        r = np.asarray(distances, dtype=np.float64).reshape(-1, 1, 1)
        law = self._law(type_names, UNITS[units])
        return self._ending(law, type_names).energies(law.profile, r)

    def piece(self, system: System) -> Piece:
        return self._piece(system, self._law(system.configuration.type_names, system.units))

    def _piece(self, system: System, law: PairLaw) -> Piece:
        names = system.configuration.type_names
        ending = self._ending(law, names)
        coefficients, values = {**ending.coefficients, **law.coefficients}, {}
        if len(names) > _MOST_TYPES_IN_REGISTERS:  # the engine gathers coefficients for every pair
            values = {name: float(np.max(c)) for name, c in coefficients.items() if np.ptp(c) == 0}
        sized = self._sized(system) if self.diameters else {}
        cutoff = float(ending.cutoff.max() * (sized["diameters"].max() if sized else 1))
        if cutoff == 0:
            raise InputError(f"The {self.potential} potential has a cutoff of 0 for every pair of types.")
        return Piece(
            self.potential,
            law.source + read_source(__file__, "pair.cl", *["diameters.cl"] * self.diameters),
            values=values | ({"nonadditivity": self.nonadditivity} if sized else {}),
            defines={"sized": self.diameters, "only_recorded": False, **ending.defines},
            arrays={**law.arrays, **sized},
            coefficients={name: value for name, value in coefficients.items() if name not in values},
            cutoff=cutoff,
            checksums=law.checksums,
        )

    def _sized(self, system: System) -> dict[str, NDArray]:
        diameters = system.configuration.diameters
        if diameters is None:
            raise InputError(
                f"The {self.potential} potential uses diameters, and the particles have none. "
                "Set a polydispersity, or start from a file that has them."
            )
        if self.nonadditivity * np.ptp(diameters) >= 1:
            raise InputError(f"A nonadditivity of {self.nonadditivity:g} leaves some pairs with no size.")
        return {"diameters": diameters, "sorted_diameters": diameters}


def shift_setting(default: Shift) -> Any:
    return setting(default, help="How the potential is brought to zero at the cutoff")


class TruncatedPotential(PairPotential):
    """A law that would go on beyond its cutoff."""

    cutoff: NonNegativePerPair = setting(2.5, help="The distance at which the interaction ends", unit="σ")
    shift: Literal["potential", "force", "spline", "gromacs", "none"] = shift_setting("potential")
    inner_cutoff: NonNegativePerPair | None = setting(
        None, help="Where a spline or a GROMACS switch begins", unit="σ", advanced=True
    )
    tail_correction: bool = setting(
        False, help="Add the mean energy and pressure from beyond the cutoff", advanced=True
    )

    @model_validator(mode="after")
    def _check_ending(self) -> Self:
        if self.tail_correction and self.shift not in ("none", "potential"):
            raise ValueError(
                'a tail correction completes the unaltered forces, so it needs shift = "none" or "potential"'
            )
        if self.tail_correction and self.shift == "potential":
            log.warning('The tail is added to a shifted energy. For the full energy, use shift = "none".')
        if self.tail_correction and self.diameters:
            raise ValueError("a tail correction takes each type to have one size, so it cannot use diameters")
        if (self.inner_cutoff is not None) != (self.shift in ("spline", "gromacs")):
            raise ValueError('an inner_cutoff goes with shift = "spline" or "gromacs", and those need one')
        return self

    def cutoffs(self, type_names: Names) -> Matrix:
        return pair_matrix("cutoff", self.cutoff, type_names)

    def _ending(self, law: PairLaw, type_names: Names) -> Ending:
        inner = pair_matrix("inner_cutoff", self.inner_cutoff or 0.0, type_names)
        return Ending.of(law.profile, self.shift, self.cutoffs(type_names), inner)

    def _piece(self, system: System, law: PairLaw) -> Piece:
        piece, names = super()._piece(system, law), system.configuration.type_names
        if not self.tail_correction:
            return piece
        counts = np.bincount(system.configuration.types, minlength=len(names)).astype(np.float64)
        energy, virial = tail_integrals(law.profile, self.cutoffs(names), system.dimensions)
        return replace(
            piece,
            tail_energy=float(counts @ energy @ counts / 2),
            tail_virial=float(counts @ virial @ counts / 2),
            insertion_tails=energy @ counts,
        )


def compiled(formula: str, type_names: Names, /, **parameters: Any) -> PairLaw:
    """The law of a formula, whose parameters are numbers or matrices over the types."""
    from femtolab.plugins.md.interactions.compiler import formula_law  # sympy is slow to import

    return formula_law(formula, {n: pair_matrix(n, value, type_names) for n, value in parameters.items()})
