"""The claim on a name in a folder, which keeps two jobs from writing one output."""

import hashlib
import os
import shutil
import socket
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, TypeVar

import portalocker

from femtolab.errors import InputError
from femtolab.folders.own import is_own
from femtolab.interruptions import stop_if_asked

_PREFIX = ".femtolab-draft-"

Place = TypeVar("Place")
Result = TypeVar("Result")


class CannotWrite(InputError, OSError):
    """The place is closed to this job. It is an `OSError` too, so that a cache can shrug it off."""


class NameTaken(CannotWrite):
    """Another job is writing a file of this name."""


class NameClaim:
    """The sole right to write a file of one name, until `release` or the end of the process.

    The claim is a lock in a folder beside the file, whose next holder clears away what a killed job left.

    Args:
        path: The name to claim. No file need have it yet.
        patience: How long to wait for another holder, in s.
    """

    def __init__(self, path: Path, patience: float = 0.0) -> None:
        self._held = ExitStack()
        self._release = weakref.finalize(self, _release_in, os.getpid(), self._held)
        #: False if another job may have the name unseen, as another host may where there are no locks.
        self.is_certain = True
        name = _PREFIX + hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]
        deadline = time.monotonic() + patience
        try:
            self._parent = _Followed(path.parent, self._held)
            while not (folder := self._take(name)):
                if time.monotonic() >= deadline:
                    raise NameTaken(f"{path} is being written by another job. Give another name.")
                stop_if_asked()
                time.sleep(0.02)
            self._drafts = Path(folder, "drafts")
            _remove(self._parent, self._drafts)
            self._held.callback(_remove, self._parent, self._drafts)
            self.drafts.mkdir(mode=0o700, exist_ok=True)
        except BaseException as error:
            self.release()
            if isinstance(error, OSError) and error.strerror:
                raise CannotWrite(f"{path} cannot be written: {error.strerror}.") from None
            raise

    @property
    def folder(self) -> Path:
        """The folder that holds the name, wherever it has been moved since."""
        return self._parent.path

    @property
    def address(self) -> Path:
        """A way into `folder` that on Linux holds even while it is moved. It is for this process alone."""
        return self._parent.address

    @property
    def drafts_address(self) -> Path:
        """The same for `drafts`."""
        return self.address / self._drafts

    @property
    def drafts(self) -> Path:
        """A hidden folder for the holder's unfinished files, which starts empty."""
        return self.folder / self._drafts

    def release(self) -> None:
        """Give up the name, and delete what is left in `drafts`."""
        self._release()

    def _take(self, name: str) -> str | None:
        """The name of the hidden folder that is now this job's, or None if another job has the claim."""
        folder = self.folder / name
        try:
            try:
                folder.mkdir(mode=0o755)  # so that other users' jobs can see the lock
            except FileExistsError:
                if not is_own(folder.lstat()):
                    return None if _is_locked(folder / "lock") else self._take_private(name)
            with ExitStack() as held:
                lock = held.enter_context((folder / "lock").open("ab"))
                try:
                    portalocker.lock(lock, portalocker.LOCK_EX | portalocker.LOCK_NB)
                except portalocker.AlreadyLocked:
                    return None
                except portalocker.LockException:
                    return self._take_without_locks(name)
                if not os.path.samestat(os.fstat(lock.fileno()), (folder / "lock").stat()):
                    raise FileNotFoundError
                held.pop_all()
                self._held.callback(_unlock, self._parent, name, lock)
                return name
        except FileNotFoundError:
            if not self.folder.is_dir():
                raise
            return self._take(name)  # the last holder was just clearing up

    def _take_without_locks(self, name: str) -> str | None:
        """Making a file works everywhere, but only its maker's host can tell that its maker has died."""
        import psutil

        owner = self.folder / name / "owner"
        try:
            with owner.open("x", encoding="utf-8") as file:
                file.write(f"{os.getpid()} {socket.gethostname()}")
        except FileExistsError:
            process, _, host = owner.read_text(encoding="utf-8", errors="replace").partition(" ")
            if not process and abs(time.time() - owner.stat().st_mtime) < 5:
                return None
            if host != socket.gethostname() or not process.isdecimal():
                return self._take_private(name)
            if psutil.pid_exists(int(process)):
                return None
            owner.unlink()
            return self._take_without_locks(name)
        self.is_certain = False
        self._held.callback(_remove, self._parent, Path(name))
        return name

    def _take_private(self, name: str) -> str:
        self.is_certain = False
        private = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder)).name
        self._held.callback(_remove, self._parent, Path(private))
        return private


def clear_dead_claims(folder: Path) -> None:
    """Remove the drafts that killed jobs have left in a folder.

    Args:
        folder: One that outputs are written to.
    """
    for claim in folder.glob(f"{_PREFIX}*"):
        with suppress(OSError, portalocker.LockException):
            if is_own(claim.lstat()) and not claim.name.removeprefix(_PREFIX).count("-"):
                with (claim / "lock").open("ab") as lock:
                    portalocker.lock(lock, portalocker.LOCK_EX | portalocker.LOCK_NB)
                    shutil.rmtree(claim)


def despite_moves(where: Callable[[], Place], work: Callable[[Place], Result]) -> Result:
    """Do something by a file's name, and again if it has failed while a folder above that was moved.

    Args:
        where: Gives the present name, or something that holds it.
        work: Is given that. It must be safe to repeat after a failure.
    """
    while True:
        place = where()
        try:
            return work(place)
        except Exception:
            if where() == place:
                raise


class _Followed:
    """A folder that is found again after a move, where the system can say where a descriptor leads."""

    def __init__(self, path: Path, held: ExitStack) -> None:
        self._path = path
        self._link: Path | None = None
        if hasattr(os, "O_PATH") and Path("/proc/self/fd").is_dir():
            descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)
            self._link = Path(f"/proc/self/fd/{descriptor}")
            held.callback(self._close, descriptor)

    @property
    def address(self) -> Path:
        return self._link or self._path

    @property
    def path(self) -> Path:
        if link := self._link:
            with suppress(OSError):
                now = os.readlink(link)  # noqa: PTH115
                if now != str(self._path) and os.path.isdir(now):  # noqa: PTH112
                    self._path = Path(now)
        return self._path

    def _close(self, descriptor: int) -> None:
        self._path, self._link = self.path, None
        os.close(descriptor)


def _is_locked(lock: Path) -> bool:
    try:
        if lock.is_file():
            with lock.open("rb") as file:
                portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
    except (OSError, portalocker.LockException) as error:
        return isinstance(error, portalocker.AlreadyLocked)
    return False


def _remove(parent: _Followed, name: Path) -> None:
    shutil.rmtree(parent.address / name, ignore_errors=True)


def _unlock(parent: _Followed, name: str, lock: IO[bytes]) -> None:
    """The folder goes only if it is empty, since the next job may already be in it."""
    folder = parent.address / name
    with lock, suppress(OSError):
        (folder / "lock").unlink()
    with suppress(OSError):
        if os.name == "nt":  # there an open file cannot be removed, be it this job's or the next one's
            (folder / "lock").unlink(missing_ok=True)
        folder.rmdir()


def _release_in(process: int, held: ExitStack) -> None:
    if os.getpid() == process:  # a forked child leaves its parent's drafts alone
        held.close()
