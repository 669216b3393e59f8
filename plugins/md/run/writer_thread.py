"""Saving a run, or all of an ensemble's, on a thread of its own, so that writing overlaps computing."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from femtolab.jobs import start_thread
from femtolab.plugins.md.run.frame_batch import FrameBatch, downloaded
from femtolab.plugins.md.run.reports import Scalars
from femtolab.plugins.md.run.stretch import Stretch, joined_scalars
from femtolab.plugins.md.trajectory.h5md.restart import Restart
from femtolab.plugins.md.trajectory.h5md.writer import TrajectoryWriter

_COMMIT_SECONDS = 0.1  # a GPU can finish a block in less time than a commit takes
_FRAMELESS_SECONDS = 10.0  # a commit writes a restart state, which is larger than the frame that is spared
_SLOWEST_COMMITS_SECONDS = 10.0
_IDLE_SHARE = 0.8  # of its time, for a thread with many files, since it takes the interpreter from the run
_WAITING_BYTES, _HOLDING_BYTES, _WAITING_BYTES_OF_ALL = 8 * 2**20, 64 * 2**20, 256 * 2**20
_WAITING_ITEMS = 6  # may wait whatever their size: those of two blocks


@dataclass(eq=False)
class BlockEnd:
    finished_blocks: int
    restart: Callable[[], Restart] | None  #: fetches the state from the device
    events: Sequence[Mapping[str, Any]]  #: for the file's log
    new_metadata: Mapping[str, Any]
    files: Mapping[str, bytes]  #: all that the run has read, by name
    has_frame: bool = True


class Share(NamedTuple):
    """A replica's rows and frames of a burst."""

    stretch: Stretch
    replica: int


Part = FrameBatch | Scalars | Share
Item = Part | BlockEnd


class WriterThread:
    """It serves its files in turn, and lives only while one has not been drained.

    The thread keeps its own time. If `put` woke it, it would take the interpreter just when the run needs
    it to start the next launch.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()  #: guards the queues too
        self.queues: dict[FileQueue, float] = {}  #: with the time of each one's last turn, the oldest first
        self._urgent: dict[FileQueue, None] = {}
        self._thread: threading.Thread | None = None
        self._commit_seconds = 0.012  # of the interpreter's time; at first, that of a file's first commit
        self._most_files = 0  # so that the thread does not speed up while they are being closed

    def enrol(self, queue: "FileQueue") -> None:
        self.queues[queue] = time.monotonic()
        self._most_files = max(self._most_files if self._thread else 0, len(self.queues))
        self._thread = self._thread or start_thread(self._work, "trajectory-writer")

    def hurry(self, queue: "FileQueue") -> None:
        self._urgent[queue] = None
        self.changed.notify_all()

    @property
    def is_current(self) -> bool:
        return self._thread is threading.current_thread()

    def drain(self, queue: "FileQueue") -> bool:
        """False if it has been given nothing since the last time."""
        with self.changed:
            if queue not in self.queues:
                return False
            thread, queue.is_draining = self._thread, True
            self.hurry(queue)
            self.changed.wait_for(lambda: queue not in self.queues)
            has_ended = thread is not self._thread
        if thread and has_ended:
            thread.join()
        return True

    def _pause(self) -> float:
        """Between two turns of one file."""
        busy = (self._most_files - 1) * self._commit_seconds
        return min(max(_COMMIT_SECONDS, busy / (1 - _IDLE_SHARE)), _SLOWEST_COMMITS_SECONDS)

    def _next(self) -> "FileQueue":
        while not self._urgent:
            queue, last_turn = next(iter(self.queues.items()))
            if (left := last_turn + self._pause() - time.monotonic()) <= 0:
                return queue
            self.changed.wait(left)
        del self._urgent[queue := next(iter(self._urgent))]
        return queue

    def _work(self) -> None:
        while True:
            with self.changed:
                queue = self._next()
                is_last, items = queue.is_draining, queue.take()
                self.changed.notify_all()
            if items:
                started = time.thread_time()
                queue.write(items)
                self._commit_seconds += (time.thread_time() - started - self._commit_seconds) / 8
            del items
            with self.changed:
                del self.queues[queue]
                if not is_last:
                    self.queues[queue] = time.monotonic()
                    continue
                self._urgent.pop(queue, None)
                self.changed.notify_all()
                if not self.queues:
                    self._thread = None
                    return


class FileQueue:
    """`put` items in the order of the run. Only whole blocks are committed."""

    def __init__(
        self,
        thread: WriterThread,
        writer: TrajectoryWriter,
        elements: Sequence[str],
        observables: Sequence[str],
    ) -> None:
        self._thread, self.writer = thread, writer
        self._elements, self._observables = elements, observables
        self._error: BaseException | None = None
        self._waiting: list[Item] = []
        self._waiting_bytes = 0
        self._last_end: BlockEnd | None = None  # of those that wait
        self._due = time.monotonic() + _FRAMELESS_SECONDS
        self.is_draining = self._is_closing = False
        self._has_taken_all = False  # that it will ever get

    def put(self, item: Item) -> None:
        thread = self._thread
        with thread.changed:
            if self.is_draining:  # after an interrupted `drain`
                thread.changed.wait_for(lambda: self not in thread.queues)
                self.is_draining = False
            if self not in thread.queues:
                thread.enrol(self)
            if self._must_hold():
                thread.hurry(self)
                thread.changed.wait_for(lambda: not self._must_hold())
            if self._error is not None:
                raise self._error
            if isinstance(item, BlockEnd):
                if self._last_end:
                    self._last_end.restart = None  # only the newest is written, so free the device's copy
                self._last_end = item
            self._waiting.append(item)
            self._waiting_bytes += _bytes_of(item)
            if self._is_full():
                thread.hurry(self)

    def drain(self) -> None:
        """Wait until every finished block is committed, and let the thread end if it has no other file."""
        if (self._thread.drain(self) or self._is_closing) and self._error is not None:
            raise self._error

    def begin_closing(self) -> None:
        """Nothing more will be put, so the last commit can overlap other work. `close` must follow."""
        with self._thread.changed:
            if self in self._thread.queues:
                self.is_draining = self._is_closing = True
                self._thread.hurry(self)

    def forget_unfinished_block(self) -> None:
        self.drain()
        if self._error is None:  # a writer that failed has done so, and closed
            self.writer.drop_uncommitted()

    def close(self) -> None:
        if self._thread.is_current:  # it has collected a run that nobody closed, and cannot wait for itself
            start_thread(self.close, "trajectory-closer")
            return
        self.begin_closing()
        try:
            self.drain()
        finally:
            self._is_closing = False  # any error has been raised
            self.writer.close()

    def _is_full(self, limit: int = _WAITING_BYTES) -> bool:
        return self._waiting_bytes > min(limit, _WAITING_BYTES_OF_ALL // len(self._thread.queues))

    def _must_hold(self) -> bool:
        """A slow disk holds the run back, but one slow commit does not."""
        return self._is_full(_HOLDING_BYTES) and len(self._waiting) >= _WAITING_ITEMS

    def _can_wait(self) -> bool:
        ends = [item for item in self._waiting if isinstance(item, BlockEnd)]
        has_frame = any(e.has_frame for e in ends) or any(isinstance(i, FrameBatch) for i in self._waiting)
        return bool(ends) and not (self.is_draining or self._is_full() or has_frame)

    def take(self) -> list[Item]:
        """For the thread, as is `write`."""
        if self._can_wait() and time.monotonic() < self._due:
            return []
        self._due, self._has_taken_all = time.monotonic() + _FRAMELESS_SECONDS, self._is_closing
        items, self._waiting, self._waiting_bytes, self._last_end = self._waiting, [], 0, None
        return items

    def write(self, items: Sequence[Item]) -> None:
        try:
            if self._error is None:  # after one, items are still taken, so that `put` never blocks
                self._write(items)
        except BaseException as error:
            self._error = error

    def _write(self, items: Sequence[Item]) -> None:
        ends = [(index, item) for index, item in enumerate(items) if isinstance(item, BlockEnd)]
        if ends:
            index, end = ends[-1]
            self._append(items[: index + 1], end)
            assert end.restart is not None
            self.writer.commit(end.finished_blocks, end.restart(), self._has_taken_all)
            items = items[index + 1 :]
        if not self._has_taken_all:  # closing would drop them
            self._append(items)

    def _append(self, items: Sequence[Item], committed: BlockEnd | None = None) -> None:
        """Blocks go in as one, unless something has changed between them."""
        parts: list[Part] = []
        for item in items:
            if not isinstance(item, BlockEnd):
                parts.append(item)
            elif item.events or item.new_metadata or item is committed:
                self._append_parts(parts)
                parts = []
                for event in item.events:
                    self.writer.log(event)
                self.writer.keep_files(item.files)
                if item.new_metadata:
                    self.writer.update_metadata(item.new_metadata)
                if item is not committed:
                    self.writer.end_block(item.finished_blocks)
        self._append_parts(parts)

    def _append_parts(self, parts: Sequence[Part]) -> None:
        batches: list[FrameBatch] = []
        rows: list[Scalars] = []
        for kind, group in groupby(parts, type):
            alike: list[Any] = list(group)
            if kind is Share:
                batches += [b for s in alike for b in s.stretch.frames_of(s.replica) if b.on_device]
                rows.append(joined_scalars([share.stretch for share in alike], alike[0].replica))
            else:
                (batches if kind is FrameBatch else rows).extend(alike)
        if batches:
            frames = downloaded(batches, self._elements)
            self.writer.append_frames(frames.pop("step"), frames.pop("time"), frames.pop("box/edges"), frames)
        if rows:
            scalars = Scalars.join(rows)
            columns = {name: scalars.column(name) for name in self._observables}
            self.writer.append_scalars(scalars.steps, scalars.times, columns)


def _bytes_of(item: Item) -> int:
    if isinstance(item, Share):
        held = (launch.frames for launch in item.stretch.with_frames)
        return item.stretch.totals[0].nbytes + sum(f.count * f.frame_bytes for f in held if f) + 1000
    if isinstance(item, FrameBatch) and item.on_device is not None:
        return item.on_device.count * item.on_device.frame_bytes
    return 8 * len(item) * len(item.values) + 1000 if isinstance(item, Scalars) else 1000
