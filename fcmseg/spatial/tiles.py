"""Run a neighborhood kernel over tiles that fit the cache.

A tile is flattened with its margin, so that a neighbor is a fixed shift away and one vectorized
loop serves every number of dimensions.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.spatial.masked import Packing, overlapping_slabs

_TILE_SIDES = {1: 1 << 15, 2: 192, 3: 36}
_THICK = 2.1  # Slices this much farther apart than pixels are no longer neighbors.


@dataclass(frozen=True)
class Tile:
    """A block of the image with a margin around it. Whatever is outside the mask holds 0."""

    region: tuple[slice, ...]
    margin: tuple[int, ...]
    mask: Mask

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(
            s.stop - s.start + 2 * m for s, m in zip(self.region, self.margin, strict=True)
        )

    @property
    def indices(self) -> list[Array]:
        """The image's index along each axis. The margin is clamped to the image."""
        sides = zip(self.region, self.margin, self.mask.shape, strict=True)
        return [np.arange(s.start - m, s.stop + m).clip(0, size - 1) for s, m, size in sides]

    def shifts(self, offsets: Array) -> Array:
        """Turn offsets along each axis, one a row, into distances in the flattened tile."""
        return offsets @ np.array([math.prod(self.shape[a + 1 :]) for a in range(len(self.shape))])

    def inside(self) -> Array:
        """The mask as 0 and 1, flat."""
        return self.take(self.mask[None])[0]

    def take(self, planes: Array) -> Array:
        """Copy the tile out of `planes`, shaped `(channels, *shape)`, as float32 rows."""
        source, target = [], []
        for side, margin, size in zip(self.region, self.margin, self.mask.shape, strict=True):
            start, stop = max(side.start - margin, 0), min(side.stop + margin, size)
            source.append(slice(start, stop))
            target.append(slice(start - side.start + margin, stop - side.start + margin))
        rows = np.zeros((len(planes), *self.shape), np.float32)
        np.copyto(rows[:, *target], planes[:, *source], where=self.mask[*source])
        return rows.reshape(len(planes), -1)

    def put(self, rows: Array, planes: Array) -> None:
        """Copy flat `rows` into their place in `planes`, without the margin."""
        core = [slice(m, size - m) for m, size in zip(self.margin, self.shape, strict=True)]
        planes[:, *self.region] = rows.reshape(-1, *self.shape)[:, *core]


def map_tiles(work: Callable[[Tile], Array], inside: Mask, margin: Array, channels: int) -> Array:
    """Gather the rows that `work` returns for each tile as planes, shaped `(channels, *shape)`."""
    side = _TILE_SIDES.get(sum(size > 1 for size in inside.shape), 12)
    cuts = [blocks(size, math.ceil(size / math.ceil(size / side))) for size in inside.shape]
    planes = np.zeros((channels, *inside.shape), np.float32)

    def run(region: tuple[slice, ...]) -> None:
        if inside[region].any():
            box = bounding_box(inside[region])
            tight = tuple(
                slice(outer.start + inner.start, outer.start + inner.stop)
                for outer, inner in zip(region, box, strict=True)
            )
            tile = Tile(tight, tuple(margin.tolist()), inside)
            tile.put(work(tile), planes)

    map_blocks(run, itertools.product(*cuts))
    return planes


def map_packed_tiles(
    work: Callable[[Array, slice, Tile], Array],
    packing: Packing,
    rows: Array,
    margin: Array,
    out: Array,
) -> None:
    """As `map_tiles`, from `rows` to `out`. `work` gets a slab's volumes, its planes and a tile."""
    for slab in overlapping_slabs(packing.shape, margin[0]):
        in_slab = partial(work, packing.unpack(rows, slab.whole), slab.whole)
        volumes = map_tiles(in_slab, packing.inside[slab.whole], margin, len(out))
        core = Packing(packing.inside[slab.core])
        for volume, row in zip(volumes, out[:, packing.span(slab.core)], strict=True):
            core.pack(volume[slab.inner].__getitem__, out=row)
        del in_slab, volumes, volume


def bounding_box(inside: Mask) -> tuple[slice, ...]:
    """The smallest region that holds all of a mask that is not empty."""
    axes = range(inside.ndim)
    filled = [np.flatnonzero(inside.any(axis=tuple(set(axes) - {axis}))) for axis in axes]
    return tuple(slice(int(index[0]), int(index[-1]) + 1) for index in filled)


def fine_axes(shape: Sequence[int], spacing: Sequence[float]) -> Mask:
    """Which axes have neighbors: not those of thick slices, nor those under three elements long."""
    steps = np.where(np.array(shape) > 2, spacing, np.inf)
    return np.isfinite(steps) & (steps <= _THICK * steps.min())


def ball(shape: Sequence[int], spacing: Sequence[float], radius: float) -> Array:
    """Offsets to the other elements within `radius` of the finest step. Opposites are mirrored."""
    steps = np.where(np.array(shape) > 2, spacing, 1e9)
    steps = steps / min(steps.min(), max(spacing))
    reach = (radius / steps).astype(int)
    offsets = np.array(list(itertools.product(*(range(-r, r + 1) for r in reach))))
    distances = np.linalg.norm(offsets * steps, axis=1)
    return offsets[(distances > 0) & (distances <= radius)]
