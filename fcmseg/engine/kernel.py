"""The fused pass: distances, then a membership rule, then weighted sums, a tile at a time.

A tile holds a few hundred points with one row for each feature or cluster, so a vector always runs
along points and everything stays in cache. Inside a tile the data's own precision serves; across
tiles sums are float64.
"""

import math
from typing import Any, cast

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import kernel, lean_routine
from fcmseg.engine.simd import (
    REGISTER_BYTES,
    add_totals,
    exp2,
    lanes,
    load,
    load_four_columns,
    log2,
    minimum,
    store,
    total,
    where,
    wide_lanes,
    wide_load,
    wide_zeros,
    zeros,
)

HARD, FUZZY, POSSIBILISTIC, GAUSSIAN = range(4)  # The membership rule.
STEP, SUMS, SOFT, DISTANCES, LABELS = range(5)  # What a pass is asked for.
OBJECTIVE, MASS, COST, SHIFT = range(4)  # Columns of the sums. The scatter follows the shift.
# Rows of a tile's per-point values. numba would compile a routine anew for each plain int.
_WEIGHT, _GAIN, _NEAREST, _LABEL = map(cast(Any, np.intp), range(4))
_CACHE_BYTES = 30_000  # What a tile can count on of the nearest cache.
_SMALL_OCTAVES = 40  # u^m falls to c^-m. Below 2^-40, it is taken relative to that.


@lean_routine
def _tile_size(bytes_a_point: int) -> int:
    for size in (512, 256, 128):
        if size * bytes_a_point <= _CACHE_BYTES:
            return size
    return 256


@lean_routine
def _load_tile(X: Array, start: int, count: int, origin: Array, scale: float, x: Array) -> None:
    """Transpose rows of X into x, moved and scaled so that their squares cannot overflow."""
    n, d = X.shape
    whole = max(min(count, n - start - 3), 0) // lanes(x) * lanes(x)  # Vectors read 3 values on.
    for i in range(0, whole, lanes(x)):
        if d == 1:
            store(x, 0, i, (load(X, start + i, 0) - origin[0]) * scale)
            continue
        for k in range(0, d, 4):
            x0, x1, x2, x3 = load_four_columns(X, start + i, k)
            store(x, k, i, (x0 - origin[k]) * scale)
            store(x, k + 1, i, (x1 - origin[k + 1]) * scale)
            store(x, k + 2, i, (x2 - origin[k + 2]) * scale)
            store(x, k + 3, i, (x3 - origin[k + 3]) * scale)
    for i in range(whole, count):
        for k in range(d):
            x[k, i] = (X[start + i, k] - origin[k]) * scale


@lean_routine
def _euclidean(x: Array, centers: Array, count: int, squared: Array, point: Array) -> None:
    """Differences, not expanded products: they stay exact near a center, and cost little more."""
    c, d = centers.shape
    for i in range(0, count, wide_lanes(x)):
        nearest = wide_zeros(x) + np.inf
        for j in range(0, c, 2):
            other = min(j + 1, c - 1)
            first = second = wide_zeros(x)
            for k in range(d):
                feature = wide_load(x, k, i)
                a, b = feature - centers[j, k], feature - centers[other, k]
                first += a * a
                second += b * b
            store(squared, j, i, first)
            store(squared, other, i, second)
            nearest = minimum(nearest, minimum(first, second))
        store(point, _NEAREST, i, nearest)


@lean_routine
def _mahalanobis(x: Array, centers: Array, whitening: Array, count: int, squared: Array) -> None:
    c, d = centers.shape
    for i in range(0, count, wide_lanes(x)):
        for j in range(c):
            distance = wide_zeros(x)
            for k in range(d):
                along = wide_zeros(x)
                for other in range(k + 1):
                    along += (wide_load(x, other, i) - centers[j, other]) * whitening[j, k, other]
                distance += along * along
            store(squared, j, i, distance)


@lean_routine
def _find_nearest(squared: Array, count: int, point: Array) -> None:
    for i in range(0, count, wide_lanes(point)):
        nearest, label = wide_load(squared, 0, i), wide_zeros(point)
        for j in range(1, len(squared)):
            distance = wide_load(squared, j, i)
            label = where(nearest <= distance, label, wide_zeros(point) + j)
            nearest = minimum(nearest, distance)
        store(point, _NEAREST, i, nearest)
        store(point, _LABEL, i, label)


# A rule fills `strength` and the gain so that their product is the membership or, if `raised`, its
# m-th power. It returns the tile's part of the objective.


@lean_routine
def _hard_rule(count: int, point: Array, strength: Array) -> float:
    objective = wide_zeros(point)
    for i in range(0, count, wide_lanes(point)):
        label = wide_load(point, _LABEL, i)
        for j in range(len(strength)):
            gap = label - j
            store(strength, j, i, where(gap * gap <= 0, 1, wide_zeros(point)))
        store(point, _GAIN, i, wide_zeros(point) + 1)
        objective += wide_load(point, _NEAREST, i) * wide_load(point, _WEIGHT, i)
    return total(objective)


@lean_routine
def _fuzzy_rule(
    squared: Array, m: float, unit: float, raised: bool, count: int, point: Array, strength: Array
) -> float:
    """Distances are taken relative to the nearest, so no power overflows, whatever m is.

    The m-th powers and the objective come out divided by unit^(m-1). Only a point that lies on a
    center reaches the ceiling, where it still outweighs all others.
    """
    ceiling = wide_zeros(point) + (70 if point.itemsize == 4 else 600)
    exponent = 1 / (m - 1)
    squarings = 0 if m == 2 else 1 if m == 1.5 else 2 if m == 1.25 else 3 if m == 1.125 else -1
    objective = wide_zeros(point)
    for i in range(0, count, wide_lanes(point)):
        nearest = wide_load(point, _NEAREST, i)
        summed = wide_zeros(point)
        for j in range(len(squared)):
            distance = wide_load(squared, j, i)
            share = ratio = where(distance <= nearest, 1, nearest / distance)
            if squarings < 0:
                share = where(ratio <= 0, 0, exp2(log2(ratio) * exponent))
            for _ in range(squarings):
                share *= share
            summed += share
            store(strength, j, i, share * ratio if raised else share)  # share^m = share * ratio
        inverse = 1 / summed
        discount = inverse if m == 2 else exp2(minimum(log2(summed * unit) * (1 - m), ceiling))
        store(point, _GAIN, i, inverse * discount if raised else inverse)
        objective += nearest * discount * wide_load(point, _WEIGHT, i)
    return total(objective)


@lean_routine
def _possibilistic_rule(
    squared: Array, eta: Array, m: float, raised: bool, count: int, point: Array, strength: Array
) -> float:
    """With t at its optimum, t^m d^2 + eta (1 - t)^m is d^2 t^(m-1), which never exceeds eta."""
    objective = wide_zeros(point)
    for j in range(len(squared)):
        reach = wide_zeros(point) + eta[j]
        for i in range(0, count, wide_lanes(point)):
            distance = wide_load(squared, j, i)
            if m == 2:
                discount = typicality = reach / (reach + distance)
            else:
                logarithm = log2(distance * (1 / eta[j])) * (1 / (m - 1))
                typicality = 1 / (1 + exp2(minimum(logarithm, wide_zeros(point) + 90)))
                discount = exp2(log2(typicality) * (m - 1))
            store(strength, j, i, typicality * discount if raised else typicality)
            objective += minimum(distance * discount, reach) * wide_load(point, _WEIGHT, i)
    for i in range(0, count, wide_lanes(point)):
        store(point, _GAIN, i, wide_zeros(point) + 1)
    return total(objective)


@lean_routine
def _gaussian_rule(deviance: Array, count: int, point: Array, strength: Array) -> float:
    """The objective is the negative log-likelihood."""
    objective = zeros(point)
    for i in range(0, count, lanes(point)):
        nearest = load(point, _NEAREST, i)
        summed = zeros(point)
        for j in range(len(deviance)):
            share = exp2((nearest - load(deviance, j, i)) * (0.5 / math.log(2)))
            summed += share
            store(strength, j, i, share)
        store(point, _GAIN, i, 1 / summed)
        objective += (nearest * 0.5 - log2(summed) * math.log(2)) * load(point, _WEIGHT, i)
    return total(objective)


@lean_routine
def _multiply_rows(rows: Array, factors: Array, factor_row: int, count: int) -> None:
    for i in range(0, count, wide_lanes(rows)):
        factor = wide_load(factors, factor_row, i)
        for row in range(len(rows)):
            store(rows, row, i, wide_load(rows, row, i) * factor)


@lean_routine
def _add_costs(squared: Array, strength: Array, count: int, point: Array, sums: Array) -> None:
    for j in range(len(strength)):
        cost = zeros(point)
        for i in range(0, count, lanes(point)):
            cost += load(strength, j, i) * load(point, _GAIN, i) * load(squared, j, i)
        sums[j, COST] += total(cost)


@lean_routine
def _add_products(left: Array, right: Array, count: int, out: Array) -> None:
    """out += left @ right.T, two rows by four, so that eight sums share six loads."""
    for k in range(0, len(right), 4):
        for j in range(0, len(left), 2):
            other = min(j + 1, len(left) - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zeros(left)
            for i in range(0, count, lanes(left)):
                a, b = load(left, j, i), load(left, other, i)
                x0, x1 = load(right, k, i), load(right, k + 1, i)
                x2, x3 = load(right, k + 2, i), load(right, k + 3, i)
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
            add_totals(out, j, k, (a0, a1, a2, a3))
            add_totals(out, j + 1, k, (b0, b1, b2, b3))


@lean_routine
def _offsets(x: Array, center: Array, count: int, plain: Array, pulled: Array, gain: Array) -> None:
    """Offsets from a center, whose products make its scatter without cancellation."""
    for k in range(len(center)):
        for i in range(0, count, wide_lanes(x)):
            offset = wide_load(x, k, i) - center[k]
            store(plain, k, i, offset)
            store(pulled, k, i, offset * wide_load(gain, 0, i))


@lean_routine
def _emit(rows: Array, count: int, out: Array, at: int) -> None:
    for row in range(len(rows)):
        for i in range(count):
            out[row, np.uintp(at + i)] = rows[row, i]


@kernel
def sweep(
    X: Array,
    weights: Array,
    origin: Array,
    scale: float,
    weight_scale: float,
    true_centers: Array,
    whitening: Array,
    terms: Array,
    rule: int,
    m: float,
    task: int,
    out: Array,
    offset: int,
) -> Array:
    """Run one block of points through the pass.

    For SUMS, returns a row for each cluster: OBJECTIVE (in the first row), MASS (the sum of u^m),
    COST (of u^m times the squared distance), SHIFT (of u^m times the offset from the center) and,
    with `whitening`, the scatter. STEP leaves the costs out. The other tasks fill
    `out[:, offset:]` with a column for each point.

    `weights` and `whitening` may be empty. `whitening` (lower triangular) and `terms` (eta under
    POSSIBILISTIC, the constant part of the deviance under GAUSSIAN) are for the scaled data, and
    so are the objective, costs and distances that come back.
    """
    n, d = X.shape
    c = len(true_centers)
    shaped = len(whitening) > 0
    padded = (d + 4) // 4 * 4  # Room for a row of gains, whose products are the masses.
    size = min(_tile_size((padded + c + 4) * X.itemsize), -(-n // wide_lanes(X)) * wide_lanes(X))
    unit = 1 / c if rule == FUZZY and (m - 1) * math.log2(c) > _SMALL_OCTAVES else 1.0

    # Rows are aligned, and one register longer than needed so that they use different cache sets.
    height, width = (3 if shaped else 1) * padded + 2 * c + 4, size + lanes(X)
    memory = np.zeros(height * width + lanes(X), X.dtype)
    skip = -np.intp(memory.ctypes.data) % REGISTER_BYTES // X.itemsize
    tile = memory[skip : skip + height * width].reshape((height, width))
    point, squared, strength = tile[:4], tile[4 : 4 + c], tile[4 + c : 4 + 2 * c]
    if task != SUMS:
        strength = squared  # Only costs need both, and a smaller tile stays in cache.
    gain, features = point[_GAIN : _GAIN + 1], tile[4 + 2 * c :]
    x, plain, pulled = features[:padded], features[padded : 2 * padded], features[2 * padded :]
    real_x = x[:d]

    base, centers = np.zeros(padded, X.dtype), np.zeros(c * d, X.dtype).reshape((c, d))
    for k in range(d):
        base[k] = origin[k]
        for j in range(c):
            centers[j, k] = (true_centers[j, k] - base[k]) * scale
    sums = np.zeros((c, SHIFT + d + (d * d if shaped else 0)))
    moments = np.zeros((c + 1, padded))
    scatter = np.zeros((c * padded if shaped else 0, padded))
    for i in range(size):
        point[_WEIGHT, i] = weight_scale

    for start in range(0, n, max(size, 1)):
        count = min(size, n - start)
        _load_tile(X, start, count, base, scale, x)
        if len(weights):
            for i in range(count):
                point[_WEIGHT, i] = weights[np.uintp(start + i)] * weight_scale
        for i in range(count, size):
            point[_WEIGHT, i] = 0

        if shaped:
            _mahalanobis(x, centers, whitening, count, squared)
        else:
            _euclidean(x, centers, count, squared, point)
        if task == DISTANCES:
            _emit(squared, count, out, offset + start)
            continue
        ranks = rule == HARD or shaped or task == LABELS
        for j in range(len(terms) if ranks else 0):
            factor, constant = (1 / terms[j], 0.0) if rule == POSSIBILISTIC else (1.0, terms[j])
            for i in range(0, count, wide_lanes(x)):
                store(squared, j, i, wide_load(squared, j, i) * factor + constant)
        if ranks:
            _find_nearest(squared, count, point)
        if task == LABELS:
            _emit(point[_LABEL:], count, out, offset + start)
            continue

        if rule == FUZZY:
            objective = _fuzzy_rule(squared, m, unit, task != SOFT, count, point, strength)
        elif rule == HARD:
            objective = _hard_rule(count, point, strength)
        elif rule == POSSIBILISTIC:
            objective = _possibilistic_rule(squared, terms, m, task != SOFT, count, point, strength)
        else:
            objective = _gaussian_rule(squared, count, point, strength)
        if task == SOFT:
            _multiply_rows(strength, point, _GAIN, count)
            _emit(strength, count, out, offset + start)
            continue

        sums[0, OBJECTIVE] += objective
        _multiply_rows(gain, point, _WEIGHT, count)
        if task == SUMS:
            _add_costs(squared, strength, count, point, sums)
        for j in range(c if shaped else 0):
            _offsets(x, centers[j], count, plain, pulled, gain)
            _multiply_rows(pulled[:d], strength, j, count)
            _add_products(pulled[:d], plain[:d], count, scatter[j * padded :])
        _multiply_rows(real_x, point, _GAIN, count)
        for i in range(0, count, lanes(x)):
            store(x, d, i, load(gain, 0, i))
        _add_products(strength, x, count, moments)

    true_unit = unit ** (m - 1) / weight_scale
    sums[0, OBJECTIVE] *= true_unit
    for j in range(c):
        sums[j, MASS] = moments[j, d]
        for k in range(d):
            center = (true_centers[j, k] - base[k]) * scale
            sums[j, SHIFT + k] = (moments[j, k] - sums[j, MASS] * center) / scale
            for other in range(d if shaped else 0):
                sums[j, SHIFT + d + k * d + other] = scatter[j * padded + k, other] / scale / scale
        for column in range(MASS, sums.shape[1]):
            sums[j, column] *= max(true_unit, 1e-200 / weight_scale)  # Their ratios stay right.
    return sums
