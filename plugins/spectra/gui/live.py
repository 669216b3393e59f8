"""Keeps the view up with the sliders."""

import time
from collections.abc import Callable, Iterable

from PySide6.QtCore import QObject, QTimer, Signal

from femtolab.gui.runners import JobRunner
from femtolab.jobs import Progress
from femtolab.plugins.spectra.scene import Scene, Wish

_SLOW_SECONDS = 0.4


class LiveScenes(QObject):
    """Builds one scene at a time, always for the newest wish.

    A quick scene is left to finish, so that a drag shows steady frames. A slow one reports its progress,
    and gives way if its calculation is no longer wanted.
    """

    ready = Signal(object)
    #: Whether slow work is going on, and how far it is (None if unknown).
    progress = Signal(bool, object)

    def __init__(
        self, parent: QObject, wish: Callable[[], Wish], build: Callable[[Wish], Iterable[Progress | Scene]]
    ) -> None:
        super().__init__(parent)
        self._wish, self._build = wish, build
        self._running: Wish | None = None
        self._started = 0.0
        self._is_wanted = False
        self._runner = JobRunner(self, poll_ms=3)
        self._runner.result.connect(self._take)
        self._runner.changed.connect(self._follow)
        self._soon = QTimer(self, interval=0, singleShot=True)
        self._soon.timeout.connect(self._follow)

    @property
    def busy(self) -> bool:
        return self._is_wanted or self._runner.active

    def update(self) -> None:
        self._is_wanted = True
        self._soon.start()

    def cancel(self) -> None:
        self._is_wanted = False
        self._runner.cancel()

    def close(self) -> None:
        self._is_wanted = False
        self._soon.stop()
        self._runner.close()

    def _take(self, result: Progress | Scene) -> None:
        if isinstance(result, Scene):
            self.ready.emit(result)

    def _follow(self) -> None:
        is_slow = self._runner.active and time.monotonic() - self._started > _SLOW_SECONDS
        state = self._runner.progress
        self.progress.emit(is_slow, state.done / state.total if state and state.total else None)
        if not self._is_wanted:
            return
        if not self._runner.active:
            self._is_wanted, self._running, self._started = False, self._wish(), time.monotonic()
            self._runner.start(self._build(self._running))
        elif is_slow and state and self._running:
            old, new = self._running.calculation, self._wish().calculation
            # Reading a file is worth finishing for as long as the file is wanted.
            if old.files() != new.files() if state.unit == "bytes" else old != new:
                self._runner.cancel()
