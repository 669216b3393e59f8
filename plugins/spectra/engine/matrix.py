"""Synthesis through a lineshape distribution matrix (van den Bekerom and Pannier, JQSRT 261, 107476)."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from femtolab.compute import Kernel, struct_packer
from femtolab.compute.fft import Fft
from femtolab.plugins.spectra.engine.conditions import Conditions
from femtolab.plugins.spectra.engine.device_lines import LINE_OPTIONS, DeviceLines
from femtolab.plugins.spectra.engine.launcher import Launcher, Recording
from femtolab.plugins.spectra.engine.layout import Layout
from femtolab.plugins.spectra.engine.plan import MATRIX_SOURCE, KernelPlan, within_kernel_limits
from femtolab.plugins.spectra.engine.section import Request
from femtolab.plugins.spectra.engine.shape import Findings, Shape, Survey
from femtolab.plugins.spectra.engine.structs import MEMBER

#: Where the list's strongest line is about 1e6. Its inverse times 2^30 must fit a float32.
_NEGLIGIBLE_STRENGTH = 1e-26
_SUMMARY_BYTES = 64
_GROUP, _STRETCH = 64, 1024
_RECORDINGS_KEPT = 64
#: The numbers that follow a spectrum in its row.
FINDINGS = len(Findings._fields)
_NO_SHAPE = (0,) * 17
_PAIRS = attrgetter("pairs")
_pack_member = struct_packer(MEMBER).pack
_pack_float64 = struct.Struct("<d").pack


class Widening(NamedTuple):
    """Asks for the window in float64: `factor` times the only row, or the difference of shares of two."""

    factor: float
    first_share: float = 1.0
    second_share: float = 0.0


def row_values(request: Request, states: int, is_widened: bool) -> tuple[int, int]:
    """In float32: where a launch's rows end and its widened copy starts, and where that ends."""
    points = request.grid.points
    start = (states * (points + FINDINGS) + 1) // 2 * 2
    return start, start + is_widened * 2 * (points - 2 * request.padding)


class MatrixKernels:
    """Those of one list, with the state as a third axis. `columns` are the kernels' LINE_PARAMETERS."""

    def __init__(
        self,
        launcher: Launcher,
        plan: KernelPlan,
        switches: frozenset[str] = frozenset(),
        wide_atomics: bool | None = None,
    ) -> None:
        device = launcher.device
        device.require("spectra")
        self._launcher, self._plan = launcher, plan
        self._wing_group, self._cell_rows, self._row_group = (
            (1, 1, 1) if device.kind == "cpu" else (_GROUP, 8, 256)
        )
        self._plain_group = max(_GROUP, self._row_group)  # for kernels that only move values
        if wide_atomics is None:
            wide_atomics = "cl_khr_int64_base_atomics" in device.cl.extensions
        defines = {
            "SURVEY_GROUP": plan.survey_group,
            "SPREAD_GROUP": plan.spread_group,
            "WING_GROUP": self._wing_group,
            "CELL_ROWS": self._cell_rows,
            "ROW_GROUP": self._row_group,
            "TILE_WORDS": plan.tile_words,
            "WORDS_PER_LINE": 64,
            "FINDINGS": FINDINGS,
            "STRETCH": _STRETCH,
            "HAS_FLOAT64": device.has_float64,
            "QUICK_LOG": device.is_nvidia,  # others do not say how good native_log2 is
            "WIDE_ATOMICS": wide_atomics,
            "NEGLIGIBLE_STRENGTH": f"{_NEGLIGIBLE_STRENGTH}f",
        } | dict.fromkeys(sorted(switches), 1)
        program = device.build(MATRIX_SOURCE, defines, LINE_OPTIONS)
        while (fitted := within_kernel_limits(self._plan, device, program)) != self._plan:
            self._plan = fitted
            defines |= {"SURVEY_GROUP": fitted.survey_group, "SPREAD_GROUP": fitted.spread_group}
            program = device.build(MATRIX_SOURCE, defines, LINE_OPTIONS)
        self._kernels = {
            name: Kernel(program.kernel(name)) for name in program.cl.kernel_names.split(";") if name
        }
        self._fft = Fft(launcher, plan.fft)
        self._recording = lru_cache(_RECORDINGS_KEPT)(lambda *_: Recording())

    def survey(self, columns: tuple[cl.Buffer, ...], layout: Layout, states: int = 1) -> list[Survey | None]:
        """The range of each state's near lines, or None if it has none. It waits for the device."""
        if layout.near_chunks.start == layout.near_chunks.stop:
            return [None] * states
        self._survey_chunks(columns, layout, layout.near_chunks, states)
        cells = np.empty((states, layout.cell_count, 16), np.float32)
        near = self._launcher.read(self._survey_cells(layout, states), cells)[:, layout.near_cells]
        return [
            None if strength < _NEGLIGIBLE_STRENGTH else Survey(a, -b, c, -d, e, -f, g, h, strength)
            for (a, b, c, d, e, f, g, h), strength in zip(
                near[..., :8].min(axis=1).tolist(), near[..., 8].sum(axis=1).tolist(), strict=True
            )
        ]

    def _survey_chunks(
        self, columns: tuple[cl.Buffer, ...], layout: Layout, chunks: slice, states: int
    ) -> None:
        group, self._launcher.stage = self._plan.survey_group, "survey"
        self._launcher.run(
            self._kernels["survey_chunks"],
            ((chunks.stop - chunks.start) * group, 1, states),
            (group, 1, 1),
            *columns,
            layout.cells,
            layout.chunks,
            np.uint32(chunks.start),
            np.uint32(layout.chunk_count),
            self._chunk_summaries(layout, states),
        )

    def _chunk_summaries(self, layout: Layout, states: int) -> cl.Buffer:
        return self._launcher.buffer("chunk summaries", states * layout.chunk_count * _SUMMARY_BYTES)

    def _survey_cells(self, layout: Layout, states: int) -> cl.Buffer:
        launcher, group = self._launcher, 16 * self._cell_rows
        summaries = launcher.buffer("cell summaries", states * layout.cell_count * _SUMMARY_BYTES)
        launcher.run(
            self._kernels["survey_cells"],
            (layout.cell_count * group, 1, states),
            (group, 1, 1),
            layout.cells,
            self._chunk_summaries(layout, states),
            summaries,
        )
        return summaries

    def launch(
        self,
        lines: DeviceLines,
        states: Sequence[Conditions],
        shapes: Sequence[Shape],
        layout: Layout,
        request: Request,
        widening: Widening | None = None,
    ) -> cl.Buffer:
        """A row for each state: its values over the request's grid, and then its findings.

        The shapes are of one size. There are none if no line is near.
        """
        launcher, (_, grid, _, cut, padding), count = self._launcher, request, len(states)
        size, pairs = (shapes[0].size, max(map(_PAIRS, shapes))) if shapes else (0, 0)
        line_shape, (factor, first_share, second_share) = states[0].shape, widening or (0.0, 0.0, 0.0)
        alike = (
            grid.step / layout.node_spacing if cut is None else -1.0,
            size - 1,
            grid.points,
            padding,
            first_share,
            second_share,
            int.from_bytes(_pack_float64(factor), "little"),
            cut or 0.0,
            (line_shape and line_shape.speed_dependence) or 0.0,
            pairs,
            layout.chunk_count,
            layout.nodes,
        )
        gases = [lines.pack(state, grid.step) for state in states]
        members = [_pack_member(*shape.values(grid), *alike) for shape in shapes]
        members = members or [_pack_member(*_NO_SHAPE, *alike)]

        launcher.stage, group = "spread", self._plain_group
        gas, member = self._stored("gas", gases), self._stored("members", members)
        columns, values = (gas, *lines.columns_for(launcher, states)), size * pairs * count or 4 * group
        matrix = launcher.buffer("matrix", 16 * values)
        launcher.run(
            self._kernels["begin"], (values // 4,), (group,), gases[0], members[0], gas, member, matrix
        )
        result = launcher.buffer("spectrum", 4 * row_values(request, count, widening is not None)[1])
        buffers, sizes = (columns, member, matrix, result), (size, pairs, count)
        if self._plan.fft == "scipy":  # it works on the host, between the launches
            self._stages(*buffers, layout, request, sizes)
        else:
            launcher.repeat(self._recording(layout, *sizes), self._stages, *buffers, layout, request, sizes)
        return result

    def _stored(self, name: str, structs: list[bytes]) -> cl.Buffer:
        """The kernel `begin` stores the first."""
        if len(structs) == 1:
            return self._launcher.buffer(name, len(structs[0]))
        return self._launcher.write(name, np.frombuffer(b"".join(structs), np.uint8))

    def _stages(
        self,
        columns: tuple[cl.Buffer, ...],
        members: cl.Buffer,
        matrix: cl.Buffer,
        result: cl.Buffer,
        layout: Layout,
        request: Request,
        sizes: tuple[int, int, int],
    ) -> None:
        """`sizes` count bins, pairs of rows and states. The kernels find all else of a state in buffers."""
        launcher, kernels, (size, _, states) = self._launcher, self._kernels, sizes
        points, is_cut = request.grid.points, request.wing_cut is not None
        if size:
            self._spread(columns, members, matrix, layout, states)
            splines = self._convolve(members, matrix, sizes, is_cut)
        else:
            self._survey_chunks(columns, layout, slice(0, layout.chunk_count), states)
            splines = matrix
        wings = self._wings(layout, points, states, result)
        launcher.stage = "sample"
        items, group = (-(-points // _GROUP) * _GROUP, 1, states), (_GROUP, 1, 1)
        launcher.run(kernels["sample_spectrum"], items, group, splines, wings, members, result)
        items, group = (-(-points // _STRETCH) * self._row_group, 1, states), (self._row_group, 1, 1)
        launcher.run(kernels["finish_rows"], items, group, splines, members, result)

    def _spread(
        self,
        columns: tuple[cl.Buffer, ...],
        members: cl.Buffer,
        matrix: cl.Buffer,
        layout: Layout,
        states: int,
    ) -> None:
        """It also summarises all chunks."""
        chunks, spreaders = slice(0, layout.chunk_count), self._plan.spread_group
        if spreaders == 1:
            self._survey_chunks(columns, layout, chunks, states)
            chunks = layout.near_chunks
        self._launcher.stage = "spread"
        self._launcher.run(
            self._kernels["spread_lines"],
            ((chunks.stop - chunks.start) * spreaders, 1, states),
            (spreaders, 1, 1),
            *columns,
            layout.cells,
            layout.chunks,
            np.uint32(chunks.start),
            self._chunk_summaries(layout, states),
            members,
            matrix,
        )

    def _convolve(
        self, members: cl.Buffer, matrix: cl.Buffer, sizes: tuple[int, int, int], is_cut: bool
    ) -> cl.Buffer:
        """The near lines' periodic spectrum, as coefficients of quintic splines."""
        launcher, kernels, (size, pair_count, states) = self._launcher, self._kernels, sizes
        values, one_row, group = size * pair_count * states, (size, 1, states), (_GROUP, 1, 1)
        pairs = launcher.buffer("pairs", 8 * values)
        nodes = launcher.buffer("nodes", 4 * states * (2 * pair_count + 1))
        launcher.stage = "transform"
        launcher.run(kernels["pair_rows"], sizes, (self._plain_group, 1, 1), matrix, members, pairs, nodes)
        rows, spare = self._fft(pairs, matrix, size, pair_count * states)

        launcher.stage = "lineshapes"
        if is_cut:
            shapes = launcher.buffer("cut shapes", 8 * values)
            launcher.run(kernels["sample_cut_lineshapes"], sizes, group, nodes, members, shapes)
            shapes, spare = self._fft(shapes, spare, size, pair_count)
            launcher.run(kernels["apply_cut_lineshapes"], one_row, group, rows, shapes, members, spare)
        else:
            launcher.run(kernels["apply_lineshapes"], one_row, group, rows, nodes, members, spare)
        launcher.stage = "inverse"
        return self._fft(spare, rows, size, states)[0]

    def _wings(self, layout: Layout, points: int, states: int, result: cl.Buffer) -> cl.Buffer:
        """From the chunks' summaries: the wings at their nodes, and the first findings in `result`."""
        launcher, group = self._launcher, self._wing_group
        launcher.stage = "far wings"
        wings = launcher.buffer("wings", 4 * states * layout.nodes)
        launcher.run(
            self._kernels["sum_wings"],
            ((layout.nodes + 1) * group, 1, states),
            (group, 1, 1),
            layout.cells,
            self._survey_cells(layout, states),
            np.uint32(layout.cell_count),
            np.float32(layout.node_spacing / layout.period),
            wings,
            np.uint32(points),
            result,
        )
        return wings
