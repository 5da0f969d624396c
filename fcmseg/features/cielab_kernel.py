"""`color.srgb_to_lab` as one vectorized pass, for pictures with too many colors to tabulate."""

from typing import Any

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.jit import kernel, lean_routine
from fcmseg.features.cielab import _KNEE, _TO_RELATIVE_XYZ

_TILE = 256  # Every pixel goes through the same full-width loop, so all are rounded alike.
_ONE_BITS = 0x3F7A3BEA  # The bits of 1.0, less the mean error of reading bits as a logarithm.
_F: Any = np.float32


def stored_to_lab(values: Array, low: float, high: float) -> Array:
    """L*, a*, b* from rows of sRGB that run from `low` to `high`, or L* from one gray column."""
    # Each type is compiled anew, and float32 cannot invert a subnormal range.
    if values.dtype not in (np.uint8, np.uint16, np.float32) or high - low < 1e-30:
        values, low, high = ((values - np.float64(low)) / (high - low)).astype(np.float32), 0, 1
    lab, flat = np.empty(values.shape, np.float32), np.ascontiguousarray(values).ravel().view()
    flat.setflags(write=False)
    _convert(flat, _F(low), _F(1 / (high - low)), values.shape[1], _TO_RELATIVE_XYZ, lab.ravel())
    return lab


@lean_routine
def _guess_inverse_root(x: Any, inverse_degree: Any) -> Any:
    logarithm = _F(_F(x).view(np.int32) - _ONE_BITS)
    return np.int32(_F(_ONE_BITS) - logarithm * inverse_degree).view(np.float32)


@lean_routine
def _linear(encoded: Any) -> Any:
    x = (max(encoded, _F(0.04)) + _F(0.055)) * _F(1 / 1.055)
    root = _guess_inverse_root(x, _F(1 / 5))
    for _ in range(3):
        root += root * _F(1 / 5) * (_F(1) - x * root * (root * root) * (root * root))
    curved = x * root
    return curved * curved * curved if encoded > _F(0.04045) else encoded * _F(1 / 12.92)


@lean_routine
def _compress(relative: Any) -> Any:
    x = max(relative, _F(0.008))
    root = _guess_inverse_root(x, _F(1 / 3))
    for _ in range(3):
        root += root * _F(1 / 3) * (_F(1) - x * root * (root * root))
    straight = relative * _F(1 / (3 * _KNEE**2)) + _F(4 / 29)
    return x * root * root if relative > _F(_KNEE**3) else straight


@kernel
def _convert(values: Array, low: Any, scale: Any, channels: int, to_xyz: Array, lab: Array) -> None:
    tile, xyz = np.zeros(3 * _TILE, np.float32), np.zeros(3 * _TILE, np.float32)
    for start in range(0, len(values), 3 * _TILE):
        source, target = values[start : start + 3 * _TILE], lab[start : start + 3 * _TILE]
        for i in range(len(source)):
            tile[i] = (_F(source[i]) - low) * scale
        for i in range(3 * _TILE):
            tile[i] = _linear(tile[i])
        if channels == 1:
            for i in range(3 * _TILE):
                tile[i] = _F(116) * _compress(tile[i]) - _F(16)
        else:
            for row in range(3):
                r, g, b = _F(to_xyz[row, 0]), _F(to_xyz[row, 1]), _F(to_xyz[row, 2])
                plane = xyz[row * _TILE :]
                for i in range(_TILE):
                    plane[i] = r * tile[3 * i] + g * tile[3 * i + 1] + b * tile[3 * i + 2]
            for i in range(3 * _TILE):
                xyz[i] = _compress(xyz[i])
            for i in range(_TILE):
                x, y, z = xyz[i], xyz[_TILE + i], xyz[2 * _TILE + i]
                tile[3 * i] = _F(116) * y - _F(16)
                tile[3 * i + 1] = _F(500) * (x - y)
                tile[3 * i + 2] = _F(200) * (y - z)
        for i in range(len(target)):
            target[i] = tile[i]
