"""The integrators that a run file or the panel can name."""

from typing import Annotated

from pydantic import Field

from femtolab.plugins.md.integrators.langevin import Langevin
from femtolab.plugins.md.integrators.nose_hoover import NVT
from femtolab.plugins.md.integrators.nve import NVE
from femtolab.settings import any_case

AnyIntegrator = Annotated[NVE | NVT | Langevin, Field(discriminator="kind"), any_case("kind")]
