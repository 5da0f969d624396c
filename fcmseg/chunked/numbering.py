"""What tiles leave behind, held until all are counted and their objects can be numbered."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import dask.array as da
import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import map_blocks
from fcmseg.chunked.tasks import Corner, map_chunks
from fcmseg.maps.tiling import Region, Shape, regions, shifted
from fcmseg.objects.contours import Contours
from fcmseg.objects.measures import Table
from fcmseg.objects.outlines import contours_in
from fcmseg.objects.parts import Part, label_type, located, painted
from fcmseg.objects.sampling import Grid
from fcmseg.objects.table import object_table
from fcmseg.segmentation.assignment import Assignment

Record = TypeVar("Record")

_PAINTING_BYTES = 1 << 26


@dataclass(frozen=True, eq=False)
class Held(Generic[Record]):
    """The record of a tile, in memory or in a file. It has `count` objects, within `box`."""

    region: Region
    record: Record | Path
    box: Region = ()
    count: int = 0

    @classmethod
    def of(cls, record: Record, region: Region, spool: Path | None) -> "Held[Record]":
        if spool is None:
            return cls(region, record)
        spool.mkdir(exist_ok=True)
        path = spool / "-".join(str(cut.start) for cut in region)
        path.write_bytes(pickle.dumps(record))
        return cls(region, path)

    def load(self) -> Record:
        return (
            pickle.loads(self.record.read_bytes()) if isinstance(self.record, Path) else self.record
        )


HeldPart = Held[Part]


def hold_part(part: Part, grid: Grid, spool: Path | None) -> HeldPart:
    count = part.objects.count
    box = part.box(grid) if count else part.region
    bare = replace(part, objects=replace(part.objects))  # Without what it has cached.
    return replace(Held.of(bare, part.region, spool), box=box, count=count)


def in_order(records: Iterable[Held[Record]]) -> tuple[Held[Record], ...]:
    return tuple(sorted(records, key=lambda held: [cut.start for cut in held.region]))


@dataclass(frozen=True, eq=False)
class NumberedObjects:
    """The objects of all tiles, numbered tile by tile."""

    grid: Grid
    parts: tuple[HeldPart, ...]

    @cached
    def _firsts(self) -> Array:
        return 1 + np.cumsum([0, *(part.count for part in self.parts)])

    @cached
    def _bounds(self) -> Array:
        return np.array([[(cut.start, cut.stop) for cut in part.box] for part in self.parts])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(label_type(int(self._firsts[-1]) - 1))

    def paint_tiles(self, tile: Shape, put: Callable[[Region, Array], None]) -> None:
        def paint(region: Region) -> None:
            if near := self._near(region):
                put(region, self._painted(region, near))

        map_blocks(paint, regions(self.grid.shape, tile), bytes_each=_PAINTING_BYTES)

    def lazy_map(self, tile: Shape) -> da.Array:
        blank = da.broadcast_to(da.zeros((), dtype=bool), self.grid.shape, tile)
        return map_chunks(partial(_paint_chunk, self), [blank], self.dtype, blank.chunks)

    def tables(self, assignment: Assignment) -> Iterator[Table]:
        for held, first in zip(self.parts, self._firsts, strict=False):
            yield object_table(assignment, located(self.grid, held.load()), first)

    def contours(self) -> Iterator[Contours]:
        for index, held in enumerate(self.parts):
            if held.count:
                yield contours_in(self.grid, self._painted(held.box, [index]), held.box)

    def _near(self, region: Region) -> list[int]:
        low, high = np.array([(cut.start, cut.stop) for cut in region]).T
        meets = ((self._bounds[..., 0] < high) & (self._bounds[..., 1] > low)).all(axis=1)
        return [index for index in np.flatnonzero(meets).tolist() if self.parts[index].count]

    def _painted(self, region: Region, indices: list[int]) -> Array:
        numbered = ((self.parts[i].load(), np.arange(*self._firsts[i : i + 2])) for i in indices)
        return painted(self.grid, region, numbered, self.dtype.type)


def _paint_chunk(objects: NumberedObjects, corner: Corner, blank: Array) -> Array:
    region = shifted(tuple(slice(0, length) for length in blank.shape), corner)
    return objects._painted(region, objects._near(region))
