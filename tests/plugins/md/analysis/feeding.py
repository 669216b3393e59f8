import itertools

import numpy as np

from femtolab.plugins.md.analysis import Source
from femtolab.plugins.md.frame import Box, Frame


def result_of(settings, frames, device, schedule=True):
    accumulator = settings.start(device, Source(np.array([f.step for f in frames]) if schedule else None))
    for frame in frames:
        accumulator.add(frame)
    return accumulator.result()


def gas(matrix, count, seed=0, kinds=2, step=0, **fields):
    """Particles at random, in any periodic image."""
    random, box = np.random.default_rng(seed), Box.centred(matrix)
    positions = random.uniform(-1.5, 1.5, (count, len(box.matrix))) @ box.matrix
    types = random.permutation(np.arange(count) % (kinds + 1) % kinds).astype(np.int32)
    return Frame(positions, box, types, tuple("ABCDEFGHIJKL"[:kinds]), step, **fields)


def separations(frame):
    """(N, N, D): the shortest vector from each particle to each other one, by trying every image."""
    box = frame.box
    positions = frame.positions if box is None else box.wrap(frame.positions)[0]
    direct = positions[None] - positions[:, None]
    if box is None:
        return direct
    best = direct.copy()
    for shift in itertools.product(*[(-1, 0, 1) if periodic else (0,) for periodic in box.periodic]):
        other = direct + np.array(shift) @ box.matrix
        nearer = np.square(other).sum(axis=-1) < np.square(best).sum(axis=-1)
        best[nearer] = other[nearer]
    return best
