"""A Gaussian process over configurations, for choosing the next trial."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, special

from femtolab.plugins.tuner.space.space import Integers, Space
from femtolab.plugins.tuner.space.values import Value

Floats = NDArray[np.floating]

_NOISE = 0.02
_TOTAL_WEIGHT = 2.5
_FIT_STEPS = 15


def warp(costs: Sequence[float]) -> Floats:
    """Standardised logarithms of rank: free of units, deaf to outliers, and finest among the best."""
    ordered = np.sort(costs)
    ranks = (np.searchsorted(ordered, costs, "left") + np.searchsorted(ordered, costs, "right") - 1) / 2
    targets = np.log(ranks + len(costs) / 10)
    return (targets - targets.mean()) / (targets.std() or 1)


class Covariance:
    """exp(-Σ weight × distance), with one weight for each parameter.

    Two values are far apart if they differ at all, more so the more values lie between them, and more
    again if only one is a power of two, which hardware tends to care about.
    """

    def __init__(self, space: Space) -> None:
        self._values = [space.parameters[name] for name in space.varying]
        self._flags = [np.array([len(v) > 4 and _is_power_of_two(x) for x in v]) for v in self._values]
        self._prior = np.log(_TOTAL_WEIGHT / len(self._values))
        self.log_weights = np.full(len(self._values), self._prior)

    def distances(self, axis: int, left: Integers, right: Integers) -> Floats:
        gaps, flags = np.abs(left[:, None] - right), self._flags[axis]
        ordered = not isinstance(self._values[axis][-1], str)
        spacing = gaps / (len(flags) - 1) if ordered else 0.5 * (gaps > 0)
        return 0.5 * spacing + 0.35 * (gaps > 0) + 0.35 * (flags[left][:, None] != flags[right])

    def fit(self, codes: Integers, targets: Floats) -> None:
        """Climb the marginal likelihood, under a log-normal prior on the weights."""
        distances = np.stack([self.distances(axis, c, c) for axis, c in enumerate(codes.T)])
        noise = _NOISE * np.eye(len(codes))
        for _ in range(_FIT_STEPS):
            weights = np.exp(self.log_weights)
            covariance = np.exp(-np.tensordot(weights, distances, 1))
            inverse = linalg.inv(covariance + noise, check_finite=False)
            alpha = inverse @ targets
            slopes = np.tensordot(distances, (inverse - np.outer(alpha, alpha)) * covariance, 2)
            gradient = 0.5 * weights * slopes - (self.log_weights - self._prior)
            self.log_weights += np.clip(0.1 * gradient, -0.25, 0.25)


class Posterior:
    """Predictions for a fixed set of candidates. Observing one costs a single pass over them."""

    def __init__(self, covariance: Covariance, candidates: Integers, observed: Integers, room: int) -> None:
        self._covariance, self._candidates = covariance, candidates
        columns = [np.unique(column, return_inverse=True) for column in candidates.T]
        self._present = [values for values, _ in columns]
        starts = np.cumsum([0, *map(len, self._present)])
        indices = np.column_stack([inverse for _, inverse in columns]) + starts[:-1]
        pointers = np.arange(0, indices.size + 1, indices.shape[1])
        self._one_hot = sparse.csr_array((np.ones(indices.size, np.float32), indices.ravel(), pointers))

        self.count = len(observed)
        weights = np.exp(covariance.log_weights)
        gram = np.exp(-sum(weights[a] * covariance.distances(a, c, c) for a, c in enumerate(observed.T)))
        self._factor = np.zeros((self.count + room, self.count + room))
        factor = self._factor[: self.count, : self.count] = linalg.cholesky(
            gram + _NOISE * np.eye(self.count), lower=True
        )
        self._whitened = np.empty((self.count + room, len(candidates)), np.float32)
        known = self._whitened[: self.count]
        np.matmul(linalg.inv(factor).astype(np.float32), self._against(observed).T, out=known)
        self._variance = 1 - np.einsum("ij,ij->j", known, known)

    def _against(self, codes: Integers) -> Floats:
        """The covariance of each candidate with each of `codes`."""
        weights, distances = np.exp(self._covariance.log_weights), self._covariance.distances
        table = np.vstack(
            [weights[a] * distances(a, seen, codes[:, a]) for a, seen in enumerate(self._present)]
        )
        return np.exp(self._one_hot @ -table.astype(np.float32))

    def observe(self, candidate: int) -> None:
        """Add a candidate to the observed points. Its target is not needed until `improvement`."""
        known = self._whitened[: self.count]
        link = known[:, candidate]
        pivot = np.sqrt(max(float(self._variance[candidate]), 0) + _NOISE)
        self._factor[self.count, : self.count + 1] = [*link, pivot]
        new = (self._against(self._candidates[[candidate]])[:, 0] - link @ known) / pivot
        self._whitened[self.count] = new
        self._variance -= new**2
        self.count += 1

    def improvement(self, targets: Floats) -> Floats:
        """Each candidate's expected improvement. A NaN target is pending, and taken as predicted."""
        whitened = np.zeros(self.count)
        for i in np.flatnonzero(~np.isnan(targets)):
            whitened[i] = (targets[i] - self._factor[i, :i] @ whitened[:i]) / self._factor[i, i]
        gain = np.nanmin(targets) - whitened.astype(np.float32) @ self._whitened[: self.count]
        deviation = np.sqrt(np.maximum(self._variance, 1e-9))
        z = gain / deviation
        return gain * special.ndtr(z) + deviation * np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)


def _is_power_of_two(value: Value) -> bool:
    return isinstance(value, int) and value > 0 and value & (value - 1) == 0
