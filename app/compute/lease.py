"""Lending a device out, between threads and between the processes of one user."""

import socket
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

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
        with ExitStack() as held:
            try:
                # A waiter stands in the gate, so a busy loop cannot take the device back ahead of it.
                with self._file_lock("gate", LockFlags.EXCLUSIVE):
                    held.enter_context(self._file_lock("use", kind))
            except portalocker.LockException:
                raise DeviceError(
                    f"Another femtolab process has held {self._device_name} for {_PATIENCE_SECONDS} s. "
                    "If it is suspended, resume it or end it."
                ) from None
            self._thread.holding = True
            try:
                yield
            finally:
                self._thread.holding = False

    def _file_lock(self, role: str, kind: LockFlags) -> portalocker.Lock:
        path = cache_folder("leases") / f"{self._name}.{role}"
        flags = kind | LockFlags.NON_BLOCKING
        return portalocker.Lock(path, "a+", timeout=_PATIENCE_SECONDS, check_interval=0.001, flags=flags)
