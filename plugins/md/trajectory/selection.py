"""Some of a trajectory's frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from femtolab.plugins.md.frame import Frame
from femtolab.plugins.md.trajectory.base import Trajectory


class Selection(Sequence[Frame]):
    """A slice of the frames, read on demand. `dt` gives times to frames that have none."""

    def __init__(self, trajectory: Trajectory, frames: slice, dt: float | None) -> None:
        self._trajectory = trajectory
        self._indices = range(len(trajectory))[frames]
        self._dt = dt
        self._has_times = trajectory.times is not None
        self.steps = trajectory.steps[frames]

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        frame = self._trajectory[self._indices[index]]
        if self._has_times:
            return frame
        return replace(frame, time=None if self._dt is None else frame.step * self._dt)
