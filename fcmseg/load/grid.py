"""Masks and further channels, brought onto an image's grid without resampling."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image, Mask
from fcmseg.load.annotations.masks import inside_of
from fcmseg.load.faults import another_grid, reading
from fcmseg.load.limits import describe_shape
from fcmseg.load.source import read

Move = Callable[[Array], Array]

_TOLERANCE = 0.05  # Voxels. Headers are float32, and tools round them further.


def load_aligned(source: Any, image: Image, role: str = "this input") -> Image:
    """Read a further scan or a prior map, with `image`'s axes and memory order.

    Parameters
    ----------
    source
        Whatever `load_image` takes. What follows the axes of `image` becomes channels.
    image
        The image whose grid it must share.
    role
        What a refusal calls it.

    Raises
    ------
    InputError
        If it lies on another grid. The message shows both.
    """
    with reading(source):
        return _align(read(source, companion=True), image, role)


def load_mask(source: Any, image: Image, *, allow_empty: bool = False) -> Mask:
    """Read a mask, with `image`'s axes and memory order.

    Parameters
    ----------
    source
        Whatever `load_image` takes. Positive values are inside; fractions and soft edges are cut
        at half. In a cut-out, the opaque part is inside.
    image
        The image whose grid it must share.
    allow_empty
        Whether a mask with nothing inside is accepted.

    Raises
    ------
    InputError
        If it is empty or lies on another grid.
    """
    with reading(source):
        mask = _align(read(source, companion=True), image, "the mask")
        colored = mask.kind != "scan" and len(image.shape) == 2 and mask.channels in (3, 4)
        if mask.channels > 1 and not colored:
            raise InputError(f"the mask holds {mask.channels} volumes; extract the one to use")
        inside = inside_of(mask)
        if not allow_empty and not inside.any():
            raise InputError("the mask is empty; set what is to be segmented to 1 or to white")
        return _in_order_of(image, inside)


def _align(other: Image, image: Image, role: str) -> Image:
    if other.affine is not None and image.affine is not None:
        move = _reorientation(other, image)
    elif _georeferenced_apart(other, image):
        move = None
    else:
        move = _reshaping(other, image)
    if move is None:
        raise another_grid(role, _describe(other), _describe(image))
    data = _in_order_of(image, move(other.data))

    def move_map(values: Array | None) -> Array | None:
        return None if values is None else _in_order_of(image, move(values[..., None]).min(axis=-1))

    return replace(
        other,
        data=data,
        valid=move_map(other.valid),
        alpha=move_map(other.alpha),
        spacing=image.spacing,
        unit=image.unit,
        affine=image.affine,
        geometry=image.geometry,
        georeference=image.georeference,
        format=image.format,
    )


def _reorientation(other: Image, image: Image) -> Move | None:
    """The transposition and flips that lay one scan's voxels on another's, or None."""
    assert other.affine is not None and image.affine is not None
    to_other = np.linalg.solve(other.affine, image.affine)
    axes = np.abs(to_other[:3, :3]).argmax(axis=0)
    if len(set(axes)) < 3 or tuple(other.shape[axis] for axis in axes) != image.shape:
        return None
    flipped = to_other[axes, range(3)] < 0
    last = np.array(image.shape) - 1
    corners = np.array(list(product((0, 1), repeat=3))) * last
    landed = (corners @ to_other[:3, :3].T + to_other[:3, 3])[:, axes]
    if np.abs(landed - np.where(flipped, last - corners, corners)).max() > _TOLERANCE:
        return None
    return lambda data: np.flip(data.transpose(*axes, 3), tuple(np.flatnonzero(flipped)))


def _reshaping(other: Image, image: Image) -> Move | None:
    """Without positions only shapes can be compared, and axes of length one say nothing."""
    wanted = [length for length in image.shape if length > 1]
    lengths = [length for length in other.shape if length > 1]
    last_is_channels = other.kind != "picture" and other.channels == 1 and lengths[:-1] == wanted
    if lengths != wanted and not last_is_channels:
        return None
    return lambda data: data.reshape(*image.shape, -1)


def _georeferenced_apart(other: Image, image: Image) -> bool:
    first, second = other.to_map, image.to_map
    if first is None or second is None:
        return False
    height, width = image.shape[-2:]
    corners = np.array(list(product((0, width), (0, height), (1,)))).T
    pixel = np.abs(second[:, :2]).max()
    return bool(np.abs((first - second) @ corners).max() > _TOLERANCE * pixel)


def _in_order_of(image: Image, values: Array) -> Array:
    channel = image.data[..., 0]
    steps = [abs(step) for step, n in zip(channel.strides, channel.shape, strict=True) if n > 1]
    fortran = len(steps) > 1 and steps[0] < steps[-1]
    return np.asarray(values, order="F" if fortran else "C")


def _describe(image: Image) -> str:
    shape = describe_shape(image.shape[::-1] if image.kind == "picture" else image.shape)
    matrix = image.to_map if image.affine is None else image.affine[:3]
    if matrix is None:
        return shape + (" pixels (width×height)" if image.kind == "picture" else "")
    rows = "; ".join(" ".join(f"{round(value, 6) + 0:.8g}" for value in row) for row in matrix)
    return f"{shape} with affine [{rows}]"
