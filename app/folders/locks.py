"""A hold on a file that outlasts its name, and a writer's claim: a lock that ends with the process."""

import errno
import os
import shutil
import struct
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import portalocker

from femtolab.errors import InputError


class Handle:
    """One file, whatever becomes of its name. On Linux it is followed; elsewhere a change is only noticed.

    Args:
        path: The file's name now.
    """

    def __init__(self, path: Path) -> None:
        self._name = path.resolve()
        self._link: Path | None = None
        self.close: Callable[[], object] = lambda: None
        if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
            descriptor = os.open(path, os.O_PATH)
            self._link = Path(f"/proc/self/fd/{descriptor}")
            self.close = weakref.finalize(self, os.close, descriptor)
        self._status = self.address.stat()

    @property
    def address(self) -> Path:
        """What to open, to get this very file."""
        return self._link or self._name

    @property
    def path(self) -> Path:
        """Its present name, or the last that was seen."""
        if self._link and self.is_at(name := self._link.readlink()):
            self._name = name
        return self._name

    @property
    def is_lost(self) -> bool:
        """Whether it was deleted, replaced, or moved to where it cannot be followed."""
        return not self.is_at(self.path)

    def note_name(self, path: Path) -> None:
        """Say that the file has been renamed. The name is not looked up, since it may have changed again.

        Args:
            path: Its new name, with no links in it.
        """
        self._name = path

    def is_at(self, path: Path) -> bool:
        """Whether a name leads to the file.

        Args:
            path: The name to try.
        """
        try:
            return os.path.samestat(path.stat(), self._link.stat() if self._link else self._status)
        except OSError:
            return False


class _OpenFile:
    """What a writer does to its file past the library that formats it. Any thread may call any method."""

    def __init__(self, path: Path) -> None:
        self.handle = Handle(path)
        try:
            self._file = self.handle.address.open("r+b", buffering=0)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from None
        self._seeking = threading.Lock()

    @property
    def status(self) -> os.stat_result:
        """The file's size, times and so on, as `os.stat` gives them."""
        return os.fstat(self._file.fileno())

    def read(self, start: int, size: int) -> bytes:
        """Bytes of the file; fewer than asked for at its end.

        Args:
            start: The offset, in bytes.
            size: How many to read.
        """
        with self._seeking:
            self._file.seek(start)
            return self._file.read(size)

    def write(self, start: int, content: bytes) -> None:
        """Put bytes into the file.

        Args:
            start: The offset, in bytes.
            content: What to write there.
        """
        with self._seeking:
            self._file.seek(start)
            self._file.write(content)

    def resize(self, size: int) -> None:
        """Cut the file off, or extend it with zeros.

        Args:
            size: Its new size, in bytes.
        """
        self._file.truncate(size)

    def sync(self) -> None:
        """Wait until all that was written is on the disk."""
        os.fsync(self._file.fileno())


if sys.platform == "linux":
    import fcntl

    # One byte far past the data. A lock of this kind is apart from the `flock` that viewers take through
    # HDF5, belongs to the open file and not to the process, and can be asked about without being taken.
    _LOCKED_BYTE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 2**62, 1, 0)

    def is_claimed(path: Path) -> bool:
        """Whether any process holds a `WriteLock` on a file.

        Args:
            path: The file.
        """
        try:
            with path.open("rb") as file:
                holder = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _LOCKED_BYTE)
        except OSError:
            return False
        return struct.unpack_from("h", holder)[0] != fcntl.F_UNLCK

    class WriteLock(_OpenFile):
        """Marks a file as being written, until it is closed or the process ends. It has one holder.

        Args:
            path: A file that exists.
        """

        def __init__(self, path: Path) -> None:
            super().__init__(path)
            try:
                fcntl.fcntl(self._file, fcntl.F_OFD_SETLK, _LOCKED_BYTE)
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.EACCES):  # other errors: a file system without locks
                    self._file.close()
                    raise in_use(path) from None

        def reserve(self, start: int, size: int) -> None:
            """Raise the `OSError` of a full disk now, and not in the middle of a write.

            Args:
                start: Where the write will begin, in bytes.
                size: How many bytes it will need.
            """
            os.posix_fallocate(self._file.fileno(), start, size)

        def moved(self, move: Callable[[], Path]) -> "WriteLock":
            """Move the file, and give the lock to use from then on.

            Args:
                move: A function that renames the file, and gives its new name.
            """
            self.handle.note_name(move())
            return self

        def release(self) -> None:
            """Close the file, and let another writer have it."""
            self._file.close()

else:

    def _lock_beside(path: Path, seconds: float) -> portalocker.Lock:
        return portalocker.Lock(path.resolve().with_name(f".{path.name}.lock"), timeout=seconds)

    def is_claimed(path: Path) -> bool:
        """Whether any process holds a `WriteLock` on a file.

        Args:
            path: The file.
        """
        lock = _lock_beside(path, 0)
        if not Path(lock.filename).exists():
            return False
        try:
            with lock:
                return False
        except portalocker.LockException:
            return True

    class WriteLock(_OpenFile):
        """Marks a file as being written, until it is closed or the process ends. It has one holder.

        Args:
            path: A file that exists.
        """

        def __init__(self, path: Path) -> None:
            super().__init__(path)
            self._held = ExitStack()
            self._held.enter_context(self._file)
            lock = _lock_beside(path, 1)
            try:
                lock.acquire()
            except portalocker.LockException:
                self._held.close()
                raise in_use(path) from None
            self._held.callback(Path(lock.filename).unlink, missing_ok=True)
            self._held.callback(lock.release)

        def reserve(self, start: int, size: int) -> None:
            """Raise the `OSError` of a full disk now, and not in the middle of a write.

            Args:
                start: Where the write will begin, in bytes.
                size: How many bytes it will need.
            """
            if not self.handle.is_lost:
                check_free_space(self.handle.path.parent, size)

        def moved(self, move: Callable[[], Path]) -> "WriteLock":
            """Move the file, and give the lock to use from then on.

            Args:
                move: A function that renames the file, and gives its new name.
            """
            self.release()  # Windows renames no open file
            return WriteLock(move())

        def release(self) -> None:
            """Close the file, and let another writer have it."""
            self._held.close()


def check_free_space(folder: Path, size: int) -> None:
    """Raise the `OSError` of a full disk unless there is room.

    Args:
        folder: A folder on that disk.
        size: The room that is needed, in bytes.
    """
    if shutil.disk_usage(folder).free < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def in_use(path: Path) -> InputError:
    return InputError(f"{path} is being written by a run that is still going. Stop that run first.")
