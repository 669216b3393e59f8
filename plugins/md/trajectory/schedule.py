"""Recognising how a trajectory's frames are spaced."""

from dataclasses import dataclass

import numpy as np

from femtolab.plugins.md.frame import Integers

_GAPS_EXAMINED = 4096


@dataclass(frozen=True)
class Rhythm:
    """The pattern of steps repeats every `period` steps. Evenly spaced frames are each a block."""

    period: int
    start: int  #: a step at which a block begins

    def begins_block(self, step: int) -> bool:
        return (step - self.start) % self.period == 0


def rhythm_of(steps: Integers) -> Rhythm | None:
    """None if no pattern repeats, as in a single logarithmic block. A few odd gaps are tolerated."""
    steps = np.unique(np.asarray(steps[: _GAPS_EXAMINED + 1], np.int64))
    gaps = np.diff(steps)
    if len(gaps) == 1:
        return Rhythm(int(gaps[0]), int(steps[0]))
    for length in range(1, len(gaps)):
        repeats = gaps[length:] == gaps[:-length]
        # An end cut mid-block leaves one odd gap, and a lost frame two.
        is_regular = repeats.mean() >= 0.98 or (len(repeats) > 2 * length and repeats[:-1].all())
        if is_regular and (len(repeats) >= min(length, 3)):
            sums = steps[length:] - steps[:-length]
            period = int(np.median(sums))
            first = int(np.argmax(sums == period))
            cycle = gaps[first : first + length]
            # Logarithmic gaps grow through a block, so it begins where they fall the most.
            is_growing = np.sum(cycle < np.roll(cycle, 1)) <= 2 and cycle.max() > 2 * np.median(cycle)
            offset = int(np.argmax(np.roll(cycle, 1) / cycle)) if is_growing or len(set(cycle)) > 2 else 0
            return Rhythm(period, int(steps[first + offset]))
    return None
