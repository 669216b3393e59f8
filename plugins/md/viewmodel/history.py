"""Observables against time, in bounded memory. One thread appends while another reads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from femtolab.plugins.md.integrators.minimisers import Minimiser
from femtolab.plugins.md.model.frame import Integers, Reals
from femtolab.plugins.md.model.units import OBSERVABLE_UNITS
from femtolab.plugins.md.run.settings import RunSettings

MAX_POINTS = 2**16
_MARK_LETTERS = 20


class Series:
    """One observable. When it is full it drops every other point, and from then on takes half as many."""

    def __init__(self) -> None:
        self._store = np.empty((3, MAX_POINTS))
        self._stride = 1
        self.rows_seen = 0
        #: Rows: steps, times (NaN if unknown) and values. What it shows is never written again.
        self.points = self._store[:, :0]

    def append(self, steps: Integers, times: Reals | None, values: Reals) -> None:
        new = np.array([steps, np.full(len(steps), np.nan) if times is None else times, values], np.float64)
        count = self.points.shape[1]
        while self.rows_seen + len(steps) > self._stride * MAX_POINTS:
            kept, self._store = self._store[:, :count:2], np.empty_like(self._store)
            count, self._stride = kept.shape[1], 2 * self._stride
            self._store[:, :count] = kept
        new = new[:, -self.rows_seen % self._stride :: self._stride]
        self._store[:, count : count + new.shape[1]] = new
        self.rows_seen += len(steps)
        self.points = self._store[:, : count + new.shape[1]]


@dataclass(eq=False)
class History:
    #: Energies are shown divided by this; None where they may be per particle already.
    particles: int | None
    #: By observable, and for "time".
    units: dict[str, str]
    series: Mapping[str, Series] = field(default_factory=dict)
    #: A few words for each step at which the run changed. It is replaced, never changed in place.
    marks: Mapping[int, str] = field(default_factory=dict)
    #: Then its times, temperatures and kinetic energies mean nothing.
    only_minimises: bool = False

    def mark(self, step: int, text: str) -> None:
        self.marks = {**self.marks, step: text[:_MARK_LETTERS]}

    def mark_events(self, events: Sequence[Mapping[str, Any]]) -> None:
        """Those of a run's log. A stage has its mark from the settings."""
        stages = {event.get("step") for event in events if event.get("change") == "stage"}
        for event in events:
            step, change, value = event.get("step"), event.get("change"), event.get("value")
            if not isinstance(step, int) or step in stages or step == 0:
                continue
            if change == "integrator" and isinstance(value, Mapping):
                has_thermostat = "temperature" in value
                self.mark(
                    step, temperature_mark(value["temperature"]) if has_thermostat else f"{value.get('kind')}"
                )
            elif change == "configuration":
                self.mark(step, "particles edited")

    def add(self, name: str, steps: Integers, times: Reals | None, values: Reals) -> None:
        if name not in self.series:
            self.series = {**self.series, name: Series()}  # a reader may be going through the old one
        self.series[name].append(steps, times, values)

    def near(self, step: int, names: Iterable[str]) -> dict[str, Reals]:
        """One row: the value of each known name at the nearest step that has one."""
        known = {name: self.series[name].points for name in names if name in self.series}
        return {name: p[2, [np.abs(p[0] - step).argmin()]] for name, p in known.items() if p.size}


def temperature_mark(temperature: object) -> str:
    return f"T = {temperature:g}" if isinstance(temperature, int | float) else "T varies"


def only_minimises(settings: RunSettings) -> bool:
    integrators = [stage.integrator or settings.integrator for stage in settings.stage]
    return all(isinstance(integrator, Minimiser) for integrator in integrators or [settings.integrator])


def history_of_run(settings: RunSettings, particles: int | None = None, dimensions: int = 3) -> History:
    """An empty history, labelled in the run's units and marked where its stages begin."""
    units, label = OBSERVABLE_UNITS | {"time": "τ"}, settings.units.in_dimensions(dimensions).label
    history, step = History(particles, {name: label(u) for name, u in units.items()}), 0
    history.only_minimises = only_minimises(settings)
    for number, stage in enumerate(settings.stage, 1):
        history.mark(step, stage.name or f"stage {number}")
        blocks = stage.timeblocks or settings.run.timeblocks
        step += blocks * (stage.steps_per_timeblock or settings.run.steps_per_timeblock)
    return history
