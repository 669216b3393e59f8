"""One step kernel for many replicas, with the device memory in which each has a seat."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.tools import ImmediateAllocator, MemoryPool

from femtolab.compute import WorkQueue
from femtolab.plugins.md.engine.agenda import MAX_DUTIES, Agenda, standing_agenda
from femtolab.plugins.md.engine.buffers import Allotment, DeviceFrames, whole_quads
from femtolab.plugins.md.engine.control import Phase, Signal
from femtolab.plugins.md.engine.replica_plan import groups_for
from femtolab.plugins.md.engine.source import arguments_of
from femtolab.plugins.md.engine.state import State
from femtolab.plugins.md.engine.step_kernel import SystemKernel

log = logging.getLogger(__name__)

Seats = NDArray[np.intp]

_ALIGNMENT = 128
_FRAME_BYTES_PER_BURST = 128 * 2**20
#: What a checkpoint holds. The other parts of a seat are its work.
_STATE = ("positions", "velocities", "tags", "properties", "memory")
_FOR_EACH_LAUNCH = ("neighbours", "capacity", "agenda", "rows", "frames")
#: The kernel's first parameters, as in replicas.cl.
_BUFFERS = ("before", "after", "orders", "results", "frames", "states", "work", "lists")
_WIDE = ("tickets_at", "agenda_at", "rows_at", "row_bytes", "frame_bytes", "state_bytes", "work_bytes")
_NUMBERS = (*_WIDE[:5], "groups", "resides", *_WIDE[5:])
_START, _DONE, _LISTS_FULL, _STALLED = map(int, (Phase.START, Phase.DONE, Phase.LISTS_FULL, Phase.STALLED))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The states of a range of seats. They stay on the device until one is asked for, from any thread."""

    batch: "Batch"
    first: int
    controls: NDArray[np.void]
    buffer: cl.Buffer
    copied: cl.Event

    def download(self, seat: int) -> State:
        batch = self.batch
        held, control = np.empty(batch.sizes["states"], np.uint8), self.controls[seat - self.first]
        start = (seat - self.first) * len(held)
        cl.enqueue_copy(batch.download_queue, held, self.buffer, src_offset=start, wait_for=[self.copied])
        return batch.state_in(held, control)


class Batch:
    """Its replicas have one program and arrays of one size. Their values, tables and lists are their own."""

    def __init__(self, first: SystemKernel, needs: Allotment, sizes: Mapping[str, int]) -> None:
        self.device, self.plan, self.layout, self.needs = first.device, first.plan, first.layout, needs
        self.changes_box = bool(first.defines["CHANGES_BOX"])
        self._sum_type, self._real = first.sum_type, first.control["box"].dtype
        self._queue = WorkQueue(self.device, "Use fewer replicas at a time.")
        self.download_queue = self.device.new_queue()  # so that saving overlaps the next launch
        self._pool = MemoryPool(ImmediateAllocator(self._queue.queue))
        self.sizes = {"states": 0, "work": 0}  #: of one seat
        self._parts: dict[str, tuple[str, int]] = {}  # the buffer of each, and where in a seat it starts
        for name, size in sizes.items():
            region = "states" if name in _STATE else "work"
            self._parts[name] = region, self.sizes[region]
            self.sizes[region] += _ALIGNMENT * math.ceil(size / _ALIGNMENT)
        self._buffers = {name: self._queue.allocate(0) for name in ("states", "work", "lists")}

        self.controls = np.zeros(0, first.control.dtype)
        self._lists = np.zeros((0, 2), np.uint32)  # each seat's capacity, and where its lists start
        self._lists_end = 0
        self._free: list[int] = []
        self._may_reside, self._phases_per_step = self.plan.resident, 1.5
        #: Measured by whoever runs it: the steps a second, and with how many replicas.
        self.pace = 2e6 / (needs.numbers["count"] + 2000), self.device.cl.max_compute_units
        self._build(first)

    def _build(self, first: SystemKernel) -> None:
        arguments = {n: c for n, c in arguments_of(first.layout).items() if n not in _FOR_EACH_LAUNCH}
        numbers = {name: self.needs.numbers[name] for name in arguments if name not in self._parts}
        parts = {name: place for name, place in self._parts.items() if name in arguments}
        regions = {"states": "state", "work": "work"}
        seating = (
            f"#define SEAT_ALIGNMENT {_ALIGNMENT}\n"
            f"#define FOR_EACH_NUMBER(X) {' '.join(f'X(uint, {name})' for name in numbers)}\n"
            "#define FOR_EACH_PART(X) "
            + " ".join(f"X({arguments[name]}, {name}, {regions[at[0]]})" for name, at in parts.items())
            + "\n"
        )
        # With more registers, fewer replicas would fit on a compute unit.
        is_lean = first.defines["INLINE_PTX"] and self._real.itemsize == 4 and self.layout.clusters is None
        is_lean &= self.plan.work_group_size < 1024  # which has the unit to itself
        program = first.build(seating, ("-DSHARES_REGISTERS", "-cl-nv-maxrregcount=64") if is_lean else ())
        self._kernels, self._mover = (
            [program.kernel("advance") for _ in range(2)],
            program.kernel("move_states"),
        )
        numbers |= {f"{name}_at": start for name, (_, start) in parts.items()}
        self._indices = {name: index for index, name in enumerate((*_BUFFERS, *_NUMBERS, *numbers))}
        self._numbers: dict[str, int] = {}
        self._set_numbers(state_bytes=self.sizes["states"], work_bytes=self.sizes["work"], **numbers)

    def _set_numbers(self, **numbers: int) -> None:
        for name, number in numbers.items() - self._numbers.items():
            for kernel in self._kernels:
                kernel.set_arg(self._indices[name], np.uint64(number) if name in _WIDE else np.uint32(number))
        self._numbers |= numbers

    # Seats

    def seat(self, control: np.void, contents: Mapping[str, NDArray], capacity: int) -> int:
        """Take a system in. `release` gives its seat back."""
        if not self._free:
            self._add_seats()
        seat = self._free[-1]
        self._give_lists(seat, capacity)
        held = {name: np.zeros(size, np.uint8) for name, size in self.sizes.items()}
        for name, data in contents.items():
            region, start = self._parts[name]
            held[region][start : start + data.nbytes] = data.reshape(-1).view(np.uint8)
        for name, data in held.items():
            cl.enqueue_copy(self._queue.queue, self._buffers[name], data, dst_offset=seat * len(data))
        self.controls[seat] = control
        if "groups" not in self._numbers:
            self._launch_idly(seat)
        self._free.remove(seat)
        return seat

    def _launch_idly(self, seat: int) -> None:
        """Some drivers only now compile, or refuse the work-group size."""
        self._set_numbers(rows_at=0, row_bytes=0, frame_bytes=0, groups=1, resides=1)
        seats, received = np.array([seat]), np.empty(self.controls.itemsize, np.uint8)
        self._launch(seats, 0 * seats, standing_agenda(False, True), None, 1, received, None)

    def release(self, seat: int) -> None:
        self._lists[seat] = 0
        self._free.append(seat)

    def _add_seats(self) -> None:
        old = len(self.controls)
        new = old + old // 2 + 1
        for name, size in self.sizes.items():
            larger = self._queue.allocate(new * size)
            if old:
                cl.enqueue_copy(self._queue.queue, larger, self._buffers[name], byte_count=old * size)
            self._buffers[name] = larger
        self.controls = np.concatenate([self.controls, np.zeros(new - old, self.controls.dtype)])
        self._lists = np.concatenate([self._lists, np.zeros((new - old, 2), np.uint32)])
        self._free += reversed(range(old, new))

    def _list_bytes(self, capacity: int) -> int:
        return _ALIGNMENT * math.ceil(4 * self.needs.lists * capacity / _ALIGNMENT)

    def _give_lists(self, seat: int, capacity: int) -> None:
        """Empty ones. The others' are kept, since to make them again would change their bits."""
        size = self._list_bytes(capacity)
        self._lists[seat] = 0
        if self._lists_end + size > self._buffers["lists"].size:
            held = [
                (k, self._list_bytes(c), at * _ALIGNMENT) for k, (c, at) in enumerate(self._lists.tolist())
            ]
            larger = self._queue.allocate((size + sum(length for _, length, _ in held)) * 3 // 2)
            self._lists_end = 0
            for other, length, start in held:
                if length:
                    where: dict[str, Any] = {
                        "src_offset": start,
                        "dst_offset": self._lists_end,
                        "byte_count": length,
                    }
                    cl.enqueue_copy(self._queue.queue, larger, self._buffers["lists"], **where)
                    self._lists[other, 1] = self._lists_end // _ALIGNMENT
                    self._lists_end += length
            self._buffers["lists"] = larger
        self._lists[seat] = capacity, self._lists_end // _ALIGNMENT
        self._lists_end += size

    def bytes_of(self, seat: int) -> int:
        return 2 * self.sizes["states"] + self.sizes["work"] + self._list_bytes(int(self._lists[seat, 0]))

    def max_frames(self, replicas: int) -> int:
        return min(max(2, _FRAME_BYTES_PER_BURST // (replicas * self.needs.frame_bytes)), MAX_DUTIES // 2)

    def _start_of(self, seat: int, name: str) -> tuple[cl.Buffer, int]:
        region, start = self._parts[name]
        return self._buffers[region], seat * self.sizes[region] + start

    def write(self, seat: int, name: str, data: NDArray) -> None:
        buffer, start = self._start_of(seat, name)
        cl.enqueue_copy(self._queue.queue, buffer, data, dst_offset=start)

    def read_signal(self, seat: int, signal: Signal) -> int:
        value, (buffer, start) = np.empty(1, np.uint32), self._start_of(seat, "signals")
        cl.enqueue_copy(self._queue.queue, value, buffer, src_offset=start + 4 * signal)
        return int(value[0])

    # States

    def _borrow(self, size: int) -> cl.Buffer:
        """It goes back to the pool when the last reference to it does."""
        return cast(cl.Buffer, self._pool.allocate(1 << (size - 1).bit_length()))

    def snapshot(self, seats: Seats) -> Snapshot:
        first, end, size = int(seats.min()), int(seats.max()) + 1, self.sizes["states"]
        copy, length = self._borrow((end - first) * size), (end - first) * size
        copied = cl.enqueue_copy(
            self._queue.queue, copy, self._buffers["states"], src_offset=first * size, byte_count=length
        )
        self._queue.queue.flush()
        controls = _as_bytes(self.controls)[first:end].copy().reshape(-1).view(self.controls.dtype)
        return Snapshot(self, first, controls, copy, copied)

    def state_in(self, held: NDArray[np.uint8], control: np.void) -> State:
        layout, real, count, stride = self.layout, self._real, self.needs.numbers["count"], self.needs.stride

        def part(name: str, dtype: Any, skipped: int, size: int) -> NDArray:
            return held[self._parts[name][1] :].view(dtype)[skipped : skipped + size]

        def vectors(name: str, dtype: Any, side: int) -> NDArray:
            return part(name, dtype, 4 * side * stride, 4 * count).reshape(count, 4)

        side, values = int(control["side"]), control["values"].tolist()
        tags, by_id = vectors("tags", np.int32, side), {}
        for k, name in enumerate(layout.system.changing_properties, side * len(layout.properties)):
            by_id[name] = np.empty(count, real)
            by_id[name][tags[:, 3]] = part("properties", real, k * stride, count)
        return State(
            int(control["step"]),
            vectors("positions", f"i{real.itemsize}", int(control["position_side"])),
            vectors("velocities", real, side),
            tags,
            control["box"].copy(),
            None if layout.memory is None else vectors("memory", real, 0),
            {name: values[at] for name, at in layout.state_places.items()},
            by_id,
        )

    def move_states(self, sources: Seats, targets: Seats, factors: NDArray[np.floating]) -> None:
        """Give the targets the sources' particles and boxes, with the velocities scaled. They are on step."""
        snapshot, real = self.snapshot(sources), self._real
        moves = self._queue.upload("moves", np.column_stack([sources - snapshot.first, targets]), np.uint32)
        size = self.sizes["states"] // real.itemsize
        velocities = self._parts["velocities"][1] // real.itemsize, 2 * 4 * self.needs.stride
        buffers: tuple[Any, ...] = (
            snapshot.buffer,
            self._buffers["states"],
            moves,
            self._queue.upload("factors", factors, real),
        )
        for index, argument in enumerate(buffers + tuple(map(np.uint32, (size, *velocities)))):
            self._mover.set_arg(index, argument)
        cl.enqueue_nd_range_kernel(self._queue.queue, self._mover, (size, len(targets)), None)
        for name in ("box", "side", "position_side"):
            self.controls[name][targets] = self.controls[name][sources]
        self.controls["lists_stale"][targets] = 1

    # Launching

    def run(
        self, seats: Seats, agenda: Agenda, meanwhile: Callable[[], None] | None = None
    ) -> tuple[NDArray[np.floating], DeviceFrames | None]:
        """Gives the rows of each seat, and the frames of one after another. Their `phase` says how each did.

        `meanwhile` is called while the device works.
        """
        controls, needs = self.controls, self.needs
        controls["steps_to_duty"][seats], controls["next_duties"][seats] = agenda.entries[0].tolist()
        controls["duties_done"][seats] = controls["frames_done"][seats] = 0
        controls["phase"][seats] = _START
        frames, frame_bytes = None, len(agenda.frames) * needs.frame_bytes
        if frame_bytes:
            where = len(agenda.frames), needs.frame_bytes, needs.sections, self.download_queue
            frames = DeviceFrames(self._borrow(len(seats) * frame_bytes), *where)
            frames = frames.fetched_with_others(len(seats)) if len(seats) > 1 else frames

        # A look at the present step is too short to gain from more groups.
        groups = groups_for(self.plan, self.device, needs.numbers["count"], len(seats))
        groups = groups if agenda.steps or self.plan.work_groups else 1
        fits = groups * len(seats) <= self.device.cl.max_compute_units
        waits = groups > 1 and fits and self._may_reside
        shape = len(seats), len(agenda.offsets), self.layout.row_width
        self._set_numbers(
            rows_at=len(seats) * controls.itemsize,
            row_bytes=shape[1] * shape[2] * self._sum_type.itemsize,
            frame_bytes=frame_bytes,
            groups=groups,
            resides=int(groups == 1 or waits),
            share=needs.share(groups),
        )
        with self.device.lease.exclusive() if waits else self.device.lease.shared():
            go_back = self._backup() if waits else None
            rows = self._carry_out(seats, agenda, frames, meanwhile)
            if go_back and (controls["phase"][seats] == _STALLED).any():
                log.warning("The work-groups did not run together, so ordinary launches are used.")
                self._may_reside = False
                go_back()
                return self.run(seats, agenda)
        return rows.view(self._sum_type).reshape(shape), frames

    def _backup(self) -> Callable[[], None]:
        """Gives the way back to the batch as it is now. Ordinary launches then give the same bits."""
        kept = {name: (old, self._queue.buffer(name, old.size)) for name, old in self._buffers.items()}
        for old, copy in kept.values():
            cl.enqueue_copy(self._queue.queue, copy, old, byte_count=old.size)
        controls, lists, lists_end = _as_bytes(self.controls).copy(), self._lists.copy(), self._lists_end

        def go_back() -> None:
            for name, (old, copy) in kept.items():
                cl.enqueue_copy(self._queue.queue, old, copy, byte_count=old.size)
                self._buffers[name] = old
            _as_bytes(self.controls)[:], self._lists, self._lists_end = controls, lists, lists_end

        return go_back

    def _carry_out(
        self, seats: Seats, agenda: Agenda, frames: DeviceFrames | None, meanwhile: Callable[[], None] | None
    ) -> NDArray[np.uint8]:
        controls, places, first = self.controls, np.arange(len(seats)), seats[0]
        first_step, first_phase = int(controls["step"][first]), int(controls["phases_done"][first])
        rows_at, resides = self._numbers["rows_at"], self._numbers["resides"]
        received = np.empty(rows_at + len(seats) * self._numbers["row_bytes"], np.uint8)
        while len(places):
            going = seats[places]
            left = 0 if resides else first_step + agenda.steps - int(controls["step"][going].min())
            count = 1 if resides else int(1.05 * left * self._phases_per_step) + 7
            self._launch(going, places, agenda, frames, count | 1, received, meanwhile)
            for seat in going[controls["phase"][going] == _LISTS_FULL].tolist():
                self._give_lists(seat, whole_quads(1.1 * self.read_signal(seat, Signal.NEEDED_CAPACITY)))
                controls["phase"][seat] = _START
            places, meanwhile = places[controls["phase"][going] <= _START], None
        if agenda.steps >= 16 and controls["phase"][first] == _DONE:
            self._phases_per_step = (int(controls["phases_done"][first]) - first_phase) % 2**32 / agenda.steps
        return received[rows_at:]

    def _launch(
        self,
        seats: Seats,
        places: Seats,
        agenda: Agenda,
        frames: DeviceFrames | None,
        count: int,
        received: NDArray[np.uint8],
        meanwhile: Callable[[], None] | None,
    ) -> None:
        """`count` is odd, which leaves the records ahead of the rows. Launches after the end do nothing."""
        queue, records = self._queue.queue, _as_bytes(self.controls)
        tickets = np.empty((len(seats), 4), np.uint32)
        tickets[:, 0], tickets[:, 1], tickets[:, 2:] = seats, places, self._lists[seats]
        parts = [part.reshape(-1).view(np.uint8) for part in (records[seats], tickets, agenda.entries)]
        sent, record_bytes = np.concatenate(parts), len(parts[0])
        self._set_numbers(tickets_at=record_bytes, agenda_at=record_bytes + tickets.nbytes)
        orders = self._queue.buffer("orders", 1 << (len(sent) - 1).bit_length())
        results = self._queue.buffer("results", 1 << (len(received) - 1).bit_length())
        for kernel, turn in zip(self._kernels[:count], ((orders, results), (results, orders)), strict=False):
            own = *turn, orders, results, frames.buffer if frames else None, *self._buffers.values()
            for index, buffer in enumerate(own):
                kernel.set_arg(index, buffer)

        group = (self.plan.work_group_size,)
        size = (len(seats) * self._numbers["groups"] * group[0],)
        sending = cl.enqueue_copy(queue, orders, sent, is_blocking=False)
        for launch in range(count):
            cl.enqueue_nd_range_kernel(queue, self._kernels[launch & 1], size, group)
        try:
            if meanwhile:
                queue.flush()
                meanwhile()
        finally:
            queue.finish()  # on NVIDIA, waiting inside the read would hold up the recorder's reads
        cl.enqueue_copy(queue, received, results)
        sending.wait()
        records[seats] = received[:record_bytes].reshape(len(seats), -1)


def _as_bytes(controls: NDArray[np.void]) -> NDArray[np.uint8]:
    """NumPy copies records field by field, which is many times slower."""
    return controls.view(np.uint8).reshape(len(controls), -1)
