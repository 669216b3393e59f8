"""Pair potentials: a law u(r), its cutoff and its long-range correction."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from femtolab.compute import read_source
from femtolab.plugins.md.engine.piece import Piece, System
from femtolab.plugins.md.interactions.base import Interaction, NonNegativePerPair, pair_matrix
from femtolab.settings import setting

Matrix = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class PairLaw:
    #: Defines `INLINE PairTerm OWN(law)(const World *w, const Pair *pair, vreal r2)`.
    source: str
    coefficients: Mapping[str, Matrix]
    #: u and du/dr in float64, for distances that broadcast against (types, types).
    profile: Callable[[Matrix], tuple[Matrix, Matrix]]
    arrays: Mapping[str, NDArray] = field(default_factory=dict)


class PairPotential(Interaction):
    """A subclass gives the law. Several pair potentials add up."""

    potential: str
    cutoff: NonNegativePerPair = setting(2.5, help="The distance at which the interaction ends", unit="σ")
    shift: Literal["potential", "force", "none"] = setting(
        "potential", help="What is shifted to reach zero at the cutoff"
    )
    tail_correction: bool = setting(
        False, help="Add the mean energy and pressure from beyond the cutoff", advanced=True
    )

    @model_validator(mode="after")
    def _check_tail(self) -> Self:
        if self.tail_correction and self.shift != "none":
            raise ValueError(
                'a tail correction completes the unshifted potential, so it needs shift = "none"'
            )
        return self

    def law(self, type_names: tuple[str, ...]) -> PairLaw:
        raise NotImplementedError

    def energies(self, distances: ArrayLike, type_names: tuple[str, ...] = ("A",)) -> Matrix:
        """The energy as it is simulated, with the shape (distances, types, types)."""
        r = np.asarray(distances, dtype=np.float64).reshape(-1, 1, 1)
        law, cutoff = self.law(type_names), pair_matrix("cutoff", self.cutoff, type_names)
        shift, force = self._shifts(law, cutoff)
        return np.where(r < cutoff, law.profile(r)[0] + force * r - shift, 0.0)

    def piece(self, system: System) -> Piece:
        names = system.configuration.type_names
        law, cutoff = self.law(names), pair_matrix("cutoff", self.cutoff, names)
        shift, force = self._shifts(law, cutoff)
        tail_energy, tail_virial = _tails(law, cutoff, system) if self.tail_correction else (0.0, 0.0)
        return Piece(
            self.potential,
            law.source + read_source(__file__, "pair.cl"),
            defines={"shift_force": self.shift == "force"},
            arrays=law.arrays,
            coefficients={
                "cutoff2": cutoff**2,
                "energy_shift": shift,
                "force_at_cutoff": force,
                **law.coefficients,
            },
            cutoff=float(cutoff.max()),
            tail_energy=tail_energy,
            tail_virial=tail_virial,
        )

    def _shifts(self, law: PairLaw, cutoff: Matrix) -> tuple[Matrix, Matrix]:
        """The simulated energy is u(r) + force r - shift."""
        energy, slope = law.profile(np.where(cutoff > 0, cutoff, 1.0))
        force = -slope * (self.shift == "force")
        return (energy + force * cutoff) * (self.shift != "none"), force


def _tails(law: PairLaw, cutoff: Matrix, system: System) -> tuple[float, float]:
    """The energy and virial beyond the cutoff, times the volume, where the fluid has no structure."""
    dimensions, configuration = system.dimensions, system.configuration
    nodes, weights = (part.reshape(-1, 1, 1) for part in np.polynomial.legendre.leggauss(200))
    inverse = (nodes + 1) / 2  # r = cutoff / inverse covers all distances beyond the cutoff
    r = np.where(cutoff > 0, cutoff, 1.0) / inverse
    shells = math.pi * (dimensions - 1) * r**dimensions / inverse * weights * (cutoff > 0)
    energy, slope = law.profile(r)
    counts = np.bincount(configuration.types, minlength=len(cutoff)).astype(np.float64)
    pairs = np.outer(counts, counts) / 2
    return float((pairs * shells * energy).sum()), float(-(pairs * shells * r * slope).sum() / dimensions)
