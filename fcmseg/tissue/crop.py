"""The box around the brain, turned into a pose that depends on the scan's content alone.

Subsamples, tiles and the order of sums then fall alike however the file stores its axes, so a
flipped scan gets exactly the flipped result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fcmseg.image import Array, Mask
from fcmseg.maps.layout import MaskLayout
from fcmseg.spatial.tiles import bounding_box


@dataclass(frozen=True)
class Crop:
    box: tuple[slice, ...]
    flips: tuple[int, ...]
    order: tuple[int, ...]
    spacing: tuple[float, ...]  # In the new order.

    @classmethod
    def around(cls, inside: Mask, scan: Array, spacing: Sequence[float]) -> "Crop":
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
        return cls(
            box, flips, order, tuple(round(float(spacing[a]), 4) or spacing[a] for a in order)
        )

    def take(self, volume: Array) -> Array:
        """Copy the box out of a volume on the scan's grid."""
        return np.ascontiguousarray(np.flip(volume[self.box], self.flips).transpose(self.order))

    def rows(self, inside: Mask) -> Array:
        """For each row of the Fortran-ordered mask's layout, its flat index in the box."""
        cropped = np.asfortranarray(inside[self.box])
        index = np.arange(cropped.size, dtype=np.min_scalar_type(cropped.size))
        index = index.reshape([cropped.shape[axis] for axis in self.order])
        index = np.flip(index.transpose(np.argsort(self.order)), self.flips)
        return MaskLayout(cropped).gather(np.asfortranarray(index))


def _profiles(mask: Mask) -> list[list[int]]:
    """How many voxels each slice holds, along each axis."""
    axes = set(range(mask.ndim))
    return [mask.sum(tuple(axes - {axis}), np.int32).tolist() for axis in sorted(axes)]
