"""What a sweep tells its driver. All of it is immutable."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from femtolab.arguments import checked
from femtolab.errors import InputError, suggestion
from femtolab.jobs import Progress
from femtolab.plugins.md.analysis.result import plus_minus
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.sweep.axes import SEEDS, labelled_units, text_of
from femtolab.plugins.md.sweep.ladders import ACCEPTANCE, ROUND_TRIPS, temperature_axis
from femtolab.plugins.md.sweep.settings import SweepSettings, label_of
from femtolab.tables import write_csv

#: The last is only for rows of `means.csv` that an earlier sweep left, with another run or other files.
Status = Literal["waiting", "running", "done", "failed", "other settings"]

_PASSING = ("fraction", "trace", "snapshot")
#: The heading and the reduced unit of each mean that is printed.
_PRINTED = {
    "potential_energy_per_particle": ("U/N", "ε"),
    "temperature": ("T", "ε/k"),
    "pressure": ("P", "ε/σ³"),
}


@dataclass(frozen=True)
class Point:
    """One run of a sweep. While it runs, its means are those so far."""

    values: Mapping[str, Any]  #: of the swept settings
    key: str = ""  #: a digest of all that the result depends on
    status: Status = "waiting"
    fraction: float = 0.0  #: of its steps that are done
    means: Mapping[str, float] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)  #: standard errors; NaN with too little data
    notes: tuple[str, ...] = ()  #: why it failed, or what a reader of its means should know
    device: str = ""
    steps_per_second: float = 0.0
    attempts: int = 0  #: more than 1 if a worker was lost; 0 if the result is from an earlier sweep
    trajectory: Path | None = None
    #: U/N at evenly spaced steps of its whole run, with NaN where it has not got to. It is not stored.
    trace: tuple[float, ...] = field(default=(), compare=False, repr=False)
    #: Its particles when it was last watched as it ran. It is not stored.
    snapshot: Frame | None = field(default=None, compare=False, repr=False)

    @property
    def label(self) -> str:
        return label_of(self.values)

    def to_dict(self) -> dict[str, Any]:
        """Values that JSON can hold, with null for NaN."""
        plain = {name: value for name, value in vars(self).items() if name not in _PASSING}
        for name in ("means", "errors"):
            plain[name] = {key: value if math.isfinite(value) else None for key, value in plain[name].items()}
        return plain | {"notes": list(self.notes), "trajectory": self.trajectory and str(self.trajectory)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Point":
        """A point that was done."""
        means, errors = (
            {str(key): math.nan if value is None else float(value) for key, value in stored[name].items()}
            for name in ("means", "errors")
        )
        facts = tuple(map(str, stored["notes"])), str(stored["device"]), float(stored["steps_per_second"])
        return cls(dict(stored["values"]), str(stored["key"]), "done", 1.0, means, errors, *facts)


@dataclass(frozen=True, eq=False)
class Curve:
    label: str  #: the other swept values, which are fixed along it
    x: NDArray[Any]  #: numbers in rising order, or else text
    mean: NDArray[np.float64]
    error: NDArray[np.float64]


@dataclass(frozen=True)
class Ladder:
    """Points that exchange their particles. The counts leave out the blocks that the means do."""

    label: str  #: the other swept values, which are fixed along it
    temperatures: tuple[float, ...]  #: rising
    acceptance: tuple[float | None, ...]  #: between each and the next; None before the first try
    round_trips: int  #: from the coldest to the hottest and back, by all sets of particles together

    def __str__(self) -> str:
        rates = [rate for rate in self.acceptance if rate is not None]
        where = f" at {self.label}" if self.label else ""
        if not rates:
            return f"Tempering{where}: no exchange has been counted."
        trips = f"{self.round_trips:,} round trip{'s' * (self.round_trips != 1)}"
        span = " to ".join(dict.fromkeys(f"{rate:.0%}" for rate in (min(rates), max(rates))))
        return f"Tempering{where}: {span} of the exchanges accepted, {trips}."


@dataclass(frozen=True, eq=False)
class SweepResults:
    """All points, in the order of `settings.points()`. `print` it for a table.

    Args:
        settings: The sweep that was run.
        points: Each has `values`, `status`, `means`, `errors`, `notes` and `trajectory`.
        progress: How far the job is.
    """

    settings: SweepSettings
    points: tuple[Point, ...]
    progress: Progress | None = None

    @property
    def failed(self) -> list[Point]:
        """The points that ended in an error."""
        return [point for point in self.points if point.status == "failed"]

    @property
    def quantities(self) -> list[str]:
        """The names of the means."""
        return list(dict.fromkeys(name for point in self.points for name in point.means))

    @property
    def ladders(self) -> list[Ladder]:
        """With `exchange_every`: each set of `temperatures`, with its `acceptance` and `round_trips`."""
        found = []
        for numbers in self.settings.ladders():
            points = [self.points[number] for number in numbers]
            axis = temperature_axis(points[0].values, self.settings.base)
            label = label_of({name: value for name, value in points[0].values.items() if name != axis})
            rates = tuple(point.means.get(ACCEPTANCE) for point in points[:-1])
            trips = round(points[0].means.get(ROUND_TRIPS, 0))
            found.append(Ladder(label, tuple(point.values[axis] for point in points), rates, trips))
        return found

    @checked
    def curves(self, quantity: str, against: str | None = None) -> list[Curve]:
        """A mean of the finished points against a swept setting.

        There is a curve for each combination of the other settings. Points that differ only in their seed are
        averaged, with the larger of their combined error and the error from their scatter.

        Args:
            quantity: One of `quantities`.
            against: A swept setting. None takes `settings.default_axis`.

        Returns:
            Curves with `label`, `x`, `mean` and `error`, in the run's units.
        """
        names, columns = self.settings.names, {column.name: column.values for column in self.settings.table}
        against = against or self.settings.default_axis
        for word, known in ((against, names), (quantity, self.quantities or [quantity])):
            if word not in known:
                raise InputError(f"This sweep has no '{word}'. {suggestion(word, known)}")
        fixed = [name for name in names if name != against and name.lower() not in SEEDS]
        done = [point for point in self.points if point.status == "done" and quantity in point.means]
        rows = columns.get(against)
        if rows and len(set(map(text_of, rows))) == len(rows):  # the table is a path, such as an isomorph
            fixed = [name for name in fixed if name not in columns]
        is_numeric = all(isinstance(point.values[against], int | float) for point in self.points)
        groups: dict[str, dict[Any, list[Point]]] = {}
        for point in done:
            x = point.values[against] if is_numeric else text_of(point.values[against])
            label = label_of({name: point.values[name] for name in fixed})
            groups.setdefault(label, {}).setdefault(x, []).append(point)
        curves = []
        for label, by_x in groups.items():
            xs = sorted(by_x) if is_numeric else list(by_x)
            mean, error = np.array([_combined(by_x[x], quantity) for x in xs]).T
            curves.append(Curve(label, np.array(xs), mean, error))
        return curves

    @checked
    def save_csv(self, path: str | Path) -> None:
        """Write a row for each point: its values, its status, then each mean beside its error.

        Args:
            path: The file to write. One of that name is replaced, unless it is an input.
        """
        swept = {value for point in self.points for value in point.values.values() if isinstance(value, str)}
        inputs = [(self.settings.folder or Path()) / name for name in swept]
        inputs += [point.trajectory for point in self.points if point.trajectory]
        write_means(Path(path), self.points, [*inputs, *self.settings.base.input_files()])

    def __str__(self) -> str:
        units = labelled_units(self.settings.base)
        printed = {
            name: f"{heading} ({units.label(unit)})" if units.is_physical else heading
            for name, (heading, unit) in _PRINTED.items()
        }
        printed |= {ACCEPTANCE: "Exchanged"} if self.settings.exchange_every else {}
        rows = [[*self.settings.names, *printed.values(), ""]]
        for point in self.points:
            remark = " ".join([f"{point.status}."] * (point.status != "done") + list(point.notes))
            means = [with_error(point, name) for name in printed]
            rows.append([*map(text_of, point.values.values()), *means, remark])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *map(str, self.ladders)])


def write_means(path: Path, points: Sequence[Point], inputs: Iterable[Path]) -> None:
    names = list(dict.fromkeys(name for point in points for name in point.values))
    quantities = list(dict.fromkeys(name for point in points for name in point.means))
    header = [f"{name}_{part}" for name in quantities for part in ("mean", "error")]

    def row_of(point: Point) -> list[object]:
        values = [point.values.get(name, "") for name in names]
        is_final = point.status in ("done", "other settings")
        return [
            *(value if isinstance(value, int | float) else text_of(value) for value in values),
            point.status,
            *(
                part.get(name, "") if is_final else ""
                for name in quantities
                for part in (point.means, point.errors)
            ),
            point.device,
            point.trajectory.name if point.trajectory else "",
            " ".join(point.notes),
        ]

    columns = [*names, "status", *header, "device", "trajectory", "notes"]
    write_csv(path, columns, map(row_of, points), inputs=inputs)


def with_error(point: Point, quantity: str) -> str:
    if quantity not in point.means:
        return ""
    return plus_minus(point.means[quantity], point.errors.get(quantity, math.nan))


def _combined(replicas: Sequence[Point], quantity: str) -> tuple[float, float]:
    # A run that draws no random number is the same for every seed, and is no second sample.
    distinct = {
        (point.means[quantity], str(point.errors.get(quantity))): point for point in replicas
    }.values()
    means = np.array([point.means[quantity] for point in distinct])
    errors = np.array([point.errors.get(quantity, np.nan) for point in distinct])
    scatter = means.std(ddof=1) / np.sqrt(len(means)) if len(means) > 1 else np.nan
    return float(means.mean()), float(np.fmax(np.sqrt(errors @ errors) / len(errors), scatter))
