"""The built step kernel with its buffers: carries out an agenda of steps."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from femtolab.compute import Device, Program
from femtolab.errors import DeviceError
from femtolab.plugins.md.engine.agenda import MAX_PERIODIC, Agenda
from femtolab.plugins.md.engine.buffers import Buffers, Checkpoint, DeviceFrames
from femtolab.plugins.md.engine.control import Phase, Signal, Stale, control_dtype, declarations
from femtolab.plugins.md.engine.layout import TIMETABLE_STEPS, Layout
from femtolab.plugins.md.engine.plan import (
    ResolvedPlan,
    has_inline_ptx,
    lingers,
    register_limit,
    table_size,
)
from femtolab.plugins.md.engine.replica_plan import portion_of
from femtolab.plugins.md.engine.source import (
    ARGUMENTS,
    defines_of,
    kernel_source,
    packed_arguments,
    physics_source,
)
from femtolab.plugins.md.engine.state import State, check_box
from femtolab.plugins.md.model.schedules import SCHEDULE_SIZE, Schedule

# NVIDIA's driver spends time on each buffer at every launch, so those that a kernel cannot use are null.
_NEEDED_FOR = {
    "properties": "PROPERTY_COUNT",
    "memory": "HAS_MEMORY",
    "exclusions": "EXCLUSIONS",
    "slot_of": "FINDS_PARTICLES",
}
_FOR_CELLS = ["links", "cell_chains", "cell_starts", "group_counts"]
_SAVER_ARGUMENTS = ("rows", "positions", "velocities", "memory", "tags", "properties", "count", "stride")
_SAVER_GROUP = 64
_START, _DONE, _AFRESH = int(Phase.START), int(Phase.DONE), int(Stale.AFRESH)


@dataclass
class Halt(Exception):
    """The kernel stopped before the end of its agenda, and its state is no longer usable."""

    phase: Phase
    step: int
    particle: int


class SystemKernel(ABC):
    """One system's side of a step kernel, which it may have to itself or share: its control record."""

    control: np.void
    #: The state at the last `save_checkpoint`, or else at the start.
    checkpoint: Checkpoint
    #: Whether an agenda may hold several blocks.
    joins_blocks = False
    #: The periodic duties that one burst has room for.
    max_periodic = MAX_PERIODIC

    def __init__(self, device: Device, layout: Layout, plan: ResolvedPlan, state: State) -> None:
        self.device, self.layout, self.plan = device, layout, plan
        system, real = layout.system, state.velocities.dtype
        if real.itemsize == 8 and not device.has_float64:
            raise DeviceError(f'{device.name} has no double precision. Use precision = "single".')
        half_width = check_box(state, system.dimensions, system.cutoff, system.is_sheared)
        # A CPU group adds thousands of terms in a row, where a GPU's threads add them as a tree.
        self.sum_type = np.dtype("f8") if device.has_float64 and plan.shape == "cpu" else real
        defines = defines_of(layout)
        defines["FINDS_PARTICLES"] |= plan.bricks and defines["EXCLUSIONS"]
        defines["LINGERS"] = lingers(plan, device)
        dtype = control_dtype(real, self.sum_type, len(layout.sums), layout.value_count, defines)
        self.control = np.zeros(1, dtype)[0]
        self._can_rest = bool(defines["CAN_REST"])
        self._fill_control(state, half_width)
        is_rigid = not (defines["CHANGES_BOX"] or defines["HAS_XY"])
        self.defines = defines | {
            "DOUBLE_PRECISION": real.itemsize == 8,
            "DOUBLE_SUMS": self.sum_type.itemsize == 8,
            "CUBIC": is_rigid and np.ptp(state.box[: system.dimensions]).item() == 0,
            "GROUP_SIZE": plan.work_group_size,
            "LANES": plan.threads_per_particle,
            "ON_CPU": device.kind == "cpu",
            "VECTOR_WIDTH": plan.vector_width,
            "USE_CELLS": plan.rebuild == "cells",
            # Each launch of replicas says whether it is.
            "RESIDENT": plan.batched or (plan.resident and not defines["LINGERS"]),
            "INLINE_PTX": has_inline_ptx(device) and plan.shape == "gpu",
            "REPLICAS": plan.batched,
            "PORTION": portion_of(plan, layout),
            "MIRROR_SIZE": plan.mirror_size,
            "BRICKS": plan.bricks,
            "HALO_SIZE": plan.halo_size,
            "TABLE_SIZE": table_size(plan, device, layout, real),
            "PACKED": False,
        }

    def build(self, seating: str = "", options: tuple[str, ...] = ()) -> Program:
        self.device.require("md-double" if self.defines["DOUBLE_PRECISION"] else "md")
        shape = "mirror" if self.plan.mirror_size else "bricks" if self.plan.bricks else self.plan.shape
        source = kernel_source(self.layout, declarations(self.control.dtype), shape, seating)
        return self.device.build(source, self.defines, ("-cl-mad-enable", "-cl-denorms-are-zero", *options))

    @property
    @abstractmethod
    def max_frames(self) -> int:
        """In one burst."""

    @property
    @abstractmethod
    def device_bytes(self) -> int: ...

    @abstractmethod
    def save_checkpoint(self) -> None:
        """After an agenda that ends on step."""

    @abstractmethod
    def run(self, agenda: Agenda) -> tuple[NDArray[np.float64], DeviceFrames | None]:
        """Gives a row for each of its offsets, and the frames. They end where the system comes to rest."""

    def _fill_control(self, state: State, half_width: float) -> None:
        control, layout = self.control, self.layout
        cutoff = layout.system.cutoff
        control["phase"] = Phase.DONE
        control["step"], control["seed"], control["box"] = state.step, layout.system.seed, state.box
        control["cutoff"] = min(cutoff, half_width)
        control["skin"] = min(self.plan.skin, cutoff) if cutoff else 1
        control["longest_move2"] = min(0.4 * cutoff or math.inf, half_width / 2) ** 2
        control["rows_per_range"] = self.plan.rows_per_range
        control["on_step"] = 1
        self._write_values()
        for name, at in layout.state_places.items():
            control["values"][at] = state.values.get(name, control["values"][at])

    def _write_values(self, with_state: bool = True) -> None:
        for (index, name), at in self.layout.values.items():
            piece = self.layout.pieces[index]
            if name in piece.state and with_state:
                self.control["values"][at] = piece.state[name]
            elif name not in piece.state and not self.layout.schedule_at((index, name)):
                self.control["values"][at] = piece.values[name]

    def take_values(self, layout: Layout) -> bool:
        """Go on with the values of other pieces, if they differ in nothing else. Between blocks only."""
        if not _differ_in_values_only(self.layout, layout):
            return False
        self.layout = layout
        self._write_values(with_state=False)
        return True

    @property
    def step(self) -> int:
        return int(self.control["step"])

    @property
    def is_at_rest(self) -> bool:
        """Whether a piece has ended this block's moves."""
        return self._can_rest and bool(self.control["at_rest"])

    def skip_to(self, step: int) -> None:
        """End a rest."""
        self.control["step"], self.control["at_rest"] = step, 0

    def begin_block(self, stage_first: int, dt: float, stage_duration: float, lag: float) -> None:
        """A block starts from a fresh sort and fresh lists, so that its bits depend on no history."""
        self.control["block_start"] = step = self.step
        self.control["lists_stale"] = _AFRESH
        self._timing = stage_first, dt, stage_duration, lag
        for at, schedule in self.layout.followed.items():
            self.control["values"][at + 1 : at + SCHEDULE_SIZE] = self._coefficients(schedule, step)

    def _coefficients(self, schedule: Schedule, block_start: int) -> list[float]:
        stage_first, dt, stage_duration, lag = self._timing
        elapsed = (block_start - stage_first) * dt
        return schedule.coefficients(elapsed if schedule.spans_stage() else elapsed + lag, dt, stage_duration)

    def timetable(self, last_step: int) -> NDArray[np.floating]:
        """In float64, so that a formula keeps its digits however late in the run."""
        stage_first, dt, stage_duration, lag = self._timing
        steps = np.arange(self.step, last_step + 1)
        rings = np.zeros((len(self.layout.tabulated), TIMETABLE_STEPS), self.control["values"].dtype)
        for ring, schedule in zip(rings, self.layout.tabulated.values(), strict=True):
            ring[steps % TIMETABLE_STEPS] = schedule.table(
                (steps - stage_first) * dt, dt, stage_duration, lag
            )
        return rings

    def until_rest(self, rows: NDArray, frames: DeviceFrames | None) -> tuple[NDArray, DeviceFrames | None]:
        """What was written of a burst's rows and frames before the system came to rest."""
        done, saved = self.control["duties_done"] + bool(self.control["duties"]), self.control["frames_done"]
        return rows[:done], replace(frames, count=int(saved)) if frames and saved else None


class StepKernel(SystemKernel):
    """For a lone system."""

    step = 0  # a copy, since reading the record is slow

    def __init__(
        self, device: Device, layout: Layout, plan: ResolvedPlan, state: State, rows_every: int
    ) -> None:
        super().__init__(device, layout, plan, state)
        record = np.array([self.control])
        self.control, self._record_bytes = record[0], record.view(np.uint8)
        packed = packed_arguments(layout) if device.is_gpu and not plan.resident else []
        self.buffers = Buffers(
            device, layout, plan, state, self.sum_type, record.itemsize, packed, rows_every
        )
        self.max_periodic = self.buffers.max_periodic
        self.defines |= {"PACKED": bool(self.buffers.places)}
        self._queue = self.buffers.queue
        self._unused = [name for name, define in _NEEDED_FOR.items() if not self.defines[define]]
        self._unused += _FOR_CELLS * (plan.rebuild != "cells")
        self.program = self.build(options=register_limit(plan, device, state.velocities.dtype))
        # Launches take turns reading one record and writing the other.
        self._records = [self.buffers.buffers["agenda"], self.buffers.buffers["rows"]]
        self._kernels = [self.program.kernel("advance") for _ in range(1 if plan.resident else 2)]
        self._names = ["before", "after", *ARGUMENTS, *layout.arrays]
        if places := self.buffers.places:
            unpacked = (name for name in self._names[2:] if name not in places)
            self._names = ["pack", "before", "after", *places, *unpacked]
        self._frames_at = self._names.index("frames")
        self._set_arguments()
        self._saver = self.program.kernel("save_state")
        held = self.buffers.buffers | {
            name: np.uint32(self.buffers.numbers[name]) for name in ("count", "stride")
        }
        for index, name in enumerate(_SAVER_ARGUMENTS):
            self._saver.set_arg(index, None if name in self._unused else held[name])
        self._saver_size = (_SAVER_GROUP * math.ceil(len(state.tags) / _SAVER_GROUP),)
        self._saved: cl.Buffer | None = (
            self.buffers.new_state()
        )  # what the present launch leaves its state in
        self.step = state.step
        self._launches_per_step, self.joins_blocks = 1.0, not self._can_rest
        # An idle launch: some drivers only now compile, or refuse the work-group size.
        self._launch(1, np.zeros(0, np.uint8), 0)
        self.save_checkpoint()

    def _set_arguments(self) -> None:
        buffers = self.buffers
        numbers = {name: np.uint32(n) for name, n in (buffers.numbers | buffers.places).items()}
        values = {**buffers.buffers, **dict.fromkeys(self._unused), **numbers, "pack": buffers.pack}
        records = values["agenda"], values["rows"]
        for kernel, (before, after) in zip(self._kernels, (records, records[::-1]), strict=False):
            for index, name in enumerate(self._names):
                kernel.set_arg(index, (values | {"before": before, "after": after})[name])

    @property
    def max_frames(self) -> int:
        return self.buffers.max_frames

    @property
    def device_bytes(self) -> int:
        return self.buffers.total_bytes

    def skip_to(self, step: int) -> None:
        super().skip_to(step)
        self.step = step

    def save_checkpoint(self) -> None:
        assert self._saved is not None
        present = self.control["values"].tolist()
        values = {name: present[at] for name, at in self.layout.state_places.items()}
        self.checkpoint = self.buffers.checkpoint(self._saved, self.step, self.control["box"].copy(), values)

    def run(self, agenda: Agenda) -> tuple[NDArray[np.float64], DeviceFrames | None]:
        frames = self.buffers.new_frames(len(agenda.frames)) if len(agenda.frames) else None
        self._saved = self.buffers.new_state() if agenda.ends_on_step else None
        control, last_step = self.control, self.step + agenda.steps
        if self.layout.tabulated:
            cl.enqueue_copy(self._queue, self.buffers.buffers["timetable"], self.timetable(last_step))
        control["steps_to_duty"], control["next_duties"] = agenda.first_entry
        control["duties_done"] = control["frames_done"] = 0
        control["phase"] = _START
        first_phase, entries = int(control["phases_done"]), agenda.as_bytes
        if self.layout.followed and len(agenda.later_blocks):
            entries = self._with_schedules(entries, (self.step + agenda.later_blocks).tolist())

        needs_device = self.plan.resident and self.plan.work_groups > 1
        with (
            self.device.lease.exclusive(admits_views=self.device.is_gpu)
            if needs_device
            else self.device.lease.shared()
        ):
            while True:
                for kernel in self._kernels:
                    kernel.set_arg(self._frames_at, frames.buffer if frames else None)
                rows = self._launch_until(last_step, entries, len(agenda.offsets))
                if (phase := int(control["phase"])) == _DONE:
                    break
                if phase == Phase.LISTS_FULL:
                    self.buffers.grow_lists()
                    self._set_arguments()
                    control["phase"] = Phase.START
                elif phase == Phase.AT_REST:
                    break
                elif phase > _START:
                    raise Halt(Phase(phase), self.step, self.buffers.read_signal(Signal.BLOWN_UP_ID))
        if phase != _DONE:
            rows, frames = self.until_rest(rows, frames)
        elif agenda.steps >= 16 and not self.defines["LINGERS"]:
            self._launches_per_step = (int(control["phases_done"]) - first_phase) % 2**32 / agenda.steps
        return rows.astype(np.float64), frames

    def _with_schedules(self, entries: NDArray[np.uint8], block_starts: list[int]) -> NDArray[np.uint8]:
        schedules, real = self.layout.followed.values(), self.control["values"].dtype
        table = np.array(
            [self._coefficients(each, step) for step in block_starts for each in schedules], real
        )
        self.control["schedules_at"] = len(entries) // real.itemsize
        return np.concatenate((entries, table.ravel().view(np.uint8)))

    def _launch_until(
        self, last_step: int, entries: NDArray[np.uint8], row_count: int
    ) -> NDArray[np.floating]:
        first_step = self.step
        count = 1 if self.plan.resident else int((last_step - first_step) * self._launches_per_step) + 7
        if not self.defines["LINGERS"]:
            return self._launch(count | 1, entries, row_count)
        self.control["launches_cut_short"] = 0
        rows = self._launch(count | 1, entries, row_count)
        if self.step > first_step:  # it changes with what else the cores have to do
            self._launches_per_step = min(
                int(self.control["launches_cut_short"]) / (self.step - first_step), 4
            )
        return rows

    def _launch(self, count: int, entries: NDArray[np.uint8], row_count: int) -> NDArray[np.floating]:
        """Gives the rows, which the next call overwrites.

        Launches after the agenda's end do nothing, so `count` need only be a good guess. It must be odd,
        which leaves the record ahead of the rows.
        """
        group, record = (self.plan.work_group_size,), self._record_bytes
        size, width = (self.plan.work_groups * group[0],), self.layout.row_width
        orders = np.concatenate((record, entries))
        sent = cl.enqueue_copy(self._queue, self._records[0], orders, is_blocking=False)
        for launch in range(count):
            cl.enqueue_nd_range_kernel(self._queue, self._kernels[launch & 1], size, group)
        if self._saved is not None:
            self._saver.set_arg(len(_SAVER_ARGUMENTS), self._saved)
            cl.enqueue_nd_range_kernel(self._queue, self._saver, self._saver_size, (_SAVER_GROUP,))
        received = self.buffers.received[: len(record) + row_count * width * self.sum_type.itemsize]
        self._queue.finish()  # on NVIDIA, waiting inside the read would hold up the recorder's reads
        cl.enqueue_copy(self._queue, received, self._records[1])
        sent.wait()
        record[:] = received[: len(record)]
        self.step = int(self.control["step"])
        return received[len(record) :].view(self.sum_type).reshape(row_count, width)


def _differ_in_values_only(old: Layout, new: Layout) -> bool:
    def fixed(layout: Layout) -> object:
        return defines_of(layout), physics_source(layout), layout.state_places, layout.system.cutoff

    def are_equal(first: object, second: object) -> bool:
        return first is second or np.array_equal(np.asarray(first), np.asarray(second))

    return (
        fixed(old) == fixed(new)
        and all(are_equal(array, new.arrays[name]) for name, array in old.arrays.items())
        and all(are_equal(a.exclusions, b.exclusions) for a, b in zip(old.pieces, new.pieces, strict=True))
        and are_equal(old.coefficient_table(), new.coefficient_table())
    )
