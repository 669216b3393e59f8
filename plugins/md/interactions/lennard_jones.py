"""The Lennard-Jones potential, and its repulsive part."""

from typing import Literal

from femtolab.compute import read_source
from femtolab.plugins.md.interactions.base import NonNegativePerPair, PositivePerPair, pair_matrix
from femtolab.plugins.md.interactions.cutoffs import Matrix
from femtolab.plugins.md.interactions.pair import Names, PairLaw, PairPotential, TruncatedPotential
from femtolab.plugins.md.units import Units
from femtolab.settings import setting


class LennardJones(TruncatedPotential, title="Lennard-Jones"):
    """u = 4 epsilon [(sigma / r)^12 - (sigma / r)^6]"""

    potential: Literal["lj"] = "lj"
    sigma: PositivePerPair = setting(1.0, help="Where the energy crosses zero", unit="σ")
    epsilon: NonNegativePerPair = setting(1.0, help="The depth of the well", unit="ε")

    def law(self, type_names: Names, units: Units) -> PairLaw:
        return _law(self, type_names)


class WCA(PairPotential, title="WCA"):
    """Lennard-Jones, cut at its minimum and raised by epsilon: purely repulsive."""

    potential: Literal["wca"] = "wca"
    sigma: PositivePerPair = setting(1.0, help="Where the energy is epsilon", unit="σ")
    epsilon: NonNegativePerPair = setting(1.0, help="The energy scale", unit="ε")

    def law(self, type_names: Names, units: Units) -> PairLaw:
        return _law(self, type_names)

    def cutoffs(self, type_names: Names) -> Matrix:
        return 2 ** (1 / 6) * pair_matrix("sigma", self.sigma, type_names)


def _law(potential: LennardJones | WCA, type_names: Names) -> PairLaw:
    """Written by hand, so that the commonest runs need not wait for sympy."""
    sigma = pair_matrix("sigma", potential.sigma, type_names)
    epsilon = pair_matrix("epsilon", potential.epsilon, type_names)

    def profile(r: Matrix) -> tuple[Matrix, ...]:
        sixth = (sigma / r) ** 6
        scale = 4 * epsilon * sixth
        return scale * (sixth - 1), -scale * (12 * sixth - 6) / r, scale * (156 * sixth - 42) / r**2

    coefficients = {"repulsion": 48 * epsilon * sigma**12, "attraction": 24 * epsilon * sigma**6}
    return PairLaw(read_source(__file__, "lennard_jones.cl"), coefficients, profile)
