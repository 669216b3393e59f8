"""What a simulation tells its driver. All of it is immutable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from femtolab.jobs import Progress
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.model.units import Units, observable_unit


@dataclass(frozen=True, eq=False)
class Scalars:
    """Observables at some steps: `scalars["pressure"]`. Energies and the virial are system totals."""

    steps: NDArray[np.int64]
    times: NDArray[np.float64]
    values: Mapping[str, NDArray[np.float64]]

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        return self.values[name]

    def __len__(self) -> int:
        return len(self.steps)

    @classmethod
    def join(cls, parts: Sequence["Scalars"]) -> "Scalars":
        """An observable that some parts lack is NaN there."""
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for part in parts for name in part.values)
        return cls(
            np.concatenate([part.steps for part in parts]),
            np.concatenate([part.times for part in parts]),
            {name: np.concatenate([part.column(name) for part in parts]) for name in names},
        )

    def column(self, name: str) -> NDArray[np.float64]:
        return self.values[name] if name in self.values else np.full(len(self), np.nan)


@dataclass(frozen=True, eq=False)
class Burst:
    """Some tens of milliseconds of a run."""

    progress: Progress
    scalars: Scalars  #: the rows that are new
    ends_block: bool
    #: Fetches the frames that are new on the saving schedule, whether or not the run is recorded.
    frames: Callable[[], list[Frame]]


@dataclass(frozen=True, eq=False)
class Timeblock:
    index: int
    stage: str
    scalars: Scalars
    progress: Progress


@dataclass(frozen=True)
class Status:
    """The present step. `print` it for one line."""

    finished_blocks: int
    timeblocks: int
    step: int
    time: float
    particles: int
    observables: Mapping[str, float]
    steps_per_second: float

    def __getitem__(self, name: str) -> float:
        return self.observables[name]

    def __str__(self) -> str:
        return (
            f"block {self.finished_blocks}/{self.timeblocks}  t = {self.time:.6g}  "
            f"U/N = {self['potential_energy'] / self.particles:.5f}  T = {self['temperature']:.4f}  "
            f"P = {self['pressure']:.4f}  {self.steps_per_second:,.0f} steps/s"
        )


@dataclass(frozen=True)
class Summary:
    """The run so far. Means and standard deviations are over the present stage. `print` it for a table.

    Under a minimiser, `means` are the values where it has got to, and `converged` is not None.
    """

    particles: int
    steps: int
    steps_per_second: float  #: without building and set-up
    device: str
    means: Mapping[str, float]
    deviations: Mapping[str, float]
    units: Units
    #: The `value` and `unit` of each key that the user left out, by its dotted name.
    taken: Mapping[str, Mapping[str, Any]]
    converged: bool | None = None

    def __str__(self) -> str:
        width, is_minimum = max(map(len, self.means), default=0), self.converged is not None
        lines = [
            f"{self.particles:,} particles, {self.steps:,} steps, "
            f"{self.steps_per_second:,.0f} steps/s on {self.device}",
            f"{'':{width}}  {'at the end':>13}"
            if is_minimum
            else f"{'':{width}}  {'mean':>13}  {'deviation':>10}",
        ]
        for name, mean in self.means.items():
            deviation = "" if is_minimum else f"  {self.deviations[name]:10.4g}"
            unit = self.units.label(observable_unit(name)) if self.units.is_physical else ""
            lines.append(f"{name:{width}}  {mean:13.7g}{deviation}  {unit}".rstrip())
        if is_minimum:
            lines.append(
                "Converged: the forces are under the tolerance."
                if self.converged
                else "Not converged: the forces are over the tolerance. Run more blocks."
            )
        if self.taken:
            lines += [
                "Taken for the keys that were left out:",
                *(f"  {line}" for line in as_lines(self.taken)),
            ]
        return "\n".join(lines)


def as_lines(taken: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Each value that a run took, as it would be typed, with its unit."""

    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{name} = {text(item)}" for name, item in value.items()) + "}"
        return (
            f"{value:g}"
            if isinstance(value, float)
            else str(list(value) if isinstance(value, tuple) else value)
        )

    return [f"{name} = {text(entry['value'])} {entry['unit']}".rstrip() for name, entry in taken.items()]


#: Rows as the kernel wrote them, with the function that makes observables of them.
_Unread = tuple[Callable[[NDArray[np.float64]], Mapping[str, NDArray[np.float64]]], NDArray[np.floating]]


_MOST_UNREAD = 32  # bursts
_FEW_ROWS = 1024


class _Names(tuple[str, ...]):
    """Those of the columns of rows that are observables already."""

    def __call__(self, rows: NDArray[np.float64]) -> Mapping[str, NDArray[np.float64]]:
        return dict(zip(self, rows.T, strict=True))


class RunningMoments:
    """Means and standard deviations in constant memory. They never change, so any thread may read them."""

    def __init__(
        self, sums: Mapping[str, tuple[float, ...]] | None = None, unread: tuple[_Unread, ...] = ()
    ) -> None:
        # A first value, then the count and the sums of departures from it and of their squares.
        self._held = sums or {}, unread

    @property
    def _sums(self) -> Mapping[str, tuple[float, ...]]:
        self.read_rows()
        return self._held[0]

    def adding_later(self, rows: _Unread) -> "RunningMoments":
        """It costs less to read the rows of many bursts at once. They are kept until `read_rows`."""
        sums, unread = self._held
        return RunningMoments(sums, (*unread, rows))

    def read_rows(self) -> None:
        sums, unread = self._held
        for observe, parts in groupby(unread, itemgetter(0)):
            rows = np.concatenate([rows for _, rows in parts], dtype=np.float64)
            sums = _with_columns(sums, observe(rows)) if len(rows) else sums
        self._held = sums, ()

    @classmethod
    def from_table(cls, names: Sequence[str], table: NDArray[np.float64]) -> "RunningMoments":
        return cls({name: tuple(sums) for name, sums in zip(names, table.tolist(), strict=True) if sums[1]})

    def as_table(self, names: Sequence[str]) -> NDArray[np.float64]:
        return np.array([self._sums.get(name, [0] * 4) for name in names], np.float64)

    def adding(self, scalars: Scalars) -> "RunningMoments":
        """The few rows of a short block wait for those of some more."""
        rows = np.array(list(scalars.values.values()), np.float64).T
        later = self.adding_later((_Names(scalars.values), rows))
        if len(later._held[1]) >= _MOST_UNREAD or len(rows) > _FEW_ROWS:
            later.read_rows()
        return later

    def means(self) -> dict[str, float]:
        return {name: float(first + total / count) for name, (first, count, total, _) in self._sums.items()}

    def deviations(self) -> dict[str, float]:
        return {
            name: float(np.sqrt(max(squares / count - (total / count) ** 2, 0)))
            for name, (_, count, total, squares) in self._sums.items()
        }


def _with_columns(
    sums: Mapping[str, tuple[float, ...]], columns: Mapping[str, NDArray[np.float64]]
) -> dict[str, tuple[float, ...]]:
    table = np.array(list(columns.values()), np.float64)
    firsts, added = zip(columns, table[:, 0].tolist(), strict=True), table.shape[1]
    before = [sums.get(name) or (first, 0, 0, 0) for name, first in firsts]
    table -= np.array([each[0] for each in before])[:, None]
    parts = zip(columns, before, table.sum(axis=1).tolist(), (table**2).sum(axis=1).tolist(), strict=True)
    after = {name: (b[0], b[1] + added, b[2] + total, b[3] + squares) for name, b, total, squares in parts}
    return {**sums, **after}
