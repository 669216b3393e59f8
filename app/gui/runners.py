"""Work on other threads, with its results delivered on the GUI thread."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from femtolab.errors import describe, is_expected
from femtolab.jobs import Job, Progress, progress_of

__all__ = ["JobRunner", "NewestRequest", "report", "reporting"]

log = logging.getLogger(__name__)

_CLOSE_SECONDS = 10.0


def report(error: BaseException) -> None:
    """Show an error in the window's banner and log, with a traceback if it is a surprise.

    Args:
        error: What was caught.
    """
    log.error("%s", describe(error), exc_info=None if is_expected(error) else error)


@contextmanager
def reporting() -> Iterator[None]:
    """Report an error in the block, and go on after it."""
    try:
        yield
    except Exception as error:
        report(error)


class JobRunner(QObject):
    """Runs one generator at a time and emits its newest result; older ones are dropped, the last never.

    An exception ends the job and is shown in the window.

    Args:
        parent: The Qt object that owns it.
        poll_ms: How often it looks for a new result, in ms.
    """

    result = Signal(object)
    #: Emitted once a job has ended; true if it was neither cancelled nor failed.
    ended = Signal(bool)
    #: Started, paused, resumed, ended or made progress.
    changed = Signal()

    def __init__(self, parent: QObject | None = None, poll_ms: int = 25) -> None:
        super().__init__(parent)
        self.progress: Progress | None = None
        self._job: Job[Any] | None = None
        self._next: Callable[[], None] | None = None
        self._is_abandoned = False
        self._timer = QTimer(self, interval=poll_ms, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._poll)

    @property
    def active(self) -> bool:
        """Whether a job is running or paused."""
        return self._job is not None

    @property
    def paused(self) -> bool:
        """Whether a job is paused."""
        return self._job is not None and self._job.paused

    @property
    def is_stepping(self) -> bool:
        """Whether a job was started or resumed with `pause_when`."""
        return (job := self._job) is not None and job.is_stepping

    def start(self, results: Iterable[Any], pause_when: Callable[[Any], bool] | None = None) -> None:
        """Start a job. One that is active is cancelled, and this one starts when it has ended.

        Args:
            results: The job. Its body runs on a worker thread.
            pause_when: A function of a result. The job pauses once that is true.
        """
        if self._job is not None:
            self._job.cancel()
            self._next = partial(self.start, results, pause_when)
            return
        self.progress, self._is_abandoned = None, False
        self._job = Job(results, pause_when)
        self._timer.start()
        self.changed.emit()

    def pause(self) -> None:
        """Hold the job at its next result."""
        if self._job:
            self._job.pause()

    def resume(self, pause_when: Callable[[Any], bool] | None = None) -> None:
        """Let a paused job go on.

        Args:
            pause_when: A function of a result. The job pauses again once that is true.
        """
        if self._job:
            self._job.resume(pause_when)

    def cancel(self) -> None:
        """Ask the job to end, and drop any that waits to start. It does not wait; `ended` follows."""
        self._next = None
        if self._job:
            self._job.cancel()

    def abandon(self) -> None:
        """Cancel, and drop the results that the job has yet to deliver."""
        self.cancel()
        self._is_abandoned = True

    def wait(self, seconds: float) -> None:
        """Hold the window until the job has ended, and emit what is due. It is meant for quitting.

        Args:
            seconds: The longest wait.
        """
        if self._job and self._job.wait(seconds):
            self._poll()

    def close(self) -> None:
        """Cancel, wait for the thread, and emit nothing more."""
        self.cancel()
        self._timer.stop()
        if self._job:
            self._job.wait(_CLOSE_SECONDS)
            self._job = None

    def _poll(self) -> None:
        job = self._job
        if job is None:
            return
        finished = job.finished  # read first, so that the last result is taken below
        for result in () if self._is_abandoned else job.take():
            self.progress = progress_of(result) or self.progress
            self.result.emit(result)
        if finished and self._job is job:
            self._job = None
            self._timer.stop()
            following, self._next = self._next, None
            if job.error is not None:
                report(job.error)
            if following is not None:
                following()
            self.ended.emit(job.error is None and not job.cancelled)
        self.changed.emit()


class NewestRequest(QObject):
    """For sliders and scrubbing: runs one function at a time, and of those waiting only the newest.

    Args:
        parent: The Qt object that owns it.
    """

    result = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._waiting: Callable[[], Any] | None = None
        self._runner = JobRunner(self, poll_ms=3)
        self._runner.result.connect(self.result)
        self._runner.ended.connect(self._start_waiting)

    @property
    def busy(self) -> bool:
        """Whether a function is running."""
        return self._runner.active

    def submit(self, work: Callable[[], Any]) -> None:
        """Run a function on a worker thread as soon as none is running, in place of any that waits.

        Args:
            work: It takes no arguments. What it returns is emitted as `result`.
        """
        self._waiting = work
        self._start_waiting()

    def abandon(self) -> None:
        """Nothing that has been submitted so far is answered."""
        self._waiting = None
        self._runner.abandon()

    def close(self) -> None:
        """Drop what waits, wait for what runs, and emit nothing more."""
        self._waiting = None
        self._runner.close()

    def _start_waiting(self) -> None:
        if self._waiting is not None and not self._runner.active:
            work, self._waiting = self._waiting, None
            self._runner.start(_once(work))


def _once(work: Callable[[], Any]) -> Iterator[Any]:
    yield work()
