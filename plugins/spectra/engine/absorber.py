"""One gas on the device: chooses the method, and cuts a wide window into parts that fit."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from femtolab.errors import InputError
from femtolab.jobs import Progress
from femtolab.plugins.spectra.engine.batch import Batch, Taker
from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.engine.device_lines import DeviceLines, switches_for
from femtolab.plugins.spectra.engine.direct import BLOCK, DirectSum, line_ranges
from femtolab.plugins.spectra.engine.faint import Patch
from femtolab.plugins.spectra.engine.forecast import Forecasts
from femtolab.plugins.spectra.engine.launcher import Launcher
from femtolab.plugins.spectra.engine.layout import Grid, Layout, margin_for
from femtolab.plugins.spectra.engine.matrix import FINDINGS, MatrixKernels
from femtolab.plugins.spectra.engine.plan import KernelPlan
from femtolab.plugins.spectra.engine.section import CrossSection, Request
from femtolab.plugins.spectra.engine.shape import Findings, Shape, Survey, are_widened, tolerance_for
from femtolab.plugins.spectra.engine.tree import TreeSum
from femtolab.plugins.spectra.lines.line_shapes import LineShape

#: Up to this many profiles, a direct sum gives cut lines the sharp edges that the matrix cannot.
_CHEAP_PROFILES = 2 * 10**8
#: In launches of some tens of milliseconds: about ten minutes.
_LONGEST_DIRECT_SUM = 10**4
_LAYOUTS_KEPT = 64
#: Fewer states gain less from sharing launches than it costs to copy their results once more.
_LEAST_BATCH = 4


class Absorber:
    """Use it from one thread at a time. Several of its generators may take turns."""

    def __init__(self, launcher: Launcher, lines: DeviceLines, plan: KernelPlan) -> None:
        self.lines, self.plan = lines, plan
        self._launcher = launcher
        # No cache refers to this object, since a cycle would keep its buffers.
        self._kernels = cache(lambda kind, *arguments: kind(launcher, *arguments))
        self._layout = lru_cache(_LAYOUTS_KEPT)(partial(_laid_out, launcher, lines, plan.chunks))
        self._batch = lru_cache(_LAYOUTS_KEPT)(
            partial(_batch, launcher, lines, plan, self._kernels, self._layout)
        )

    def direct(self, conditions: Conditions) -> DirectSum:
        return self._kernels(DirectSum, switches_for(conditions, "SHAPED"))

    def tree(self, conditions: Conditions) -> TreeSum:
        return self._kernels(TreeSum, switches_for(conditions, "SHAPED"))

    def at_once(self, requests: Sequence[Request], weight: float = 0.0) -> list[CrossSection] | None:
        """The quick way for the sums of a usual state. See `Batch.at_once`."""
        batch = self._batch_for(requests[0])
        return batch.at_once(requests, weight) if batch else None

    def cross_section(self, request: Request) -> Generator[Progress, None, CrossSection]:
        """Of any state."""
        conditions, whole, cut = request.conditions, request.grid, request.wing_cut
        launcher, parts = self._launcher, [(0, whole.points, True)]
        values = launcher.results.empty(whole.points + FINDINGS)
        narrowest, is_widened, patches = math.inf, False, []
        is_direct = request.accuracy == "exact" or (
            cut is not None and not request.needs_tree and self._profiles(request, whole) <= _CHEAP_PROFILES
        )
        by_matrix = not (is_direct or request.needs_tree)
        tolerance = tolerance_for(request.accuracy, conditions.shape) if by_matrix else None
        switches = switches_for(conditions, "SPEED_DEPENDENT" if by_matrix else "")
        matrix = self._kernels(MatrixKernels, self.plan, switches)
        while parts:
            first, points, may_forecast = parts.pop()
            if first:
                yield Progress(first, whole.points, "points")
            is_whole = points == whole.points
            part = request if is_whole else request._replace(grid=whole.part(first, points), padding=0)
            grid, out = part.grid, values[first : first + points]
            margin = margin_for(grid, self.lines.extent(conditions, grid.stop), cut)
            layout, forecasts = self._layout(grid, margin, cut is None)
            if not layout.cell_count:
                out[:] = 0
                continue
            forecast = forecasts.of(conditions, grid.step, matrix) if by_matrix and may_forecast else None
            launcher.stage = "survey"
            survey = (
                forecast or matrix.survey(self.lines.arguments(launcher, [conditions], grid.step), layout)[0]
            )
            shape = Shape(survey, layout.period, grid.start, tolerance) if survey and tolerance else None
            load = shape.load if shape else 0
            found: Survey | Findings | None = survey
            if load > 1 and grid.span > 2 * margin:
                parts += [(first + points // 2, points - points // 2, True), (first, points // 2, True)]
                continue
            if load > 8 and forecast:
                parts.append((first, points, False))
                continue
            if is_direct or load > 8:
                out[:] = yield from self._sum_directly(request, grid)
            elif not by_matrix:
                out[:] = yield from self.mended(out, np.arange(-(-points // BLOCK)), part)
            else:
                result = matrix.launch(self.lines, [conditions], [shape] if shape else [], layout, part)
                row = values[first : first + points + FINDINGS]  # its end is the start of a later part
                launcher.read(result, row)
                if shape and tolerance:
                    found = Findings(*row[points:].tolist())
                    if forecast and not shape.holds(found):
                        parts.append((first, points, False))
                        continue
                    patches.append(Patch(first, first + points, part.padding, shape.survey, found, tolerance))
            if found:
                narrowest = min(narrowest, found.narrowest_unwidened)
                is_widened = is_widened or are_widened(found)
        unit = self.lines.strength_unit(conditions)
        return CrossSection(values[: whole.points], unit, narrowest, is_widened, tuple(patches))

    def cross_sections(self, requests: Sequence[Request], take: Taker) -> Generator[Progress, None, None]:
        """Hands `take` those of the requests that can share launches, numbered by their places."""
        groups: dict[Batch | None, dict[int, Request]] = defaultdict(dict)
        for index, request in enumerate(requests if len(requests) >= _LEAST_BATCH else ()):
            groups[self._batch_for(request)][index] = request
        for batch, numbered in groups.items():
            if batch and len(numbered) >= _LEAST_BATCH:
                yield from batch.cross_sections(numbered, take)

    def _batch_for(self, request: Request) -> Batch | None:
        """Requests with one batch differ only in their conditions."""
        state, grid, accuracy, cut, padding = request
        if accuracy == "exact" or cut is not None or request.needs_tree:
            return None
        margin = margin_for(grid, self.lines.extent(state, grid.stop), None)
        return self._batch(
            grid, padding, margin, accuracy, state.shape, switches_for(state, "SPEED_DEPENDENT")
        )

    def mended(
        self, values: np.ndarray, blocks: np.ndarray, request: Request
    ) -> Generator[Progress, None, np.ndarray]:
        conditions = request.conditions
        return self.tree(conditions).mend(
            values, blocks, self.lines, conditions, request.grid, request.wing_cut
        )

    def _profiles(self, request: Request, grid: Grid) -> int:
        ranges = line_ranges(self.lines, request.conditions, grid.wavenumbers(), request.wing_cut)
        return BLOCK * int(np.diff(ranges).sum())

    def _sum_directly(self, request: Request, grid: Grid) -> Generator[Progress, None, np.ndarray]:
        direct = self.direct(request.conditions)
        profiles, limit = self._profiles(request, grid), _LONGEST_DIRECT_SUM * direct.launch_profiles
        if profiles > limit:
            cure = (
                "Choose the high accuracy"
                if request.accuracy == "exact"
                else "Use a larger step or a shorter wing cut"
            )
            raise InputError(
                f"This takes a direct sum of {profiles:.1e} profiles, and the limit on "
                f"{self._launcher.device.name} is {limit:.1e}. {cure}, or a narrower window."
            )
        return direct(self.lines, request.conditions, grid.wavenumbers(), grid.step, request.wing_cut)


def _laid_out(
    launcher: Launcher, lines: DeviceLines, chunks: int, grid: Grid, margin: float, with_far: bool
) -> tuple[Layout, Forecasts]:
    layout = Layout(launcher.device, lines.lines.wavenumber, grid, margin, chunks, with_far)
    return layout, Forecasts(launcher, lines, layout)


def _batch(
    launcher: Launcher,
    lines: DeviceLines,
    plan: KernelPlan,
    kernels: Callable[..., Any],
    laid_out: Callable[..., tuple[Layout, Forecasts]],
    grid: Grid,
    padding: int,
    margin: float,
    accuracy: str,
    shape: LineShape | None,
    switches: frozenset[str],
) -> Batch | None:
    layout, forecasts = laid_out(grid, margin, True)
    if not layout.cell_count:
        return None
    matrix = kernels(MatrixKernels, plan, switches)
    return Batch(launcher, matrix, lines, forecasts, tolerance_for(accuracy, shape))
