"""The interactions that a run file or the panel can name."""

from typing import Annotated

from pydantic import Field

from femtolab.plugins.md.interactions.lennard_jones import LennardJones
from femtolab.settings import any_case

AnyPair = Annotated[LennardJones, Field(discriminator="potential"), any_case("potential")]
