"""Running an analysis over a file."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from femtolab.arguments import checked
from femtolab.errors import InputError
from femtolab.jobs import Progress
from femtolab.plugins.md.analysis.accumulator import Analysis, DeviceChoice, Source
from femtolab.plugins.md.analysis.catalogue import analysis_named
from femtolab.plugins.md.analysis.result import Result
from femtolab.plugins.md.model.frame import Reals
from femtolab.plugins.md.trajectory.base import Observable, Trajectory
from femtolab.plugins.md.trajectory.formats import open_trajectory
from femtolab.plugins.md.trajectory.read_ahead import read_ahead

_SECONDS_BETWEEN_RESULTS = 0.2
_NO_TYPES = "The file has no types, so all particles count alike. A topology (--topology) tells them apart."
_RECORDED_BY = {
    "pressure_": "stress",
    "heat_flux_": "heat_flux",
    "dipole_": "dipole",
    "charge_": "charge_current",
}


@checked
def analyze(
    source: Trajectory | str | Path,
    settings: Analysis | str,
    device: DeviceChoice = None,
    *,
    follow: bool = False,
    every: int = 1,
    earliest: int = 0,
) -> Iterator[Result]:
    """A job that analyses a trajectory. `femtolab.jobs.finish` gives its last result.

    Args:
        source: An open trajectory, or the path of one.
        settings: An analysis such as `Rdf(bins=100)`, or its name in `ANALYSES` for the defaults.
        device: A `Device`, its index or a part of its name. None takes the default one.
        follow: Go on for as long as a run writes the file.
        every: Take only each n-th frame.
        earliest: With no `first_step` in the settings, the step before which nothing is used.

    Yields:
        Ever fuller results, in the file's units.

    Example:
        >>> from pathlib import Path
        >>> from femtolab.jobs import finish
        >>> from femtolab.plugins.md.analysis import Rdf
        >>> _ = Path("pair.xyz").write_text('2\\nLattice="9 0 0 0 9 0 0 0 9"\\nAr 0 0 0\\nAr 2.5 0 0\\n')
        >>> result = finish(analyze("pair.xyz", Rdf(range=4, bins=4)))
        >>> float(result["r"][result["g"].argmax()])
        2.5
    """
    analysis = analysis_named(settings)() if isinstance(settings, str) else settings
    if every < 1:
        raise InputError(f"every must be 1 or more (got {every}).")
    with ExitStack() as opened:
        trajectory = (
            source if isinstance(source, Trajectory) else opened.enter_context(open_trajectory(source))
        )
        _check_content(trajectory, analysis)
        feed = _Feed(trajectory, analysis, device, every, earliest)
        result, due = feed.result(), 0.0
        for progress in opened.enter_context(closing(feed.all(follow))):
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
        untyped = [_NO_TYPES] * (not trajectory.has_types)
        notes = (*trajectory.warnings, *untyped, *result.notes)
        yield replace(result, notes=notes, progress=Progress(result.samples, result.samples))


def _check_content(trajectory: Trajectory, analysis: Analysis) -> None:
    if analysis.reads == "frames" and not len(trajectory):
        raise InputError(f"{trajectory.name} has no frames.")
    if analysis.reads == "scalars" and not trajectory.observables:
        raise InputError(
            f"{trajectory.name} has no scalars, such as energies, which '{analysis.name}' needs."
        )
    needs = analysis._needs_in(Source.of(trajectory)) if analysis.needs else ()
    if missing := [name for name in needs if name not in trajectory.observables]:
        action = next((kind for start, kind in _RECORDED_BY.items() if missing[0].startswith(start)), None)
        by_action = f'A run records it with an [[action]] of kind = "{action}".' if action else ""
        advice = analysis.advice or by_action
        raise InputError(
            f"'{analysis.name}' needs {missing[0]}, which {trajectory.name} does not have. {advice}".rstrip()
        )


class _Feed:
    """Remembers how far it has come, so that it can go on when the file has grown.

    It begins again when the run enters another stage, or the accumulator has found out something too late.
    """

    def __init__(
        self, trajectory: Trajectory, analysis: Analysis, device: DeviceChoice, every: int, earliest: int
    ) -> None:
        self._trajectory, self._analysis, self._device = trajectory, analysis, device
        self._every, self._earliest = every, earliest
        self._found: dict[str, Any] = {}
        self._begin()

    def _source(self) -> Source:
        return replace(Source.of(self._trajectory, self._every), earliest=self._earliest, found=self._found)

    def _begin(self) -> None:
        analysis, source = self._analysis, self._source()
        analysis._check_history(source)
        self._accumulator = analysis._accumulator(self._device, source)
        self._first_step, self._events = analysis._first_step_in(source), len(source.events)
        self._next_frame = 0
        names = self._trajectory.observables
        self._next_rows = {name: 0 for name in names if analysis.reads == "scalars" or name in analysis.uses}

    def all(self, follow: bool) -> Generator[Progress, None, None]:
        while True:
            is_last_pass = not (follow and self._trajectory.is_being_written)
            if follow and self._trajectory.refresh() and self._has_run_changed():
                self._begin()
            # What the frames are read with comes first.
            before = self._scalars() if self._analysis.reads == "frames" else ()
            with closing(self._frames()) as frames:
                for progress in chain(before, frames, self._scalars()):
                    yield progress
                    if self._accumulator.revised(False):
                        break
            if found := self._accumulator.revised(is_last_pass):
                self._found = {**self._found, **found}
                self._begin()
            elif is_last_pass:
                return
            else:
                time.sleep(_SECONDS_BETWEEN_RESULTS)
                yield Progress(self._next_frame, None, "frames")

    def result(self) -> Result:
        return self._accumulator.result()

    def _has_run_changed(self) -> bool:
        source = self._source()
        return (self._analysis._first_step_in(source), len(source.events)) != (self._first_step, self._events)

    def _frames(self) -> Generator[Progress, None, None]:
        steps, accumulator, began = self._trajectory.steps, self._accumulator, time.monotonic()
        due = range(self._next_frame, len(steps), self._every)
        wanted = (index for index in due if accumulator.wants(int(steps[index])))
        fields = self._analysis._fields_to_read()
        with closing(read_ahead(self._trajectory, wanted, fields, accumulator._sender())) as frames:
            for done, (index, frame) in enumerate(frames, 1):
                self._next_frame = index + self._every
                accumulator.add(frame)
                yield Progress(index + 1, len(steps), "frames", done / max(time.monotonic() - began, 1e-9))
        self._next_frame = due[-1] + self._every if due else self._next_frame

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
