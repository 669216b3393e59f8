"""The curves and labels of one observable's plot."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from femtolab.plugins.md.model.frame import Reals
from femtolab.plugins.md.viewmodel.history import History

_ENERGIES = {"potential_energy": "potential", "kinetic_energy": "kinetic"}


def labelled(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def title_of(observable: str) -> str:
    return observable.replace("_", " ").capitalize().replace("Rms ", "RMS ")


@dataclass(frozen=True, eq=False)
class ScalarCurves:
    labels: tuple[str, str]
    #: By name, as rows: steps, places on the horizontal axis, and values.
    points: dict[str, Reals]
    against: Literal["time", "step", "iteration"] = "time"
    observable: str = ""

    @classmethod
    def of(cls, history: History, observable: str, has_times: bool = True) -> "ScalarCurves":
        """The observable "energy" stands for the potential, kinetic and total energy.

        A minimiser has no temperature, and shows its force for it.
        """
        is_energy, series = observable == "energy", history.series
        if history.only_minimises and observable == "temperature":
            observable = "rms_force"
        if is_energy:
            curves = _energies(history)
        else:
            curves = {observable: series[observable].points} if observable in series else {}
        title = "Energy / N" if is_energy and history.particles else title_of(observable)
        y_label = labelled(title, history.units.get("potential_energy" if is_energy else observable))
        if history.only_minimises:
            curves = {name: _placed(p, _iterations_at(p[0], history)) for name, p in curves.items()}
            return cls(("Iteration", y_label), curves, "iteration", observable)
        if has_times and not any(np.isnan(points[1, :1]).any() for points in curves.values()):
            return cls((labelled("Time", history.units.get("time")), y_label), curves, "time", observable)
        return cls(("Step", y_label), {n: _placed(p, p[0]) for n, p in curves.items()}, "step", observable)

    def xy(self, name: str) -> tuple[Reals, Reals]:
        return self.points[name][1], self.points[name][2]

    def places_of_frames(self, steps: Reals, times: Reals | None) -> Reals:
        points = next(iter(self.points.values()), np.empty((3, 0)))
        if self.against == "iteration" and points.size:
            return np.interp(steps, points[0], points[1])
        return times if self.against == "time" and times is not None else steps

    def place_of(self, step: int) -> float | None:
        """On the horizontal axis. None if the curves do not reach that far."""
        points = next(iter(self.points.values()), np.empty((3, 0)))
        if not points.size or step > points[0, -1]:
            return None
        return float(np.interp(step, points[0], points[1]))

    def step_at(self, place: float) -> int:
        """Of the nearest point. There must be a curve."""
        points = next(iter(self.points.values()))
        return int(points[0, np.nanargmin(np.abs(points[1] - place))])


def _placed(points: Reals, places: Reals) -> Reals:
    return np.array([points[0], places, points[2]])


def _iterations_at(steps: Reals, history: History) -> Reals:
    """They stop where a minimiser converges, while its steps go on to the end of the stage."""
    counts = history.series["iterations"].points if "iterations" in history.series else np.empty((3, 0))
    if not counts.size:
        return steps
    gains = np.diff(counts[2], prepend=0)
    return np.interp(steps, counts[0], np.where(gains < 0, counts[2], gains).cumsum())  # each stage from 0


def _energies(history: History) -> dict[str, Reals]:
    series = history.series
    curves = {title: series[name].points for name, title in _ENERGIES.items() if name in series}
    if history.only_minimises:
        curves.pop("kinetic", None)
    if len(curves) == 2:
        count = min(points.shape[1] for points in curves.values())
        potential, kinetic = (points[:, :count] for points in curves.values())
        if np.array_equal(potential[0], kinetic[0]):
            curves["total"] = np.vstack([potential[:2], potential[2] + kinetic[2]])
    scale = np.array([[1], [1], [history.particles or 1]])
    return {title: points / scale for title, points in curves.items()}
