"""Sending a file's frames to the device from the threads that read them, while others are analysed."""

import threading
from collections.abc import Sequence
from contextlib import suppress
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
        self._fields, self._queue = fields, device.new_queue()
        self._pool = MemoryPool(ImmediateAllocator(self._queue))
        self._lock = threading.Lock()  # NVIDIA's driver crashes if two threads write through one queue

    def __call__(self, frame: Frame) -> Frame:
        """One that cannot be sent comes back as it is, and the analysis then names the cause."""
        if not np.isfinite(frame.positions).all():
            return frame
        places = {}
        with suppress(cl.Error), self._lock:
            for field in self._fields:
                if (values := getattr(frame, field)) is not None and values.dtype in KINDS:
                    buffer = cast(cl.Buffer, self._pool.allocate(values.nbytes))
                    cl.enqueue_copy(self._queue, buffer, np.ascontiguousarray(values))
                    places[field] = Place(buffer, 0, values.dtype)
            self._queue.finish()  # only then may another queue read them
            return SentFrame.of(frame, places)
        return frame
