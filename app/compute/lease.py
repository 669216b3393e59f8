"""Lending a device out, between threads and between the processes of one user."""

import os
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import portalocker
from portalocker import LockFlags

from femtolab.errors import DeviceError
from femtolab.folders import cache_folder

_PATIENCE_SECONDS = 900


class Lease:
    """Hold it for one burst of launches, never across a yield. A killed holder's lease ends with it.

    Inside a lease, the same thread may ask again; it keeps the kind that it has.
    """

    def __init__(self, hardware: str, device_name: str) -> None:
        self._name = f"{socket.gethostname()}-{hardware}"  # clusters share home folders
        self._device_name = device_name
        self._thread = threading.local()

    def shared(self) -> AbstractContextManager[None]:
        """For ordinary work: waits while a timing or a resident kernel has the device."""
        return self._hold(LockFlags.SHARED)

    def exclusive(self) -> AbstractContextManager[None]:
        """For timings and resident kernels: waits until no other lease is held."""
        return self._hold(LockFlags.EXCLUSIVE)

    @contextmanager
    def _hold(self, kind: LockFlags) -> Iterator[None]:
        if getattr(self._thread, "holding", False):
            yield
            return
        gate, use = self._files()
        # A waiter stands in the gate, so a busy loop cannot take the device back ahead of it.
        self._wait_for(gate, LockFlags.EXCLUSIVE)
        try:
            self._wait_for(use, kind)
        finally:
            portalocker.unlock(gate)
        self._thread.holding = True
        try:
            yield
        finally:
            self._thread.holding = False
            portalocker.unlock(use)

    def _files(self) -> list[IO[str]]:
        """Each thread locks through files of its own, and keeps them, since opening is slow."""
        home = os.environ.get("FEMTOLAB_HOME", "")
        if getattr(self._thread, "home", None) != home:
            paths = [cache_folder("leases") / f"{self._name}.{role}" for role in ("gate", "use")]
            self._thread.home, self._thread.open = home, _OpenFiles(paths)
        return self._thread.open.files

    def _wait_for(self, file: IO[str], kind: LockFlags) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                portalocker.lock(file, kind | LockFlags.NON_BLOCKING)
                return
            except portalocker.AlreadyLocked:
                if time.monotonic() > deadline:
                    raise DeviceError(
                        f"Another femtolab process has held {self._device_name} for {_PATIENCE_SECONDS} s. "
                        "If it is suspended, resume it or end it."
                    ) from None
                time.sleep(0.0005)


class _OpenFiles:
    """Closed when their thread ends."""

    def __init__(self, paths: list[Path]) -> None:
        self.files: list[IO[str]] = [path.open("a+") for path in paths]
        for file in self.files:
            weakref.finalize(self, file.close)
