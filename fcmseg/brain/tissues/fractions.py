"""The three tissues' shares of each voxel, in four bytes a voxel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks
from fcmseg.spatial.masked import Packing
from fcmseg.spatial.tiles import Tile, map_packed_tiles

_STEPS = 1 << 15  # A power of two, so that the shares are exact in float32 and sum to exactly 1.
_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False)
class Fractions:
    """`fractions[tissue]` gives that tissue's float32 share of each row."""

    sums: Array  # CSF's, and CSF's plus GM's, in steps: uint16, shaped (2, rows).

    @classmethod
    def from_tiles(
        cls,
        work: Callable[[Array, slice, Tile], Array],
        packing: Packing,
        intensities: Array,
        margin: Array,
    ) -> "Fractions":
        """Gather the shares that `work` finds, as in `map_packed_tiles`."""
        sums = np.empty((2, packing.rows), np.uint16)
        map_packed_tiles(lambda *tile: _summed(work(*tile)), packing, intensities, margin, sums)
        return cls(sums)

    def __getitem__(self, tissue: int) -> Array:
        low, high = (0, *self.sums, np.uint16(_STEPS))[tissue : tissue + 2]
        return np.multiply(high - low, np.float32(1 / _STEPS))

    def __iter__(self) -> Iterator[Array]:
        return (self[tissue] for tissue in range(3))

    def at(self, rows: slice | Array) -> Array:
        """All three shares of some rows, shaped `(3, rows)`."""
        some = self.sums[:, rows] if isinstance(rows, slice) else self.sums.take(rows, axis=1)
        shares = np.empty((3, *some.shape[1:]), np.float32)
        shares[0], shares[1], shares[2] = some[0], some[1] - some[0], _STEPS - some[1]
        return np.multiply(shares, np.float32(1 / _STEPS), out=shares)

    def put(self, rows: Array, shares: Array) -> None:
        self.sums[:, rows] = _summed(shares)

    def labels(self) -> Array:
        """The largest share: 1 CSF, 2 GM and 3 WM, as uint8."""
        labels = np.empty(self.sums.shape[1], np.uint8)
        for rows in blocks(len(labels), _BLOCK):
            csf, gm, wm = self.at(rows)
            labels[rows] = np.where((csf >= gm) & (csf >= wm), 1, np.uint8(2) + (wm > gm))
        return labels


def _summed(shares: Array) -> Array:
    """The shares are overwritten."""
    sums = shares[:2]
    sums[1] += sums[0]
    sums *= _STEPS
    return np.minimum(np.rint(sums, out=sums), _STEPS, out=sums)
