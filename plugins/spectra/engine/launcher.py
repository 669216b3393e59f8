"""The queue that all stages of a spectrum share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyopencl as cl

from femtolab.compute import Device, Kernel, WorkQueue
from femtolab.plugins.spectra.engine.pinned import PinnedArrays

TOO_LARGE_ADVICE = "Use fewer lines or a narrower window."

_Sizes = tuple[int, ...]
_Launch = tuple[cl.Kernel, _Sizes, _Sizes]


@dataclass
class Recording:
    """Launches whose kernels hold their arguments, which makes them cheap to repeat."""

    launches: list[_Launch] = field(default_factory=list)
    allocations: int = -1  #: the launcher's count when it was made; any later one may have moved a buffer


class Launcher(WorkQueue):
    def __init__(self, device: Device) -> None:
        super().__init__(device, TOO_LARGE_ADVICE)
        # Not from itself: a cycle would keep its buffers.
        self.results = PinnedArrays(WorkQueue(device, queue=self.queue))
        self._allocations = 0
        self._recorded: list[_Launch] | None = None

    def allocate(self, size: int) -> cl.Buffer:
        self._allocations += 1
        return super().allocate(size)

    def run(self, kernel: Kernel, items: _Sizes, group: _Sizes, *arguments: Any) -> None:
        super().run(kernel, items, group, *arguments)
        if self._recorded is not None:
            copy = cl.Kernel(kernel.cl.program, kernel.cl.function_name)
            for number, argument in enumerate(arguments):
                copy.set_arg(number, argument)
            self._recorded.append((copy, items, group))

    def repeat(self, recording: Recording, launch: Callable[..., None], *arguments: object) -> None:
        """As `launch(*arguments)`, which only calls `run`, and always in one way for this recording."""
        if self._is_timed:
            launch(*arguments)
        elif recording.allocations == self._allocations:
            queue, enqueue = self.queue, cl.enqueue_nd_range_kernel
            for kernel, items, group in recording.launches:
                enqueue(queue, kernel, items, group)
        else:
            recorded: list[_Launch] = []
            self._recorded = recorded
            try:
                launch(*arguments)
            finally:
                self._recorded = None
            recording.launches, recording.allocations = recorded, self._allocations
