"""Volumes that are held only at the voxels of a mask, and slabs by which to work through them.

A brain fills a tenth of its scan. Its maps are kept as rows, one for each voxel of a `MaskLayout`,
and only a slab at a time is made dense.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.maps.layout import MaskLayout

_SLAB = 6_500_000  # Voxels with the halo. The box around any brain at 1 mm is one slab.
_THIN_SLAB = 1 << 18


class Slab(NamedTuple):
    """Planes along the first axis: the `core`, the `whole` with a halo, and the core within it."""

    core: slice
    whole: slice
    inner: slice


def overlapping_slabs(shape: Sequence[int], halo: int) -> list[Slab]:
    """Cut a volume into slabs, by its shape alone. Their cores cover it once."""
    length, planes = shape[0], _SLAB // math.prod(shape[1:])
    count = 1 if length <= planes else math.ceil(length / max(planes - 2 * halo, halo, 1))
    slabs = []
    for core in blocks(length, math.ceil(length / count)):
        start, stop = max(core.start - halo, 0), min(core.stop + halo, length)
        slabs.append(Slab(core, slice(start, stop), slice(core.start - start, core.stop - start)))
    return slabs


def totals(labels: Array, count: int, weights: Array | None = None) -> Array:
    """As `np.bincount`, which would copy all the labels and weights to 8 bytes each."""
    sums = np.zeros(count)
    for rows in blocks(len(labels), _THIN_SLAB):
        sums += np.bincount(labels[rows], None if weights is None else weights[rows], count)
    return sums


@dataclass(frozen=True, eq=False)
class Packing(MaskLayout):
    """The rows of a C-ordered mask, in which each run of planes is a run of rows."""

    def span(self, planes: slice) -> slice:
        """The rows that lie in these planes."""
        start, stop, _ = planes.indices(len(self.inside))
        return slice(int(self._starts[start]), int(self._starts[stop]))

    @cached
    def _starts(self) -> Array:
        return np.cumsum([0, *map(np.count_nonzero, self.inside)])

    def pack(self, make: Callable[[slice], Array], out: Array | None = None) -> Array:
        """The rows, float32 by default, of a volume of which `make` gives any planes."""
        rows = np.empty(self.rows, np.float32) if out is None else out

        def fill(planes: slice) -> None:
            rows[self.span(planes)] = make(planes)[self.inside[planes]]

        map_blocks(fill, self.thin_slabs())
        return rows

    def unpack(self, rows: Array, planes: slice = slice(None)) -> Array:
        """These planes of the volumes that have the `(..., rows)`, with 0 outside the mask."""
        inside, rows = self.inside[planes], rows[..., self.span(planes)]
        volumes = np.zeros((*rows.shape[:-1], *inside.shape), rows.dtype)
        for index in np.ndindex(rows.shape[:-1]):
            volumes[index][inside] = rows[index]
        return volumes

    def at(self, rows: Array, where: Any) -> Array:
        """The values of `(volumes, rows)` at the voxels that a NumPy index picks, or 0 outside."""
        return np.moveaxis(MaskedVolume(self, rows.T)[where], -1, 0)

    def thin_slabs(self) -> list[slice]:
        """Runs of planes that fit the cache."""
        return blocks(len(self.inside), max(_THIN_SLAB // self.inside[0].size, 1))


@dataclass(frozen=True, eq=False)
class MaskedVolume:
    """A map as `(rows, ...)` values. It reads like the array that `layout` would paint of them.

    If they are in another order than the layout's rows, `index` gives each row's place among them.
    """

    layout: MaskLayout
    values: Array
    index: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.layout.shape, *self.values.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = self.values[:, 0] if self.values.shape[1:] == (1,) else self.values  # For speed.
        rows = np.concatenate(
            [self._pick(values, some) for some in blocks(len(values), _THIN_SLAB)]
        )
        painted = np.asarray(self.layout.paint(rows), dtype)
        return painted if values is self.values else painted[..., None]

    def __getitem__(self, where: Any) -> Array:
        index = self.layout.index_at(where).astype(np.intp)
        picked = self._pick(self.values, index - 1)
        picked[index == 0] = 0
        return picked

    def in_fortran_order(self) -> Iterator[Array]:
        """Its elements in consecutive parts, with the first axis fastest, as in its mask."""
        packing = Packing(self.layout.inside.T)
        for values in self.values.reshape(len(self.values), -1).T:
            for planes in packing.thin_slabs():
                part, rows = (
                    np.zeros(packing.inside[planes].shape, self.dtype),
                    packing.span(planes),
                )
                if rows.stop > rows.start:
                    part[packing.inside[planes]] = self._pick(values, rows)
                yield part

    def _pick(self, values: Array, rows: slice | Array) -> Array:
        return values[rows if self.index is None else self.index[rows].astype(np.intp)]
