"""The programs that the analyses share, with a queue and buffers for each user of one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike, NDArray

from femtolab.compute import Device, Kernel, Program, WorkQueue, read_source
from femtolab.errors import DeviceError
from femtolab.plugins.md.model.device_frame import place_of
from femtolab.plugins.md.model.frame import Frame, Reals

_SOURCES = ("vectors", "tally", "cells", "rdf", "waves", "correlation", "unwrapping", "profile", "chains")
KINDS = (np.float32, np.float64, np.int32)  # as in vectors.cl
_LOCAL_SLOTS = 8192  # as in tally.cl


@dataclass(frozen=True)
class Vectors:
    """An array of (count, columns) on the device, in the precision that it came in."""

    buffer: cl.Buffer | None
    start: int  #: in bytes
    dtype: np.dtype
    count: int
    columns: int
    zero: Reals | float = 0.0  #: what is to be added to each row

    @property
    def arguments(self) -> tuple[cl.Buffer | None, NDArray[np.int64]]:
        """Those that vectors.cl calls VECTORS."""
        return self.buffer, np.array([self.start // 4, self.columns, KINDS.index(self.dtype), 0], np.int64)


class Kernels(WorkQueue):
    def __init__(self, device: Device, sources: tuple[str, ...] = _SOURCES) -> None:
        super().__init__(device)
        self._sources = sources
        self.group = 1 << (min(128, device.cl.max_work_group_size).bit_length() - 1)
        self.is_cpu = device.kind == "cpu"
        self._kernels: dict[str, Kernel] = {}
        #: All the time for which others kept it from the device.
        self.seconds_waited = 0.0

    @cached_property
    def _program(self) -> Program:
        self.device.require("md-analysis")
        source = read_source(__file__, *(f"{name}.cl" for name in self._sources))
        return self.device.build(source, {"GROUP": self.group, "IS_CPU": self.is_cpu})

    @contextmanager
    def burst(self) -> Iterator[None]:
        """Hold the device for a series of launches."""
        _ = self._program
        asked = time.perf_counter()
        try:
            with self.device.lease.shared():
                self.seconds_waited += time.perf_counter() - asked
                yield
        except cl.MemoryError as error:
            raise DeviceError(f"{self.device.name} has too little memory for this analysis.") from error

    def launch(self, name: str, items: int, *arguments: Any, rows: int = 1, is_alone: bool = False) -> None:
        """Python numbers are passed as int and float. `is_alone` gives each work-item a group of its own."""
        kernel = self._kernels.get(name)
        if kernel is None:
            kernel = self._kernels[name] = Kernel(self._program.kernel(name))
            arguments = tuple(map(_in_32_bits, arguments))  # the first launch fixes the types
        group = 1 if is_alone else self.group
        self.run(kernel, (-(-items // group) * group, rows), (group, 1), *arguments)

    def vectors(self, frame: Frame, field: str) -> Vectors:
        """The frame's positions, images or velocities: where its run left them, or else sent there."""
        place = place_of(frame, field)
        if place is None or place.buffer.context != self.device.context:
            return self.sent(field, getattr(frame, field))
        return Vectors(place.buffer, place.start, place.dtype, len(frame), frame.dimensions, place.zero)

    def sent(self, name: str, values: NDArray[Any] | None) -> Vectors:
        """An array of (N, D) or (N,), in the buffer of this name. None reads as zeros."""
        if values is None:
            return Vectors(None, 0, np.dtype(np.float32), 0, 0)
        dtype = values.dtype if values.dtype in KINDS else np.dtype(np.float64)
        columns = values.shape[1] if values.ndim > 1 else 1
        return Vectors(self.upload(name, values, dtype), 0, dtype, len(values), columns)

    def tally_arguments(self, slots: int) -> tuple[int, cl.Buffer, cl.LocalMemory]:
        """The last three arguments of a kernel that uses tally.cl, with the totals at zero."""
        return (
            slots,
            self.zeroed("totals", 8 * slots),
            cl.LocalMemory(4 * slots if slots <= _LOCAL_SLOTS else 4),
        )

    def totals(self, slots: int) -> NDArray[np.float64]:
        return self.download(self.buffer("totals", 0), (slots, 2), np.uint32) @ np.array([1.0, 2.0**32])


def _in_32_bits(value: Any) -> Any:
    return (
        np.int32(value)
        if isinstance(value, int)
        else np.float32(value)
        if isinstance(value, float)
        else value
    )


def padded(values: ArrayLike, dtype: DTypeLike, fill: float = 0, width: int = 4) -> NDArray[Any]:
    """The last axis widened to that of an OpenCL vector."""
    given = np.asarray(values)
    result = np.full((*given.shape[:-1], width), fill, dtype)
    result[..., : given.shape[-1]] = given
    return result


def as_float16(matrix: NDArray[Any]) -> NDArray[np.float32]:
    """A matrix of up to 4x4 as a kernel's `float16`."""
    result = np.zeros((4, 4), np.float32)
    result[: matrix.shape[0], : matrix.shape[1]] = matrix
    return result.ravel()


def in_two_parts(matrix: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """That, and what it leaves over."""
    return as_float16(matrix), as_float16(matrix - matrix.astype(np.float32))
