"""The spaces in which a palette's error is measured, scaled so that black to white is about 441."""

import math
from typing import Literal

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import kernel
from fcmseg.base.parallel import blocks
from fcmseg.features.cielab import lab_to_srgb, srgb_to_lab

Space = Literal["balanced", "rgb", "lab"]

_BLACK_TO_WHITE = 255 * math.sqrt(3)
# Brightness, red against blue, and green against both. The eye is quicker than plain RGB to notice
# a change of hue, so the last two count for more, and most of all near gray.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_BALANCED = (_OPPONENT * [[1], [1], [1.3]]).astype(np.float32)
_GRAY_GAIN, _GRAY_REACH = 0.65, 25.0  # The gain at gray, and the chroma at which it has halved.

# CIEDE2000 forgives more the further a color is from mid-gray, and weighs a* up. CIELAB compressed
# likewise turns that into a plain distance.
_LAB_SCALE = _BLACK_TO_WHITE / 80
_LAB_GAINS = np.array([1, 1.5, 1.2], np.float32)
_LIGHTNESS_KNEE, _CHROMA_KNEE = 70.0, 20.0
_MID_GRAY = np.array([50, 0, 0], np.float32)

# Over mid-gray, plus this much for opacity, the error is the mean of those over black and white.
_BACKDROP = np.full((1, 3), 128, np.uint8)
_BLOCK = 1 << 16
_OPACITY_SCALE = _BLACK_TO_WHITE / 2


def to_points(colors: Array, space: Space) -> Array:
    """Place uint8 RGB or RGBA colors, one a row, in a space; float32."""
    if colors.shape[1] == 3:
        return _forward(colors, space)
    points = np.empty(colors.shape, np.float32)
    for rows in blocks(len(colors), _BLOCK):
        opacity = colors[rows, 3:] / np.float32(255)
        points[rows, :3] = (
            _forward(colors[rows, :3], space) - _forward(_BACKDROP, space)
        ) * opacity
        points[rows, 3:] = opacity * _OPACITY_SCALE
    return points


def to_colors(points: Array, space: Space) -> Array:
    """The uint8 colors at `points`."""
    if points.shape[1] == 3:
        levels = _backward(points, space)
    else:
        opacity = np.maximum(points[:, 3:] / _OPACITY_SCALE, 1 / 255)
        plain = points[:, :3] / opacity + _forward(_BACKDROP, space)
        levels = np.hstack([_backward(plain, space), 255 * opacity])
    return np.rint(levels.clip(0, 255)).astype(np.uint8)


def opacity_at(points: Array) -> Array:
    """From 0 to 1."""
    return points[:, 3] / _OPACITY_SCALE if points.shape[1] == 4 else np.ones(len(points))


def _forward(rgb: Array, space: Space) -> Array:
    if space == "rgb":
        return rgb.astype(np.float32)
    if space == "balanced":
        points = np.empty(rgb.size, np.float32)
        _to_balanced(rgb.flatten(), points)
        return points.reshape(-1, 3)
    return _bend((srgb_to_lab(rgb) - _MID_GRAY) * _LAB_GAINS, np.log1p) * _LAB_SCALE


def _backward(points: Array, space: Space) -> Array:
    if space == "rgb":
        return points
    if space == "balanced":
        spread = np.hypot(points[:, 1:2], points[:, 2:]) / _GRAY_REACH
        half = (1 + _GRAY_GAIN - spread) / 2
        chroma = np.sqrt(half**2 + spread) - half  # Solves spread = chroma * its gain.
        plain = np.hstack([points[:, :1], points[:, 1:] / (1 + _GRAY_GAIN / (1 + chroma))])
        return np.einsum("ij,kj->ik", plain, np.linalg.inv(_BALANCED))
    return lab_to_srgb(_bend(points / _LAB_SCALE, np.expm1) / _LAB_GAINS + _MID_GRAY) * 255


def _bend(lab: Array, curve: np.ufunc) -> Array:
    """Pass lightness and chroma, as distances from mid-gray, through a curve. Hue stays."""
    light, a, b = lab.T
    lightness = np.abs(light) / _LIGHTNESS_KNEE + 1e-9
    chroma = np.sqrt(a * a + b * b) / _CHROMA_KNEE + 1e-9
    gain = curve(chroma) / chroma
    return np.column_stack([light * curve(lightness) / lightness, a * gain, b * gain])


@kernel
def _to_balanced(rgb: Array, points: Array) -> None:
    one, axes = np.float32(1), _BALANCED
    for i in range(len(rgb) // 3):
        r, g, b = np.float32(rgb[3 * i]), np.float32(rgb[3 * i + 1]), np.float32(rgb[3 * i + 2])
        u = axes[1, 0] * r + axes[1, 1] * g + axes[1, 2] * b
        v = axes[2, 0] * r + axes[2, 1] * g + axes[2, 2] * b
        chroma = np.sqrt(u * u + v * v) * np.float32(1 / _GRAY_REACH)
        gain = one + np.float32(_GRAY_GAIN) / (one + chroma)
        points[3 * i] = axes[0, 0] * r + axes[0, 1] * g + axes[0, 2] * b
        points[3 * i + 1], points[3 * i + 2] = u * gain, v * gain
