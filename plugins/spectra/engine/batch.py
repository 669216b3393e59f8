"""Many states of one gas in each launch, so that neither Python nor the launches set the pace."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from femtolab.jobs import Progress
from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.engine.device_lines import DeviceLines
from femtolab.plugins.spectra.engine.faint import Patch
from femtolab.plugins.spectra.engine.forecast import Forecasts
from femtolab.plugins.spectra.engine.launcher import Launcher
from femtolab.plugins.spectra.engine.layout import Grid
from femtolab.plugins.spectra.engine.matrix import FINDINGS, MatrixKernels, Widening, row_values
from femtolab.plugins.spectra.engine.pinned import BLOCK_VALUES
from femtolab.plugins.spectra.engine.section import CrossSection, Request
from femtolab.plugins.spectra.engine.shape import Findings, Shape, Tolerance, are_widened

#: States between two reports of progress, and the cells of the matrices that are filled together.
_ON_GPU, _ON_CPU = (256, 2**25), (16, 2**20)
#: The blocks of host memory that results arrive in by turns, and the values in each.
_TURNS, _STAGED_VALUES = 4, 2**22
#: Longer results are not worth a second copy in float64, since they outgrow page-locked memory.
_MOST_WIDENED = BLOCK_VALUES


class Arrival(NamedTuple):
    """Some states' results, in memory that is used again."""

    numbers: list[int]
    rows: np.ndarray  #: the values for each of the `numbers`
    sections: dict[int, CrossSection]  #: over those rows; one that needs another method is absent


#: Copies what it needs of an arrival, at once or in the tasks that it returns.
Taker = Callable[[Arrival], Sequence[Future]]


class _Member(NamedTuple):
    number: int
    state: Conditions
    shape: Shape


class Batch:
    """The states of one list that suit one layout and one set of kernels. Each gives what it gives alone."""

    def __init__(
        self,
        launcher: Launcher,
        kernels: MatrixKernels,
        lines: DeviceLines,
        forecasts: Forecasts,
        tolerance: Tolerance,
    ) -> None:
        self._launcher, self._kernels, self._lines = launcher, kernels, lines
        self._forecasts, self._layout, self._tolerance = forecasts, forecasts.layout, tolerance
        self._states, cells = _ON_CPU if launcher.device.kind == "cpu" else _ON_GPU
        self._cells = min(cells, launcher.device.cl.max_mem_alloc_size // 16)

    def at_once(self, requests: Sequence[Request], weight: float) -> list[CrossSection] | None:
        """One state, or the two sums of one that is out of equilibrium. None if that takes another method.

        With a `weight` they may come `widened` too, which a GPU does far faster than its host.
        """
        launcher, request, count = self._launcher, requests[0], len(requests)
        states, shapes, units, widening = [], [], [], None
        for each in requests:
            states.append(state := each.conditions)
            if shape := self._shape(state, request.grid):
                shapes.append(shape)
                units.append(self._lines.strength_unit(state))
        if len(shapes) < count or shapes[0].size != shapes[-1].size:
            return None
        start, end = row_values(request, count, True)
        if launcher.device.has_float64 and end <= _MOST_WIDENED and (factor := weight * (unit := max(units))):
            widening = Widening(factor, units[0] / unit, units[-1] / unit)
        result = self._kernels.launch(self._lines, states, shapes, self._layout, request, widening)
        rows, widened = launcher.results.empty(end if widening else start), None
        if widening:
            widened = weight, rows[start:].view(np.float64)
            widened[1].flags.writeable = False
        launcher.read(result, rows)
        points, sections = request.grid.points, []
        for first, shape, unit in zip((0, points + FINDINGS), shapes, units, strict=False):
            found = Findings._make(rows[first + points : first + points + FINDINGS].tolist())
            if not shape.holds(found):
                return None
            sections.append(self._section(request, rows[first : first + points], unit, shape, found, widened))
        return sections

    def cross_sections(self, requests: Mapping[int, Request], take: Taker) -> Generator[Progress, None, None]:
        """The device works on one run of states while the host takes the one before it."""
        launcher, numbered, request = self._launcher, list(requests.items()), next(iter(requests.values()))
        grid, row = request.grid, request.grid.points + FINDINGS
        for first in range(0, len(numbered) if row <= _STAGED_VALUES else 0, self._states):
            if first:
                yield Progress(first, len(numbered), "states")
            members = [
                _Member(number, each.conditions, shape)
                for number, each in numbered[first : first + self._states]
                if (shape := self._shape(each.conditions, grid))
            ]
            runs = list(self._runs(members, row))
            copying: list[Sequence[Future]] = [()] * _TURNS
            sent: list[tuple[cl.Event, np.ndarray]] = []
            try:
                for turn, run in enumerate(runs):
                    _, these, shapes = zip(*run, strict=True)
                    result = self._kernels.launch(self._lines, these, shapes, self._layout, request)
                    rows = launcher.results.staging(turn % _TURNS, _STAGED_VALUES)[: len(run) * row]
                    _finish(copying[turn % _TURNS])
                    sent.append((cl.enqueue_copy(launcher.queue, rows, result, is_blocking=False), rows))
                    launcher.note(sent[-1][0])
                    launcher.queue.flush()
                    if turn:
                        copying[(turn - 1) % _TURNS] = take(
                            self._arrival(request, runs[turn - 1], *sent[turn - 1])
                        )
                if runs:
                    launcher.read(result, np.empty(1, np.float32))  # waits, and lets go of what was written
                    copying.append(take(self._arrival(request, runs[-1], *sent[-1])))
                _finish([task for tasks in copying for task in tasks])
            finally:  # another job may have the blocks next
                wait([task for tasks in copying for task in tasks])

    def _shape(self, state: Conditions, grid: Grid) -> Shape | None:
        """None if the state needs a survey of its own, or its window is too wide for one matrix."""
        survey = self._forecasts.of(state, grid.step, self._kernels)
        shape = Shape(survey, self._layout.period, grid.start, self._tolerance) if survey else None
        return shape if shape and shape.load <= 1 else None

    def _runs(self, members: list[_Member], row: int) -> Iterator[list[_Member]]:
        """States whose rows are of one length, and that fit the buffers together."""
        run: list[_Member] = []
        pairs = 0
        for member in sorted(members, key=lambda member: member.shape.size):
            shape = member.shape
            pairs, count = max(pairs, shape.pairs), len(run) + 1
            is_full = 2 * count * pairs * shape.size > self._cells or count * row > _STAGED_VALUES
            if run and (is_full or shape.size != run[0].shape.size):
                yield run
                run, pairs = [], shape.pairs
            run.append(member)
        if run:
            yield run

    def _arrival(self, request: Request, run: list[_Member], copy: cl.Event, staged: np.ndarray) -> Arrival:
        copy.wait()
        staged, points, sections = staged.reshape(len(run), -1), request.grid.points, {}
        rows, findings = staged[:, :points], map(Findings._make, staged[:, points:].tolist())
        for (number, state, shape), values, found in zip(run, rows, findings, strict=True):
            if shape.holds(found):
                sections[number] = self._section(
                    request, values, self._lines.strength_unit(state), shape, found
                )
        return Arrival([member.number for member in run], rows, sections)

    def _section(
        self,
        request: Request,
        values: np.ndarray,
        unit: float,
        shape: Shape,
        found: Findings,
        widened: tuple[float, np.ndarray] | None = None,
    ) -> CrossSection:
        patch = Patch(0, len(values), request.padding, shape.survey, found, self._tolerance)
        return CrossSection(
            values, unit, found.narrowest_unwidened, are_widened(found), (patch,), None, widened
        )


def _finish(tasks: Sequence[Future]) -> None:
    for task in tasks:
        task.result()
