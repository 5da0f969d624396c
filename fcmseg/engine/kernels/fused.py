"""One pass of alternating optimization: distances, memberships and weighted sums, fused by tile.

A tile holds a few hundred points with one row for each feature or cluster, so a vector always runs
along points and everything stays in cache. Inside a tile the data's own precision serves; across
tiles sums are float64. The n×c memberships are never stored.
"""

import math
from collections.abc import Callable

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_kernel, lean_routine
from fcmseg.engine.kernels.distances import euclidean, load_tile, mahalanobis
from fcmseg.engine.kernels.plan import (
    COST,
    DISTANCES,
    FUZZY,
    HARD,
    LABELS,
    MASS,
    OBJECTIVE,
    POSSIBILISTIC,
    SHIFT,
    SOFT,
    SUMS,
    Plan,
)
from fcmseg.engine.kernels.products import (
    add_moments,
    distances_by_products,
    shift_and_scale_rows,
    squared_lengths,
)
from fcmseg.engine.kernels.rules import (
    LABEL,
    NORMALIZER,
    PER_POINT_ROWS,
    WEIGHT,
    find_nearest,
    fuzzy_rule,
    gaussian_rule,
    hard_rule,
    padded_count,
    possibilistic_rule,
)
from fcmseg.engine.kernels.simd import (
    aligned_rows,
    element,
    lanes,
    load,
    store,
    wide_lanes,
    wide_load,
    zeros,
)
from fcmseg.engine.kernels.sums import add_costs, add_products, multiply_rows, offsets_from
from fcmseg.engine.kernels.workspace import MAX_TILE, SPARE_ROWS, workspace_for

_UNDERFLOW_BITS = 40  # u^m falls to c^-m. Below 2^-40, it is taken relative to that.


@lean_routine
def _apply_constants(squared: Array, constants: Array, rule: int, count: int) -> None:
    """Turn squared distances into what ranks clusters: d²/eta, or a Gaussian's deviance."""
    for j in range(len(constants)):
        factor, constant = (1 / constants[j], 0.0) if rule == POSSIBILISTIC else (1.0, constants[j])
        for i in range(0, count, wide_lanes(squared)):
            store(squared, j, i, wide_load(squared, j, i) * factor + constant)


@lean_routine
def _copy_out(rows: Array, count: int, out: Array, at: int) -> None:
    for row in range(len(out)):
        for i in range(count):
            out[row, np.uintp(at + i)] = element(rows, row, i)


def _specialize(name: str) -> Callable[..., None]:
    """The pass, compiled without the branches that its kind never takes, to start sooner."""
    wide, has_covariances = name == "wide", name == "mahalanobis"
    has_typicalities = name in ("possibilistic", "wide")

    def fused_pass(
        X: Array,
        weights: Array,
        origin: Array,
        scale: float,
        weight_scale: float,
        raw_centers: Array,
        whitening: Array,
        constants: Array,
        rule: int,
        m: float,
        task: int,
        out: Array,
        offset: int,
        size: int,
        by_feature: bool,
        tile: Array,
        rows: Array,
        moments: Array,
        sums: Array,
    ) -> None:
        n, d = X.shape
        c, padded = len(raw_centers), d + SPARE_ROWS
        typical_u = 1 / c if rule == FUZZY and (m - 1) * math.log2(c) > _UNDERFLOW_BITS else 1.0

        per_point = aligned_rows(tile, 0, PER_POINT_ROWS)
        normalizer = aligned_rows(tile, NORMALIZER, 1)
        squared = aligned_rows(tile, PER_POINT_ROWS, c)
        # Only costs need both, and a smaller tile stays in cache.
        first_free = PER_POINT_ROWS + (2 * c if task == SUMS else c)
        unnormalized, x = aligned_rows(tile, first_free - c, c), aligned_rows(tile, first_free, d)
        centers, base = aligned_rows(rows, 0, c), aligned_rows(rows, c, 1)
        for i in range(0, size, lanes(x)):
            store(per_point, WEIGHT, i, zeros(x) + weight_scale)
        for k in range(d):
            base[0, k] = origin[k]
            for j in range(c):
                centers[j, k] = (element(raw_centers, j, k) - element(base, 0, k)) * scale
        if has_covariances:
            offsets = aligned_rows(tile, first_free + padded, d)
            weighted = aligned_rows(tile, first_free + 2 * padded, d)
            scatter = moments[len(moments) - c * padded :]
        if wide:
            no_origin, points = aligned_rows(rows, c + 1, 1), aligned_rows(rows, c + 2, size + 3)
            lengths = aligned_rows(tile, first_free + padded, c // size + 1).reshape(-1)
            squared_lengths(centers, lengths)

        objective = 0.0
        for start in range(0, n, size):
            count = size if start + size < n else n - start
            for i in range(count if len(weights) else 0):
                per_point[WEIGHT, i] = weights[np.uintp(start + i)] * weight_scale
            for i in range(count, size):
                per_point[WEIGHT, i] = 0

            if wide:
                shift_and_scale_rows(X[start : start + count], base[0], scale, points)
                load_tile(points, 0, size, d, no_origin, 1.0, x)
                distances_by_products(
                    X[start : start + count],
                    raw_centers,
                    scale,
                    x,
                    centers,
                    lengths,
                    squared,
                    per_point,
                )
            else:
                load_tile(X, start, count, d, base, scale, x)
                if has_covariances:
                    mahalanobis(x, centers, whitening, count, squared)
                else:
                    euclidean(x, centers, count, squared, per_point, X, start + size)
            if task == DISTANCES:
                _copy_out(squared, count, out, offset + start)
                continue
            if rule == HARD or has_covariances or task >= LABELS:
                if has_covariances or has_typicalities:
                    _apply_constants(squared, constants, rule, count)
                find_nearest(squared, padded_count(count, x), per_point)
            if task >= LABELS:
                _copy_out(aligned_rows(tile, LABEL, len(out)), count, out, offset + start)
                continue

            raised = task != SOFT
            if rule == FUZZY:
                objective += fuzzy_rule(
                    squared, m, typical_u, raised, count, per_point, unnormalized
                )
            elif rule == HARD:
                objective += hard_rule(count, per_point, unnormalized)
            elif has_typicalities:
                objective += possibilistic_rule(
                    squared, constants, m, raised, count, per_point, unnormalized
                )
            elif has_covariances:
                objective += gaussian_rule(squared, count, per_point, unnormalized)
            if task == SOFT:
                multiply_rows(unnormalized, per_point, NORMALIZER, count)
                _copy_out(unnormalized, count, out, offset + start)
                continue

            multiply_rows(normalizer, per_point, WEIGHT, count)
            if task == SUMS:
                add_costs(squared, unnormalized, count, per_point, sums)
            if has_covariances:
                for j in range(c):
                    offsets_from(x, centers[j], d, count, offsets, weighted, normalizer)
                    multiply_rows(weighted, unnormalized, j, count)
                    add_products(weighted, offsets, count, scatter[j * padded :])
            if wide:
                add_moments(unnormalized, per_point, points, count, d, n, moments)
            else:
                multiply_rows(x, per_point, NORMALIZER, count)
                for i in range(0, count, lanes(x)):
                    store(x, d, i, load(normalizer, 0, i))  # Its products are the masses.
                left, right = unnormalized, aligned_rows(tile, first_free, d + 1)
                if by_feature:
                    left, right = right, left
                add_products(left, right, count, moments)

        objective_unit = typical_u ** (m - 1) / weight_scale
        factor = objective_unit if objective_unit > 1e-200 / weight_scale else 1e-200 / weight_scale
        length = 1 / scale
        for j in range(len(sums)):  # Where the true unit underflows, the sums' ratios stay right.
            mass = element(moments, d, j) if by_feature else element(moments, j, d)
            sums[j, OBJECTIVE] = objective * objective_unit if j == 0 else 0.0
            sums[j, MASS] = mass * factor
            sums[j, COST] = element(sums, j, COST) * factor
            for k in range(d):
                moment = element(moments, k, j) if by_feature else element(moments, j, k)
                center = element(raw_centers, j, k) - element(base, 0, k)
                sums[j, SHIFT + k] = (moment * length - mass * center) * factor
            if has_covariances:
                for k in range(d):
                    for other in range(d):
                        product = scatter[j * padded + k, other] * length * length
                        sums[j, SHIFT + d + k * d + other] = product * factor

    fused_pass.__qualname__ = f"{name}_pass"  # Names its files in the cache.
    return lean_kernel(fused_pass)


PASSES = {name: _specialize(name) for name in ("plain", "possibilistic", "mahalanobis", "wide")}


def run_pass(kind: str, X: Array, weights: Array, plan: Plan, out: Array, offset: int) -> Array:
    """Run one block of points through the pass.

    Parameters
    ----------
    kind
        A key of `PASSES`.
    X, weights
        The block. `weights` is empty where all are 1.
    plan
        The clusters, and the task.
    out, offset
        SOFT, DISTANCES, LABELS and TWO_NEAREST (the label and the two least squared distances)
        fill `out[:, offset:]` with a column for each point.

    Returns
    -------
    ndarray
        Under SUMS, the sufficient statistics, a row for each cluster: OBJECTIVE (in the first
        row), MASS (the sum of u^m), COST (of u^m times the squared distance), SHIFT (of u^m
        times the offset from the center) and, with `whitening`, the scatter matrix. STEP
        leaves the costs out.
    """
    (n, d), c = X.shape, len(plan.centers)
    workspace = workspace_for(kind, plan.task, min(n, MAX_TILE), d, c, X.itemsize)
    size, by_feature, tile, rows, moments, shape = workspace
    sums = np.zeros(shape)
    scratch = np.zeros(tile, X.dtype), np.zeros(rows, X.dtype), np.zeros(moments)
    PASSES[kind](X, weights, *plan, out, offset, size, by_feature, *scratch, sums)
    return sums
