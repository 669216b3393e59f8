"""The step kernel's device memory."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple, Protocol, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.tools import ImmediateAllocator, MemoryPool

from femtolab.compute import Device, WorkQueue
from femtolab.errors import DeviceError
from femtolab.plugins.md.engine.agenda import MAX_DUTIES, MAX_PERIODIC, periodic_room
from femtolab.plugins.md.engine.bricks import OCTET, list_rows
from femtolab.plugins.md.engine.control import MAX_GROUPS, Signal
from femtolab.plugins.md.engine.layout import Layout
from femtolab.plugins.md.engine.plan import ResolvedPlan, expected_neighbours
from femtolab.plugins.md.engine.replica_plan import portion_of
from femtolab.plugins.md.engine.state import State
from femtolab.plugins.md.model.schedules import SCHEDULE_SIZE

_FRAME_BYTES_PER_BURST = 32 * 2**20
_LARGEST_PACK = 64 * 2**20  # beyond it, a step takes far longer than a launch
_LARGEST_PITCH = 2**20  # of the frames that are fetched as a rectangle, in one call
_LARGEST_SHARE = 2**18  # of the frames that one replica has in a launch, if all are fetched at once
_SIDED = ("positions", "velocities", "tags")


class Checkpoint(Protocol):
    """A state that stays on the device until it is asked for, from any thread."""

    @property
    def step(self) -> int: ...

    def download(self) -> State: ...


class _SavedState(NamedTuple):
    step: int
    box: NDArray[np.floating]
    values: Mapping[str, float]
    buffer: cl.Buffer
    parts: Mapping[str, tuple[int, tuple[int, int], np.dtype]]  #: of the buffer: offset, shape and type
    size: int
    changing: Sequence[str]  #: the properties that it holds, in the order of the slots
    queue: cl.CommandQueue

    def download(self) -> State:
        held = np.empty(self.size, np.uint8)
        cl.enqueue_copy(self.queue, held, self.buffer)
        arrays = {name: np.ndarray(shape, dtype, held, at) for name, (at, shape, dtype) in self.parts.items()}
        by_id = {}
        for name, by_slot in zip(self.changing, arrays.pop("properties"), strict=True):
            by_id[name] = np.empty_like(by_slot)
            by_id[name][arrays["tags"][:, 3]] = by_slot
        return State(step=self.step, box=self.box, values=self.values, properties=by_id, **arrays)


@dataclass(eq=False, slots=True)
class DeviceFrames:
    """Frames that stay on the device until they are asked for, from any thread. Never change it."""

    buffer: cl.Buffer
    count: int
    frame_bytes: int
    sections: Mapping[str, tuple[int, tuple[int, ...], np.dtype]]  #: offset, shape and type
    queue: cl.CommandQueue
    start: int = 0  #: of the first frame in the buffer
    #: Gives an element of all frames in the buffer, if these are better fetched along with the others.
    among_all: Callable[[str], NDArray] | None = None

    def fetched_with_others(self, replicas: int) -> "DeviceFrames":
        """For the first replica's of a launch. A small copy takes as long as one for all."""
        if self.count * self.frame_bytes > _LARGEST_SHARE:
            return self
        whole = replace(self, count=replicas * self.count)
        return replace(self, among_all=cache(lambda name: whole.download([name])[name]))

    def download(self, elements: Collection[str]) -> dict[str, NDArray]:
        if self.among_all:
            first = self.start // self.frame_bytes
            return {name: self.among_all(name)[first : first + self.count].copy() for name in elements}
        arrays, copies = {}, []
        for name in elements:
            offset, shape, dtype = self.sections[name]
            arrays[name] = np.empty((self.count, *shape), dtype)
            copies += self._copy_into(arrays[name], self.start + offset)
        cl.wait_for_events(copies)
        return arrays

    def _copy_into(self, rows: NDArray, start: int) -> list[cl.Event]:
        copy = partial(cl.enqueue_copy, self.queue, is_blocking=False)
        if self.frame_bytes > _LARGEST_PITCH or self.count == 1:
            starts = range(start, start + self.count * self.frame_bytes, self.frame_bytes)
            return [copy(row, self.buffer, src_offset=at) for row, at in zip(rows, starts, strict=True)]
        frame, byte = divmod(start, self.frame_bytes)
        where = {"buffer_origin": (byte, frame), "host_origin": (0, 0), "buffer_pitches": (self.frame_bytes,)}
        return [copy(rows, self.buffer, region=(rows[0].nbytes, self.count), **where)]


class Allotment:
    """What one system needs of device memory. `sizes` and `numbers` go by the names that the kernel takes."""

    def __init__(self, layout: Layout, plan: ResolvedPlan, state: State, sums: np.dtype) -> None:
        self._real = real = state.velocities.dtype
        self._count = count = len(state.tags)
        self._lay_out_frames(layout)
        portion = portion_of(plan, layout)

        system = layout.system
        self.stride = 16 * (count // 16 + 8)  # loads run past the last particle
        cells = count + 4096 if plan.rebuild == "cells" else 1
        neighbours = expected_neighbours(system, system.cutoff + plan.skin)
        if plan.shape == "gpu":
            in_step = 32 // plan.threads_per_particle  # the particles of a warp
            self.lists = 32 * math.ceil(count / in_step)
            words = neighbours / plan.threads_per_particle / (2 if plan.mirror_size or plan.bricks else 1)
        else:
            in_step = 4
            self.lists = math.ceil(count / in_step)
            words = 1.7 * neighbours + 40  # what any of a cluster's four particles sees
        capacity = whole_quads(1.12 * words + 1.5 * math.sqrt(words) + 1)
        self._in_step = portion or max(in_step, OCTET * plan.bricks)
        if plan.bricks:
            geometry = plan.work_groups, plan.work_group_size, plan.threads_per_particle
            self.lists = 32 * list_rows(count, self.share(plan.work_groups), *geometry)
        parts = math.ceil(count / portion) if portion else MAX_GROUPS
        vector, share_quads = 4 * real.itemsize, 4 + len(layout.pair_records) // 4  # lists_cpu.cl
        self.sizes = {
            "positions": 2 * self.stride * vector,
            "velocities": 2 * self.stride * vector,
            "tags": 2 * self.stride * 16,
            "properties": max(2 * len(layout.properties) * self.stride, 1) * real.itemsize,
            "forces": (count if plan.shape == "gpu" else (1 + share_quads) * self.stride) * vector,
            "listed_at": self.stride * vector,
            "slot_of": 4 * count,
            "neighbours": 4 * self.lists * capacity,
            "list_lengths": (4 if plan.shape == "gpu" else 24) * self.lists,
            "links": 8 * count,
            "cell_chains": 8 * cells,
            "cell_starts": 4 * (cells + 1),
            "group_counts": 4 * MAX_GROUPS,
            "partials": 2 * len(layout.sums) * parts * sums.itemsize,
            "signals": 4 * 128,
        }
        self.numbers = {
            "count": count,
            "stride": self.stride,
            "share": self.share(plan.work_groups or 1),
            "capacity": capacity,
            "cell_capacity": cells,
            "type_count": len(system.configuration.type_names),
        }

    def share(self, groups: int) -> int:
        """The slots of each of so many work-groups."""
        return math.ceil(self._count / groups / self._in_step) * self._in_step

    def contents(self, layout: Layout, state: State) -> dict[str, NDArray]:
        """What buffers begin with; their rest is 0. One with no entry in `sizes` is just so long."""
        in_order = (np.diff(state.tags[:, 3]) > 0).all()
        rows = slice(None) if in_order else state.rows_by_id()
        contents = {name: np.ascontiguousarray(getattr(state, name)[rows]) for name in _SIDED}
        if layout.properties:
            known = {**layout.system.configuration.properties, **state.properties}
            contents["properties"] = np.zeros((len(layout.properties), self.stride), self._real)
            contents["properties"][:, : self._count] = [known[name] for name in layout.properties]
        contents["cell_chains"] = np.zeros((self.numbers["cell_capacity"], 2), np.uint32)
        contents["signals"] = np.zeros(128, np.uint32)
        contents["cell_chains"][:, 0] = contents["signals"][Signal.BLOWN_UP_ID] = 0xFFFFFFFF

        memory = layout.memory if state.memory is None or layout.memory is None else state.memory
        tables = {"memory": memory, "exclusions": layout.exclusion_table(), **layout.arrays}
        for name, table in (tables | {"coefficients": layout.coefficient_table()}).items():
            table = np.zeros(0) if table is None else table
            # The last cluster of slots reads past the last particle.
            contents[name] = np.zeros(table.size + 4, self._real if table.dtype.kind == "f" else np.int32)
            contents[name][: table.size] = table.ravel()
        return contents

    def _lay_out_frames(self, layout: Layout) -> None:
        vectors = (self._count, layout.system.dimensions)
        shapes = dict.fromkeys(("image", "position", "velocity", "force"), vectors)
        self.sections: dict[str, tuple[int, tuple[int, ...], np.dtype]] = {}
        self.frame_bytes = 0
        stress = {"stress": (self._count, 6)} if layout.with_stress else {}
        changing = dict.fromkeys(layout.system.changing_properties, (self._count,))
        changing |= {"species": (self._count,)} if layout.system.changes_types else {}
        for name, shape in {**shapes, "potential_energy": (self._count,), **stress, **changing}.items():
            self.sections[name] = (
                self.frame_bytes,
                shape,
                np.dtype(np.int32) if name in ("image", "species") else self._real,
            )
            self.frame_bytes += math.prod(shape) * self._real.itemsize


class Lender(NamedTuple):
    """What a kernel's frames and checkpoints keep alive after it. Its last holder frees it all."""

    pool: MemoryPool
    download_queue: cl.CommandQueue


class Buffers:
    """Those of a lone system. `buffers` and `numbers` hold what the kernel takes, by name."""

    def __init__(
        self,
        device: Device,
        layout: Layout,
        plan: ResolvedPlan,
        state: State,
        sums: np.dtype,
        record_bytes: int,
        packed: Sequence[str],
        rows_every: int,
    ):
        self._device = device
        self.queue = device.new_queue()
        self._download_queue = device.new_queue()  # so that saving overlaps the next launch
        self._pool = MemoryPool(ImmediateAllocator(self.queue))
        self.lender = Lender(self._pool, self._download_queue)
        self._real, self._count = state.velocities.dtype, len(state.tags)
        self._changing = layout.system.changing_properties

        needs = Allotment(layout, plan, state, sums)
        self.numbers, self._lists = needs.numbers, needs.lists
        self._lay_out_state(layout, state)
        self._sections, self._frame_bytes = needs.sections, needs.frame_bytes
        self.max_frames = min(max(2, _FRAME_BYTES_PER_BURST // self._frame_bytes), MAX_DUTIES // 2)
        schedule_bytes = len(layout.followed) * SCHEDULE_SIZE * self._real.itemsize
        row_bytes = layout.row_width * sums.itemsize
        self.max_periodic = periodic_room(min([rows_every, *layout.duty_periods.values()]), row_bytes)
        entries = MAX_DUTIES - MAX_PERIODIC + self.max_periodic + 1
        self._sizes = needs.sizes | {
            # Each begins with a control record, so that a burst takes one copy in each direction.
            "agenda": record_bytes + (8 + schedule_bytes) * entries,
            "rows": record_bytes + row_bytes * entries,
            "frames": 16,
        }
        self._check_fit()
        contents = needs.contents(layout, state)
        self._sizes = {name: data.nbytes for name, data in contents.items()} | self._sizes
        #: The buffer that others are parts of, if any, and the byte at which each begins.
        self.pack, self.places = self._make_pack(packed)
        self.buffers = {
            name: self.pack.get_sub_region(self.places[name], size)
            if self.pack and name in self.places
            else cl.Buffer(device.context, cl.mem_flags.READ_WRITE, size)
            for name, size in self._sizes.items()
        }
        for name, data in contents.items():
            if data.nbytes < (size := self._sizes[name]):
                cl.enqueue_fill_buffer(self.queue, self.buffers[name], np.zeros(1, np.uint32), 0, size)
            cl.enqueue_copy(self.queue, self.buffers[name], data)
        #: The host's copy of "rows".
        self.received = WorkQueue(device, queue=self.queue).page_locked(self._sizes["rows"], np.uint8)

    def _make_pack(self, names: Sequence[str]) -> tuple[cl.Buffer | None, dict[str, int]]:
        step = max(self._device.cl.mem_base_addr_align // 8, 128)
        ends = list(accumulate((step * math.ceil(self._sizes[name] / step) for name in names), initial=0))
        if not 0 < ends[-1] <= _LARGEST_PACK:
            return None, {}
        pack = cl.Buffer(self._device.context, cl.mem_flags.READ_WRITE, ends[-1])
        return pack, dict(zip(names, ends, strict=False))

    def _check_fit(self) -> None:
        passing = 2 * (
            self._frame_bytes + self._count * (8 * self._real.itemsize + 16)
        )  # frames, checkpoints
        limits = self._device.cl
        for needed, available, what in (
            (sum(self._sizes.values()) + passing, limits.global_mem_size, "of memory"),
            (max(self._sizes.values()), limits.max_mem_alloc_size, "in one buffer"),
        ):
            if needed > available:
                per_particle = self._sizes["neighbours"] / 4 / self._count
                raise DeviceError(
                    f"{self._count:,} particles with room for {per_particle:,.0f} neighbours each need "
                    f"{needed / 2**30:.1f} GiB {what}, and {self._device.name} has {available / 2**30:.1f}. "
                    "Use fewer particles or a shorter cutoff."
                )

    @property
    def total_bytes(self) -> int:
        return sum(self._sizes.values()) + self._pool.managed_bytes

    def read_signal(self, signal: Signal) -> int:
        value = np.empty(1, np.uint32)
        cl.enqueue_copy(self.queue, value, self.buffers["signals"], src_offset=4 * signal)
        return int(value[0])

    def grow_lists(self) -> None:
        self.numbers["capacity"] = whole_quads(1.05 * self.read_signal(Signal.NEEDED_CAPACITY))
        self._sizes["neighbours"] = 4 * self._lists * self.numbers["capacity"]
        self._check_fit()
        self.buffers["neighbours"].release()
        self.buffers["neighbours"] = cl.Buffer(
            self._device.context, cl.mem_flags.READ_WRITE, self._sizes["neighbours"]
        )

    def _borrow(self, size: int) -> cl.Buffer:
        """It goes back to the pool when the last reference to it does."""
        return cast(cl.Buffer, self._pool.allocate(size))

    def new_frames(self, count: int) -> DeviceFrames:
        room = min(1 << (count - 1).bit_length(), self.max_frames)  # few sizes, so the pool reuses them
        buffer = self._borrow(room * self._frame_bytes)
        return DeviceFrames(buffer, count, self._frame_bytes, self._sections, self._download_queue)

    def new_state(self) -> cl.Buffer:
        """For the kernel `save_state`."""
        return self._borrow(self._state_bytes)

    def checkpoint(
        self, saved: cl.Buffer, step: int, box: NDArray, values: Mapping[str, float]
    ) -> Checkpoint:
        where = saved, self._parts, self._state_bytes, self._changing, self._download_queue
        return _SavedState(step, box, values, *where)

    def _lay_out_state(self, layout: Layout, state: State) -> None:
        """As in checkpoint.cl."""
        dtypes = {"positions": state.positions.dtype, "velocities": self._real}
        dtypes |= {} if layout.memory is None else {"memory": self._real}
        self._parts: dict[str, tuple[int, tuple[int, int], np.dtype]] = {}
        self._state_bytes = 0
        for name, dtype in (dtypes | {"tags": state.tags.dtype, "properties": self._real}).items():
            shape = (len(self._changing), self._count) if name == "properties" else (self._count, 4)
            self._parts[name] = self._state_bytes, shape, dtype
            self._state_bytes += math.prod(shape) * dtype.itemsize


def whole_quads(words: float) -> int:
    return 4 * (math.floor(words / 4) + 1)
