"""What the analyses of scalars share. They run on the host, in float64: a row is only a few numbers."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Generic

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.md.analysis.accumulator import A, Accumulator, Source
from femtolab.plugins.md.analysis.units import units_of_run
from femtolab.plugins.md.frame import Frame, Integers, Reals
from femtolab.plugins.md.units import REDUCED


class ScalarAccumulator(Accumulator, Generic[A]):
    """Passes on the rows that are in range, each step once. Series on other schedules come in other calls."""

    def __init__(self, settings: A, source: Source) -> None:
        self._settings = settings
        self._source = source
        self._particles = source.particles
        self._dimensions: int | None = None
        self._volume: float | None = None
        self._last_steps: dict[frozenset[str], int] = {}
        #: None for units in which Boltzmann's constant and the scale of pressure are not known.
        self._units = units_of_run(source.settings) or (None if source.units else REDUCED)

    def wants(self, step: int) -> bool:
        return self._dimensions is None

    def add(self, frame: Frame) -> None:
        if self._dimensions is None:
            self._particles, self._dimensions = len(frame), frame.dimensions
            self._volume = frame.box.volume if frame.box else None

    def add_scalars(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None:
        steps, names = np.asarray(steps), frozenset(values)
        wanted = self._settings._covers(steps)
        if names in self._last_steps:
            wanted &= steps > self._last_steps[names]
        if not wanted.any():
            return
        steps = steps[wanted]
        rows = {name: np.asarray(column, np.float64)[wanted] for name, column in values.items()}
        self._add_rows(steps, None if times is None else np.asarray(times)[wanted], rows)
        self._last_steps[names] = int(steps[-1])

    @abstractmethod
    def _add_rows(self, steps: Integers, times: Reals | None, values: Mapping[str, Reals]) -> None: ...


def check_finite_rows(name: str, steps: Integers, values: Reals) -> None:
    if (bad := steps[~np.isfinite(values)]).size:
        raise InputError(f"{name} is not finite at step {bad[0]}. Set first_step or last_step.")
