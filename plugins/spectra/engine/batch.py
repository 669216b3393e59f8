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
from femtolab.plugins.spectra.engine.layout import Layout
from femtolab.plugins.spectra.engine.matrix import FINDINGS, MatrixKernels
from femtolab.plugins.spectra.engine.section import CrossSection, Request
from femtolab.plugins.spectra.engine.shape import Findings, Shape, are_widened, tolerance_for

#: States between two reports of progress, and the cells of the matrices that are filled together.
_ON_GPU, _ON_CPU = (256, 2**25), (16, 2**20)
#: The blocks of host memory that results arrive in by turns, and the values in each.
_TURNS, _STAGED_VALUES = 4, 2**22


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
    """States that differ from `request` only in their conditions. Each gives what it gives alone."""

    def __init__(
        self, launcher: Launcher, kernels: MatrixKernels, lines: DeviceLines, layout: Layout, request: Request
    ) -> None:
        self._launcher, self._kernels, self._lines, self._layout = launcher, kernels, lines, layout
        self._request, self._row = request, request.grid.points + FINDINGS
        self._tolerance = tolerance_for(request.accuracy, request.conditions.shape)
        self._states, cells = _ON_CPU if launcher.device.kind == "cpu" else _ON_GPU
        self._cells = min(cells, launcher.device.cl.max_mem_alloc_size // 16)

    def cross_sections(
        self, states: Mapping[int, Conditions], forecasts: Forecasts, take: Taker
    ) -> Generator[Progress, None, None]:
        """The device works on one run of states while the host takes the one before it."""
        launcher, numbered, grid = self._launcher, list(states.items()), self._request.grid
        for first in range(0, len(numbered) if self._row <= _STAGED_VALUES else 0, self._states):
            if first:
                yield Progress(first, len(numbered), "states")
            members = (
                _Member(number, state, Shape(survey, self._layout.period, grid.start, self._tolerance))
                for number, state in numbered[first : first + self._states]
                if (survey := forecasts.of(state, grid.step, self._kernels))
            )
            runs = list(self._runs([member for member in members if member.shape.load <= 1]))
            copying: list[Sequence[Future]] = [()] * _TURNS
            sent: list[tuple[cl.Event, np.ndarray]] = []
            try:
                for turn, run in enumerate(runs):
                    _, these, shapes = zip(*run, strict=True)
                    result = self._kernels.launch(self._lines, these, shapes, self._layout, self._request)
                    rows = launcher.results.staging(turn % _TURNS, _STAGED_VALUES)[: len(run) * self._row]
                    _finish(copying[turn % _TURNS])
                    sent.append((cl.enqueue_copy(launcher.queue, rows, result, is_blocking=False), rows))
                    launcher.note(sent[-1][0])
                    launcher.queue.flush()
                    if turn:
                        copying[(turn - 1) % _TURNS] = take(self._arrival(runs[turn - 1], *sent[turn - 1]))
                if runs:
                    launcher.read(result, np.empty(1, np.float32))  # waits, and lets go of what was written
                    copying.append(take(self._arrival(runs[-1], *sent[-1])))
                _finish([task for tasks in copying for task in tasks])
            finally:  # another job may have the blocks next
                wait([task for tasks in copying for task in tasks])

    def _runs(self, members: list[_Member]) -> Iterator[list[_Member]]:
        """States whose rows are of one length, and that fit the buffers together."""
        run: list[_Member] = []
        pairs = 0
        for member in sorted(members, key=lambda member: member.shape.size):
            shape = member.shape
            pairs, count = max(pairs, shape.pairs), len(run) + 1
            is_full = 2 * count * pairs * shape.size > self._cells or count * self._row > _STAGED_VALUES
            if run and (is_full or shape.size != run[0].shape.size):
                yield run
                run, pairs = [], shape.pairs
            run.append(member)
        if run:
            yield run

    def _arrival(self, run: list[_Member], copy: cl.Event, staged: np.ndarray) -> Arrival:
        copy.wait()
        staged, points, sections = staged.reshape(len(run), -1), self._request.grid.points, {}
        rows, findings = staged[:, :points], map(Findings._make, staged[:, points:].tolist())
        for (number, state, shape), values, found in zip(run, rows, findings, strict=True):
            if shape.holds(found):
                patch = Patch(0, points, self._request.padding, shape.survey, found, self._tolerance)
                unit, narrowest = self._lines.strength_unit(state), found.narrowest_unwidened
                sections[number] = CrossSection(values, unit, narrowest, are_widened(found), (patch,), {})
        return Arrival([member.number for member in run], rows, sections)


def _finish(tasks: Sequence[Future]) -> None:
    for task in tasks:
        task.result()
