"""Arrays, in memory or in .npy files, and the checks that every format's values share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image, Mask
from fcmseg.load.limits import CUT_SHORT, check_values, describe_shape
from fcmseg.load.names import StrPath

Bands = tuple[int, ...] | None

_FLOAT32_END, _FLOAT64_END = 3.39e38, 1.79e308  # A little short: tools write them in few digits.


def read_npy(path: StrPath) -> Array:
    """Map a .npy file into memory, read-only."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" in str(error):
            raise InputError("holds pickled objects; save an array of numbers") from error
        if "file size" in str(error):
            raise InputError(CUT_SHORT) from error
        raise
    check_values(values.shape)
    return np.asarray(values)


def as_numbers(source: Any) -> Array:
    """Real numbers in native byte order, in a type that kernels take. Copies only if it must."""
    try:
        values = np.asarray(source)
    except ValueError as error:
        raise InputError("the rows differ in length; pass a rectangular array") from error
    if values.ndim == 0:
        raise InputError(f"expected a path, an array or an image, not {type(source).__name__}")
    check_real(values.dtype)
    if values.size == 0:
        raise InputError(f"has no elements (its shape is {describe_shape(values.shape)})")
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype.kind == "f":
        return values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def check_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "buif":
        fix = "take their magnitude" if dtype.kind == "c" else "convert them"
        raise InputError(f"holds {dtype} values, not real numbers; {fix} first")


def check_axis(channel_axis: int, shape: tuple[int, ...]) -> int:
    """The channel axis, counted from 0."""
    if len(shape) < 2 or not -len(shape) <= channel_axis < len(shape):
        raise InputError(
            f"its shape is {describe_shape(shape)}, so axis {channel_axis} cannot hold channels; "
            "change `channel_axis`"
        )
    return channel_axis % len(shape)


def channels_last(values: Array, channel_axis: int | None) -> Array:
    if channel_axis is None:
        return values[..., np.newaxis]
    return np.moveaxis(values, check_axis(channel_axis, values.shape), -1)


def is_number(values: Array) -> Mask:
    """False for NaN, infinity, and the ends of a float's range, with which GIS tools pad."""
    size = np.abs(values) if values.dtype.kind == "f" else np.broadcast_to(0.0, values.shape)
    if size.dtype != np.float64:
        return size < _FLOAT32_END
    return (size < _FLOAT32_END) | ((size > 1.01 * _FLOAT32_END) & (size < _FLOAT64_END))


def finite_among(data: Array, valid: Mask | None = None) -> Mask | None:
    """Narrow `valid` to the elements whose channels are all numbers. None stands for all."""
    if data.dtype.kind == "f" and not _all_ordinary(data):
        for channel in np.moveaxis(data, -1, 0):
            finite = is_number(channel)
            valid = finite if valid is None else np.logical_and(finite, valid, out=finite)
    return None if valid is None or valid.all() else valid


def _all_ordinary(data: Array) -> bool:
    return bool(data.min() > -_FLOAT32_END and data.max() < _FLOAT32_END)  # NaN fails both.


def in_use(data: Array, bands: Bands) -> Array:
    """The channels whose gaps count. Bands beyond the last may be those of a further input."""
    own = [band - 1 for band in bands or () if band <= data.shape[-1]]
    return some_channels(data, own) if own else data


def some_channels(data: Array, places: Sequence[int]) -> Array:
    """The channels at these places from 0, as a view where they are evenly spaced."""
    if not (step := even_step(places)):
        return np.stack([data[..., place] for place in places], axis=-1)
    return data[..., places[0] :: step][..., : len(places)]


def even_step(places: Sequence[int]) -> int:
    """The step from each place to the next, or 0 if it varies."""
    steps = {later - earlier for earlier, later in pairwise(places)} or {1}
    return steps.pop() if len(steps) == 1 else 0


def array_image(data: Array, valid: Mask | None = None, bands: Bands = None) -> Image:
    valid = finite_among(in_use(data, bands), valid)
    return Image(data=data, kind="array", format="npy", valid=valid)
