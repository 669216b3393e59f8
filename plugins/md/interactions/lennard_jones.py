"""The Lennard-Jones potential."""

from typing import Literal

from femtolab.compute import read_source
from femtolab.plugins.md.interactions.base import NonNegativePerPair, PositivePerPair, pair_matrix
from femtolab.plugins.md.interactions.pair import Matrix, PairLaw, PairPotential
from femtolab.settings import setting


class LennardJones(PairPotential, title="Lennard-Jones"):
    """u = 4 epsilon [(sigma / r)^12 - (sigma / r)^6]"""

    potential: Literal["lj"] = "lj"
    sigma: PositivePerPair = setting(1.0, help="Where the energy crosses zero", unit="σ")
    epsilon: NonNegativePerPair = setting(1.0, help="The depth of the well", unit="ε")

    def law(self, type_names: tuple[str, ...]) -> PairLaw:
        sigma = pair_matrix("sigma", self.sigma, type_names)
        epsilon = pair_matrix("epsilon", self.epsilon, type_names)

        def profile(r: Matrix) -> tuple[Matrix, Matrix]:
            sixth = (sigma / r) ** 6
            return 4 * epsilon * sixth * (sixth - 1), -24 * epsilon * sixth * (2 * sixth - 1) / r

        coefficients = {"repulsion": 48 * epsilon * sigma**12, "attraction": 24 * epsilon * sigma**6}
        return PairLaw(read_source(__file__, "lennard_jones.cl"), coefficients, profile)
