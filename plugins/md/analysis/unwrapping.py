"""Following particles through periodic boundaries and changes of the box."""

from collections.abc import Callable

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.frame import Frame, Reals

#: Positions spread over more boxes than this were never wrapped.
_UNWRAPPED_SPREAD = 1.5


class Unwrapper:
    """Gives positions as they would be in the first frame's box, so a barostat's scaling is no motion."""

    def __init__(self, first: Frame, note: Callable[[str], None]) -> None:
        self._first = first.box
        self._note = note
        self._previous: Reals | None = None
        self._crossings = np.zeros(first.positions.shape)
        #: Takes a displacement in the first box to the latest one.
        self.stretch: Reals = np.eye(first.dimensions)
        self.is_sheared = False

    def follow(self, frame: Frame) -> Reals:
        first, box = self._first, frame.box
        if first is None and box is None:
            return frame.positions.astype(np.float64)
        if first is None or box is None:
            raise InputError(f"The box comes or goes at step {frame.step}.")
        # Walls that move, or that only follow the outermost particle, do not carry particles along.
        periodic = np.array(box.periodic)
        matrix = np.where(periodic[:, None], box.matrix, first.matrix)
        centre = np.where(periodic, box.origin, first.origin) + matrix.sum(axis=0) / 2
        self.stretch = np.linalg.solve(first.matrix, matrix)
        self.is_sheared |= bool(abs(self.stretch[1, 0]) > 1e-6)
        if np.array_equal(matrix, first.matrix) and frame.images is not None:
            return frame.unwrapped() - centre
        fractions = (frame.unwrapped() - centre) @ np.linalg.inv(matrix)
        if frame.images is None:
            fractions = self._nearest_to_previous(fractions, periodic)
        return fractions @ first.matrix

    def _nearest_to_previous(self, fractions: Reals, periodic: Reals) -> Reals:
        previous, self._previous = self._previous, fractions
        if previous is not None and np.ptp(fractions * periodic, axis=0).max() <= _UNWRAPPED_SPREAD:
            moves = (fractions - previous) * periodic
            self._crossings -= np.rint(moves)
            self._note(
                "The file has no images, so particles are taken to move under half a box between frames."
            )
            if np.abs(moves - np.rint(moves))[:, int(self.is_sheared) :].max() > 0.45:
                self._note("Some move nearly half a box between frames, so long lags are probably too small.")
        return fractions + self._crossings
