"""The actions that a run file or the panel can name."""

from typing import Annotated

from pydantic import Field

from femtolab.plugins.md.actions.momentum_reset import MomentumReset
from femtolab.settings import any_case

AnyAction = Annotated[MomentumReset, Field(discriminator="kind"), any_case("kind")]
