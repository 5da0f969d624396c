"""Steps on small batches, with momentum, for fits whose full passes are dear.

Many overlapping clusters drift for hundreds of passes. A batch shows the way nearly as well as all
the points, and its noise shakes the centers out of shallow minima.
"""

from dataclasses import replace

import numpy as np

from fcmseg.base.image import Array
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.kernel import MASS, OBJECTIVE, SHIFT
from fcmseg.engine.points import RowPoints
from fcmseg.engine.updates import objective_on, sum_up

_ROWS_A_CLUSTER = 80  # In a batch.
_STEPS, _CALM_STEPS = 64, 44
_MOMENTUM = 0.9
_DRIFTS = 1e-4  # The share of the objective that a second pass still gains.
_TINY = np.finfo(np.float64).tiny


def roam(points: RowPoints, start: Clusters, seed: int) -> Clusters:
    """Round clusters that are nearer to a minimum than `start`."""
    batches = _batches(points, points.count // (_ROWS_A_CLUSTER * start.c), seed)
    if len(batches) < 4:
        return start
    sums = sum_up(points, start)
    start = Clusters(m=start.m, centers=start.centers + _steps(sums, sums[:, MASS]))
    sums = sum_up(points, start)
    steps = _steps(sums, sums[:, MASS])
    plain = replace(start, centers=start.centers + steps)
    if (steps * sums[:, SHIFT:]).sum() < _DRIFTS * sums[0, OBJECTIVE]:
        return plain

    usual_masses = sums[:, MASS] / len(batches)
    centers, velocity = plain.centers, np.zeros_like(steps)
    for step in range(_STEPS):
        own = sum_up(batches[step % len(batches)], replace(start, centers=centers))
        usual_masses += (own[:, MASS] - usual_masses) / len(batches)
        # A batch that lacks a small cluster's points must not carry its center off.
        steps = _steps(own, np.maximum(own[:, MASS], usual_masses))
        rate = min((_STEPS - step) / _CALM_STEPS, 1)  # Toward the end the noise must die down.
        velocity = _MOMENTUM * velocity + rate * steps
        centers = centers + rate * steps + _MOMENTUM * velocity
    found = replace(start, centers=centers)
    return min(plain, found, key=lambda clusters: objective_on(batches[0], clusters))


def _steps(sums: Array, masses: Array) -> Array:
    return sums[:, SHIFT:] / np.maximum(masses, _TINY)[:, None]


def _batches(points: RowPoints, count: int, seed: int) -> list[RowPoints]:
    """The rows dealt out at random, and read only when they are needed."""
    shuffled = np.random.default_rng(seed).permutation(points.count)
    return [points.subset(np.sort(rows)) for rows in np.array_split(shuffled, max(count, 1))]
