"""A volume thinned until it fits in memory, from which the usual overview is drawn."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fcmseg.base.image import Array, Image, Mask
from fcmseg.maps.layout import MaskLayout
from fcmseg.maps.tiling import Region
from fcmseg.segmentation.assignment import Assignment

_SIDES = {1: 384, 2: 800, 3: 224}  # As many elements as any picture of it shows, by dimension.
_MOST_BYTES = 1 << 24


class Piece(NamedTuple):
    """A tile's part of a thumbnail. `soft` holds bytes, with the classes last."""

    region: Region
    data: Array
    inside: Mask
    soft: Array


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

    def pieces_in(self, region: Region, assignment: Assignment) -> list[Piece]:
        here, there = [], []
        for kept, cut in zip(self.kept, region, strict=True):
            start, stop = np.searchsorted(kept, [cut.start, cut.stop]).tolist()
            if start == stop:
                return []
            here.append(slice(kept[start] - cut.start, kept[stop - 1] - cut.start + 1, kept.step))
            there.append(slice(start, stop))
        index = assignment.layout.index_at(tuple(here))
        rows, places = np.unique(np.append(index, 0), return_inverse=True)  # 0 is always first.
        soft = np.pad(assignment.soft.bytes_at(rows[1:].astype(np.intp) - 1).T, [(1, 0), (0, 0)])
        soft = soft[places[:-1].reshape(index.shape)]
        return [Piece(tuple(there), assignment.image.data[*here].copy(), index > 0, soft)]

    def joined(self, pieces: Iterable[Piece], assignment: Assignment) -> Assignment:
        """The assignment of the thumbnail, with the soft values that its tiles gave."""
        shape, image = tuple(map(len, self.kept)), assignment.image
        data, inside = np.zeros((*shape, image.channels), image.data.dtype), np.zeros(shape, bool)
        soft = np.zeros((*shape, assignment.model.c), np.uint8)
        for piece in pieces:
            data[piece.region], inside[piece.region], soft[piece.region] = piece[1:]
        sizes = zip(image.spacing or (1.0,) * len(shape), self.kept, strict=True)
        spacing = tuple(size * kept.step for size, kept in sizes)
        by_row = soft[inside].T
        return replace(
            assignment,
            image=replace(image, data=data, spacing=spacing),
            layout=MaskLayout(inside),
            soft_rows=lambda rows: by_row[:, rows] / np.float32(255),
            extras={},
            objects=None,
        )
