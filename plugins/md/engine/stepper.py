"""Cuts or joins timeblocks into short bursts of launches, and deals with what stops the kernel."""

import logging
import time
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from femtolab.compute import Device
from femtolab.errors import BuildError, DeviceError, FemtolabError, InputError
from femtolab.plugins.md.engine.agenda import (
    MAX_DUTIES,
    MAX_PERIODIC,
    Agenda,
    FrameOffsets,
    Periodic,
    agenda_of_blocks,
    burst_agenda,
    standing_agenda,
)
from femtolab.plugins.md.engine.buffers import Checkpoint, DeviceFrames
from femtolab.plugins.md.engine.control import Duty, Phase
from femtolab.plugins.md.engine.layout import TIMETABLE_STEPS, Layout
from femtolab.plugins.md.engine.piece import System
from femtolab.plugins.md.engine.plan import ComputePlan, ResolvedPlan, resolve
from femtolab.plugins.md.engine.replica_plan import resolve_replica
from femtolab.plugins.md.engine.seats import Batches, Seat
from femtolab.plugins.md.engine.state import State
from femtolab.plugins.md.engine.step_kernel import Halt, StepKernel, SystemKernel

log = logging.getLogger(__name__)

_ROW = int(Duty.ROW)


class SimulationError(FemtolabError):
    """A run could not go on. The simulation is back at the start of the block, its last good state."""


@dataclass(slots=True)
class BlockSpec:
    """Never change one. Each block makes its own, which would take five times as long if it were frozen."""

    first: int
    last: int
    dt: float
    stage_first: int
    stage_steps: int
    rows_every: int
    frame_offsets: FrameOffsets | None = None
    lag: float = 0.0  #: what earlier time steps of the stage add to the time since it began
    #: Where the block ends if the system is at rest from its start, and if that is later than `last`.
    last_if_idle: int | None = None
    must_rest: bool = False  #: whether it is an error to be still moving at its end


class Series(NamedTuple):
    """Blocks that are alike, from the present one on, between which the host has nothing to do."""

    blocks: int
    framed: range  #: those of them whose last frame is wanted


class BurstOutput(NamedTuple):
    """What a burst gives: the totals of its detailed steps, and its frames."""

    first: int  #: the step that the agenda counts from
    agenda: Agenda
    totals: NDArray[np.float64]  #: a row for each of the agenda's offsets, which begins with the box
    frames: DeviceFrames | None


class Stepper:
    """How blocks are cut or joined into bursts changes no bit. A replica takes a seat among `batches`.

    `rows_every` is what its blocks will have. It only sizes the buffer of rows.
    """

    def __init__(
        self,
        device: Device,
        system: System,
        plan: ComputePlan,
        state: State,
        batches: Batches | None = None,
        rows_every: int = 16,
    ) -> None:
        self.layout, self._rows_every = Layout(system), rows_every
        self.notices: list[str] = []
        self.kernel = self._make_kernel(device, plan, state, batches or (Batches() if plan.batched else None))
        self._steps_per_second = 2e6 / (len(state.tags) + 2000)  # a cautious first guess
        self._apart_until = 0  # the step up to which blocks are not joined

    def _make_kernel(
        self, device: Device, plan: ComputePlan, state: State, batches: Batches | None
    ) -> SystemKernel:
        layout, real = self.layout, state.velocities.dtype

        def filled_in(plan: ComputePlan) -> tuple[ResolvedPlan, list[str]]:
            if batches:
                return resolve_replica(plan, device, layout, real)
            return resolve(plan, device, layout.system, real)

        def made(plan: ResolvedPlan) -> SystemKernel:
            if batches:
                return Seat(device, layout, plan, state, batches)
            return StepKernel(device, layout, plan, state, self._rows_every)

        resolved, notices = filled_in(plan)
        for notice in notices:
            self._notify(notice)
        try:
            return made(resolved)
        except (cl.Error, BuildError) as error:
            if isinstance(error, cl.MemoryError):
                raise DeviceError(f"{device.name} has too little free memory for this system.") from None
            modest = (
                ComputePlan(work_group_size=64, resident=False) if device.kind != "cpu" else ComputePlan()
            )
            fallback, _ = filled_in(modest)
            if fallback == resolved:
                raise
            kernel = made(fallback)
            self._notify(f"{device.name} cannot run this plan, so a plainer one is used: {error}")
            return kernel

    def _notify(self, notice: str) -> None:
        self.notices.append(notice)
        log.warning("%s", notice)

    @property
    def step(self) -> int:
        return self.kernel.step

    @property
    def checkpoint(self) -> Checkpoint:
        return self.kernel.checkpoint

    @property
    def at_block_end(self) -> bool:
        return self.kernel.step == self._block.last

    @property
    def is_at_rest(self) -> bool:
        """If so, the next `advance` skips what is left of the block."""
        return self.kernel.is_at_rest

    def take_values(self, system: System) -> bool:
        """Change to this system in place, if only its pieces' values differ. Between blocks only."""
        is_taken = self.kernel.take_values(Layout(system))
        self.layout = self.kernel.layout
        return is_taken

    def take_pace_of(self, earlier: "Stepper") -> None:
        """Of one with the same forces, less a margin. On a GPU it spares a new stage two short launches."""
        self._steps_per_second = max(self._steps_per_second, earlier._steps_per_second / 16)

    def begin_block(self, block: BlockSpec) -> None:
        self._block = block
        self.kernel.begin_block(block.stage_first, block.dt, block.stage_steps * block.dt, block.lag)

    def peek(self, with_frame: bool = True) -> BurstOutput:
        """The present step's totals and frame. It leaves the run exactly as it was."""
        return self._carry_out(standing_agenda(with_frame, True))

    def advance(
        self, seconds: float, most_steps: int | None = None, series: Series | None = None
    ) -> BurstOutput:
        """Go on for about this long. A block's end brings the velocities on step and moves `checkpoint`."""
        if self.kernel.is_at_rest:
            return self._skip_to_block_end()
        first, started = self.kernel.step, time.perf_counter()
        wanted = int(min(max(seconds * self._steps_per_second, 1), 2**30))
        left = self._block.last - first
        steps = min(left if left < 1.3 * wanted else wanted, most_steps or left)
        output = self._join(series, min(wanted, most_steps or wanted)) if series else None
        output = output or self._carry_out(self._agenda(first + steps))
        reached = self.kernel.step
        if not self.kernel.is_at_rest:
            measured = (reached - first) / (time.perf_counter() - started)
            self._steps_per_second = min(measured, 16 * self._steps_per_second)
        if reached == self._block.last:
            if self._block.must_rest:
                raise self.restless_error()
            self.kernel.save_checkpoint()
        return output

    def _join(self, series: Series, steps: int) -> BurstOutput | None:
        """Whole blocks of at most these steps, in one launch. None if they are to go one by one."""
        block = self._block
        if not (self.kernel.joins_blocks and self.step == block.first >= self._apart_until):
            return None
        if (agenda := _joined_agenda(self.kernel, block, series, steps)) is None:
            return None
        try:
            totals, frames = self.kernel.run(agenda)
        except (Halt, InputError):  # it will come again, and then the blocks before it are kept
            self._apart_until = block.first + agenda.steps
            self._begin_block_again(self.kernel.plan)
            return None
        self._block = replace(block, last=block.first + agenda.steps)
        return BurstOutput(block.first, agenda, totals, frames)

    def _begin_block_again(self, plan: ResolvedPlan) -> None:
        device, state = self.kernel.device, self.checkpoint.download()
        del self.kernel
        self.kernel = StepKernel(device, self.layout, plan, state, self._rows_every)
        self.begin_block(self._block)

    def _skip_to_block_end(self) -> BurstOutput:
        block = self._block
        if self.step == block.first and block.last_if_idle:
            block = self._block = replace(block, last=block.last_if_idle)
        self.kernel.skip_to(block.last)
        output = self._carry_out(standing_agenda(block.frame_offsets is not None, False))
        self.kernel.save_checkpoint()
        return output

    def _agenda(self, stop: int) -> Agenda:
        kernel = self.kernel
        return agenda_for(self.layout, self._block, kernel.step, stop, kernel.max_frames, kernel.max_periodic)

    def _carry_out(self, agenda: Agenda) -> BurstOutput:
        first = self.kernel.step
        try:
            totals, frames = self.kernel.run(agenda)
        except InputError as error:
            raise self.error_for(error) from None
        except Halt as halt:
            if halt.phase != Phase.STALLED or not self.kernel.plan.resident:
                raise self.error_for(halt) from None
            self._replay_without_residing(first)
            return self._carry_out(agenda)
        if len(totals) < len(agenda.offsets):
            agenda = agenda.up_to(len(totals))
        return BurstOutput(first, agenda, totals, frames)

    def _replay_without_residing(self, step: int) -> None:
        """Ordinary launches of the same work-groups give the same bits."""
        self._notify("The resident kernel's work-groups did not run together, so ordinary launches are used.")
        self._begin_block_again(replace(self.kernel.plan, resident=False))
        while self.step < step:
            self._carry_out(self._agenda(step))
            if self.is_at_rest:
                self.kernel.skip_to(step)

    def restless_error(self) -> SimulationError:
        return SimulationError(
            f"The minimiser has not reached its tolerance in the {self.step - self._block.first:,} steps "
            'since the last increment of strain. Use a higher tolerance, precision = "double" or more '
            f"steps_per_timeblock. The state at step {self.checkpoint.step:,} is kept."
        )

    def error_for(self, cause: Halt | InputError) -> SimulationError:
        """An `InputError` is from a target's formula."""
        kept = f"The state at step {self.checkpoint.step:,} is kept."
        return SimulationError(self._explain(cause, kept) if isinstance(cause, Halt) else f"{cause} {kept}")

    def _explain(self, halt: Halt, kept: str) -> str:
        if halt.phase == Phase.BOX_TOO_SMALL:
            return (
                f"At step {halt.step:,} the box would become narrower than twice the cutoff, "
                f"{2 * self.layout.system.cutoff:g}. Use more particles or a shorter cutoff. {kept}"
            )
        if halt.phase == Phase.BOX_BLEW_UP:
            return (
                f"The box blew up at step {halt.step:,}. The pressure is probably far from its target, "
                f"or the barostat too quick. {kept}"
            )
        cause = (
            "Particles probably overlap in the starting configuration, or the time step is far too long"
            if halt.step - self._block.stage_first < 3
            else f"The time step {self._block.dt:g} is probably too long for this temperature and density"
        )
        others = (f"It may also be that {p.other_cause}. " for p in self.layout.pieces if p.other_cause)
        return (
            f"The run blew up at step {halt.step:,}: particle {halt.particle} got a force or a speed "
            f"beyond all bounds. {cause}. {''.join(others)}{kept}"
        )


def agenda_for(
    layout: Layout, block: BlockSpec, first: int, stop: int, max_frames: int, max_periodic: int = MAX_PERIODIC
) -> Agenda:
    """The steps with duties from `first` up to `stop`, or to an earlier stop if they would be too many."""
    steps, periodic = _periodic_duties(layout, block, first, stop - first, max_periodic)
    ends_block = first + steps == block.last
    return burst_agenda(first - block.first, steps, ends_block, periodic, block.frame_offsets, max_frames)


def _joined_agenda(kernel: SystemKernel, block: BlockSpec, series: Series, steps: int) -> Agenda | None:
    """For as many whole blocks as the steps, the duties and the frames have room for, if that is several."""
    length, offsets = block.last - block.first, block.frame_offsets
    steps, periodic = _periodic_duties(kernel.layout, block, block.first, steps, kernel.max_periodic)
    if (count := min(series.blocks, steps // length, MAX_DUTIES // 4)) < 2:
        return None
    frames = len(offsets(1, length)) + 1 / series.framed.step if offsets else 0
    if frames and (count := min(count, int((kernel.max_frames - 2) / frames))) < 2:
        return None
    framed = range(series.framed.start, min(series.framed.stop, count), series.framed.step)
    return agenda_of_blocks(count, length, periodic, offsets, framed)


def _periodic_duties(
    layout: Layout, block: BlockSpec, first: int, steps: int, room: int
) -> tuple[int, Periodic]:
    """How many of these steps one burst has room for, and what falls due in them."""
    periods = (_ROW, block.rows_every), *layout.duty_periods.items()
    steps = min(steps, _most_steps(periods, room, bool(layout.tabulated)))
    return steps, tuple([(bit, min(-first % period, steps), period) for bit, period in periods])


@lru_cache
def _most_steps(periods: tuple[tuple[int, int], ...], room: int, has_timetable: bool) -> int:
    steps = max(1, int(room / sum(1 / period for _, period in periods)))
    return min(steps, TIMETABLE_STEPS - 1) if has_timetable else steps
