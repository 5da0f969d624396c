"""Greedy k-means++ seeding, for weighted points.

References
----------
Arthur and Vassilvitskii (2007), "k-means++: The advantages of careful seeding", ACM-SIAM Symposium
on Discrete Algorithms, 1027-1035.
"""

import math
import operator
from functools import partial

import numpy as np

from fcmseg.base.errors import TooFewPointsError
from fcmseg.base.image import Array
from fcmseg.base.jit import lean_kernel
from fcmseg.engine.kernels.simd import (
    REGISTER_BYTES,
    WIDE,
    element,
    square,
    store,
    wide_lanes,
    wide_load,
    wide_zeros,
)
from fcmseg.engine.points import Block, Points, RowPoints

_START_VALUES = 1 << 17  # Seeding reads its points many times over, so they must stay in cache.


def kmeans_plusplus(sample: RowPoints, c: int, count: int, seed: int) -> list[Array]:
    """Draw several starts.

    Parameters
    ----------
    sample, c
        The points, and the number of clusters.
    count, seed
        How many starts, and what seeds them.

    Returns
    -------
    list of ndarray
        For each start, the means of the points nearest to each seed, shape (c, d). Empty if the
        sample has fewer than c distinct points.
    """
    affordable = max(32 * c, _START_VALUES // sample.dimension)
    if sample.count > 2 * affordable:
        sample = sample.sample(affordable, seed)
    if sample.count < c:
        return []
    survey = sample.survey
    _, X, weights = sample.block(slice(0, sample.count))
    scaled = (X - survey.frame.origin) * survey.frame.scale
    # In an order of their own, shuffled or repeated rows give the same starts.
    order = np.einsum("ik,k->i", scaled, np.sqrt(np.arange(sample.dimension) + np.pi)).argsort()
    n, vector = len(X), WIDE * REGISTER_BYTES // X.itemsize
    columns = np.zeros((sample.dimension, n + vector), X.dtype)  # Vectors read past the end.
    columns[:, :n] = scaled.take(order, axis=0).T
    weights = weights[order] * survey.frame.weight_scale if len(weights) else np.ones(len(X))
    trials = 2 + int(math.log(c))
    scratch = (
        np.empty(n),
        np.empty((trials + 1, sample.dimension), X.dtype),
        np.empty((trials + 1, columns.shape[1]), X.dtype),
    )
    starts = []
    for draws in np.random.default_rng(seed).random((count, c, trials)):
        nearest, labels = np.full(n, np.inf, X.dtype), np.empty(n, np.intp)
        if not _seed_centers(columns, weights, draws, nearest, labels, *scratch):
            return []
        moments = [np.bincount(labels, column * weights, c) for column in columns[:, :n]]
        centers = np.transpose(moments / np.bincount(labels, weights, c)).copy()
        starts.append(centers / survey.frame.scale + survey.frame.origin)
    return starts


def require_distinct(points: Points, c: int) -> None:
    """Raise unless there are at least c distinct points."""
    if isinstance(points, RowPoints):
        head = points.block(slice(0, min(4 * c, points.count)))
        if len(_first_distinct(c, head)) >= c:
            return
    distinct = len(points.reduce(partial(_first_distinct, c), operator.or_))
    if distinct < c:
        message = f"`c={c}` is more than the {distinct} distinct points in X: lower `c`"
        raise TooFewPointsError(message, distinct)


def _first_distinct(c: int, block: Block) -> set[tuple[float, ...]]:
    left = block.X[block.weights > 0] if len(block.weights) else block.X
    distinct: set[tuple[float, ...]] = set()
    while len(left) and len(distinct) < c:
        fresh = set(map(tuple, left[:c].tolist())) - distinct
        distinct |= fresh
        for row in fresh if len(distinct) < c else ():
            left = left[(left != row).any(axis=1)]
    return distinct


@lean_kernel
def _seed_centers(
    columns: Array,
    weights: Array,
    draws: Array,
    nearest: Array,
    labels: Array,
    cumulative: Array,
    candidates: Array,
    squared: Array,
) -> bool:
    """Pick the best of a few candidates from D² sampling, c times over, and fill in `labels`.

    The farthest point is always a candidate: in many dimensions, sampling alone misses clusters.
    Returns False if the points run out. `nearest` comes in infinite; the last three are scratch.
    """
    d, n = len(columns), len(weights)
    c, trials = draws.shape
    for j in range(c):
        summed, farthest, largest = 0.0, 0, 0.0
        for i in range(n):
            summed += weights[i] * (nearest[i] if j else 1.0)
            cumulative[i] = summed
            if nearest[i] > largest and weights[i] > 0:
                farthest, largest = i, nearest[i]
        if summed == 0:
            return False
        attempts = trials + 1 if j else 1
        for attempt in range(attempts):
            pick, high = (0, n - 1) if attempt < trials else (farthest, farthest)
            while pick < high:
                middle = (pick + high) // 2
                if cumulative[middle] > element(draws, j, attempt) * summed:
                    high = middle
                else:
                    pick = middle + 1
            for k in range(d):
                candidates[attempt, k] = element(columns, k, pick)
        for i in range(0, n, wide_lanes(columns)):  # These points stay in cache for all candidates.
            for attempt in range(attempts):
                distance = wide_zeros(columns)
                for k in range(d):
                    distance += square(wide_load(columns, k, i) - element(candidates, attempt, k))
                store(squared, attempt, i, distance)
        lowest, best = np.inf, 0
        for attempt in range(attempts):
            cost = 0.0
            for i in range(n):
                own = element(squared, attempt, i)
                cost += weights[i] * (own if own < nearest[i] else nearest[i])
            if cost < lowest:
                lowest, best = cost, attempt
        for i in range(n):
            own = element(squared, best, i)
            labels[i] = j if own < nearest[i] else labels[i]
            nearest[i] = own if own < nearest[i] else nearest[i]
    return True
