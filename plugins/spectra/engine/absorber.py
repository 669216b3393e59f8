"""One gas on the device: chooses the method, and cuts a wide window into parts that fit."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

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
from femtolab.plugins.spectra.engine.matrix import FINDINGS, MatrixKernels, widened_start
from femtolab.plugins.spectra.engine.plan import KernelPlan
from femtolab.plugins.spectra.engine.section import CrossSection, Request
from femtolab.plugins.spectra.engine.shape import Findings, Shape, Survey, are_widened, tolerance_for
from femtolab.plugins.spectra.engine.tree import TreeSum

T = TypeVar("T")

#: Up to this many profiles, a direct sum gives cut lines the sharp edges that the matrix cannot.
_CHEAP_PROFILES = 2 * 10**8
#: In launches of some tens of milliseconds: about ten minutes.
_LONGEST_DIRECT_SUM = 10**4
_LAYOUTS_KEPT = 64
#: Fewer states gain less from sharing launches than it costs to copy their results once more.
_LEAST_BATCH = 4
#: A longer row is not worth a second copy in float64.
_MOST_WIDENED = 150_000


class Absorber:
    """Use it from one thread at a time. Several of its generators may take turns."""

    def __init__(self, launcher: Launcher, lines: DeviceLines, plan: KernelPlan) -> None:
        self.lines, self.plan = lines, plan
        self._launcher = launcher
        self._built: dict[tuple[Callable, frozenset[str]], Any] = {}
        self._layout = lru_cache(_LAYOUTS_KEPT)(partial(_laid_out, launcher, lines, plan.chunks))

    def direct(self, conditions: Conditions) -> DirectSum:
        return self._kernels(DirectSum, switches_for(conditions, "SHAPED"))

    def tree(self, conditions: Conditions) -> TreeSum:
        return self._kernels(TreeSum, switches_for(conditions, "SHAPED"))

    def _kernels(self, kind: Callable[..., T], switches: frozenset[str], *plan: KernelPlan) -> T:
        if (kind, switches) not in self._built:
            self._built[kind, switches] = kind(self._launcher, *plan, switches)
        return self._built[kind, switches]

    def cross_section(self, request: Request, weight: float = 0.0) -> Generator[Progress, None, CrossSection]:
        """With a `weight`, the result may come `widened` too, which a GPU does far faster than its host."""
        conditions, whole, _, cut, padding = request
        launcher, parts, unit = (
            self._launcher,
            [(0, whole.points, True)],
            self.lines.strength_unit(conditions),
        )
        factor = weight * unit if launcher.device.has_float64 and whole.points <= _MOST_WIDENED else 0.0
        wide_start, widened = widened_start(whole.points), None
        values = launcher.results.empty(wide_start + (2 * (whole.points - 2 * padding) if factor else 0))
        narrowest, is_widened, patches = math.inf, False, []
        is_direct = request.accuracy == "exact" or (
            cut is not None and not request.needs_tree and self._profiles(request, whole) <= _CHEAP_PROFILES
        )
        by_matrix = not (is_direct or request.needs_tree)
        tolerance = tolerance_for(request.accuracy, conditions.shape) if by_matrix else None
        switches = switches_for(conditions, "SPEED_DEPENDENT" if by_matrix else "")
        matrix = self._kernels(MatrixKernels, switches, self.plan)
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
                shapes, is_wide = [shape] if shape else [], factor and is_whole
                result = matrix.launch(
                    self.lines, [conditions], shapes, layout, part, factor if is_wide else 0.0
                )
                # A part's findings lie on the start of a later part.
                row = launcher.read(result, values if is_wide else values[first : first + points + FINDINGS])
                if shape and tolerance:
                    found = Findings(*row[points : points + FINDINGS].tolist())
                    if forecast and not shape.holds(found):
                        parts.append((first, points, False))
                        continue
                    patches.append(Patch(first, first + points, part.padding, shape.survey, found, tolerance))
                if is_wide:
                    widened = weight, row[wide_start:].view(np.float64)
                    widened[1].flags.writeable = False
            if found:
                narrowest = min(narrowest, found.narrowest_unwidened)
                is_widened = is_widened or are_widened(found)
        values, stage_ms = values[: whole.points], launcher.take_stage_ms()
        return CrossSection(values, unit, narrowest, is_widened, tuple(patches), stage_ms, None, widened)

    def cross_sections(self, requests: Sequence[Request], take: Taker) -> Generator[Progress, None, None]:
        """Hands `take` those of the requests that can share launches, numbered by their places."""
        groups: dict[tuple, dict[int, Conditions]] = defaultdict(dict)
        for index, request in enumerate(requests if len(requests) >= _LEAST_BATCH else ()):
            conditions, grid, accuracy, cut, padding = request
            if accuracy != "exact" and cut is None and not request.needs_tree:
                margin = margin_for(grid, self.lines.extent(conditions, grid.stop), None)
                alike = grid, accuracy, padding, conditions.shape, not conditions.excitation
                groups[margin, alike][index] = conditions
        for (margin, _), states in groups.items():
            if len(states) < _LEAST_BATCH:
                continue
            first = requests[next(iter(states))]
            layout, forecasts = self._layout(first.grid, margin, True)
            if layout.cell_count:
                switches = switches_for(first.conditions, "SPEED_DEPENDENT")
                kernels = self._kernels(MatrixKernels, switches, self.plan)
                batch = Batch(self._launcher, kernels, self.lines, layout, first)
                yield from batch.cross_sections(states, forecasts, take)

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
