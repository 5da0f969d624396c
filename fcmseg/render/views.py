"""Which parts of an image the overview shows, and which way up."""

import math
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array, Image

_MARGIN = 0.04
_DEPTH = 0.55  # Just off the middle, where a brain has mostly its fissure.
# Axial, coronal and sagittal: the world axes that run down the page and across it.
_PLANES = ((1, 0), (2, 0), (2, 1))


@dataclass(frozen=True, eq=False)
class View:
    """Coordinates that pick a small 2-D picture from any map, and its true width and height."""

    coordinates: tuple[Array, ...]
    extent: tuple[float, float]

    def of(self, array: Array) -> Array:
        return array[self.coordinates]


def choose_views(image: Image, index: Array, samples: int, depth: float = _DEPTH) -> list[View]:
    """A picture whole; of a volume, three orthogonal slices through the middle of its mask.

    `index` is 0 outside the mask. Each view has at most `samples` elements a side.
    """
    shape = image.shape
    spacing = image.spacing or (1.0,) * len(shape)
    spans = [np.arange(length) for length in shape]
    if len(shape) > 2:
        inside = index != 0
        spans = [_occupied(inside, axis) for axis in range(len(shape))]
    if image.affine is not None and len(shape) == 3:
        from nibabel.orientations import io_orientation

        world, direction = np.nan_to_num(io_orientation(image.affine), nan=1).T
        axis_of = np.argsort(world)
        planes = [(axis_of[down], axis_of[across]) for down, across in _PLANES]
        spans = [span[:: int(sign)] for span, sign in zip(spans, direction, strict=True)]
        upward = -1  # Anterior and superior belong at the top.
    else:
        z, y, x = range(len(shape) - 3, len(shape))
        planes, upward = [(y, x), (z, x), (z, y)] if z >= 0 else [(y, x)], 1

    def view(down: int, across: int) -> View:
        at = [np.full((1, 1), span[int(len(span) * depth)]) for span in spans]
        height = spacing[across]
        if down >= 0:
            at[down] = _thinned(spans[down][::upward], samples)[:, None]
            height = len(spans[down]) * spacing[down]
        at[across] = _thinned(spans[across], samples)[None]
        return View(tuple(at), (len(spans[across]) * spacing[across], height))

    flat = [plane for plane in planes if all(axis < 0 or shape[axis] > 1 for axis in plane)]
    return [view(*plane) for plane in flat or planes[:1]]


def _occupied(inside: Array, axis: int) -> Array:
    others = tuple(other for other in range(inside.ndim) if other != axis)
    first, last = np.flatnonzero(inside.any(axis=others))[[0, -1]]
    margin = round(_MARGIN * (last - first))
    return np.arange(max(first - margin, 0), min(last + margin + 1, inside.shape[axis]))


def _thinned(span: Array, samples: int) -> Array:
    step = math.ceil(len(span) / samples)
    return span[min(step, len(span)) // 2 :: step]
