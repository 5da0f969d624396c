"""Estimate an image's noise, and remove it by non-local means [1]_.

References
----------
.. [1] Buades, Coll and Morel (2005). A non-local algorithm for image denoising. CVPR 2, 60-65.
"""

from collections.abc import Sequence

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.jit import lean_kernel
from fcmseg.spatial.masked import overlapping_slabs
from fcmseg.spatial.samples import face_offsets, sample_grid
from fcmseg.spatial.tiles import Tile, ball, fine_axes, map_tiles

_NOISE_SAMPLES = 20_000
_RADIUS = {2: 3.2, 3: 1.95}  # By dimension. Farther candidates cost time and gain nothing.
_REACH = 4  # Elements: the larger radius, and a patch.
_DESPECKLED = 0.62  # Removing impulse noise takes some of the noise with them.
_SMOOTH_FLOOR = 0.1  # Of the values' spread: smoothing also flattens the grain of a clean picture.


def smooth(
    data: Array, inside: Mask | None, spacing: Sequence[float] | None, strength: float = 1.0
) -> Array:
    """Remove impulse and white noise from an image and keep its edges.

    Parameters
    ----------
    data
        Values shaped `(*shape, channels)`.
    inside
        The elements that take part. None means all.
    spacing
        An element's size along each axis. None means square.
    strength
        1 suits the noise that is measured in the image; more flattens more.

    Returns
    -------
    ndarray
        float32 shaped like `data`, with 0 outside.
    """
    planes = np.moveaxis(data, -1, 0)
    inside = np.broadcast_to(True, data.shape[:-1]) if inside is None else inside
    spacing = spacing or (1.0,) * inside.ndim
    spread = sample_grid(inside, spacing, _NOISE_SAMPLES).take(planes).std(axis=0)
    noise = np.maximum(
        _DESPECKLED * estimate_noise(planes, inside, spacing), _SMOOTH_FLOOR * spread
    )
    return np.moveaxis(denoise(planes, inside, spacing, strength * noise, despeckle=True), 0, -1)


def estimate_noise(planes: Array, inside: Mask, spacing: Sequence[float]) -> Array:
    """The standard deviation of each channel's noise.

    The Laplacian of white noise is independent of its gradient, so the points of least gradient
    are an unbiased sample of the noise and hold few edges.
    """
    grid, offsets = (
        sample_grid(inside, spacing, _NOISE_SAMPLES),
        face_offsets(inside.shape, spacing),
    )
    neighbors, known = grid.around(planes, inside, offsets)
    if not len(offsets) or not (whole := known.all(axis=0)).any():
        return np.zeros(len(planes))
    values = grid.take(planes)
    clipped = (neighbors == values.min(axis=0)) | (neighbors == values.max(axis=0))
    if (free := whole & ~clipped.any(axis=(0, 2))).sum() > 0.2 * whole.sum():
        whole = free  # Where values hit black or white, the noise is cut off.
    neighbors = neighbors[:, whole].astype(np.float64)
    laplacian = (values[whole] - neighbors.mean(axis=0)) / np.sqrt(1 + 1 / len(offsets))
    forward, backward = np.split(neighbors, 2)
    gradient = np.square(forward - backward).sum(axis=0)
    flat = gradient <= np.quantile(gradient, 0.3, axis=0)
    return np.array([_deviation(b[keep]) for b, keep in zip(laplacian.T, flat.T, strict=True)])


def _deviation(residuals: Array) -> float:
    # The mean of the smaller half: as robust as a median, but not stepped where values are whole.
    smaller = np.sort(np.abs(residuals))[: (len(residuals) + 1) // 2]
    return float(smaller.mean() / 0.3247)


def denoise(
    planes: Array, inside: Mask, spacing: Sequence[float], noise: Array, *, despeckle: bool = False
) -> Array:
    """Average each element with those nearby whose patches differ from its own by `noise`.

    `planes` and the result are shaped `(channels, *shape)`.
    """
    fine = fine_axes(inside.shape, spacing)
    offsets = ball(inside.shape, spacing, _RADIUS.get(int(fine.sum()), 2.0))
    if not len(offsets) or not noise.any():
        return np.where(inside, planes, 0).astype(np.float32)
    patch = np.eye(inside.ndim, dtype=int)[fine]
    ring = face_offsets(inside.shape, spacing)
    if len(patch) == 2:
        ring = np.concatenate([ring, ring + np.roll(ring, 1, axis=0)])
    margin = np.abs(offsets).max(axis=0) + fine * (1 + 2 * despeckle)
    precision = np.divide(1, noise, out=np.zeros(len(noise)), where=noise > 0).astype(np.float32)
    precision /= np.float32(np.sqrt(2 * np.count_nonzero(noise)))

    def despeckled(rows: Array, mask: Array, tile: Tile) -> Array:
        if not despeckle or len(ring) <= 4:
            return rows
        out = rows.copy()
        _despeckle(rows, mask, tile.shifts(ring), np.empty((3, len(mask)), np.float32), out)
        return out

    def work(tile: Tile) -> Array:
        rows, mask = tile.take(planes), tile.inside()
        rows = despeckled(rows, mask, tile)
        sums, total = rows.copy(), np.ones_like(mask)
        shifts = tile.shifts(offsets[len(offsets) // 2 :])
        scratch = np.zeros((2, len(mask)), np.float32)
        _add_similar(rows, mask, precision, shifts, tile.shifts(patch), scratch, sums, total)
        return despeckled(np.divide(sums, total, out=sums), mask, tile)

    return map_tiles(work, inside, margin, len(planes))


def denoise_in_place(planes: Array, inside: Mask, spacing: Sequence[float], noise: Array) -> None:
    """Do as `denoise` does to float32 planes, with room for only two slabs of them."""
    core, denoised = slice(0), planes[:, :0]
    for slab in overlapping_slabs(inside.shape, _REACH):
        following = denoise(planes[:, slab.whole], inside[slab.whole], spacing, noise)
        planes[:, core] = denoised  # Only now, since the halo must still be noisy.
        core, denoised = slab.core, following[:, slab.inner]
    planes[:, core] = denoised


@lean_kernel
def _add_similar(
    rows: Array,
    mask: Array,
    precision: Array,
    shifts: Array,
    patch: Array,
    scratch: Array,
    sums: Array,
    total: Array,
) -> None:
    # Loops run from 0 over shifted views: an index that might be negative does not vectorize.
    zero, one = np.float32(0), np.float32(1)
    mean = np.float32(1 / 3 ** len(patch))
    slope = np.float32(0.48 * 3 ** (len(patch) / 2 - 1.5))
    for shift in shifts:
        count = len(mask) - shift
        distance, spare, far_mask = scratch[0], scratch[1], mask[shift:]
        for i in range(count):  # A pair that is not wholly inside differs as noise would.
            distance[i] = one - mask[i] * far_mask[i]
        for channel in range(len(rows)):
            near, far, unit = rows[channel], rows[channel][shift:], precision[channel]
            for i in range(count):
                step = (near[i] - far[i]) * unit * mask[i] * far_mask[i]
                distance[i] += step * step
        start = 0
        for stride in patch:
            count -= 2 * stride
            start += stride
            middle, last = distance[stride:], distance[2 * stride :]
            for i in range(count):
                spare[i] = distance[i] + middle[i] + last[i]
            distance, spare = spare, distance
        near_mask, far_mask = mask[start:], mask[start + shift :]
        for i in range(count):
            weight = max(one - slope * max(distance[i] * mean - np.float32(0.5), zero), zero)
            weight *= weight
            distance[i] = weight * weight * near_mask[i] * far_mask[i]
        for here, there in ((start, start + shift), (start + shift, start)):
            weights = total[here:]
            for i in range(count):
                weights[i] += distance[i]
            for channel in range(len(rows)):
                target, source = sums[channel][here:], rows[channel][there:]
                for i in range(count):
                    target[i] += distance[i] * source[i]


@lean_kernel
def _despeckle(rows: Array, mask: Array, ring: Array, ranks: Array, out: Array) -> None:
    """Hold each value between its third lowest and third highest neighbor, which keeps corners."""
    start = ring[0]
    for shift in ring:
        start = max(start, shift)
    count = len(mask) - 2 * start
    first, second, third = ranks[0], ranks[1], ranks[2]
    for channel in range(len(rows)):
        own, target = rows[channel][start:], out[channel][start:]
        for sign in (np.float32(1), np.float32(-1)):
            for i in range(count):
                first[i] = second[i] = third[i] = np.float32(np.inf)
            for shift in ring:
                other, known = rows[channel][start + shift :], mask[start + shift :]
                for i in range(count):
                    value = sign * other[i] if known[i] else np.float32(np.inf)
                    third[i] = min(third[i], max(second[i], value))
                    second[i] = min(second[i], max(first[i], value))
                    first[i] = min(first[i], value)
            known = mask[start:]
            for i in range(count):
                impulse = (sign * own[i] < third[i]) & (third[i] < np.inf) & (known[i] > 0)
                target[i] = sign * third[i] if impulse else target[i]
