"""The box around the brain, turned into a pose that depends on the scan's content alone.

Subsamples, tiles and the order of sums then fall alike however the file stores its axes, so a
flipped scan gets exactly the flipped result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.spatial.tiles import bounding_box

_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False)
class Crop:
    box: tuple[slice, ...]
    flips: tuple[int, ...]
    order: tuple[int, ...]
    spacing: tuple[float, ...]  # In the new order.
    index: Array  # For each row of the mask's layout, its flat index in the box.

    @classmethod
    def around(cls, inside: Mask, scan: Array, spacing: Sequence[float]) -> "Crop":
        """`inside` must be Fortran-ordered."""
        box, axes = bounding_box(inside), range(inside.ndim)
        profiles = _profiles(inside[box])
        if len({tuple(way) for p in profiles for way in (p, p[::-1])}) < 2 * inside.ndim:
            middle = np.median(scan[inside])  # The mask is symmetric, so the values must decide.
            profiles = _profiles(inside[box] & (scan[box] > middle))
        flips = tuple(a for a in axes if profiles[a] < profiles[a][::-1])
        ranks = [
            (len(p), round(s, 4), max(p, p[::-1])) for p, s in zip(profiles, spacing, strict=True)
        ]
        order = tuple(sorted(axes, key=ranks.__getitem__))
        steps = tuple(round(float(spacing[a]), 4) or spacing[a] for a in order)
        return cls(box, flips, order, steps, _index(inside[box], flips, order))

    def take(self, volume: Array) -> Array:
        """Copy the box out of a volume on the scan's grid."""
        return np.ascontiguousarray(np.flip(volume[self.box], self.flips).transpose(self.order))

    def gather(self, planes: Array | list[Array]) -> Array:
        """Pick the mask's voxels from planes in this pose, shaped `(planes, rows)`."""
        rows = np.empty((len(planes), len(self.index)), np.float32)

        def fill(block: slice) -> None:
            index = self.index[block].astype(np.intp)
            for plane, row in zip(planes, rows, strict=True):
                row[block] = plane.take(index)

        map_blocks(fill, blocks(len(self.index), _BLOCK))
        return rows


def _index(cropped: Mask, flips: tuple[int, ...], order: tuple[int, ...]) -> Array:
    offsets, stride, dtype = {}, 1, np.min_scalar_type(cropped.size)
    for axis in reversed(order):
        steps = np.arange(0, stride * cropped.shape[axis], stride, dtype=dtype)
        offsets[axis] = steps[::-1] if axis in flips else steps
        stride *= cropped.shape[axis]
    # Rows are in Fortran order, which is the C order of the transpose.
    return reduce(np.add.outer, [offsets[axis] for axis in sorted(order, reverse=True)])[cropped.T]


def _profiles(mask: Mask) -> list[list[int]]:
    """How many voxels each slice holds, along each axis."""
    axes = set(range(mask.ndim))
    return [mask.sum(tuple(axes - {axis}), np.int32).tolist() for axis in sorted(axes)]
