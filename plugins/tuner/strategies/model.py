"""Model-based search: try the configuration with the highest expected improvement."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

from femtolab.plugins.tuner.space.space import Integers
from femtolab.plugins.tuner.strategies.history import History, Proposals

_RANDOM_START = 10
_REFIT_EVERY = 10
_MAX_CANDIDATES = 20_000
_MAX_OBSERVED = 300


def model_based(history: History, random_start: int = _RANDOM_START) -> Proposals:
    while history.started < random_start or len(history.costs) < 2:
        yield history.untried()
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)

    choices, libraries = _choices(history), ThreadpoolController()
    while True:
        # On busy cores, BLAS threads make these small products twenty times slower.
        with libraries.limit(limits=1, user_api="blas"):
            row = next(choices)
        yield row


def _choices(history: History) -> Iterator[int]:
    from femtolab.plugins.tuner.strategies.gaussian_process import Covariance, Posterior, warp

    space, covariance = history.space, Covariance(history.space)
    while True:
        observed = _worth_remembering(history)
        covariance.fit(space.codes(observed), warp([history.costs[row] for row in observed]))
        observed += sorted(history.pending)
        candidates = _candidates(history)
        posterior = Posterior(covariance, space.codes(candidates), space.codes(observed), _REFIT_EVERY)
        for _ in range(_REFIT_EVERY):
            if (tried := history.tried[candidates]).all():
                break
            targets = np.array([history.costs.get(row, np.nan) for row in observed])
            targets[~np.isnan(targets)] = warp(targets[~np.isnan(targets)].tolist())
            choice = int(np.argmax(np.where(tried, -np.inf, posterior.improvement(targets))))
            posterior.observe(choice)
            observed.append(int(candidates[choice]))
            yield observed[-1]


def outward(history: History) -> Proposals:
    """For few trials and a good start: step each parameter of the best so far, then let the model choose."""
    space = history.space
    origin = next(iter(history.costs or history.pending), None)
    tries = np.zeros(len(space.shape))
    while (centre := origin if history.best is None else history.best) is not None:
        steps = space.neighbours(centre, reach=1)
        steps = steps[~history.tried[steps]]
        if not len(steps):
            break
        axes = np.argmax(space.codes(steps) != space.codes(centre), axis=1)
        # Keep going the way that has paid; otherwise turn to the parameter that has had the fewest trials.
        heading = np.sign(space.codes(centre) - space.codes(centre if origin is None else origin))
        onward = (space.codes(steps) - space.codes(centre)) @ heading
        choice = np.argmin(tries[axes] - 1.5 * onward + 0.1 * history.random.random(len(steps)))
        tries[axes[choice]] += 1
        yield int(steps[choice])
    yield from model_based(history, random_start=0)


def _worth_remembering(history: History) -> list[int]:
    """The model's cost grows as the cube of its points, so past a limit it keeps the best and the newest."""
    rows = list(history.costs)
    if len(rows) <= _MAX_OBSERVED:
        return rows
    best = np.argsort(np.fromiter(history.costs.values(), float))[: _MAX_OBSERVED // 2]
    return list(dict.fromkeys([rows[i] for i in best] + rows[-_MAX_OBSERVED // 2 :]))


def _candidates(history: History) -> Integers:
    """Every untried row or, in a large space, a sample and the surroundings of the best."""
    space = history.space
    rows = [history.sample(_MAX_CANDIDATES), np.array([history.untried()])]
    if len(space) > _MAX_CANDIDATES:
        leaders = sorted(history.costs, key=history.costs.__getitem__)[:10]
        leaders += history.random.permutation(space.neighbours(leaders[0], reach=2))[:30].tolist()
        rows += [space.neighbours(leader) for leader in leaders]
    candidates = history.random.permutation(np.unique(np.concatenate(rows)))
    return candidates[~history.tried[candidates]]
