"""The spaces in which a palette's error is measured, all scaled so that black to white is 441."""

import math
from typing import Literal

import numpy as np

from fcmseg.features.color import lab_to_srgb, srgb_to_lab
from fcmseg.image import Array
from fcmseg.jit import kernel

Space = Literal["balanced", "rgb", "lab"]

_BLACK_TO_WHITE = 255 * math.sqrt(3)
# Brightness, red against blue, and green against both. The eye is quicker than plain RGB to notice
# a change of hue, so the last two count for more, and most of all near grey.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_BALANCED = (_OPPONENT * [[1], [1], [1.3]]).astype(np.float32)
_GREY_GAIN, _GREY_REACH = 0.65, 25.0  # The gain at grey, and the chroma at which it has halved.

# CIEDE2000 forgives more the stronger a color is, and weighs a* up near grey. CIELAB with its
# chroma compressed likewise turns that into a plain distance.
_LAB_SCALE = _BLACK_TO_WHITE / 100
_LAB_GAINS = np.array([1, 1.3, 1.15], np.float32)
_CHROMA_KNEE = 30.0

# Over mid-grey, plus this much for opacity, the error is the mean of those over black and white.
_BACKDROP = np.full((1, 3), 128, np.uint8)
_OPACITY_SCALE = _BLACK_TO_WHITE / 2


def to_points(colors: Array, space: Space) -> Array:
    """Place uint8 RGB or RGBA colors, one a row, in a space; float32."""
    points = _forward(colors[:, :3], space)
    if colors.shape[1] == 3:
        return points
    opacity = colors[:, 3:] / np.float32(255)
    return np.hstack([(points - _forward(_BACKDROP, space)) * opacity, opacity * _OPACITY_SCALE])


def to_colors(points: Array, space: Space) -> Array:
    """The uint8 colors at `points`."""
    if points.shape[1] == 3:
        levels = _backward(points, space)
    else:
        opacity = np.maximum(points[:, 3:] / _OPACITY_SCALE, 1 / 255)
        plain = points[:, :3] / opacity + _forward(_BACKDROP, space)
        levels = np.hstack([_backward(plain, space), 255 * opacity])
    return np.rint(levels.clip(0, 255)).astype(np.uint8)


def _forward(rgb: Array, space: Space) -> Array:
    if space == "rgb":
        return rgb.astype(np.float32)
    if space == "balanced":
        points = np.empty(rgb.size, np.float32)
        _to_balanced(rgb.flatten(), points)
        return points.reshape(-1, 3)
    lab = srgb_to_lab(rgb).astype(np.float32, copy=False) * _LAB_GAINS
    chroma = _chroma(lab)
    lab[:, 1:] *= np.log1p(chroma) / chroma
    return lab * _LAB_SCALE


def _backward(points: Array, space: Space) -> Array:
    if space == "rgb":
        return points
    if space == "balanced":
        spread = np.hypot(points[:, 1:2], points[:, 2:]) / _GREY_REACH
        half = (1 + _GREY_GAIN - spread) / 2
        chroma = np.sqrt(half**2 + spread) - half  # Solves spread = chroma * its gain.
        plain = np.hstack([points[:, :1], points[:, 1:] / (1 + _GREY_GAIN / (1 + chroma))])
        return np.einsum("ij,kj->ik", plain, np.linalg.inv(_BALANCED))
    lab = points / _LAB_SCALE
    chroma = _chroma(lab)
    lab[:, 1:] *= np.expm1(chroma) / chroma
    return lab_to_srgb(lab / _LAB_GAINS) * 255


def _chroma(lab: Array) -> Array:
    """In units of the knee, and never 0."""
    return np.sqrt(lab[:, 1:2] ** 2 + lab[:, 2:] ** 2 + 1e-12) / _CHROMA_KNEE


@kernel
def _to_balanced(rgb: Array, points: Array) -> None:
    one, axes = np.float32(1), _BALANCED
    for i in range(len(rgb) // 3):
        r, g, b = np.float32(rgb[3 * i]), np.float32(rgb[3 * i + 1]), np.float32(rgb[3 * i + 2])
        u = axes[1, 0] * r + axes[1, 1] * g + axes[1, 2] * b
        v = axes[2, 0] * r + axes[2, 1] * g + axes[2, 2] * b
        chroma = np.sqrt(u * u + v * v) * np.float32(1 / _GREY_REACH)
        gain = one + np.float32(_GREY_GAIN) / (one + chroma)
        points[3 * i] = axes[0, 0] * r + axes[0, 1] * g + axes[0, 2] * b
        points[3 * i + 1], points[3 * i + 2] = u * gain, v * gain
