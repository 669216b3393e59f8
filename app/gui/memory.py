"""Keeping the memory of a window that is open for days level, without pausing it."""

import ctypes
import gc
import platform
import sys

from PySide6.QtCore import QObject, QTimer

_TICK_MS = 250  # it also lets Python see signals while Qt is idle
_MANY_MODULES = 30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def configure_heap() -> None:
    """Call it before any thread starts.

    glibc gives threads heaps of their own, each of which keeps its peak. It also hands large blocks back
    to the system at once, so that every picture pays for fresh pages. `Collector` hands them back instead.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


class Collector(QObject):
    """A widget that a worker thread collects crashes Qt, so from now on only this object's timer collects."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        gc.disable()
        self._freeze()
        timer = QTimer(self, interval=_TICK_MS)
        timer.timeout.connect(self._collect)
        timer.start()

    def _freeze(self) -> None:
        """Libraries never become garbage, and going through them takes a tenth of a second."""
        gc.freeze()
        self._frozen_modules = len(sys.modules)

    def _collect(self) -> None:
        if len(sys.modules) > self._frozen_modules + _MANY_MODULES:
            gc.collect()
            self._freeze()
        due = [count > limit for count, limit in zip(gc.get_count(), gc.get_threshold(), strict=True)]
        generation = max((generation for generation, is_due in enumerate(due) if is_due), default=0)
        gc.collect(generation)
        if _GLIBC and generation == 1:  # every few seconds
            _GLIBC.malloc_trim(0)
