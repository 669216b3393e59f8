"""Batched forward transforms of complex64 rows on the device."""

from typing import Any

import numpy as np
import pyopencl as cl

from femtolab.plugins.spectra.engine.launcher import Kernel, Launcher
from femtolab.plugins.spectra.engine.plan import FFT_SOURCE

SHORTEST_ROW = 1024
_GROUP = 64  # at most SHORTEST_ROW / 16


class StockhamFft:
    def __init__(self, launcher: Launcher, radix: int) -> None:
        self._launcher = launcher
        self._radix = radix
        program = launcher.device.build(FFT_SOURCE)
        self._kernels = {r: Kernel(program.kernel(f"radix_{r}")) for r in (2, 4, 8, 16) if r <= radix}

    def __call__(
        self, data: cl.Buffer, spare: cl.Buffer, size: int, rows: int
    ) -> tuple[cl.Buffer, cl.Buffer]:
        """Returns the two buffers, first the one that holds the result."""
        done = 1
        while done < size:
            radix = min(self._radix, size // done)
            self._launcher.run(
                self._kernels[radix], (size // radix, rows), (_GROUP, 1), data, spare, np.uint32(done)
            )
            data, spare, done = spare, data, done * radix
        return data, spare


class ScipyFft:
    """For CPU devices, whose buffers are host memory."""

    def __init__(self, launcher: Launcher) -> None:
        from scipy.fft import fft

        self._launcher = launcher
        self._fft = fft

    def __call__(
        self, data: cl.Buffer, spare: cl.Buffer, size: int, rows: int
    ) -> tuple[cl.Buffer, cl.Buffer]:
        queue = self._launcher.queue
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        mapping: Any = cl.enqueue_map_buffer(queue, data, access, 0, (rows, size), np.dtype(np.complex64))
        view, mapped = mapping
        result = self._fft(view, overwrite_x=True, workers=self._launcher.device.cl.max_compute_units)
        if not np.may_share_memory(result, view):
            view[...] = result
        self._launcher.note(mapped, view.base.release(queue))
        return data, spare


def make_fft(launcher: Launcher, name: str) -> StockhamFft | ScipyFft:
    return ScipyFft(launcher) if name == "scipy" else StockhamFft(launcher, int(name.removeprefix("radix")))
