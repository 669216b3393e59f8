"""A queue with reusable buffers, which notes how long each stage takes."""

from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from femtolab.compute import Device
from femtolab.compute.buffers import allocate
from femtolab.plugins.spectra.engine.pinned import PinnedArrays

TOO_LARGE_ADVICE = "Use fewer lines or a narrower window."


@dataclass
class Kernel:
    cl: cl.Kernel
    knows_types: bool = False


class Launcher:
    """Use it from one thread at a time."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._queues = {timed: device.new_queue(profiling=timed) for timed in (False, True)}
        self._is_timed = False
        self.results = PinnedArrays(self.queue)
        #: What is enqueued counts towards this stage.
        self.stage = ""
        self._buffers: dict[str, tuple[cl.Buffer, int]] = {}
        self._events: list[tuple[str, cl.Event, cl.Event]] = []

    @property
    def queue(self) -> cl.CommandQueue:
        return self._queues[self._is_timed]

    @property
    def buffer_bytes(self) -> int:
        return sum(size for _, size in self._buffers.values())

    def set_timed(self, is_timed: bool) -> None:
        """Timing makes every launch dearer."""
        if is_timed != self._is_timed:
            self.queue.finish()
            self._is_timed, self._events = is_timed, []

    def buffer(self, name: str, size: int) -> cl.Buffer:
        """The buffer of this name. If it has to grow, its content is lost."""
        held = self._buffers.get(name)
        if held is None or held[1] < size:
            held = self._buffers[name] = allocate(self.device, size, TOO_LARGE_ADVICE), size
        return held[0]

    def scramble(self) -> None:
        """Fill every buffer with NaN, so that nothing from earlier work can pass as a result."""
        for buffer, size in self._buffers.values():
            cl.enqueue_fill_buffer(self.queue, buffer, np.full(1, 255, np.uint8), 0, size)

    def write(self, name: str, data: np.ndarray) -> cl.Buffer:
        buffer = self.buffer(name, data.nbytes)
        self.note(cl.enqueue_copy(self.queue, buffer, data, is_blocking=False))
        return buffer

    def read(self, buffer: cl.Buffer, into: np.ndarray) -> np.ndarray:
        self.note(cl.enqueue_copy(self.queue, into, buffer))
        return into

    def run(self, kernel: Kernel, items: tuple[int, ...], group: tuple[int, ...], *arguments: object) -> None:
        """Each argument is a buffer, a NumPy scalar or the bytes of a struct."""
        if not kernel.knows_types:
            # Left to find out for itself, pyopencl spends 15 µs on each argument that is no buffer.
            types = [np.dtype("V1") if isinstance(a, bytes) else getattr(a, "dtype", None) for a in arguments]
            kernel.cl.set_scalar_arg_dtypes(types)
            kernel.knows_types = True
        event = kernel.cl(self._queues[self._is_timed], items, group, *arguments)  # type: ignore[arg-type]
        if self._is_timed:
            self.note(event)

    def note(self, first: cl.Event, last: cl.Event | None = None) -> None:
        """Also keeps a write alive, whose event would wait for it on being dropped."""
        self._events.append((self.stage, first, last or first))

    def take_stage_ms(self) -> dict[str, float]:
        """The device's time in each stage since the last call, which must follow a read."""
        events, self._events = self._events, []
        spent: dict[str, float] = {}
        for stage, first, last in events if self._is_timed else ():
            spent[stage] = spent.get(stage, 0.0) + 1e-6 * (last.profile.end - first.profile.start)
        return spent
