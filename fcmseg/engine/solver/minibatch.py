"""Mini-batch steps with Nesterov momentum, for fits whose full passes are expensive.

Many overlapping clusters drift for hundreds of passes. A batch gives the direction nearly as well
as all the points, and its noise takes the centers out of shallow minima.

References
----------
Sculley (2010), "Web-scale k-means clustering", International Conference on World Wide Web,
1177-1178.
"""

import numpy as np

from fcmseg.base.image import Array
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.kernels.plan import MASS, OBJECTIVE, SHIFT
from fcmseg.engine.points import Points, RowPoints
from fcmseg.engine.solver.updates import objective_on, sufficient_statistics

_ROWS_PER_CLUSTER = 80  # In a batch.
STEPS, QUICK_STEPS = 64, 16
_DECAY_SHARE = 0.7  # Over this last share of the steps, the learning rate falls to 0.
_MOMENTUM = 0.9
_MIN_DECREASE = 1e-4  # Of the objective. Where a full pass gains less, no batches are needed.
_TINY = np.finfo(np.float64).tiny


def minibatch_descent(
    points: RowPoints, sample: Points, start: Clusters, seed: int, steps: int
) -> Clusters:
    """Move the centers of fuzzy c-means or k-means toward a minimum.

    Parameters
    ----------
    points
        What the batches are drawn from.
    sample, start
        A sample of the points, and the clusters that were fitted to it.
    seed
        Seeds the batches.
    steps
        How many batches to take. For `QUICK_STEPS`, no pass is spent on seeing if they are needed.

    Returns
    -------
    Clusters
        The start for the passes over all the points.
    """
    batches = _batches(points, points.count // (_ROWS_PER_CLUSTER * start.c), seed)
    if len(batches) < 4:
        return start
    for _ in range(0 if steps <= QUICK_STEPS else 2):
        sums = sufficient_statistics(points, start)
        moves = _moves(sums, sums[:, MASS])
        start = Clusters(m=start.m, centers=start.centers + moves)
        if (moves * sums[:, SHIFT:]).sum() < _MIN_DECREASE * sums[0, OBJECTIVE]:
            return start

    mean_masses = sufficient_statistics(sample, start)[:, MASS] / len(batches)
    current, velocity = start, np.zeros_like(start.centers)
    for step in range(steps):
        sums = sufficient_statistics(batches[step % len(batches)], current)
        mean_masses += (sums[:, MASS] - mean_masses) / len(batches)
        # A batch that lacks a small cluster's points must not carry its center off.
        moves = _moves(sums, np.maximum(sums[:, MASS], mean_masses))
        moves *= min((1 - step / steps) / _DECAY_SHARE, 1)
        velocity = _MOMENTUM * velocity + moves
        current = Clusters(m=start.m, centers=current.centers + moves + _MOMENTUM * velocity)
    return min(start, current, key=lambda clusters: objective_on(batches[-1], clusters))


def _moves(sums: Array, masses: Array) -> Array:
    return sums[:, SHIFT:] / np.maximum(masses, _TINY)[:, None]


def _batches(points: RowPoints, count: int, seed: int) -> list[RowPoints]:
    """A random partition of the rows, each part read only when it is needed."""
    shuffled = np.random.default_rng(seed).permutation(points.count)
    return [points.subset(np.sort(rows)) for rows in np.array_split(shuffled, max(count, 1))]
