"""Frames whose arrays stay on the device until they are used, so that analyses can read them there."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cached_property
from itertools import accumulate
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from femtolab.plugins.md.model.frame import Frame, Reals

if TYPE_CHECKING:
    import pyopencl as cl

_VECTORS = ("positions", "images", "velocities", "forces")
#: A script may keep any number of frames, so in the whole process only the newest batches stay on a device.
#: Each accumulator keeps its last frame too, and moving one off costs more than analysing it.
_LEAST_HELD, _MOST_HELD, _MOST_BYTES = 3, 16, 2**29


class Place(NamedTuple):
    """Where a frame's (N, D) array is."""

    buffer: "cl.Buffer"
    start: int  #: in bytes
    dtype: np.dtype
    zero: Reals | float = 0.0  #: what is to be added to each row


class HeldBatch:
    """The arrays of the frames of one burst. Any thread may ask for them.

    Args:
        download: Gives the named fields and extras, each with a row for each frame.
        places: Those of the first frame's fields.
        frame_bytes: From one frame to the next in the buffer.
        extras: The names of the extras that `download` gives.
    """

    _newest: "deque[weakref.ref[HeldBatch]]" = deque()  # noqa: RUF012
    _admitting = threading.Lock()

    def __init__(
        self,
        download: Callable[[Sequence[str]], Mapping[str, NDArray[Any]]],
        places: Mapping[str, Place],
        frame_bytes: int,
        extras: Sequence[str],
    ) -> None:
        self._download, self._places, self._frame_bytes, self.extras = download, places, frame_bytes, extras
        self._arrays: dict[str, NDArray[Any]] = {}
        self._size: int = places["positions"].buffer.size
        self._lock = threading.Lock()
        with self._admitting:
            alive = [batch for held in self._newest if (batch := held()) is not None]
            alive.append(self)
            fitting = sum(total <= _MOST_BYTES for total in accumulate(batch._size for batch in alive[::-1]))
            staying = min(max(fitting, _LEAST_HELD), _MOST_HELD)
            self._newest.clear()
            self._newest.extend(map(weakref.ref, alive[-staying:]))
        for batch in alive[:-staying]:
            batch._leave_device()

    def fetch(self, names: Sequence[str], read_only: bool = False) -> dict[str, NDArray[Any]]:
        with self._lock:
            if missing := [name for name in names if name not in self._arrays]:
                for name, values in self._download(missing).items():
                    values.flags.writeable = not read_only
                    self._arrays[name] = values
            return {name: self._arrays[name] for name in names}

    def place(self, name: str, index: int) -> Place | None:
        """None once a script has an array that it could have changed."""
        place, fetched = self._places.get(name), self._arrays.get(name)
        if place is None or (fetched is not None and fetched.flags.writeable):
            return None
        return place._replace(start=place.start + index * self._frame_bytes)

    def _leave_device(self) -> None:
        self.fetch([*_VECTORS, *self.extras])
        self._places = {}
        del self._download


def _fetched(name: str) -> Any:
    return cached_property(lambda frame: frame._batch.fetch([name])[name][frame._index])


class DeviceFrame(Frame):
    """Made by `of`. One that `dataclasses.replace` makes has all its arrays on the host."""

    _batch: HeldBatch | None = None
    _index: int
    _fixed_extras: Mapping[str, Reals]

    positions = _fetched("positions")
    images = _fetched("images")
    velocities = _fetched("velocities")
    forces = _fetched("forces")

    @classmethod
    def of(cls, batch: HeldBatch, index: int, extras: Mapping[str, Reals], **others: Any) -> "DeviceFrame":
        """`extras` are those that the batch lacks, and `others` are the fields that stay on the host."""
        frame = cls.__new__(cls)
        made = {f.name: f.default_factory() for f in fields(cls) if f.default_factory is not MISSING}
        del made["extras"]
        vars(frame).update(made | others, _batch=batch, _index=index, _fixed_extras=extras)
        return frame

    @cached_property
    def extras(self) -> Mapping[str, Reals]:
        assert self._batch
        fetched = self._batch.fetch(self._batch.extras)
        return {**self._fixed_extras, **{name: rows[self._index] for name, rows in fetched.items()}}

    def __len__(self) -> int:
        return len(self.types)

    @property
    def dimensions(self) -> int:
        return len(self.box.matrix) if self._batch and self.box else super().dimensions

    def __reduce__(self) -> tuple[type[Frame], tuple[Any, ...]]:
        return Frame, tuple(getattr(self, field.name) for field in fields(self))


class SentFrame(Frame):
    """A file's frame, of which a device has copies. One that `dataclasses.replace` makes has none."""

    places: Mapping[str, Place] = MappingProxyType({})

    @classmethod
    def of(cls, frame: Frame, places: Mapping[str, Place]) -> "SentFrame":
        vars(sent := cls.__new__(cls)).update(vars(frame), places=places)
        return sent


def place_of(frame: Frame, field: str) -> Place | None:
    """Where a device has this field of the frame, if one does."""
    if isinstance(frame, SentFrame):
        return frame.places.get(field)
    return (
        frame._batch.place(field, frame._index) if isinstance(frame, DeviceFrame) and frame._batch else None
    )


def has(frame: Frame, field: str) -> bool:
    """Whether the frame has images, velocities or forces. It fetches nothing."""
    return place_of(frame, field) is not None or getattr(frame, field) is not None


def fetched(frame: Frame) -> Frame:
    """Bring all arrays to the host, for a thread that must not wait. Analyses still read the device's."""
    if isinstance(frame, DeviceFrame) and frame._batch:
        frame._batch.fetch([*_VECTORS, *frame._batch.extras], read_only=True)
    return frame
