"""Silhouettes, from all pairs of points but with only a tile of their distances in memory.

References
----------
Rousseeuw (1987), "Silhouettes: A graphical aid to the interpretation and validation of cluster
analysis", Journal of Computational and Applied Mathematics 20, 53-65.
Campello and Hruschka (2006), "A fuzzy extension of the silhouette width criterion for cluster
analysis", Fuzzy Sets and Systems 157(21), 2858-2875.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks, limits, map_blocks
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.kernels.plan import DISTANCES, SOFT
from fcmseg.engine.points import Block, Points, RowPoints, as_matrix, as_points

Index = float | None  # None where it is undefined.

_ROWS = 64  # Of a tile of distances.


def silhouettes(
    X: ArrayLike, labels: ArrayLike, *, weights: ArrayLike | None = None, threads: int | None = None
) -> Array:
    """Return each row's silhouette, from -1 to 1, by Euclidean distance.

    Time grows with the square of the number of rows, memory only in proportion to it. A point
    alone in its cluster gets 0, and so does every point where there is only one cluster.

    Parameters
    ----------
    X
        Shape (n, d).
    labels
        Shape (n,), such as `model.predict(X)`.
    weights, threads
        As for `cluster`.

    Returns
    -------
    ndarray
        Shape (n,).

    Examples
    --------
    >>> silhouettes([0, 1, 10, 11], [0, 0, 1, 1]).round(3).tolist()
    [0.905, 0.895, 0.895, 0.905]
    """
    matrix, labels = as_matrix(X), np.asarray(labels)
    points = as_points(matrix, weights)
    assert isinstance(points, RowPoints)
    if labels.shape != (points.count,):
        raise InputError(f"`labels` must have shape ({points.count},), not {labels.shape}")
    with limits(threads):
        return _widths(points, np.unique(labels, return_inverse=True)[1][None])[0]


def _widths(points: RowPoints, labelings: Array) -> Array:
    """The silhouettes under each row of `labelings`, from one pass over the distances."""
    # Sorted, the points that share all their labels form runs, whose distances are summed at once.
    frame, order = points.survey.frame, np.lexsort(labelings)
    _, X, weights = points.block(slice(0, points.count))
    weights = weights[order] if len(weights) else weights
    block, labelings = Block.of(0, X[order], weights, points.dtype), labelings[:, order]
    begins = np.count_nonzero(np.diff(labelings, prepend=-1), axis=0) > 0
    pieces = block.pieces(_ROWS)
    begins[[piece.start for piece in pieces]] = True
    runs = [np.flatnonzero(begins[piece.rows]) for piece in pieces]
    sizes = [np.bincount(own, weights if len(weights) else None) for own in labelings]
    run_labels = labelings[:, begins]
    own_weight = np.minimum(block.weighted(np.ones(points.count)), 1)

    def summed(squared: Array, piece: Block, starts: Array) -> Array:
        return np.add.reduceat(piece.weighted(np.sqrt(squared, out=squared)), starts, axis=1)

    def of_tile(rows: slice) -> list[Array]:
        tile = Clusters(m=1, centers=block.X[rows].astype(np.float64))
        squared = tile.pointwise_pass(frame, DISTANCES)
        by_run = np.hstack([summed(squared(p), p, s) for p, s in zip(pieces, runs, strict=True)])
        widths = []
        for own, run_label, size in zip(labelings[:, rows], run_labels, sizes, strict=True):
            cells = np.arange(tile.c)[:, None] * len(size) + run_label
            by_cluster = np.bincount(cells.ravel(), by_run.ravel()).reshape(tile.c, -1)
            widths.append(widths_from_sums(by_cluster, own, size, own_weight[rows]))
        return widths

    return np.hstack(map_blocks(of_tile, blocks(points.count, _ROWS)))[:, order.argsort()]


def widths_from_sums(
    summed: Array, own: Array, sizes: Array, own_weight: Array | float = 1.0
) -> Array:
    """Silhouettes from each point's summed distance to the members of each cluster."""
    rows = np.arange(len(own))
    with np.errstate(divide="ignore", invalid="ignore"):
        inner = summed[rows, own] / (sizes[own] - own_weight)
        means = np.where(sizes > 0, summed / sizes, np.inf)
        means[rows, own] = np.inf
        outer = means.min(axis=1)
        return np.nan_to_num((outer - inner) / np.maximum(inner, outer), nan=0.0)


def mean_silhouettes(points: Points, models: Sequence[Clusters]) -> list[tuple[Index, Index]]:
    """For each model, its labels' mean silhouette and the fuzzy silhouette."""
    passes = [model.pointwise_pass(points.survey.frame, SOFT) for model in models]

    def ranked(u: Array) -> tuple[Array, Array]:
        top = np.partition(u, -min(len(u), 2), axis=0)[-2:]
        return u.argmax(axis=0), top[-1] - top[0]

    def describe(piece: Block) -> tuple[Array, ...]:
        labels, margins = map(
            np.column_stack, zip(*(ranked(soft(piece)) for soft in passes), strict=True)
        )
        return piece.X, piece.weighted(np.ones(len(labels))), labels, margins

    most = max(model.c for model in models)
    parts = points.reduce(lambda block: [describe(piece) for piece in block.pieces(most)])
    X, weights, labels, margins = map(np.concatenate, zip(*parts, strict=True))
    means: list[tuple[Index, Index]] = [(None, None)] * len(models)
    if len(divided := np.flatnonzero(np.ptp(labels[weights > 0], axis=0))):
        rows = RowPoints.over(X, None if (weights == 1).all() else weights, clusters=1)
        for i, widths in zip(divided, _widths(rows, labels.T[divided]), strict=True):
            fuzzy_weights = weights * margins[:, i]
            fuzzy = (
                float(np.average(widths, weights=fuzzy_weights)) if fuzzy_weights.any() else None
            )
            means[i] = float(np.average(widths, weights=weights)), fuzzy
    return means
