"""A tile of points, with a row for each feature, and its squared distances to the centers."""

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_routine
from fcmseg.engine.kernels.products import GROUP, prefetch_values
from fcmseg.engine.kernels.rules import NEAREST, padded_count
from fcmseg.engine.kernels.simd import (
    element,
    lanes,
    load,
    load_four_columns,
    minimum,
    pair_lanes,
    pair_load,
    pair_zeros,
    square,
    store,
    wide_lanes,
    wide_load,
    wide_zeros,
)

_SHORT_ROW = 4  # Features. Up to so many, the processor's own prefetching keeps up.


@lean_routine
def load_tile(
    X: Array, start: int, count: int, d: int, origin: Array, scale: float, x: Array
) -> None:
    """Transpose rows of X into x, moved and scaled so that their squares cannot overflow.

    `origin` has one row.
    """
    safe = len(X) - start - 3  # Vectors read 3 values on.
    whole = (count if count < safe else safe if safe > 0 else 0) // lanes(x) * lanes(x)
    for i in range(0, whole, lanes(x)):
        if X.shape[1] == 1:
            store(x, 0, i, (load(X, start + i, 0) - element(origin, 0, 0)) * scale)
            continue
        for k in range(0, d, 4):
            x0, x1, x2, x3 = load_four_columns(X, start + i, k)
            store(x, k, i, (x0 - element(origin, 0, k)) * scale)
            store(x, k + 1, i, (x1 - element(origin, 0, k + 1)) * scale)
            store(x, k + 2, i, (x2 - element(origin, 0, k + 2)) * scale)
            store(x, k + 3, i, (x3 - element(origin, 0, k + 3)) * scale)
    for k in range(d):
        for i in range(whole, count):
            x[k, i] = (element(X, start + i, k) - element(origin, 0, k)) * scale


@lean_routine
def euclidean(
    x: Array, centers: Array, count: int, squared: Array, per_point: Array, X: Array, ahead: int
) -> None:
    """Differences, not expanded products: they stay exact near a center, and cost little more.

    Meanwhile the next tile, which begins at row `ahead` of X, is fetched from memory.
    """
    c, d = len(centers), X.shape[1]
    grouped = c - c % GROUP
    for i in range(0, padded_count(count, x) if grouped else 0, pair_lanes(x)):
        if d > _SHORT_ROW:
            prefetch_values(X, ahead + i, 0, pair_lanes(x) * d)
        least = pair_zeros(x) + np.inf
        for j in range(0, grouped, GROUP):
            s0 = s1 = s2 = s3 = s4 = s5 = pair_zeros(x)
            for k in range(d):
                pair = pair_load(x, k, i)
                s0 += square(pair - element(centers, j, k))
                s1 += square(pair - element(centers, j + 1, k))
                s2 += square(pair - element(centers, j + 2, k))
                s3 += square(pair - element(centers, j + 3, k))
                s4 += square(pair - element(centers, j + 4, k))
                s5 += square(pair - element(centers, j + 5, k))
            store(squared, j, i, s0)
            store(squared, j + 1, i, s1)
            store(squared, j + 2, i, s2)
            store(squared, j + 3, i, s3)
            store(squared, j + 4, i, s4)
            store(squared, j + 5, i, s5)
            least = minimum(least, minimum(minimum(s0, s1), s2))
            least = minimum(least, minimum(minimum(s3, s4), s5))
        store(per_point, NEAREST, i, least)

    for i in range(0, count if grouped < c else 0, wide_lanes(x)):
        if d > _SHORT_ROW and not grouped:
            prefetch_values(X, ahead + i, 0, wide_lanes(x) * d)
        nearest = wide_load(per_point, NEAREST, i) if grouped else wide_zeros(x) + np.inf
        for j in range(grouped, c, 2):  # The rest go two at a time, against twice as many points.
            other = j + (j + 1 < c)
            first = second = wide_zeros(x)
            for k in range(d):
                feature = wide_load(x, k, i)
                first += square(feature - element(centers, j, k))
                second += square(feature - element(centers, other, k))
            store(squared, j, i, first)
            store(squared, other, i, second)
            nearest = minimum(nearest, minimum(first, second))
        store(per_point, NEAREST, i, nearest)


@lean_routine
def mahalanobis(x: Array, centers: Array, whitening: Array, count: int, squared: Array) -> None:
    c, d, _ = whitening.shape
    for i in range(0, count, wide_lanes(x)):
        for j in range(c):
            distance = wide_zeros(x)
            for k in range(d):
                along = wide_zeros(x)
                for other in range(k + 1):
                    along += (wide_load(x, other, i) - centers[j, other]) * whitening[j, k, other]
                distance += along * along
            store(squared, j, i, distance)
