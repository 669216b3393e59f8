"""Each particle's propensity: its squared displacement, averaged over runs that start from one place."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.model.units import Units
from femtolab.plugins.md.run.reports import as_lines

#: What each frame of the result has for each particle.
ELEMENTS = ("propensity", "propensity_error", "mean_distance")
_MOST_PRINTED = 24


@dataclass(frozen=True)
class Lag:
    """The propensities at one time since the start, in brief."""

    step: int
    time: float
    mean: float  #: the mean squared displacement
    spread: float  #: their standard deviation over the particles, less what comes from having few runs
    error: float  #: the root mean square of their standard errors


@dataclass(frozen=True, eq=False)
class Propensities:
    """Isoconfigurational runs so far, in the run's units. `print` it for a table.

    Args:
        runs: How many there are.
        temperature: That of their velocities.
        frame: The start. Its `extras` have `propensity`, `propensity_error` and `mean_distance` for the
            latest saved time, which is its `time`.
        lags: For each saved time its `step`, `time`, and the propensities' `mean`, `spread` and `error`.
        units: The run's units.
        taken: The `value` and `unit` of each key that was left out, by its dotted name.
    """

    runs: int
    temperature: float
    frame: Frame
    lags: tuple[Lag, ...]
    units: Units
    taken: Mapping[str, Mapping[str, Any]]

    def __str__(self) -> str:
        labels = self.units.label("τ"), self.units.label("σ") + "²"
        time, area = (f" ({label})" * self.units.is_physical for label in labels)
        heads = "time" + time, "mean propensity" + area, "spread", "error of each"
        rows = np.unique(np.linspace(0, len(self.lags) - 1, min(len(self.lags), _MOST_PRINTED)).round())
        lines = [
            f"{self.runs:,} runs of {len(self.frame):,} particles from one start at T = {self.temperature:g}",
            "".join(f"{head:>22}" for head in heads),
        ]
        for lag in (self.lags[int(row)] for row in rows):
            lines.append("".join(f"{value:22.5g}" for value in (lag.time, lag.mean, lag.spread, lag.error)))
        if self.taken:
            lines += ["Taken for the keys that were left out:", *(f"  {x}" for x in as_lines(self.taken))]
        return "\n".join(lines)


@dataclass(eq=False)
class Displacements:
    """Takes the frames of all runs in any order, and holds only the steps that some have yet to reach."""

    start: Frame
    runs: int
    _sums: dict[int, tuple[int, NDArray[np.float64]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._origins = self.start.unwrapped().astype(np.float64)

    def add(self, frame: Frame) -> Frame | None:
        """With the last run's frame of a step, it gives the start with the propensities of that step."""
        moves = frame.unwrapped() - self._origins
        squares = np.einsum("ij,ij->i", moves, moves)
        count, sums = self._sums.pop(frame.step, (0, np.zeros((3, len(squares)))))
        sums += squares, squares**2, np.sqrt(squares)
        if count + 1 < self.runs:
            self._sums[frame.step] = count + 1, sums
            return None
        mean, of_squares, distance = sums / self.runs
        error = np.sqrt(np.maximum(of_squares - mean**2, 0) / (self.runs - 1))
        extras = {**self.start.extras, **dict(zip(ELEMENTS, (mean, error, distance), strict=True))}
        return replace(self.start, step=frame.step, time=frame.time, extras=extras)

    def forget_unfinished(self) -> None:
        self._sums.clear()


def lag_of(frame: Frame) -> Lag:
    values, noise = frame.extras["propensity"], float(np.square(frame.extras["propensity_error"]).mean())
    spread = max(float(values.var()) - noise, 0.0) ** 0.5
    return Lag(frame.step, frame.time or 0.0, float(values.mean()), spread, noise**0.5)
