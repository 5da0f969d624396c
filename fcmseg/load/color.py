"""Stored colors to sRGB, at the precision in which they came."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

import imagecodecs
import numpy as np

from fcmseg.image import Array
from fcmseg.parallel import blocks, map_blocks

Space = Literal["gray", "rgb", "cmyk", "lab"]
COLORS = {"gray": 1, "rgb": 3, "cmyk": 4, "lab": 3}

_BAD_PROFILE = "Its color profile is damaged and was ignored."
_PROFILE_SPACE = slice(16, 20)  # Where an ICC header names the space that it describes.
_STRIP = 1 << 20  # Each call sets its transform up again, which takes milliseconds.


def full_scale(dtype: np.dtype[Any]) -> int:
    """The value that means white, or opaque."""
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def to_srgb(data: Array, space: Space, profile: bytes | None) -> tuple[Array, tuple[str, ...]]:
    """Convert C-contiguous pixels, in place where there is a profile, and give notes for the user.

    Lab comes in ICC's encoding, with a and b offset to be positive.
    """
    if space == "lab":
        profile = imagecodecs.cms_profile("lab4")
    notes: tuple[str, ...] = ()
    if profile and _describes(profile, space) and data.dtype.char in "BHfd":
        try:
            return _apply_profile(data, space, profile), ()
        except imagecodecs.CmsError:
            notes = (_BAD_PROFILE,)
    return (_by_strip(_subtract_inks, data) if space == "cmyk" else data), notes


def _describes(profile: bytes, space: Space) -> bool:
    # Tools that make a picture gray often leave its RGB profile behind.
    return profile[_PROFILE_SPACE].strip().lower() == space.encode()


def _apply_profile(data: Array, space: Space, profile: bytes) -> Array:
    if space in ("gray", "rgb") and _is_srgb(profile, space):
        return data
    if space == "gray" and data.dtype.kind == "u":
        levels = np.arange(full_scale(data.dtype) + 1, dtype=data.dtype).reshape(1, -1, 1)
        table = _transform(levels, space, profile).ravel()
        return _by_strip(table.take, data)
    return _by_strip(lambda strip: _transform(strip, space, profile), data)


@lru_cache(maxsize=16)
def _is_srgb(profile: bytes, space: Space) -> bool:
    """sRGB profiles go by many names and differ in their rounding, so try this one on colors."""
    steps = np.array([0, 4, 12, 32, 64, 128, 192, 255], np.uint8)
    axes = np.meshgrid(*[steps] * COLORS[space])
    probe = np.stack(axes, axis=-1).reshape(1, -1, len(axes))
    return bool(np.abs(_transform(probe, space, profile).astype(int) - probe).max() <= 1)


def _transform(pixels: Array, space: Space, profile: bytes) -> Array:
    flags: int = imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION
    if space == "lab" or (space != "cmyk" and pixels.dtype != np.uint8):
        flags |= imagecodecs.CMS.FLAGS.NOOPTIMIZE  # Its coarse table errs by ten 8-bit levels.
    converted = imagecodecs.cms_transform(
        pixels[..., 0] if space == "gray" else pixels,
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=space,
        outcolorspace="rgb",
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        flags=flags,
    )
    if converted.dtype.kind == "f":  # Outside sRGB's gamut, floats overshoot where integers clip.
        in_range = space == "lab" or (pixels <= 1).all(axis=-1, keepdims=True)
        converted = converted.clip(0, np.where(in_range, 1, np.inf))
    return converted[..., 1:2] if space == "gray" else converted


def _subtract_inks(inks: Array) -> Array:
    white = full_scale(inks.dtype)
    light = white - inks.astype(np.float32)
    rgb = light[..., :3] * (light[..., 3:] / white)
    return rgb if inks.dtype.kind == "f" else np.rint(rgb, out=rgb)


def _by_strip(convert: Callable[[Array], Array], data: Array) -> Array:
    height, width, channels = data.shape
    out = np.empty((height, width, 3), data.dtype) if channels == 4 else data

    def convert_rows(rows: slice) -> None:
        out[rows] = convert(data[rows])

    map_blocks(convert_rows, blocks(height, max(1, _STRIP // width)))
    return out
