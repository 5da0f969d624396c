"""The likelihood of a binned scan under the atlas, and its gradient.

No contrast is assumed: each group of classes has an intensity histogram, which is estimated by
expectation maximization as in [1]_. A point contributes log(Σₖ πₖ(x) p(bin | k) / p(bin)), whose
mean is the mutual information between the atlas and the scan.

References
----------
.. [1] Ashburner and Friston (2005). Unified segmentation. NeuroImage 26(3), 839-851.
"""

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import lean_kernel, lean_routine
from fcmseg.brain.atlas.classes import TISSUE_GROUPS, Level
from fcmseg.brain.parameters import PARAMETERS

BLANK = 0  # The bin of what stripping, defacing or padding left.
MISSING = 255  # The bin of a point that takes no part.


def joint_histogram(level: Level, points: Array, bins: Array, count: int) -> Array:
    """The counts of `count` bins against the atlas's codes. `points` is shaped `(..., 3, n)`."""
    batch = points.reshape(-1, 3, points.shape[-1])
    counts = np.zeros((len(batch), count, len(level.mixtures)), np.float32)
    _accumulate(level.codes, level.origin, 1 / level.spacing, batch, bins, counts)
    return counts.reshape(*points.shape[:-2], *counts.shape[1:])


def likelihood_ratios(counts: Array, priors: Array, iterations: int = 4) -> Array:
    """Estimate p(bin | group) / p(bin), shaped `(..., bins, groups)`, from a joint histogram."""
    marginal = counts.sum(axis=-1, keepdims=True) + np.float32(1e-3)
    marginal /= marginal.sum(axis=-2, keepdims=True)
    ratios = np.ones((*counts.shape[:-1], priors.shape[1]), np.float32)
    for _ in range(iterations):
        expected = ratios * ((counts / (ratios @ priors.T)) @ priors) + 2 * marginal
        ratios = expected / expected.sum(axis=-2, keepdims=True) / marginal
    return ratios


def mixture_table(ratios: Array, priors: Array) -> Array:
    """The likelihood ratio of each bin under each row of priors, with the outlier class."""
    outliers = np.float32(PARAMETERS.outlier_share)
    return (ratios * (1 - outliers)) @ priors.T + outliers


def tissue_information(level: Level, counts: Array) -> float:
    """The mutual information of intensity and the atlas's tissues within the brain, in nats."""
    priors = level.priors(TISSUE_GROUPS)
    deep = priors.sum(axis=1) > 0.95
    counts = counts[BLANK + 1 :, deep]
    table = mixture_table(likelihood_ratios(counts, priors[deep]), priors[deep])
    return max(float((counts * np.log(table)).sum() / max(counts.sum(), 1)), 0)


def log_likelihood(level: Level, points: Array, bins: Array, table: Array) -> tuple[Array, Array]:
    """Each point's log-likelihood ratio, and its gradient with respect to the point."""
    batch = points.reshape(-1, 3, points.shape[-1])
    ratios, gradients = np.ones(batch[:, 0].shape, np.float32), np.zeros_like(batch)
    tables = table.reshape(-1, *table.shape[-2:])
    _gradients(level.codes, level.origin, 1 / level.spacing, batch, bins, tables, ratios, gradients)
    logs = np.log(ratios, out=ratios)
    return logs.reshape(points[..., 0, :].shape), gradients.reshape(points.shape)


def interpolate(level: Level, points: Array, bins: Array, table: Array) -> Array:
    """Interpolate a `(bins, codes, columns)` table at `(3, n)` points, as `(columns, n)`."""
    out = np.zeros((table.shape[2], len(bins)), np.float32)
    table = np.ascontiguousarray(table, np.float32)
    _interpolate(level.codes, level.origin, 1 / level.spacing, points, bins, table, out)
    return out


def priors_at(level: Level, points: Array, priors: Array) -> Array:
    """Interpolate the columns of `priors` at `(3, ...)` points, shaped `(columns, ...)`."""
    flat = points.reshape(3, -1)
    rows = interpolate(level, flat, np.zeros(flat.shape[1], np.uint8), priors[None])
    return rows.reshape(-1, *points.shape[1:])


@lean_routine
def _split(position: np.float32, size: int) -> tuple[np.uint32, np.float32]:
    """The node below a position and the offset from it. Positions off the grid are clamped."""
    position = min(max(position, np.float32(0)), np.float32(size - 1.001))
    node = np.uint32(position)
    return node, position - np.float32(node)


@lean_routine
def _cell(codes: Array, origin: Array, scale: Array, points: Array, point: int) -> tuple:
    """The codes at the eight nodes around a point, and its offsets between them."""
    i, x = _split(abs(points[0, point] - origin[0]) * scale[0], codes.shape[0])
    j, y = _split((points[1, point] - origin[1]) * scale[1], codes.shape[1])
    k, z = _split((points[2, point] - origin[2]) * scale[2], codes.shape[2])
    p, q, r = i + np.uint32(1), j + np.uint32(1), k + np.uint32(1)
    near = codes[i, j, k], codes[i, j, r], codes[i, q, k], codes[i, q, r]
    far = codes[p, j, k], codes[p, j, r], codes[p, q, k], codes[p, q, r]
    return near + far, x, y, z


@lean_routine
def _weights(x: np.float32, y: np.float32, z: np.float32) -> tuple[np.float32, ...]:
    u, v, w = np.float32(1) - x, np.float32(1) - y, np.float32(1) - z
    return u * v * w, u * v * z, u * y * w, u * y * z, x * v * w, x * v * z, x * y * w, x * y * z


@lean_kernel
def _accumulate(
    codes: Array, origin: Array, scale: Array, batch: Array, bins: Array, counts: Array
) -> None:
    for one in range(len(batch)):
        points = batch[one]
        for point in range(len(bins)):
            if bins[point] != MISSING:
                around, x, y, z = _cell(codes, origin, scale, points, point)
                weights = _weights(x, y, z)
                for node in range(8):
                    counts[one, bins[point], around[node]] += weights[node]


@lean_kernel
def _gradients(
    codes: Array,
    origin: Array,
    scale: Array,
    batch: Array,
    bins: Array,
    tables: Array,
    ratios: Array,
    gradients: Array,
) -> None:
    for one in range(len(batch)):
        points, table = batch[one], tables[one]
        for point in range(len(bins)):
            row = bins[point]
            if row == MISSING:
                continue
            at, x, y, z = _cell(codes, origin, scale, points, point)
            a, b, c, d = table[row, at[0]], table[row, at[2]], table[row, at[4]], table[row, at[6]]
            up_a, up_b = table[row, at[1]] - a, table[row, at[3]] - b
            up_c, up_d = table[row, at[5]] - c, table[row, at[7]] - d
            a, b, c, d = a + z * up_a, b + z * up_b, c + z * up_c, d + z * up_d
            near, far = a + y * (b - a), c + y * (d - c)
            up_near, up_far = up_a + y * (up_b - up_a), up_c + y * (up_d - up_c)
            ratios[one, point] = value = near + x * (far - near)
            inverse = np.float32(1) / value
            outward = scale[0] if points[0, point] > origin[0] else -scale[0]
            gradients[one, 0, point] = (far - near) * outward * inverse
            gradients[one, 1, point] = (b - a + x * (d - c - b + a)) * scale[1] * inverse
            gradients[one, 2, point] = (up_near + x * (up_far - up_near)) * scale[2] * inverse


@lean_kernel
def _interpolate(
    codes: Array, origin: Array, scale: Array, points: Array, bins: Array, table: Array, out: Array
) -> None:
    for point in range(len(bins)):
        row = bins[point]
        if row != MISSING:
            at, x, y, z = _cell(codes, origin, scale, points, point)
            w = _weights(x, y, z)
            for column in range(len(out)):
                out[column, point] = (
                    w[0] * table[row, at[0], column]
                    + w[1] * table[row, at[1], column]
                    + w[2] * table[row, at[2], column]
                    + w[3] * table[row, at[3], column]
                    + w[4] * table[row, at[4], column]
                    + w[5] * table[row, at[5], column]
                    + w[6] * table[row, at[6], column]
                    + w[7] * table[row, at[7], column]
                )
