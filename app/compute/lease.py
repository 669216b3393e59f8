"""Lending a device out, between threads and between the processes of one user."""

import logging
import os
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import portalocker
from portalocker import LockFlags

from femtolab.compute.lease_holders import Doing, Holder, Note, live_notes, others_at
from femtolab.errors import DeviceError
from femtolab.folders import cache_folder
from femtolab.folders.own import temporary_folder
from femtolab.interruptions import announce_wait, stop_if_asked

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 900
_LOOK_SECONDS = 0.5  # between looks at who has the device
_RENEW_SECONDS = 0.2
_GATE_SECONDS = 0.002  # for which one pass of the gate holds, since locking is much of a short burst's cost
_SHARED, _EXCLUSIVE = (kind | LockFlags.NON_BLOCKING for kind in (LockFlags.SHARED, LockFlags.EXCLUSIVE))


class _ThreadState(threading.local):
    holding = is_view = False
    home: str | None = None
    files: "_Files | None" = None


class Lease:
    """Hold it for one burst of launches, never across a yield. A killed holder's lease ends with it.

    Inside a lease, the same thread may ask again; it keeps the kind that it has. A wait of over a second is
    announced, and ends when the job is cancelled. A suspended holder loses its lease after that second.

    Each `Device` has one, as `lease`.

    Args:
        hardware: A name that is the same for all who compete for one device.
        device_name: What the announcement of a wait calls it.
    """

    def __init__(self, hardware: str, device_name: str) -> None:
        self._name = f"{socket.gethostname()}-{hardware}"  # clusters share home folders
        self._device_name = device_name
        self._thread = _ThreadState()
        self._admits_views = False

    def shared(self) -> AbstractContextManager[None]:
        """For ordinary work: waits while a timing or a resident kernel has the device."""
        return nullcontext() if self._admits_views and self._thread.is_view else self._hold(_SHARED)

    def exclusive(self, admits_views: bool = False) -> AbstractContextManager[None]:
        """For timings and resident kernels: waits until no other lease is held.

        Args:
            admits_views: Let this process draw meanwhile, in `as_view`. For resident kernels on a GPU.
        """
        return self._hold(_EXCLUSIVE, admits_views)

    @contextmanager
    def as_view(self) -> Iterator[None]:
        """In this block, `shared` passes a holder that admits views, and so does not hold a run up."""
        before, self._thread.is_view = self._thread.is_view, True
        try:
            yield
        finally:
            self._thread.is_view = before

    def describe_wait(self) -> str:
        """What a wait for the device would now be announced as, for one that happens in a child process."""
        files = self._files()
        return self._wait_text(others_at(files.stem) if files else [])

    @contextmanager
    def _hold(self, kind: LockFlags, admits_views: bool = False) -> Iterator[None]:
        if self._thread.holding or not (files := self._files()):
            yield
            return
        try:
            files.note.say(Doing.USING)  # ahead of the locks, so that no holder is ever without a name
            if time.monotonic() > files.gate_due or not files.use.take(kind):
                self._queue_at_gate(files, kind)
            self._thread.holding, self._admits_views = True, admits_views
            yield
        finally:
            if self._thread.holding:
                self._admits_views = False
            self._thread.holding = False
            files.gate.release()
            files.use.release()
            files.note.say(Doing.NOTHING)

    def _queue_at_gate(self, files: "_Files", kind: LockFlags) -> None:
        """A waiter stands in the gate, so a busy loop cannot keep taking the device back ahead of it."""
        if not files.gate.take(_EXCLUSIVE):
            files.note.say(Doing.ASKING)
            self._wait_for(files, files.gate, _EXCLUSIVE, Doing.QUEUING)
        if not files.use.take(kind):
            files.note.say(Doing.QUEUING)
            self._wait_for(files, files.use, kind, Doing.USING)
        files.note.say(Doing.USING)
        files.gate.release()
        files.gate_due = time.monotonic() + _GATE_SECONDS

    def _files(self) -> "_Files | None":
        """Each thread locks through files of its own, and keeps them, since opening is slow."""
        home = os.environ.get("FEMTOLAB_HOME", "")
        if self._thread.home != home:
            self._thread.home, self._thread.files = home, None
            # Where the cache has no locks, the temporary folder is mostly on a local disk that has.
            for place in (lambda folder: folder, temporary_folder):
                with suppress(OSError, portalocker.LockException):
                    self._thread.files = _Files(place(cache_folder("leases")) / self._name)
                    break
            else:
                log.info("No file can be locked, so jobs do not take turns at %s.", self._device_name)
        return self._thread.files

    def _wait_for(self, files: "_Files", lock: "_Lock", kind: LockFlags, holding: Doing) -> None:
        started = looked = time.monotonic()
        was_suspended, announced = False, ""
        try:
            while not lock.take(kind):
                stop_if_asked()
                now = time.monotonic()
                time.sleep(0.0005 if now - started < 2 * _LOOK_SECONDS else 0.005)
                if now - looked < _LOOK_SECONDS:
                    continue
                looked, others = now, others_at(files.stem, files.note.path)
                # One that was stopped as it asked may have the lock, and not yet have said so.
                blockers = [one for one in others if one.doing == holding or one.is_suspended]
                is_suspended = bool(blockers) and all(one.is_suspended for one in blockers)
                if is_suspended and was_suspended:
                    log.warning("Going ahead of %s, which is suspended.", blockers[0].name)
                    if not lock.replace():
                        return
                    is_suspended = False
                elif now - started > _PATIENCE_SECONDS:
                    raise DeviceError(
                        f"{self._wait_text(others)} It has not let go in {_PATIENCE_SECONDS} s."
                    )
                elif now - started > 1.5 * _LOOK_SECONDS and announced != (text := self._wait_text(others)):
                    announce_wait(announced := text)
                was_suspended = is_suspended
        finally:
            if announced:
                announce_wait("")

    def _wait_text(self, others: list[Holder]) -> str:
        users = [one for one in others if one.doing == Doing.USING]
        names = sorted({one.name for one in [one for one in users if not one.is_suspended] or users})
        return f"Waiting for {' and '.join(names[:3]) or 'another process'} to let go of {self._device_name}."


class _Lock:
    """A lock cannot be taken from its holder, so its file is replaced, and all move on to the new one."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("ab", buffering=0)
        self._is_held, self._renewal_due = False, 0.0

    def take(self, kind: LockFlags) -> bool:
        if time.monotonic() > self._renewal_due:
            self._renew()
        try:
            self._is_held = True  # first, so that an interruption cannot leave it locked
            portalocker.lock(self._file, kind)
        except portalocker.LockException as error:
            self._is_held = False
            return not isinstance(error, portalocker.AlreadyLocked)  # a failing lock server stops no run
        return True

    def release(self) -> None:
        if self._is_held:
            with suppress(portalocker.LockException):
                portalocker.unlock(self._file)
            self._is_held = False

    def replace(self) -> bool:
        """False if that cannot be done, as on Windows."""
        try:
            if self._is_current():
                self._path.unlink(missing_ok=True)
        except OSError:
            return False
        self._renew()
        return True

    def close(self) -> None:
        self._file.close()

    def _is_current(self) -> bool:
        return self._path.exists() and os.path.samestat(os.fstat(self._file.fileno()), self._path.stat())

    def _renew(self) -> None:
        self._renewal_due = time.monotonic() + _RENEW_SECONDS
        with suppress(OSError):
            if not self._is_current():
                old, self._file = self._file, self._path.open("ab", buffering=0)
                old.close()


class _Files:
    """Closed when their thread ends."""

    def __init__(self, stem: Path) -> None:
        self.stem, self.gate_due = stem, 0.0
        with ExitStack() as opened:
            self.note = Note(stem)
            opened.callback(self.note.close)
            self.gate = _Lock(stem.with_name(f"{stem.name}.gate"))
            opened.callback(self.gate.close)
            self.use = _Lock(stem.with_name(f"{stem.name}.use"))
            opened.callback(self.use.close)
            deque(live_notes(stem), maxlen=0)
            weakref.finalize(self, opened.pop_all().close)
