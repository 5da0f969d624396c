"""Which parts of an image the overview and the preview show, and which way up."""

import math
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array, Image
from fcmseg.maps.layout import Layout, MaskLayout, is_whole

_MARGIN = 0.04
_BLOCK_BYTES = 1 << 22
_DEPTH = 0.55  # Just off the middle, where a brain has mostly its fissure.
# The world axes that run down the page and across it.
_PLANES = {"axial": (1, 0), "coronal": (2, 0), "sagittal": (2, 1)}


@dataclass(frozen=True, eq=False)
class View:
    """Coordinates that pick a small picture or stack from any map; its true width and height."""

    coordinates: tuple[Array, ...]
    extent: tuple[float, float]
    name: str

    def of(self, array: Array) -> Array:
        if len(self.coordinates) == 2:  # Several times faster than picking each element.
            rows, columns = (at.ravel() for at in self.coordinates)
            parts = np.array_split(rows, 1 + len(rows) * array[0].nbytes // _BLOCK_BYTES)
            return np.concatenate([array[part].take(columns, axis=1) for part in parts])
        return array[self.coordinates]


def choose_views(
    image: Image, inside: Array | None, samples: int, depth: float = _DEPTH, slices: int = 1
) -> list[View]:
    """A picture whole; of a volume, three orthogonal slices through the middle of its mask.

    `inside` is that mask, or None for all. Each view has at most `samples` elements a side. With
    more `slices`, a view of a volume is a stack of that many, spread evenly over the mask.
    """
    shape = image.shape
    spacing = image.spacing or (1.0,) * len(shape)
    spans = [np.arange(length) for length in shape]
    if len(shape) > 2 and inside is not None:
        spans = [_occupied(inside, axis) for axis in range(len(shape))]
    if image.affine is not None and len(shape) == 3:
        from nibabel.orientations import io_orientation

        world, direction = np.nan_to_num(io_orientation(image.affine), nan=1).T
        axis_of = np.argsort(world)
        planes = {name: tuple(axis_of[[*axes]]) for name, axes in _PLANES.items()}
        spans = [span[:: int(sign)] for span, sign in zip(spans, direction, strict=True)]
        upward = -1  # Anterior and superior belong at the top.
    else:
        z, y, x = range(len(shape) - 3, len(shape))
        planes, upward = {"xy": (y, x), "xz": (z, x), "yz": (z, y)} if z >= 0 else {"": (y, x)}, 1

    def view(name: str, down: int, across: int) -> View:
        at = [np.full((1, 1), span[int(len(span) * depth)]) for span in spans]
        if slices > 1 and len(shape) > 2:
            (through,) = set(range(len(shape))[-3:]) - {down, across}
            depths = np.unique(np.arange(1, slices + 1) * len(spans[through]) // (slices + 0.8))
            at[through] = spans[through][depths.astype(int)][:, None, None]
        height = spacing[across]
        if down >= 0:
            at[down] = _thinned(spans[down][::upward], samples)[:, None]
            height = len(spans[down]) * spacing[down]
        at[across] = _thinned(spans[across], samples)[None]
        return View(tuple(at), (len(spans[across]) * spacing[across], height), name)

    flat = [name for name, axes in planes.items() if all(a < 0 or shape[a] > 1 for a in axes)]
    return [view(name, *planes[name]) for name in flat or [*planes][:1]]


def mask_of_volume(layout: Layout) -> Array | None:
    """What `choose_views` needs of a layout: nothing for a picture, or where all is inside."""
    if len(layout.shape) < 3 or is_whole(layout):
        return None
    return (
        layout.inside
        if isinstance(layout, MaskLayout)
        else layout.paint(np.ones(layout.rows, bool))
    )


def _occupied(inside: Array, axis: int) -> Array:
    others = tuple(other for other in range(inside.ndim) if other != axis)
    first, last = np.flatnonzero(inside.any(axis=others))[[0, -1]]
    margin = round(_MARGIN * (last - first))
    return np.arange(max(first - margin, 0), min(last + margin + 1, inside.shape[axis]))


def _thinned(span: Array, samples: int) -> Array:
    step = math.ceil(len(span) / samples)
    return span[min(step, len(span)) // 2 :: step]
