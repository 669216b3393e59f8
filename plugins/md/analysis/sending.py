"""Sending a file's frames to the device from the threads that read them, while others are analysed."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

from femtolab.compute import Device
from femtolab.plugins.md.analysis.kernels import KINDS
from femtolab.plugins.md.model.device_frame import Place, SentFrame
from femtolab.plugins.md.model.frame import Frame


class Sender:
    """A buffer is used again once its frame is dropped, so no launch on a frame may outlast it."""

    def __init__(self, device: Device, fields: Sequence[str]) -> None:
        self._device, self._fields = device, fields

    @cached_property
    def _queue_and_pool(self) -> tuple[cl.CommandQueue, MemoryPool]:
        queue = self._device.new_queue()
        return queue, MemoryPool(ImmediateAllocator(queue))

    def __call__(self, frame: Frame) -> Frame:
        """One that cannot be sent comes back as it is, and the analysis then names the cause."""
        if not np.isfinite(frame.positions).all():
            return frame
        (queue, pool), places, copies = self._queue_and_pool, {}, []
        try:
            for field in self._fields:
                if (values := getattr(frame, field)) is not None and values.dtype in KINDS:
                    buffer = cast(cl.Buffer, pool.allocate(values.nbytes))
                    copies.append(
                        cl.enqueue_copy(queue, buffer, np.ascontiguousarray(values), is_blocking=False)
                    )
                    places[field] = Place(buffer, 0, values.dtype)
            for copy in copies:
                copy.wait()
        except cl.Error:
            return frame
        return SentFrame.of(frame, places)
