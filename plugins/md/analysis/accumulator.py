"""The shape that all analyses share: settings start an accumulator, which is fed and asked for results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import model_validator

from femtolab.compute import Device, find_device
from femtolab.plugins.md.analysis.geometry import check_finite
from femtolab.plugins.md.analysis.kernels import Kernels
from femtolab.plugins.md.analysis.result import Result
from femtolab.plugins.md.analysis.units import unit_in
from femtolab.plugins.md.frame import Frame, Integers, Reals
from femtolab.plugins.md.trajectory.base import Trajectory
from femtolab.settings import Settings, setting

DeviceChoice = Device | str | int | None


@dataclass(frozen=True, eq=False)
class Source:
    """What is known ahead about the frames to come."""

    #: The steps of the frames, or of the first two blocks of them. If None, they are evenly spaced.
    steps: Integers | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    #: The settings of a femtolab run, as a dictionary. They tell a block's length before one ends.
    settings: Mapping[str, Any] | None = None
    #: For scalars that come with no frames.
    particles: int | None = None

    @classmethod
    def of(cls, trajectory: Trajectory) -> Self:
        return cls(trajectory.steps, trajectory.units, trajectory.settings, trajectory.particles)


class Analysis(Settings):
    """The settings of one kind of analysis."""

    name: ClassVar[str]
    title: ClassVar[str]
    reads: ClassVar[Literal["frames", "scalars"]] = "frames"
    #: The observables without which it cannot work.
    needs: ClassVar[tuple[str, ...]] = ()
    #: For one that reads frames: the observables that it uses if they are there.
    uses: ClassVar[tuple[str, ...]] = ()

    first_step: int | None = setting(None, help="Leave out everything before this step.", advanced=True)
    last_step: int | None = setting(None, help="Leave out everything after this step.", advanced=True)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.first_step is not None and self.last_step is not None and self.last_step < self.first_step:
            raise ValueError("last_step is before first_step")
        return self

    def start(self, device: DeviceChoice = None, source: Source | None = None) -> "Accumulator":
        """An empty accumulator. It builds its programs when it is first fed."""
        return self._accumulator(device, source or Source())

    @abstractmethod
    def _accumulator(self, device: DeviceChoice, source: Source) -> "Accumulator": ...

    def _covers(self, steps: ArrayLike) -> Any:
        """Which of these steps are in the range."""
        first = -np.inf if self.first_step is None else self.first_step
        last = np.inf if self.last_step is None else self.last_step
        return (np.asarray(steps) >= first) & (np.asarray(steps) <= last)


class TimedAnalysis(Analysis):
    dt: float | None = setting(None, gt=0, help="The time step, for a file that has no times.", advanced=True)

    def _time_of(self, frame: Frame) -> float | None:
        return frame.step * self.dt if frame.time is None and self.dt else frame.time


class Accumulator(ABC):
    """Takes frames and scalars in the order of their steps, in bounded memory. For one thread at a time.

    Feed it both: it ignores what it does not need. It takes the device's lease itself, and raises
    `InputError` for data that it cannot use.
    """

    def wants(self, step: int) -> bool:
        """Whether a frame at this step would be used, so that others need not be read."""
        return True

    def add(self, frame: Frame) -> None:  # noqa: B027
        """Take one frame."""

    def add_scalars(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:  # noqa: B027
        """Take rows of observables, with the names that a femtolab run gives them."""

    @abstractmethod
    def result(self) -> Result:
        """What the data so far gives. It may be asked for at any time; `samples` is 0 before any data."""


A = TypeVar("A", bound=Analysis)


class FrameAccumulator(Accumulator, Generic[A]):
    """Passes on the frames that are in range, each step once."""

    def __init__(self, settings: A, device: DeviceChoice, source: Source) -> None:
        self._settings = settings
        self._source = source
        self._kernels = Kernels(find_device(device))
        self._frames = 0
        self._last_step: int | None = None
        self._notes: dict[str, None] = {}

    def wants(self, step: int) -> bool:
        return bool(self._settings._covers(step)) and step != self._last_step

    def add(self, frame: Frame) -> None:
        if not self.wants(frame.step):
            return
        check_finite(frame.positions, "positions", frame)
        with self._kernels.burst():
            self._frames += self._add(frame)
        self._last_step = frame.step

    def result(self) -> Result:
        if not self._frames:
            return Result(self._settings.title, ())
        return replace(self._result(), samples=self._frames, notes=tuple(self._notes))

    def _note(self, text: str) -> None:
        self._notes[text] = None

    def _unit(self, reduced: str) -> str:
        return unit_in(reduced, self._source.units, self._source.settings)

    @abstractmethod
    def _add(self, frame: Frame) -> bool:
        """Whether the frame was used."""

    @abstractmethod
    def _result(self) -> Result: ...
