"""What a strategy knows: the space, the costs so far, and a seeded source of chance."""

import math
from collections.abc import Generator, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from femtolab.plugins.tuner.space.space import Integers, Space

#: A strategy yields each row that it wants tried, or None while it waits for trials in progress.
Proposals = Generator[int | None, None, Any]

_PATIENCE = 60
_SNAP_SAMPLE = 4000


class Stalled(Exception):
    """A strategy keeps asking for what it already knows."""


class History:
    """Lower costs are better, and a failure costs infinity."""

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self.random = np.random.default_rng(seed)
        self.costs: dict[int, float] = {}
        #: Whether each row has been started.
        self.tried = np.zeros(len(space), dtype=bool)
        self.pending: set[int] = set()
        self.best: int | None = None
        self._repeats = 0

    @property
    def started(self) -> int:
        return len(self.costs) + len(self.pending)

    def start(self, row: int) -> None:
        self.tried[row] = True
        self.pending.add(row)
        self._repeats = 0

    def record(self, row: int, cost: float) -> None:
        self.tried[row] = True
        self.pending.discard(row)
        self.costs[row] = cost
        if cost < (math.inf if self.best is None else self.costs[self.best]):
            self.best = row

    def measure(self, rows: Iterable[int]) -> Generator[int | None, None, list[float]]:
        """`costs = yield from history.measure(rows)`. Known rows are free."""
        rows = [int(row) for row in rows]
        self._repeats += len(rows)
        for row in rows:
            if not self.tried[row]:
                yield row
        while not self.pending.isdisjoint(rows):
            yield None
        if self._repeats > _PATIENCE:
            self._repeats = 0
            raise Stalled
        return [self.costs[row] for row in rows]

    def untried(self) -> int:
        """A random row that has not been started. There must be one."""
        for row in self.random.integers(len(self.space), size=16).tolist():
            if not self.tried[row]:
                return row
        return int(self.random.choice(np.flatnonzero(~self.tried)))

    def sample(self, count: int) -> Integers:
        return self.random.choice(len(self.space), min(count, len(self.space)), replace=False)

    def snap(self, point: ArrayLike) -> int:
        """A row near a point whose coordinates are codes, not necessarily whole or allowed."""
        codes = np.rint(np.clip(np.nan_to_num(point), 0, self.space.shape - 1)).astype(np.int64)
        steps = np.eye(len(codes), dtype=np.int64)
        near = self.space.rows(np.vstack([codes, codes + steps, codes - steps]))
        if near[0] >= 0:
            return int(near[0])
        rows = near[near >= 0]
        rows, places = (rows, self.space.codes(rows)) if len(rows) else self._snap_targets
        return int(rows[np.argmin((((places - codes) / self.space.shape) ** 2).sum(axis=1))])

    @cached_property
    def _snap_targets(self) -> tuple[Integers, Integers]:
        rows = self.sample(_SNAP_SAMPLE)
        return rows, self.space.codes(rows)
