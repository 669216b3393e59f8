"""Boxes and types as the kernels need them."""

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.frame import Box, Frame, Integers, Reals

MAX_TYPES = 64


def box_of(frame: Frame, purpose: str) -> Box:
    if frame.box is None or not 0 < frame.box.volume < np.inf:
        raise InputError(f"{purpose} needs a box, and the frame at step {frame.step} has none.")
    return frame.box


def enclosing_box(positions: Reals) -> Box:
    """Walls around particles that have no box. A flat cloud is given some depth."""
    low = positions.min(axis=0).astype(np.float64)
    extents = positions.max(axis=0) - low
    depth = extents.max() / np.sqrt(len(positions)) or 1
    return Box(np.diag(np.maximum(extents, depth)), low, (False,) * positions.shape[1])


def heights_of(box: Box) -> Reals:
    """The distances between opposite faces."""
    return 1 / np.linalg.norm(np.linalg.inv(box.matrix), axis=0)


def spacing_of(box: Box, count: int) -> float:
    return float((box.volume / count) ** (1 / len(box.matrix)))


def fractions_of(positions: Reals, box: Box) -> Reals:
    """In units of the edges from the lowest corner, wrapped along the periodic ones."""
    fractions = (positions - box.origin) @ np.linalg.inv(box.matrix)
    fractions -= np.floor(fractions) * np.array(box.periodic)
    return fractions


def check_finite(values: Reals, what: str, frame: Frame) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"The frame at step {frame.step} has {what} that are not finite.")


class Species:
    """The types that the first frame has. Later frames may have any numbers of them."""

    def __init__(self, first: Frame) -> None:
        self.names = tuple(first.type_names[index] for index in np.unique(first.types))
        if not 0 < len(self.names) <= MAX_TYPES:
            raise InputError(f"The frame has {len(self.names)} types, and analyses take 1 to {MAX_TYPES}.")

    def __len__(self) -> int:
        return len(self.names)

    def of(self, frame: Frame) -> Integers:
        numbers = [self.names.index(name) if name in self.names else -1 for name in frame.type_names]
        types = np.array(numbers, np.int32)[frame.types]
        if not len(types) or types.min() < 0:
            raise InputError(f"The frame at step {frame.step} is empty, or has a type that the first lacks.")
        return types


class Runs:
    """An order that puts the particles of each type together, cut into runs of one type."""

    def __init__(self, types: Integers, type_count: int, longest: int) -> None:
        self.order = np.argsort(types.astype(np.int8), kind="stable")
        self.counts = np.bincount(types, minlength=type_count)
        ends = np.cumsum(self.counts)
        runs = [
            (start, min(start + longest, end), kind)
            for kind, (count, end) in enumerate(zip(self.counts, ends, strict=True))
            for start in range(end - count, end, longest)
        ]
        self.bounds, self.types = np.array(runs)[:, :2], np.array(runs)[:, 2]
        #: (types, runs); multiplying by it adds up the runs of each type.
        self.gather = (self.types == np.arange(type_count)[:, None]).astype(np.float64)

    def __len__(self) -> int:
        return len(self.bounds)
