"""The box around the brain, in a canonical orientation that depends on the scan's content alone.

Subsamples, tiles and the order of sums then fall alike however the file stores its axes, so a
flipped scan gets exactly the flipped result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.maps.layout import MaskLayout
from fcmseg.spatial.masked import MaskedVolume, Packing
from fcmseg.spatial.tiles import bounding_box


@dataclass(frozen=True, eq=False)
class Crop:
    whole: tuple[int, ...]  # The scan's shape.
    box: tuple[slice, ...]
    flips: tuple[int, ...]
    order: tuple[int, ...]
    spacing: tuple[float, ...]  # In the new order.

    @classmethod
    def around(
        cls, inside: Mask, scan: Array, spacing: Sequence[float], margin: float = 0
    ) -> "Crop":
        """The box of a mask, wider by `margin` times its longest side where the scan has room."""
        box, axes = bounding_box(inside), range(inside.ndim)
        profiles = _profiles(inside[box])
        if len({tuple(way) for p in profiles for way in (p, p[::-1])}) < 2 * inside.ndim:
            # The mask is symmetric, so the values must decide.
            middle = scan[box].mean(where=inside[box], dtype=np.float64)
            profiles = _profiles(inside[box] & (scan[box] > middle))
        flips = tuple(a for a in axes if profiles[a] < profiles[a][::-1])
        ranks = [
            (len(p), round(s, 4), max(p, p[::-1])) for p, s in zip(profiles, spacing, strict=True)
        ]
        order = tuple(sorted(axes, key=ranks.__getitem__))
        steps = tuple(round(float(spacing[a]), 4) or spacing[a] for a in order)
        room = margin * max(len(p) * s for p, s in zip(profiles, spacing, strict=True))
        box = tuple(
            slice(
                max(side.start - round(room / step), 0), min(side.stop + round(room / step), size)
            )
            for side, step, size in zip(box, spacing, inside.shape, strict=True)
        )
        return cls(inside.shape, box, flips, order, steps)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.box[axis].stop - self.box[axis].start for axis in self.order)

    def within(self, part: Sequence[slice]) -> "Crop":
        """The same orientation, for a part of this box."""
        box = list(self.box)
        for axis, side in zip(self.order, part, strict=True):
            start, stop = self.box[axis].start, self.box[axis].stop
            box[axis] = slice(start + side.start, start + side.stop)
            if axis in self.flips:
                box[axis] = slice(stop - side.stop, stop - side.start)
        return replace(self, box=tuple(box))

    def to_voxels(self) -> Array:
        """The affine matrix from an index in the box to one in the scan."""
        matrix = np.diag([0.0] * len(self.order) + [1])
        for own, axis in enumerate(self.order):
            side = self.box[axis]
            matrix[axis, [own, -1]] = (-1, side.stop - 1) if axis in self.flips else (1, side.start)
        return matrix

    def view(self, volume: Array) -> Array:
        """The box of a volume on the scan's grid, in the canonical orientation."""
        return np.flip(volume[self.box], self.flips).transpose(self.order)

    def take(self, volume: Array) -> Array:
        return np.ascontiguousarray(self.view(volume))

    def put(self, values: Array) -> Array:
        """A volume of the box on the scan's grid, Fortran-ordered, with 0 around it."""
        volume = np.zeros(self.whole, values.dtype, "F")
        self.view(volume)[...] = values
        return volume

    def select(self, packing: Packing) -> "Selection":
        """The voxels of a mask of the box."""
        on_grid = self.put(packing.inside)
        rows = packing.unpack(np.arange(packing.rows, dtype=np.uint32))
        rows = np.flip(rows.transpose(np.argsort(self.order)), self.flips)
        # The scan's rows are in Fortran order, which is the C order of the transpose.
        return Selection(packing, MaskLayout(on_grid), rows.T[on_grid[self.box].T])


@dataclass(frozen=True, eq=False)
class Selection:
    """The same voxels as rows of the box and as rows of the scan."""

    packing: Packing
    layout: MaskLayout
    index: Array  # For each row of the scan, its row in the box.

    def places(self, rows: slice) -> Array:
        return self.index[rows].astype(np.intp)

    def volume(self, values: Array) -> MaskedVolume:
        """The `(..., rows)` of the box as a map on the scan's grid, with any channels last."""
        return MaskedVolume(self.layout, values.T, self.index)


def _profiles(mask: Mask) -> list[list[int]]:
    """How many voxels each slice holds, along each axis."""
    axes = set(range(mask.ndim))
    return [mask.sum(tuple(axes - {axis}), np.int32).tolist() for axis in sorted(axes)]
