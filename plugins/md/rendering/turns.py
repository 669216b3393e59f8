"""On a CPU, a live run's bursts and the window's pictures take turns.

Each wants all the cores and spins while it waits for them, which would leave none to answer input.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from femtolab.compute import Device

_PATIENCE_SECONDS = 0.1  # longer than a burst, so it ends only a wait for a build or for very slow work
_CORES = threading.Lock()


@contextmanager
def turn_at(device: Device) -> Iterator[None]:
    has_turn = not device.is_gpu and _CORES.acquire(timeout=_PATIENCE_SECONDS)
    try:
        yield
    finally:
        if has_turn:
            _CORES.release()
