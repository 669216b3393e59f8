"""The integrators that a run file or the panel can name."""

from typing import Annotated

from pydantic import Field

from femtolab.plugins.md.integrators.bussi import Bussi
from femtolab.plugins.md.integrators.langevin import Langevin
from femtolab.plugins.md.integrators.minimisers import FIRE, GradientDescent
from femtolab.plugins.md.integrators.nose_hoover import NVT
from femtolab.plugins.md.integrators.npt import NPT, LangevinNPT
from femtolab.plugins.md.integrators.nve import NVE
from femtolab.plugins.md.integrators.nvu import NVU
from femtolab.plugins.md.integrators.overdamped import ActiveOU, Brownian
from femtolab.plugins.md.integrators.sllod import SLLOD
from femtolab.settings import any_case

AnyIntegrator = Annotated[
    NVE
    | NVT
    | Langevin
    | Bussi
    | NPT
    | LangevinNPT
    | SLLOD
    | NVU
    | Brownian
    | ActiveOU
    | GradientDescent
    | FIRE,
    Field(discriminator="kind"),
    any_case("kind"),
]
