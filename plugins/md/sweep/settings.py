"""The one description of a sweep: a run, and the settings that vary from point to point."""

import copy
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from femtolab.arguments import checked
from femtolab.errors import InputError
from femtolab.plugins.md.model.schedules import initial
from femtolab.plugins.md.run.migration import without_version_1_defaults
from femtolab.plugins.md.run.protocol import Protocol
from femtolab.plugins.md.run.settings import RunSettings, Stage
from femtolab.plugins.md.sweep.axes import MAX_POINTS, SEEDS, Axis, assign, axes_in, full_name, text_of
from femtolab.plugins.md.sweep.ladders import check_exchanges, ladders_of
from femtolab.settings import Settings, read_toml, setting, take_version, with_paths_from

_MAX_AXES = 16
_OPTIONS = ("table", "discard", "trajectories", "exchange_every", "folder", "base", "grid")
_DISCARDED_SHARE = 5

Values = Mapping[str, Any]


class SweepSettings(Settings):
    """The points are every combination of the `grid` with each row of the `table`.

    Both may be given as dictionaries: `grid={"temperature": [0.8, 1.0], "seed": range(4)}`.
    """

    FORMAT_VERSION: ClassVar[int] = RunSettings.FORMAT_VERSION

    grid: tuple[Axis, ...] = setting(
        (), help="Every combination of these values is run", max_length=_MAX_AXES
    )
    table: tuple[Axis, ...] = setting(
        (), help="Columns of equal length; each row is a point", advanced=True, max_length=_MAX_AXES
    )
    discard: int | None = setting(
        None,
        help="Blocks left out of the means, for equilibration. If empty: a fifth, or all stages but the last",
        unit="blocks",
        ge=0,
    )
    trajectories: bool = setting(True, help="Keep each point's trajectory in the results folder")
    exchange_every: int | None = setting(
        None,
        help="Parallel tempering: steps between tries to exchange the particles of neighbouring temperatures",
        unit="steps",
        ge=1,
        le=2**31,
    )
    base: Annotated[
        RunSettings, setting(label="Base run", help="What all points have in common", advanced=True)
    ]
    folder: Path | None = setting(
        None, label="Swept files in", help="The folder that swept file names start from", advanced=True
    )
    version: Literal[1, 2] = setting(
        2, label="Format", help="A sweep of format 1 keeps the defaults of the first release", advanced=True
    )

    @field_validator("grid", "table", mode="before")
    @classmethod
    def _from_mapping(cls, given: Any) -> Any:
        return list(axes_in(given)) if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if not self.names:
            raise ValueError(
                "nothing is swept. Add a setting with its values, such as temperature = [0.8, 1.0]"
            )
        if len({len(column.values) for column in self.table}) > 1:
            lengths = ", ".join(f"{column.name} has {len(column.values)}" for column in self.table)
            raise ValueError(f"the table's columns must be equally long, but {lengths}")
        if self.count > MAX_POINTS:
            raise ValueError(f"this sweep has {self.count:,} points, and the limit is {MAX_POINTS:,}")
        first = self.run_at(next(self.points()))
        self.first_block(first)
        if first.isoconfigurational.runs:
            raise ValueError("isoconfigurational runs cannot be swept. Run each of them with femtolab md run")
        if self.exchange_every:
            check_exchanges(first, self.exchange_every, self.first_block(first))
            self.ladders()
        return self

    @classmethod
    @checked
    def from_toml(cls, path: str | Path) -> Self:
        """Read a run file with a `[sweep]` table, or that table alone with `base` naming a run file.

        Args:
            path: The TOML file.
        """
        path = Path(path)
        return cls._from_tables(read_toml(path), path)

    @classmethod
    def _from_tables(cls, tables: Mapping[str, Any], path: Path | None = None) -> Self:
        """What `to_dict` gives, or the content of the sweep file at `path`."""
        folder = run_folder = path.resolve().parent if path else Path()
        try:
            version, tables = take_version(tables, cls.FORMAT_VERSION, "this sweep")
            run = {name: table for name, table in tables.items() if name.lower() != "sweep"}
            options = _options([table for name, table in tables.items() if name.lower() == "sweep"])
            if (reference := options.pop("base", None)) is not None:
                if run or not isinstance(reference, str):
                    raise InputError('give either the run\'s own tables or base = "RUN.toml", not both.')
                run_file = folder / Path(reference).expanduser()
                version, run = take_version(read_toml(run_file), cls.FORMAT_VERSION, str(run_file), version)
                run_folder = run_file.resolve().parent
            axes = [Axis.from_dict(axis, axis["name"]) for axis in (*options["grid"], *options["table"])]
            base = with_paths_from(_base(run, axes), run_folder)
            if path and any(isinstance(value, str | Mapping) for axis in axes for value in axis.values):
                options["folder"] = folder / str(options.get("folder", ""))
            return cls.from_dict(options | {"base": base, "version": version})
        except InputError as error:
            raise InputError(f"{path}: {error}" if path else str(error)) from None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], source: str = "") -> Self:
        has_tables = isinstance(values, Mapping) and "sweep" in values
        return cls._from_tables(values) if has_tables else super().from_dict(values, source)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, in the tables of a sweep file."""
        sweep: dict[str, Any] = {axis.name: list(axis.values) for axis in self.grid}
        sweep |= self.model_dump(mode="json", exclude_none=True, exclude={"base", "grid", "table", "version"})
        if self.table:
            sweep["table"] = {axis.name: list(axis.values) for axis in self.table}
        return {"sweep": sweep} | self.base.to_dict() | {"version": self.version}

    @property
    def names(self) -> list[str]:
        """The names of the swept settings: the table's, then the grid's."""
        return [axis.name for axis in (*self.table, *self.grid)]

    @property
    def default_axis(self) -> str:
        """What means are plotted against: the first swept setting that is no seed, and varies if any does."""
        axes = [axis for axis in (*self.table, *self.grid) if axis.name.lower() not in SEEDS]
        axes.sort(key=lambda axis: len(set(map(str, axis.values))) < 2)
        return axes[0].name if axes else self.names[0]

    @property
    def count(self) -> int:
        """The number of points."""
        return math.prod(len(axis.values) for axis in (*self.table[:1], *self.grid))

    def points(self) -> Iterator[dict[str, Any]]:
        """Each point's values, by name. The grid's last setting varies fastest."""
        rows = list(zip(*(column.values for column in self.table), strict=True)) or [()]
        for row, *rest in itertools.product(rows, *(axis.values for axis in self.grid)):
            yield dict(zip(self.names, (*row, *rest), strict=True))

    def ladders(self) -> list[list[int]]:
        """The numbers of the points that exchange with each other, coldest first. None without exchanges."""
        if not self.exchange_every:
            return []
        return ladders_of(list(self.points()), self.base)

    def run_at(self, values: Values) -> RunSettings:
        """The run of one point.

        Args:
            values: The point's value of each swept setting, by name.
        """
        run = self._run_of(self._tables_at(values) | {"version": self.version}, values)
        return self._with_own_velocities(run) if run.system.file and self.version > 1 else run

    def _with_own_velocities(self, run: RunSettings) -> RunSettings:
        """With the file's velocities, points that differ in their seed would be one and the same run."""
        start = run.system
        if not any(name.lower() in SEEDS for name in self.names) or start.temperature is not None:
            return run
        first = run.stage[0] if run.stage else Stage()
        if target := first.temperature or getattr(first.integrator or run.integrator, "temperature", None):
            return run.model_copy(
                update={"system": start.model_copy(update={"temperature": initial(target)})}
            )
        if start.polydispersity or any(isinstance(stage.initial_temperature, float) for stage in run.stage):
            return run
        raise InputError(
            "the seed is swept, but every point would start with the file's velocities. Give a temperature "
            "in [system], so that each draws its own"
        )

    def identity_at(self, values: Values) -> RunSettings:
        """The run from which a point's key is made. What its format counts as defaults is left out.

        Args:
            values: The point's value of each swept setting, by name.
        """
        tables = self._tables_at(values)
        return self._run_of(without_version_1_defaults(tables) if self.version == 1 else tables, values)

    def _tables_at(self, values: Values) -> dict[str, Any]:
        return _with_values(self.base.to_dict(), [(name, values[name]) for name in self.names])

    def _run_of(self, plain: Values, values: Values) -> RunSettings:
        return with_paths_from(RunSettings.from_dict(plain, f"At {label_of(values)}"), self.folder or Path())

    def first_block(self, run: RunSettings) -> int:
        """How many blocks of a point's run are left out of its means.

        Args:
            run: The point's run, from `run_at`.
        """
        blocks = blocks_of(run)
        if self.discard is None:
            return sum(blocks[:-1]) or blocks[0] // _DISCARDED_SHARE
        if self.discard >= sum(blocks):
            raise InputError(
                f"discard is {self.discard}, which leaves none of the run's {sum(blocks)} blocks"
            )
        return max(self.discard, sum(blocks[:-1]))


def blocks_of(run: RunSettings) -> list[int]:
    """Of each stage."""
    return [stage.timeblocks for stage in Protocol.from_settings(run).resolved_stages]


def label_of(values: Values) -> str:
    return ", ".join(f"{name} = {text_of(value)}" for name, value in values.items())


def _options(sweeps: Sequence[Any]) -> dict[str, Any]:
    """The keys of `[sweep]` that are no options are the grid."""
    if len(sweeps) != 1 or not isinstance(sweeps[0], Mapping):
        raise InputError("a sweep needs one [sweep] table, with a line such as temperature = [0.8, 1.0].")
    options = {key.lower(): value for key, value in sweeps[0].items() if key.lower() in _OPTIONS}
    grid, table = options.get("grid", {}), options.get("table", {})
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        table = _columns(table)
    if not (isinstance(grid, Mapping) and isinstance(table, Mapping)):
        raise InputError("a grid or a table holds settings with their values, such as density = [0.8, 0.9].")
    loose = {key: value for key, value in sweeps[0].items() if key.lower() not in _OPTIONS}
    return options | {"grid": [*axes_in(loose), *axes_in(grid)], "table": list(axes_in(table))}


def _columns(rows: Sequence[Values]) -> dict[str, list[Any]]:
    flat = [{axis["name"]: axis["values"] for axis in axes_in(row)} for row in rows]
    for number, row in enumerate(flat, 1):
        if odd := row.keys() ^ flat[0].keys():
            raise InputError(f"rows 1 and {number} of the table do not both have {min(odd)}.")
    return {name: [row[name] for row in flat] for name in flat[0]}


def _base(run: dict[str, Any], axes: Sequence[Axis]) -> RunSettings:
    """A file may leave out a required setting that it sweeps."""
    try:
        return RunSettings.from_dict(run)
    except InputError:
        if not run:
            raise InputError('there is no run. Add its tables, or base = "RUN.toml" under [sweep].') from None
        return RunSettings.from_dict(_with_values(run, [(axis.name, axis.values[0]) for axis in axes]))


def _with_values(run: dict[str, Any], values: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    changed = copy.deepcopy(run)
    places: dict[tuple[str | int, ...], str] = {}
    for name, value in values:
        place = assign(changed, full_name(name, run), copy.deepcopy(value))
        if place in places:
            raise InputError(f"{places[place]} and {name} are the same setting")
        places[place] = name
    return changed
