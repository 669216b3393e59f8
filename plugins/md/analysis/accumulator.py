"""The shape that all analyses share: settings start an accumulator, which is fed and asked for results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from femtolab.compute import Device
from femtolab.plugins.md.analysis.result import Result
from femtolab.plugins.md.frame import Frame, Integers, Reals
from femtolab.plugins.md.trajectory.base import Trajectory
from femtolab.settings import Settings, setting


@dataclass(frozen=True, eq=False)
class Source:
    """What is known ahead about the frames to come."""

    #: The steps of the frames, or of the first two blocks of them. Without it they are taken as evenly spaced.
    steps: Integers | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    #: The settings of a femtolab run, as a dictionary, from which the ensemble is known.
    settings: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, trajectory: Trajectory) -> Self:
        return cls(trajectory.steps, trajectory.units, trajectory.settings)


class Analysis(Settings):
    """The settings of one kind of analysis."""

    name: ClassVar[str]
    title: ClassVar[str]
    reads: ClassVar[Literal["frames", "scalars"]] = "frames"

    first_step: int | None = setting(None, help="Leave out everything before this step.", advanced=True)
    last_step: int | None = setting(None, help="Leave out everything after this step.", advanced=True)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.first_step is not None and self.last_step is not None and self.last_step < self.first_step:
            raise ValueError("last_step is before first_step")
        return self

    @abstractmethod
    def start(self, device: Device, source: Source | None = None) -> "Accumulator":
        """An empty accumulator. It builds its programs when it is first fed."""

    def covers(self, steps: ArrayLike) -> Any:
        """Which of these steps are in the range."""
        first = -np.inf if self.first_step is None else self.first_step
        last = np.inf if self.last_step is None else self.last_step
        return (np.asarray(steps) >= first) & (np.asarray(steps) <= last)


class Accumulator(ABC):
    """Takes frames and scalars in the order of their steps, in bounded memory. For one thread at a time.

    Feed it both: it ignores what it does not need. It takes the device's lease itself, and raises
    `InputError` for data that it cannot use.
    """

    def add(self, frame: Frame) -> None:  # noqa: B027
        """Take one frame."""

    def add_scalars(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:  # noqa: B027
        """Take rows of observables, with the names that a femtolab run gives them."""

    @abstractmethod
    def result(self) -> Result:
        """What the data so far gives. It may be asked for at any time; `samples` is 0 before any data."""
