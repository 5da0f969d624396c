"""Zeros that fill the unmeasured part of a frame, where the file declares no nodata value.

A zero that was measured is the end of a range: the values beside it fall toward it, and its
outline follows the objects. Padding begins abruptly, and its outline is that of another frame.
So it is recognized by its border, not by its value.
"""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.geometry import TiffGeometry
from fcmseg.base.image import Array, Image, Mask
from fcmseg.load.pictures.picture import picture_image

NOTE = "It declares no nodata value, but its zeros are padding and were left out."


@dataclass(frozen=True)
class Criteria:
    side: int = 2048  # Pixels. A larger image is judged by every n-th.
    least_share: float = 0.002  # Of the frame. Fewer zeros take no class.
    samples: int = 400  # Places along the border.
    least_step: float = 2.5  # In differences between neighbors. Clipped noise has 1.2, a ramp 2.
    least_noise: float = 0.2  # Of neighbors at the border, that differ. In labels, none do.
    least_straightness: float = 0.88  # A circle of under three times the window's radius fails.
    least_extent: float = 0.8  # Of the frame's height and width, which a mosaic spans.
    least_connected: float = 0.9  # Of the data, in one component. Cells on black are many.


CRITERIA = Criteria()


def is_measurement(image: Image) -> bool:
    """Whether it may be padded. In a photo, with no place and no pixel size, black is a color."""
    if image.format not in ("png", "tiff", "pyramid") or image.valid is not None:
        return False
    tiff = image.geometry if isinstance(image.geometry, TiffGeometry) else TiffGeometry("")
    if image.georeference or image.spacing or tiff.sizes or tiff.dialect != "plain":
        return True
    return image.data.dtype != np.uint8 and (image.kind, image.channels) != ("picture", 3)


def zeros_are_padding(data: Array, *, on_map: bool = False) -> bool:
    """Whether the pixels that are 0 in all planes and channels were never measured.

    Parameters
    ----------
    data
        Shaped `(..., height, width, channels)`.
    on_map
        Whether it is georeferenced. Its footprint then need not span the frame and, if it has
        several deep bands, which no ground makes all 0, may have any outline.
    """
    if data.ndim < 3:
        return False
    step = -(-max(data.shape[-3:-1]) // CRITERIA.side)
    data = data[..., ::step, ::step, :]
    if _all_zero(data[..., ::4, ::4, :]).mean() < CRITERIA.least_share:
        return False
    zero = _all_zero(data)
    inner, inward = _border(zero)
    if not len(inner):
        return False
    heights, differences = _profile(data, inner, inward)
    least_height = CRITERIA.least_step * np.median(differences)
    if np.mean(differences > 0) < CRITERIA.least_noise or np.median(heights) <= least_height:
        return False
    is_abrupt_throughout = np.quantile(heights, 0.05) > 2 * least_height
    if on_map and data.shape[-1] > 1 and data.itemsize > 1 and is_abrupt_throughout:
        return True
    extents = [np.ptp(np.flatnonzero(~zero.all(axis=1 - axis))) + 1 for axis in (0, 1)]
    if not on_map and min(np.divide(extents, zero.shape)) < CRITERIA.least_extent:
        return False
    return _is_straight(zero, inner, inward) and _is_connected(~zero)


def without_zeros(image: Image) -> Image:
    """The image with the pixels that are 0 in all planes and channels left out."""
    valid = np.broadcast_to(~_all_zero(image.data), image.shape)
    valid = np.ascontiguousarray(valid) if image.valid is None else valid & image.valid
    if valid.all():
        return image
    if image.kind != "picture":
        return replace(image, valid=valid)
    shown = picture_image(image.data, valid=valid, borrowed=True)
    return replace(image, data=shown.data, valid=valid, value_range=shown.value_range)


def _all_zero(data: Array) -> Mask:
    zero = np.ones(data.shape[-3:-1], bool)
    for plane in np.ndindex(data.shape[:-3]):
        for channel in np.moveaxis(data[plane], -1, 0):
            zero &= channel == 0
    return zero


def _border(zero: Mask) -> tuple[Array, Array]:
    """A sample of the pixels with a run of zeros behind them, and the step away from that run."""
    run, pairs = 4, []
    for axis, lines in enumerate((zero, zero.T)):
        shifted = [lines[i : max(len(lines) - 2 * run + 1 + i, 0)] for i in range(2 * run)]
        if len(lines) < 2 * run:
            continue
        for way in (1, -1):
            behind, ahead = shifted[::way][:run], shifted[::way][run:]
            at = np.argwhere(np.logical_and.reduce(behind) > np.logical_or.reduce(ahead))
            at[:, 0] += run if way > 0 else run - 1
            both = np.stack([at, np.broadcast_to([way, 0], at.shape)], axis=1)
            pairs.append(both[..., ::-1] if axis else both)
    every = np.concatenate(pairs) if pairs else np.zeros((0, 2, 2), int)
    sample = every[:: len(every) // CRITERIA.samples + 1]
    return sample[:, 0], sample[:, 1]


def _profile(data: Array, inner: Array, inward: Array) -> tuple[Array, Array]:
    """The values just inside the border, and how much they differ from the next ones."""
    # From the second pixel on, since resampling blends the first with the padding.
    near, far = (
        np.moveaxis(data[..., *(inner + depth * inward).T, :], -2, 0).reshape(len(inner), -1)
        for depth in (1, 2)
    )
    near, far = (np.abs(values, dtype=float).sum(axis=1) for values in (near, far))
    return near, np.abs(far - near)


def _is_straight(zero: Mask, inner: Array, inward: Array) -> bool:
    """A half turn about a point of a straight border swaps its two sides."""
    radius = int(np.clip(min(zero.shape) // 24, 4, 16))
    shares = []
    for pixel, step in zip(inner, inward, strict=True):
        low, high = np.minimum(pixel, pixel - step), np.maximum(pixel, pixel - step)
        reach = np.minimum(np.minimum(low, np.subtract(zero.shape, 1) - high), radius)
        window = zero[tuple(map(slice, low - reach, high + reach + 1))]
        shares.append(np.mean(window != window[::-1, ::-1]))
    return bool(np.median(shares) >= CRITERIA.least_straightness)


def _is_connected(footprint: Mask) -> bool:
    from scipy import ndimage

    sizes = np.bincount(ndimage.label(footprint, np.ones((3, 3)))[0][footprint])
    return bool(sizes.max() >= CRITERIA.least_connected * sizes.sum())
