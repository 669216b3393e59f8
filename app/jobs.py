"""Long work is a generator. A `Job` drives one on a worker thread, and keeps only its newest result.

A job's result is what it returns, so that `yield from` can nest it, or else the last thing that it yields.
"""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, overload

from femtolab.interruptions import Interrupted, stopping_when

__all__ = ["Progress", "finish", "start_thread", "with_result"]

T = TypeVar("T")

_STAGE_LETTERS = 24  # that a status bar has room for


@dataclass(frozen=True)
class Progress:
    """How far a job is. A job yields this, or results with this as their `progress` attribute.

    Args:
        done: The work so far, in `unit`.
        total: All the work, or None if that is not known.
        unit: What is counted, such as "steps".
        per_second: The rate, in `unit`/s.
        stage: The name of the part that is running.
    """

    done: float
    total: float | None = None
    unit: str = ""
    per_second: float | None = None
    stage: str = ""

    @property
    def rate_text(self) -> str:
        """The stage and the rate, for a status bar."""
        stage = self.stage[:_STAGE_LETTERS]
        if not self.per_second:
            return stage
        rate = f"{self.per_second:,.0f}" if self.per_second >= 100 else f"{self.per_second:.3g}"
        return ", ".join(filter(None, [stage, f"{rate} {self.unit}/s"]))


def progress_of(result: object) -> Progress | None:
    progress = getattr(result, "progress", result)
    return progress if isinstance(progress, Progress) else None


@overload
def finish(results: Generator[T, None, None]) -> T: ...
@overload
def finish(results: Generator[Any, None, T]) -> T: ...
@overload
def finish(results: Iterable[T]) -> T: ...
def finish(results: Iterable[Any]) -> Any:
    """Drive a job to its end on this thread. Gives what it returns, or else the last thing it yields.

    Args:
        results: The job: a generator, or any iterable.
    """
    steps, last = iter(results), None
    try:
        while True:
            last = next(steps)
    except StopIteration as end:
        return last if end.value is None else end.value


def with_result(results: Iterable[Any]) -> Generator[Any, None, None]:
    """All that a job yields, and then what it returns, for a loop that has to see the result.

    Args:
        results: The job.
    """
    if (result := (yield from results)) is not None:  # type: ignore[func-returns-value]
        yield result


_WORK_UNDER_WAY: set[object] = set()


def is_any_thread_working() -> bool:
    """Whether a `Job`, or a task given to `start_thread`, has yet to end."""
    return bool(_WORK_UNDER_WAY)


def _counted(task: Callable[[], object]) -> Callable[[], None]:
    """The task counts as under way from now on, even before a thread takes it up."""
    _WORK_UNDER_WAY.add(token := object())

    def run() -> None:
        try:
            task()
        finally:
            _WORK_UNDER_WAY.discard(token)

    return run


def start_thread(task: Callable[[], object], name: str) -> threading.Thread:
    """Run a job's side task, such as writing its file, on a daemon thread, and give that thread.

    It counts as work under way, so the window's process does not unload libraries beneath it.

    Args:
        task: A function with no arguments.
        name: The thread's name, which is only for debuggers.
    """
    thread = threading.Thread(target=_counted(task), name=name, daemon=True)
    thread.start()
    return thread


class _Threads:
    """They are used again, because Intel's runtime keeps 3 kB for ever of each thread that has called it.

    They are daemons, unlike an executor's, so that a kernel that never returns cannot keep the process alive.
    """

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[tuple[Callable[[], None], threading.Event]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, task: Callable[[], None]) -> threading.Event:
        """The event is set once the task has ended."""
        ended = threading.Event()
        self._tasks.put((_counted(task), ended))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="jobs", daemon=True).start()
        return ended

    def _serve(self) -> None:
        while True:
            task, ended = self._tasks.get()
            task()
            del task
            self._idle.release()
            ended.set()


_THREADS = _Threads()


class Job(Generic[T]):
    """Every method may be called from any thread. Pausing and cancelling take effect at the next yield.

    Cancelling also ends a wait for a device. `pause_when` makes the job start as a single step: see `resume`.
    """

    def __init__(self, results: Iterable[T], pause_when: Callable[[T], bool] | None = None) -> None:
        self.error: BaseException | None = None
        self.cancelled = False
        self._pause_when = pause_when
        self._may_run = threading.Event()
        self._may_run.set()
        self._lock = threading.Lock()
        self._newest: list[T] = []
        self._ended = _THREADS.start(partial(self._drive, results))

    @property
    def finished(self) -> bool:
        return self._ended.is_set()

    @property
    def paused(self) -> bool:
        return not self._may_run.is_set()

    @property
    def is_stepping(self) -> bool:
        """Whether it is to pause at some result."""
        return self._pause_when is not None

    def take(self) -> list[T]:
        """The newest result that has not been taken, as a list of one or none."""
        with self._lock:
            newest, self._newest = self._newest, []
        return newest

    def pause(self) -> None:
        with self._lock:
            if not self.cancelled:
                self._may_run.clear()

    def resume(self, pause_when: Callable[[T], bool] | None = None) -> None:
        """Go on, to the end or up to the first result for which `pause_when` is true."""
        with self._lock:
            self._pause_when = pause_when
            self._may_run.set()

    def cancel(self) -> None:
        """Close the generator on its own thread, so that its `finally` clauses run."""
        with self._lock:
            self.cancelled = True
            self._may_run.set()

    def wait(self, seconds: float | None = None) -> bool:
        return self._ended.wait(seconds)

    def _drive(self, results: Iterable[T]) -> None:
        try:
            with closing(with_result(results)) as steps, stopping_when(lambda: self.cancelled):
                self._pass_on(steps)
        except Interrupted:
            pass
        except BaseException as error:
            self.error = error

    def _pass_on(self, results: Iterable[T]) -> None:
        for result in results:
            with self._lock:
                self._newest = [result]
                if self._pause_when and not self.cancelled and self._pause_when(result):
                    self._may_run.clear()
            self._may_run.wait()
            if self.cancelled:
                break
