"""Silhouettes, from all pairs of points but with only a tile of their distances in memory."""

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.engine.clusters import Clusters
from fcmseg.engine.kernel import DISTANCES, SOFT
from fcmseg.engine.points import Block, Points, RowPoints, as_matrix, as_points
from fcmseg.errors import InputError
from fcmseg.image import Array
from fcmseg.parallel import blocks, limits, map_blocks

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
    weights
        Shape (n,). A weight of 3 counts as three copies of the row.
    threads
        By default, one for each core.

    Examples
    --------
    >>> silhouettes([0, 1, 10, 11], [0, 0, 1, 1]).round(3).tolist()
    [0.905, 0.895, 0.895, 0.905]
    """
    matrix, labels = as_matrix(X), np.asarray(labels)
    points = as_points(matrix, weights)
    assert isinstance(points, RowPoints)
    if labels.shape != (points.count,):
        raise InputError(f"labels must have shape ({points.count},), not {labels.shape}")
    frame, weight = points.survey.frame, points.weights
    own = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(own, weight)
    members = np.split(np.argsort(own, kind="stable"), np.bincount(own).cumsum()[:-1])
    groups = [
        Block.of(0, matrix[rows], None if weight is None else weight[rows], points.dtype)
        for rows in members
    ]
    pieces = [(j, piece) for j, group in enumerate(groups) for piece in group.pieces(_ROWS)]

    def widths(rows: slice) -> Array:
        tile = Clusters(m=1, centers=np.array(matrix[rows], np.float64, order="C"))
        squared = tile.mapper(frame, DISTANCES)
        summed = np.zeros((tile.c, len(sizes)))
        for j, piece in pieces:
            distances = squared(piece)
            summed[:, j] += np.einsum("ji->j", piece.weighted(np.sqrt(distances, out=distances)))
        itself = 1.0 if weight is None else np.minimum(weight[rows], 1)
        return widths_from_sums(summed, own[rows], sizes, itself)

    with limits(threads):
        return np.concatenate(map_blocks(widths, blocks(points.count, _ROWS)))


def widths_from_sums(summed: Array, own: Array, sizes: Array, itself: Array | float = 1.0) -> Array:
    """Silhouettes from each point's summed distance to the members of each cluster."""
    rows = np.arange(len(own))
    with np.errstate(divide="ignore", invalid="ignore"):
        inner = summed[rows, own] / (sizes[own] - itself)
        means = np.where(sizes > 0, summed / sizes, np.inf)
        means[rows, own] = np.inf
        outer = means.min(axis=1)
        return np.nan_to_num((outer - inner) / np.maximum(inner, outer), nan=0.0)


def mean_silhouettes(
    points: Points, model: Clusters, threads: int | None = None
) -> tuple[float | None, float | None]:
    """The mean silhouette of the model's labels, and its fuzzy form (Campello and Hruschka)."""
    if model.c == 1:
        return None, None
    soft = model.mapper(points.survey.frame, SOFT)

    def describe(piece: Block) -> tuple[Array, ...]:
        u = soft(piece)
        second, first = np.partition(u, -2, axis=0)[-2:]
        return piece.X, piece.weighted(np.ones(len(first))), u.argmax(axis=0), first - second

    with limits(threads):
        parts = points.reduce(lambda block: [describe(piece) for piece in block.pieces(model.c)])
        X, weights, labels, margins = map(np.concatenate, zip(*parts, strict=True))
        if np.ptp(labels[weights > 0]) == 0:
            return None, None
        widths = silhouettes(X, labels, weights=None if (weights == 1).all() else weights)
    clarity = weights * margins
    fuzzy = float(np.average(widths, weights=clarity)) if clarity.any() else None
    return float(np.average(widths, weights=weights)), fuzzy
