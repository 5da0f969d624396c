"""Lloyd's k-means step with Hamerly's bounds, for m=1 with many clusters.

A point is added to its own cluster alone. It keeps its label, unexamined, until the centers have
moved far enough to close the margin between its two nearest.

References
----------
Hamerly (2010), "Making k-means even faster", SIAM International Conference on Data Mining, 130-140.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import kernel
from fcmseg.base.parallel import memory_budget
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.kernels.plan import COST, MASS, OBJECTIVE, SHIFT, TWO_NEAREST
from fcmseg.engine.points import Block, Points, RowPoints

_MIN_WORK = 600  # Clusters times features. Below it, one fused pass is faster.
_MAX_STALE_SHARE = 0.8  # Beyond this share of a block, picking rows out costs more than it saves.
_BYTES_A_POINT = 16


@dataclass
class Bounds:
    """What one fit's last pass knew: its centers, and each block's labels and margins."""

    centers: Array | None = None
    blocks: dict[int, tuple[Array, Array]] = field(default_factory=dict)


def prefers_hamerly(clusters: Clusters) -> bool:
    c, d = clusters.centers.shape
    return clusters.m == 1 and clusters.traits.is_plain and c >= 8 and c * (d + 4) >= _MIN_WORK


def hamerly_pass(points: Points, clusters: Clusters, bounds: Bounds | None) -> Array:
    """The sufficient statistics of a pass, with its costs. `bounds` is updated for the next."""
    frame, centers = points.survey.frame, clusters.centers
    two_nearest = clusters.pointwise_pass(frame, TWO_NEAREST)
    rounding = 16 * points.epsilon * math.sqrt(points.dimension)
    if not isinstance(points, RowPoints) or points.count * _BYTES_A_POINT > memory_budget() // 8:
        bounds = None
    known, loss = None, np.empty(0)
    if bounds is not None:
        if bounds.centers is not None:
            loss = _margin_loss(bounds.centers, centers) * frame.scale + points.epsilon
        known, bounds.centers = bounds.blocks, centers

    def assign(block: Block) -> tuple[Array, Array]:
        nearest = two_nearest(block)
        first, second = np.sqrt(nearest[1:])
        return nearest[0].astype(np.intp), second - first - rounding * (1 + second)

    def sums(block: Block) -> Array:
        if known is None:
            labels, _ = assign(block)
        elif not len(loss):
            labels, _ = known[block.start] = assign(block)
        else:
            labels, margins = known[block.start]
            margins -= loss.take(labels)
            stale = np.flatnonzero(margins <= 0)
            if len(stale) > _MAX_STALE_SHARE * len(labels):
                labels[:], margins[:] = assign(block)
            elif len(stale):
                rows = Block.of(0, block.X.take(stale, axis=0), None, block.X.dtype)
                labels[stale], margins[stale] = assign(rows)
        return member_sums(block.X, block.weights, labels, centers)

    return points.reduce(sums)


def _margin_loss(before: Array, after: Array) -> Array:
    """For each cluster, the most by which a member's margin can have shrunk."""
    steps = after - before
    moves = np.sqrt(np.einsum("jk,jk->j", steps, steps))
    next_longest, longest = np.sort(moves)[-2:]
    return moves + np.where(moves == longest, next_longest, longest)


@kernel
def member_sums(X: Array, weights: Array, labels: Array, centers: Array) -> Array:
    """The sufficient statistics of hard clusters, from their members' labels."""
    c, d = centers.shape
    sums = np.zeros((c, SHIFT + d), np.float64)
    for i in range(len(X)):
        j, weight, cost = np.uintp(labels[i]), weights[i] if len(weights) else 1.0, 0.0
        for k in range(d):
            gap = X[i, k] - centers[j, k]
            sums[j, SHIFT + k] += weight * gap
            cost += gap * gap
        sums[j, MASS] += weight
        sums[j, COST] += weight * cost
    for cluster in range(c):
        sums[0, OBJECTIVE] += sums[cluster, COST]
    return sums
