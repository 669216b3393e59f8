"""Running an analysis over a file."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from femtolab.errors import InputError
from femtolab.jobs import Progress
from femtolab.plugins.md.analysis.accumulator import Accumulator, Analysis, DeviceChoice, Source
from femtolab.plugins.md.analysis.catalogue import analysis_named
from femtolab.plugins.md.analysis.result import Result
from femtolab.plugins.md.frame import Reals
from femtolab.plugins.md.trajectory.base import Observable, Trajectory
from femtolab.plugins.md.trajectory.formats import open_trajectory

_SECONDS_BETWEEN_RESULTS = 0.2


def analyze(
    source: Trajectory | str | Path,
    settings: Analysis | str,
    device: DeviceChoice = None,
    *,
    follow: bool = False,
    every: int = 1,
) -> Iterator[Result]:
    """A job that yields ever fuller results; `femtolab.jobs.finish` gives the last.

    `settings` may be a name, for the defaults. `follow` goes on for as long as a run writes the file.
    `every` takes only each n-th frame.
    """
    analysis = analysis_named(settings)() if isinstance(settings, str) else settings
    if every < 1:
        raise InputError(f"every must be 1 or more (got {every}).")
    with ExitStack() as opened:
        trajectory = (
            source if isinstance(source, Trajectory) else opened.enter_context(open_trajectory(source))
        )
        _check_content(trajectory, analysis)
        known = replace(Source.of(trajectory), steps=trajectory.steps[::every])
        accumulator = analysis.start(device, known)
        feed = _Feed(trajectory, accumulator, analysis, every)
        result, due = accumulator.result(), 0.0
        for progress in feed.all(follow):
            if time.monotonic() >= due:
                result, due = feed.result(), time.monotonic() + _SECONDS_BETWEEN_RESULTS
            yield replace(result, progress=progress)
        result = feed.result()
        if not result.samples:
            raise InputError(
                f"{trajectory.name} has too few {analysis.reads} in the range of steps asked for."
            )
        if not len(result.columns[0].values):
            raise InputError(f"{analysis.title} needs at least two frames, and {trajectory.name} gives one.")
        notes = (*trajectory.warnings, *result.notes)
        yield replace(result, notes=notes, progress=Progress(result.samples, result.samples))


def _check_content(trajectory: Trajectory, analysis: Analysis) -> None:
    if analysis.reads == "frames" and not len(trajectory):
        raise InputError(f"{trajectory.name} has no frames.")
    if analysis.reads == "scalars" and not trajectory.observables:
        raise InputError(
            f"{trajectory.name} has no scalars, such as energies, which '{analysis.name}' needs."
        )
    if missing := [name for name in analysis.needs if name not in trajectory.observables]:
        raise InputError(f"'{analysis.name}' needs {missing[0]}, which {trajectory.name} does not have.")


class _Feed:
    """Remembers how far it has come, so that it can go on when the file has grown."""

    def __init__(
        self, trajectory: Trajectory, accumulator: Accumulator, analysis: Analysis, every: int
    ) -> None:
        self._trajectory, self._accumulator, self._every = trajectory, accumulator, every
        self._analysis = analysis
        self._next_frame = 0
        self._next_rows = {
            name: 0 for name in trajectory.observables if analysis.reads == "scalars" or name in analysis.uses
        }

    def all(self, follow: bool) -> Iterator[Progress]:
        while True:
            is_last_pass = not (follow and self._trajectory.is_being_written)
            if follow:
                self._trajectory.refresh()
            if self._analysis.reads == "frames":  # what the frames are read with comes first
                yield from self._scalars()
            yield from self._frames()
            yield from self._scalars()
            if is_last_pass:
                return
            time.sleep(_SECONDS_BETWEEN_RESULTS)
            yield Progress(self._next_frame, None, "frames")

    def result(self) -> Result:
        """With a note if anything but the compute plan was changed inside the range."""
        result, analysis = self._accumulator.result(), self._analysis
        steps = [event.get("step", 0) for event in self._trajectory.events if event.get("change") != "plan"]
        inside = [s for s in steps if (analysis.first_step or 0) < s < (analysis.last_step or np.inf)]
        if not inside:
            return result
        mixed = f"The result mixes stages or settings, last changed at step {max(inside)}. Set first_step."
        return replace(result, notes=(*result.notes, mixed))

    def _frames(self) -> Iterator[Progress]:
        steps, began = self._trajectory.steps, time.monotonic()
        for done, index in enumerate(range(self._next_frame, len(steps), self._every), 1):
            self._next_frame = index + self._every
            if self._accumulator.wants(int(steps[index])):
                self._accumulator.add(self._trajectory[index])
                yield Progress(index + 1, len(steps), "frames", done / max(time.monotonic() - began, 1e-9))

    def _scalars(self) -> Iterator[Progress]:
        while True:
            schedules: list[tuple[Observable, dict[str, Reals]]] = []
            for name, row in self._next_rows.items():
                batch = self._trajectory.observable_from(name, row)
                self._next_rows[name] += len(batch.steps)
                shared = next(
                    (values for first, values in schedules if np.array_equal(first.steps, batch.steps)), None
                )
                if shared is not None:
                    shared[name] = batch.values
                elif len(batch.steps):
                    schedules.append((batch, {name: batch.values}))
            if not schedules:
                return
            for first, values in schedules:
                self._accumulator.add_scalars(first.steps, first.times, values)
            yield Progress(max(self._next_rows.values()), None, "rows")
