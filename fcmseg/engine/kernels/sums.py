"""The weighted sums over a tile's points, from which centers and covariances are updated."""

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_routine
from fcmseg.engine.kernels.plan import COST
from fcmseg.engine.kernels.rules import NORMALIZER
from fcmseg.engine.kernels.simd import (
    add_totals,
    lanes,
    load,
    store,
    total,
    wide_lanes,
    wide_load,
    zeros,
)


@lean_routine
def multiply_rows(rows: Array, factors: Array, factor_row: int, count: int) -> None:
    for i in range(0, count, wide_lanes(rows)):
        factor = wide_load(factors, factor_row, i)
        for row in range(len(rows)):
            store(rows, row, i, wide_load(rows, row, i) * factor)


@lean_routine
def add_costs(
    squared: Array, unnormalized: Array, count: int, per_point: Array, sums: Array
) -> None:
    for j in range(len(unnormalized)):
        cost = zeros(per_point)
        for i in range(0, count, lanes(per_point)):
            cost += load(unnormalized, j, i) * load(per_point, NORMALIZER, i) * load(squared, j, i)
        sums[j, COST] += total(cost)


@lean_routine
def add_products(left: Array, right: Array, count: int, out: Array) -> None:
    """out += left @ right.T, three rows by four: twelve sums fill AVX2's registers.

    Both are read, and `out` is written, up to the end of their last group of rows.
    """
    for k in range(0, len(right), 4):
        for j in range(0, len(left), 3):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = zeros(left)
            for i in range(0, count, lanes(left)):
                a, b, c = load(left, j, i), load(left, j + 1, i), load(left, j + 2, i)
                x = load(right, k, i)
                a0, b0, c0 = a0 + a * x, b0 + b * x, c0 + c * x
                x = load(right, k + 1, i)
                a1, b1, c1 = a1 + a * x, b1 + b * x, c1 + c * x
                x = load(right, k + 2, i)
                a2, b2, c2 = a2 + a * x, b2 + b * x, c2 + c * x
                x = load(right, k + 3, i)
                a3, b3, c3 = a3 + a * x, b3 + b * x, c3 + c * x
            add_totals(out, j, k, (a0, a1, a2, a3))
            add_totals(out, j + 1, k, (b0, b1, b2, b3))
            add_totals(out, j + 2, k, (c0, c1, c2, c3))


@lean_routine
def offsets_from(
    x: Array, center: Array, d: int, count: int, offsets: Array, weighted: Array, normalizer: Array
) -> None:
    """Offsets from a center, whose products make its scatter without cancellation."""
    for k in range(d):
        for i in range(0, count, wide_lanes(x)):
            offset = wide_load(x, k, i) - center[k]
            store(offsets, k, i, offset)
            store(weighted, k, i, offset * wide_load(normalizer, 0, i))
