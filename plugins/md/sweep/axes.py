"""One swept setting: its values, and where they go in a run."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self, TypeGuard

import numpy as np
from pydantic import field_validator, model_validator

from femtolab.errors import InputError, suggestion
from femtolab.plugins.md.model.units import Units
from femtolab.plugins.md.run.settings import RunSettings
from femtolab.settings import Settings, presentation_of, setting

MAX_POINTS = 10_000
SHORT_NAMES = ("temperature", "density", "pressure", "seed")
SEEDS = ("seed", "system.seed")
_MAX_DEPTH = 8
_DIGITS = 12  # so that a range gives 0.3, not 0.30000000000000004


class Range(Settings):
    start: Annotated[float, setting(help="The first value")]
    end: Annotated[float, setting(help="The last value")]
    count: int | None = setting(None, help="How many values", ge=2, le=MAX_POINTS)
    step: float | None = setting(None, help="The distance between values", gt=0)
    log: bool = setting(False, help="Equal ratios, not equal distances")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.count and self.step:
            raise ValueError("give either a count or a step, not both")
        if self.log and (self.step or min(self.start, self.end) <= 0):
            raise ValueError("a logarithmic range needs a count, and ends above zero")
        if self.step and not abs(self.end - self.start) / self.step < MAX_POINTS:
            raise ValueError(f"this range has more than {MAX_POINTS:,} values")
        return self

    def values(self) -> list[float | int]:
        span = self.end - self.start
        if self.step:
            steps = np.arange(math.floor(abs(span) / self.step + 1e-9) + 1)
            exact = self.start + math.copysign(self.step, span) * steps
        else:
            exact = (np.geomspace if self.log else np.linspace)(self.start, self.end, self.count or 2)
        if not self.log:
            exact[np.abs(exact) < abs(span) * 10.0**-_DIGITS] = 0
        numbers = [float(f"{number:.{_DIGITS}g}") for number in exact]
        return [int(number) for number in numbers] if all(n.is_integer() for n in numbers) else [*numbers]


def is_range(value: object) -> TypeGuard[Mapping[str, Any]]:
    """A table with only a start and an end is a ramp, which is one value."""
    return isinstance(value, Mapping) and any(str(key).lower() in ("count", "step") for key in value)


class Axis(Settings):
    name: str = setting(
        "temperature",
        label="Setting",
        help="temperature, density, pressure, seed, or a dotted name such as pair.cutoff or stage.2.density",
        min_length=1,
        max_length=200,
    )
    values: Annotated[
        tuple[Any, ...],
        setting(
            help="A list such as 0.8, 1, 1.5, or a range {start = 0.8, end = 2, count = 7}",
            max_length=MAX_POINTS,
        ),
    ]

    @field_validator("name")
    @classmethod
    def _dotted(cls, name: str) -> str:
        return re.sub(r"\[(\d+)\]", r".\1", name.strip())

    @field_validator("values", mode="before")
    @classmethod
    def _written_out(cls, given: Any) -> Any:
        given = given.tolist() if isinstance(given, np.ndarray) else given
        values: list[Any] = []
        for item in given if isinstance(given, list | tuple | range) else [given]:
            values += Range.from_dict(item).values() if is_range(item) else [item]
            if len(values) > MAX_POINTS:
                raise ValueError(f"there are more than {MAX_POINTS:,} values")
        if not values:
            raise ValueError("needs at least one value")
        try:
            return json.loads(json.dumps(values, default=_plain, allow_nan=False))
        except (ValueError, RecursionError):
            raise ValueError("every value must be finite, and not deeply nested") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.to_dict()
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def axes_in(table: Mapping[str, Any], prefix: str = "") -> Iterator[dict[str, Any]]:
    """TOML turns the unquoted key `pair.cutoff` into nested tables; this turns them back."""
    for key, values in table.items():
        if not isinstance(values, Mapping) or is_range(values) or prefix.count(".") > _MAX_DEPTH:
            yield {"name": f"{prefix}{key}", "values": values}
        elif {str(name).lower() for name in values} >= {"start", "end"}:
            raise InputError(f"the range of {prefix}{key} needs a count or a step")
        else:
            yield from axes_in(values, f"{prefix}{key}.")


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def full_name(name: str, run: Mapping[str, Any]) -> str:
    """The dotted name of a swept setting, in a run given as plain values."""
    short = name.lower()
    if short not in SHORT_NAMES:
        if name.partition(".")[0].lower() not in RunSettings.model_fields:
            known = [
                *SHORT_NAMES,
                "discard",
                "trajectories",
                "exchange_every",
                "base",
                "table",
                *_names_in(run),
            ]
            ending = [dotted for dotted in known if dotted.endswith(f".{short}")]
            raise InputError(f"unknown setting '{name}'. {suggestion(ending[0] if ending else name, known)}")
        return name
    if short == "seed":
        return "system.seed"
    for number, stage in enumerate(_get(run, "stage") or (), 1):
        for place, table in (("", stage), ("integrator.", _get(stage, "integrator"))):
            if _get(table, short) is not None:
                raise InputError(
                    f"stage {number} sets its own {short}, so say which to sweep, "
                    f"such as stage.{number}.{place}{short}"
                )
    is_isolated = str(_get(_get(run, "integrator"), "kind") or "nve").lower() in ("nve", "nvu")
    is_initial = short == "density" or (short == "temperature" and is_isolated)
    return f"system.{short}" if is_initial else f"integrator.{short}"


def assign(run: dict[str, Any], name: str, value: Any) -> tuple[str | int, ...]:
    """Set a dotted setting, and return the keys that lead to it. Lists count from 1, as in messages."""
    keys: list[str | int] = []
    place: Any = run
    words = name.split(".")
    while words:
        word = words.pop(0)
        key: str | int
        if isinstance(place, list):
            if not word.isdecimal() and len(place) == 1:
                word, words = "1", [word, *words]
            if not (word.isdecimal() and 1 <= int(word) <= len(place)):
                raise InputError(f"{name}: after '{keys[-1]}' comes a number from 1 to {len(place)}")
            key = int(word) - 1
        elif isinstance(place, dict):
            key = word if word in place else {known.lower(): known for known in place}.get(word.lower(), word)
            if words and key not in place:
                if place is run and word.lower() in (*RunSettings.INTERACTIONS, "stage", "action"):
                    raise InputError(f"{name}: the run has no [[{word}]]")
                place[key] = {}
        else:
            raise InputError(f"{name}: '{keys[-1]}' is a single value, with no '{word}' in it")
        keys.append(key)
        if words:
            place = place[key]
        else:
            place[key] = value
    return tuple(keys)


def unit_of(name: str, run: RunSettings) -> str:
    plain, unit = run.to_dict(), ""
    place: Any = run
    for key in assign(plain, full_name(name, plain), None):
        if isinstance(place, Settings) and (field := type(place).model_fields.get(str(key).lower())):
            unit, place = presentation_of(field).unit or unit, getattr(place, str(key).lower())
        else:
            place = place[key] if isinstance(place, tuple) and isinstance(key, int) else None
    return labelled_units(run).label(unit)


def labelled_units(run: RunSettings) -> Units:
    """With the labels of two dimensions if it is flat."""
    return run.units.in_dimensions(run.dimensions)


def _get(table: Any, name: str) -> Any:
    items = table.items() if isinstance(table, Mapping) else ()
    return next((value for key, value in items if key.lower() == name), None)


def _names_in(table: Mapping[str, Any]) -> Iterator[str]:
    for name, part in table.items():
        part = part[0] if isinstance(part, list) and part else part
        yield from (f"{name}.{key}" for key in (part if isinstance(part, Mapping) else ()))
    yield from ("integrator.dt", "integrator.tau", "integrator.friction", "pair.cutoff")  # often left out
