"""The device as a trial process sees it: never leased while a program builds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Literal

from femtolab.compute import Device, Lease, Program, find_device

_Kind = Literal["shared", "exclusive"] | None


class _WorkerLease(Lease):
    """An inner request replaces the outer one for its duration. For one thread."""

    def __init__(self, lease: Lease, on_waiting: Callable[[bool], None]) -> None:
        self._lease, self._on_waiting = lease, on_waiting
        self._held = ExitStack()
        self._kind: _Kind = None

    def shared(self) -> AbstractContextManager[None]:
        return self.holding(self._kind or "shared")

    def exclusive(self, admits_views: bool = False) -> AbstractContextManager[None]:
        return self.holding("exclusive")

    @contextmanager
    def holding(self, kind: _Kind) -> Iterator[None]:
        outer = self._kind
        self._switch(kind)
        try:
            yield
        finally:
            self._switch(outer)

    def _switch(self, kind: _Kind) -> None:
        if kind == self._kind:
            return
        self._held.close()
        self._kind = kind
        if kind:
            self._on_waiting(True)  # a queue for the device is no fault of the trial
            self._held.enter_context(self._lease.shared() if kind == "shared" else self._lease.exclusive())
            self._on_waiting(False)


class WorkerDevice(Device):
    lease: _WorkerLease

    def __init__(self, index: int, on_waiting: Callable[[bool], None]) -> None:
        super().__init__(index, find_device(index).cl)
        self.lease = _WorkerLease(self.lease, on_waiting)

    def build(
        self, source: str, defines: Mapping[str, object] | None = None, options: Sequence[str] = ()
    ) -> Program:
        with self.lease.holding(None):
            return super().build(source, defines, options)
