"""Strategies that follow one configuration at a time."""

import math

import numpy as np

from femtolab.plugins.tuner.strategies.history import History, Proposals


def brute_force(history: History) -> Proposals:
    for row in range(len(history.space)):
        if not history.tried[row]:
            yield row


def random_search(history: History) -> Proposals:
    while True:
        yield history.untried()


def hill_climbing(history: History) -> Proposals:
    """Move to the first better neighbour, until there is none."""
    here = history.untried()
    (cost,) = yield from history.measure([here])
    while True:
        for neighbour in history.random.permutation(history.space.neighbours(here)):
            (other,) = yield from history.measure([neighbour])
            if other < cost:
                here, cost = neighbour, other
                break
        else:
            return


def simulated_annealing(history: History) -> Proposals:
    """Accept a neighbour that is worse by a fraction f with probability exp(-f / temperature)."""
    here = history.untried()
    (cost,) = yield from history.measure([here])
    for temperature in np.geomspace(0.3, 0.005, 120):
        neighbours = history.space.neighbours(here)
        fresh = neighbours[~history.tried[neighbours]]
        if not len(fresh):
            return
        neighbour = history.random.choice(fresh)
        (other,) = yield from history.measure([neighbour])
        tolerated = abs(cost) * temperature * history.random.exponential()
        if math.isinf(cost) or other <= cost + tolerated:
            here, cost = neighbour, other
