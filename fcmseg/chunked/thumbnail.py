"""A volume thinned until it fits in memory, from which the usual overview is drawn."""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.image import Array, Image, Mask, Scene
from fcmseg.chunked.tiling import Region
from fcmseg.chunked.volume import Tile

_SIDES = {1: 384, 2: 800, 3: 224}  # As many elements as any picture of it shows, by dimension.
_MOST_BYTES = 1 << 24

Piece = tuple[Region, Array, Mask | None]


@dataclass(frozen=True)
class Thumbnail:
    """Every few elements of the box around the mask. Of a time series, one frame."""

    kept: tuple[range, ...]

    @classmethod
    def of(cls, image: Image, corners: Array, first: Array | None) -> "Thumbnail":
        """From the two corners of that box, and the place of one element inside the mask."""
        assert first is not None
        low, high = corners
        lengths = np.where(np.arange(len(low)) < len(low) - 3, 1, high - low + 1)
        most, side = _MOST_BYTES // image.data.itemsize // image.channels, _SIDES[min(len(low), 3)]
        while side > 1 and np.minimum(lengths, side).prod() > most:
            side -= 1
        steps = np.where(lengths > 1, -(-lengths // side), high - low + 1)
        starts = low + (first - low) % steps  # So that at least one element is inside.
        return cls(tuple(map(range, starts, high + 1, steps)))

    def pieces_in(self, tile: Tile) -> list[Piece]:
        here, there = [], []
        for kept, cut in zip(self.kept, tile.region, strict=True):
            start, stop = np.searchsorted(kept, [cut.start, cut.stop]).tolist()
            if start == stop:
                return []
            here.append(slice(kept[start] - cut.start, kept[stop - 1] - cut.start + 1, kept.step))
            there.append(slice(start, stop))
        data, inside = tile.scene.image.data, tile.scene.inside
        shown = None if inside is None else inside[*here].copy()
        return [(tuple(there), data[*here].copy(), shown)]

    def joined(self, pieces: list[Piece], image: Image) -> Scene:
        shape = tuple(map(len, self.kept))
        data, inside = np.zeros((*shape, image.channels), image.data.dtype), np.zeros(shape, bool)
        for region, values, shown in pieces:
            data[region], inside[region] = values, True if shown is None else shown
        sizes = zip(image.spacing or (1.0,) * len(shape), self.kept, strict=True)
        spacing = tuple(size * kept.step for size, kept in sizes)
        return Scene(replace(image, data=data, spacing=spacing), inside)
