"""sRGB to CIELAB (D65) and back, on arrays with the channels last."""

import numpy as np

from fcmseg.base.image import Array

_RGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_TO_RELATIVE_XYZ = _RGB_TO_XYZ / _RGB_TO_XYZ.sum(axis=1, keepdims=True)  # Grays have a = b = 0.
_KNEE = 6 / 29  # Below it, CIELAB's cube root continues as a straight line.


def srgb_to_linear(encoded: Array) -> Array:
    """Light intensity from sRGB values, which are uint8 or else lie in 0..1."""
    if encoded.dtype == np.uint8:
        return _LINEAR_OF_BYTE.take(encoded)
    curved = ((np.maximum(encoded, 0) + 0.055) / 1.055) ** 2.4
    return np.where(encoded > 0.04045, curved, encoded / 12.92)


_LINEAR_OF_BYTE = srgb_to_linear(np.arange(256) / 255).astype(np.float32)


def linear_to_srgb(linear: Array) -> Array:
    linear = np.clip(linear, 0, 1)
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def srgb_to_lab(rgb: Array) -> Array:
    """float32 L*, a*, b* from sRGB (uint8, or floats in 0..1). A gray channel gives L* alone."""
    planes = np.ascontiguousarray(np.moveaxis(rgb, -1, 0))
    linear = srgb_to_linear(planes if rgb.dtype == np.uint8 else planes.astype(np.float32))
    if len(linear) == 1:
        return 116 * _compress(linear[0])[..., None] - 16
    red, green, blue = linear
    x, y, z = (_compress(r * red + g * green + b * blue) for r, g, b in _TO_RELATIVE_XYZ.tolist())
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


def lab_to_srgb(lab: Array) -> Array:
    """sRGB in 0..1, clipped to its gamut. L* alone gives a gray channel."""
    y = (lab[..., :1] + 16) / 116
    if lab.shape[-1] == 1:
        return linear_to_srgb(_expand(y))
    xyz = _expand(np.concatenate([y + lab[..., 1:2] / 500, y, y - lab[..., 2:] / 200], axis=-1))
    return linear_to_srgb(np.einsum("...j,ij->...i", xyz, np.linalg.inv(_TO_RELATIVE_XYZ)))


def _compress(relative: Array) -> Array:
    return np.where(relative > _KNEE**3, np.cbrt(relative), relative / (3 * _KNEE**2) + 4 / 29)


def _expand(compressed: Array) -> Array:
    return np.where(compressed > _KNEE, compressed**3, 3 * _KNEE**2 * (compressed - 4 / 29))
