"""The membership rules, on a tile: one row for each cluster, and a vector along its points.

A rule fills `unnormalized` and the NORMALIZER row so that their product is the membership u or, if
`raised`, u^m. It returns the tile's part of the objective. Below, d is a distance to a center.

References
----------
Bezdek (1981), Pattern Recognition with Fuzzy Objective Function Algorithms. Plenum Press.
Krishnapuram and Keller (1993), "A possibilistic approach to clustering", IEEE Transactions on
Fuzzy Systems 1(2), 98-110.
"""

import math
from typing import Any, cast

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_routine
from fcmseg.engine.kernels.simd import (
    as_bits,
    exp2,
    lanes,
    load,
    log2,
    maximum,
    minimum,
    pair_lanes,
    pair_load,
    pair_zeros,
    square,
    store,
    total,
    where,
    wide_lanes,
    wide_load,
    wide_zeros,
    zeros,
)

# Rows of a tile's per-point values. numba would compile a routine anew for each plain int.
WEIGHT, NORMALIZER, LABEL, NEAREST, SECOND, PER_POINT_ROWS = map(cast(Any, np.intp), range(6))
# Squared distances whose products float32 holds: the range of the nearest, and a cap on the others.
_PAIRED_LOW, _PAIRED_HIGH, _PAIRED_FARTHEST = 2.0**-60, 2.0**10, 2.0**63


@lean_routine
def padded_count(count: int, tile: Array) -> int:
    """The columns that a rule reads for `count` points. All of them need a nearest distance."""
    return (count + wide_lanes(tile) - 1) // wide_lanes(tile) * wide_lanes(tile)


@lean_routine
def find_nearest(squared: Array, count: int, per_point: Array) -> None:
    """Each point's nearest center, and its squared distances to that and to the next."""
    for i in range(0, count, pair_lanes(per_point)):
        nearest = second = pair_zeros(per_point) + np.inf
        label = cluster = pair_zeros(per_point)
        for j in range(len(squared)):
            distance = pair_load(squared, j, i)
            label = where(nearest <= distance, label, cluster)
            second = minimum(second, maximum(nearest, distance))
            nearest = minimum(nearest, distance)
            cluster += 1
        store(per_point, LABEL, i, label)
        store(per_point, NEAREST, i, nearest)
        store(per_point, SECOND, i, second)


@lean_routine
def hard_rule(count: int, per_point: Array, unnormalized: Array) -> float:
    """k-means: u is 1 for the nearest center."""
    objective = wide_zeros(per_point)
    for i in range(0, count, wide_lanes(per_point)):
        label = wide_load(per_point, LABEL, i)
        for j in range(len(unnormalized)):
            gap = label - j
            store(unnormalized, j, i, where(gap * gap <= 0, 1, wide_zeros(per_point)))
        store(per_point, NORMALIZER, i, wide_zeros(per_point) + 1)
        objective += wide_load(per_point, NEAREST, i) * wide_load(per_point, WEIGHT, i)
    return total(objective)


@lean_routine
def fuzzy_rule(
    squared: Array,
    m: float,
    typical_u: float,
    raised: bool,
    count: int,
    per_point: Array,
    unnormalized: Array,
) -> float:
    """Fuzzy c-means: u is proportional to d^(-2 / (m - 1)).

    Distances are taken relative to the nearest, so no power overflows, whatever m is. The m-th
    powers and the objective come out divided by typical_u^(m-1). Only a point that lies on a
    center reaches the ceiling, where it still outweighs all others.
    """
    ceiling = wide_zeros(per_point) + (70 if per_point.itemsize == 4 else 600)
    exponent = 1 / (m - 1)
    squarings = 0 if m == 2 else 1 if m == 1.5 else 2 if m == 1.25 else 3 if m == 1.125 else -1
    objective = wide_zeros(per_point)
    farthest, every_lane = objective + _PAIRED_FARTHEST, as_bits(objective <= 0)
    for i in range(0, count, wide_lanes(per_point)):
        nearest = wide_load(per_point, NEAREST, i)
        summed = wide_zeros(per_point)
        in_range = (nearest - _PAIRED_LOW) * (nearest - _PAIRED_HIGH) <= 0
        paired = (
            len(squared) // 2 * 2 if m == 2 and raised and as_bits(in_range) == every_lane else 0
        )
        for j in range(0, paired, 2):  # Division bounds the speed, so one serves two clusters.
            first = minimum(wide_load(squared, j, i), farthest)
            second = minimum(wide_load(squared, j + 1, i), farthest)
            quotient = nearest / (first * second)
            first, second = quotient * second, quotient * first
            summed += first + second
            store(unnormalized, j, i, square(first))
            store(unnormalized, j + 1, i, square(second))
        for j in range(paired, len(squared)):
            distance = wide_load(squared, j, i)
            term = ratio = where(distance <= nearest, 1, nearest / distance)
            if squarings < 0:
                term = where(ratio <= 0, 0, exp2(log2(ratio) * exponent))
            for _ in range(squarings):
                term *= term
            summed += term
            store(unnormalized, j, i, term * ratio if raised else term)  # That is term^m.
        inverse = 1 / summed
        power = inverse if m == 2 else exp2(minimum(log2(summed * typical_u) * (1 - m), ceiling))
        store(per_point, NORMALIZER, i, inverse * power if raised else inverse)
        objective += nearest * power * wide_load(per_point, WEIGHT, i)
    return total(objective)


@lean_routine
def possibilistic_rule(
    squared: Array,
    eta: Array,
    m: float,
    raised: bool,
    count: int,
    per_point: Array,
    unnormalized: Array,
) -> float:
    """Possibilistic c-means: the typicality t is 1 / (1 + (d² / eta)^(1 / (m - 1))).

    There the objective's term t^m d² + eta (1 - t)^m is d² t^(m-1), which never exceeds eta.
    """
    objective = wide_zeros(per_point)
    for j in range(len(squared)):
        scale = wide_zeros(per_point) + eta[j]
        for i in range(0, count, wide_lanes(per_point)):
            distance = wide_load(squared, j, i)
            if m == 2:
                power = typicality = scale / (scale + distance)
            else:
                logarithm = log2(distance * (1 / eta[j])) * (1 / (m - 1))
                typicality = 1 / (1 + exp2(minimum(logarithm, wide_zeros(per_point) + 90)))
                power = exp2(log2(typicality) * (m - 1))
            store(unnormalized, j, i, typicality * power if raised else typicality)
            objective += minimum(distance * power, scale) * wide_load(per_point, WEIGHT, i)
    for i in range(0, count, wide_lanes(per_point)):
        store(per_point, NORMALIZER, i, wide_zeros(per_point) + 1)
    return total(objective)


@lean_routine
def gaussian_rule(deviance: Array, count: int, per_point: Array, unnormalized: Array) -> float:
    """A Gaussian mixture's E-step. The objective is the negative log-likelihood."""
    objective = zeros(per_point)
    for i in range(0, count, lanes(per_point)):
        nearest = load(per_point, NEAREST, i)
        summed = zeros(per_point)
        for j in range(len(deviance)):
            term = exp2((nearest - load(deviance, j, i)) * (0.5 / math.log(2)))
            summed += term
            store(unnormalized, j, i, term)
        store(per_point, NORMALIZER, i, 1 / summed)
        objective += (nearest * 0.5 - log2(summed) * math.log(2)) * load(per_point, WEIGHT, i)
    return total(objective)
