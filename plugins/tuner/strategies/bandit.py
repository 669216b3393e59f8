"""A bandit that shares the trials among other strategies, as OpenTuner does."""

import math
from collections import deque
from collections.abc import Sequence

from femtolab.plugins.tuner.strategies.history import History, Proposals

_WINDOW = 100
_EXPLORATION = 0.05


def bandit(history: History, arms: Sequence[Proposals]) -> Proposals:
    """An arm's credit is how often it has set a new best, its latest trials counting most."""
    recent: deque[tuple[int, int, float]] = deque(maxlen=_WINDOW)  # arm, row, the cost to beat

    def score(arm: int) -> float:
        wins = [history.costs.get(row, math.inf) < to_beat for used, row, to_beat in recent if used == arm]
        if not wins:
            return math.inf
        credit = sum(age * won for age, won in enumerate(wins, start=1)) / (len(wins) * (len(wins) + 1) / 2)
        return credit + _EXPLORATION * math.sqrt(2 * math.log(len(recent)) / len(wins))

    try:
        while True:
            for arm in sorted(history.random.permutation(len(arms)).tolist(), key=score, reverse=True):
                if (row := next(arms[arm])) is not None:
                    recent.append(
                        (arm, row, math.inf if history.best is None else history.costs[history.best])
                    )
                    break
            yield row
    finally:
        for proposals in arms:
            proposals.close()
