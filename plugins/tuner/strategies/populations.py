"""Strategies that move a population."""

import numpy as np

from femtolab.plugins.tuner.strategies.history import History, Proposals

_SIZE = 12


def genetic(history: History) -> Proposals:
    """Tournaments, uniform crossover and mutation of about one parameter; the best survive."""
    random, space = history.random, history.space
    population = history.sample(_SIZE).tolist()
    yield from history.measure(population)
    while True:
        population = sorted(dict.fromkeys(population), key=history.costs.__getitem__)[:_SIZE]
        winners = random.integers(len(population), size=(2, _SIZE, 2)).min(axis=-1)
        mothers, fathers = space.codes(np.array(population)[winners])
        children = np.where(random.random(mothers.shape) < 0.5, mothers, fathers)
        mutated = random.random(children.shape) < 1 / len(space.shape)
        children = np.where(mutated, random.integers(space.shape, size=children.shape), children)
        offspring = [history.snap(child) for child in children]
        yield from history.measure(offspring)
        population += offspring


def particle_swarm(history: History) -> Proposals:
    """With Clerc and Kennedy's constriction coefficients."""
    random, top = history.random, history.space.shape - 1
    places = history.space.codes(history.sample(_SIZE)).astype(float)
    velocities = random.uniform(-0.25, 0.25, places.shape) * top
    own_best, own_cost = places.copy(), np.full(len(places), np.inf)
    while True:
        costs = np.array((yield from history.measure(map(history.snap, places))))
        better = costs < own_cost
        own_best[better], own_cost[better] = places[better], costs[better]
        pulls = random.random((2, *places.shape)) * [own_best - places, own_best[own_cost.argmin()] - places]
        velocities = 0.73 * velocities + 1.5 * pulls.sum(axis=0)
        places = np.clip(places + velocities, -0.49, top + 0.49)


def firefly(history: History) -> Proposals:
    """Each firefly moves towards every brighter one, less so the farther it is, and wanders."""
    random, shape = history.random, history.space.shape
    places = (history.space.codes(history.sample(_SIZE)) + 0.5) / shape
    wander = 0.5
    while True:
        costs = np.array((yield from history.measure(history.snap(p * shape - 0.5) for p in places)))
        for bright in np.argsort(-costs):
            gaps = places[bright] - places
            attraction = 0.7 * np.exp(-4 * (gaps**2).mean(axis=1)) * (costs > costs[bright])
            places = places + attraction[:, None] * gaps
        places = np.clip(places + wander * random.uniform(-1, 1, places.shape), 0, 1)
        wander *= 0.93
