"""The objects of one tile, and how those of all tiles are put together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from fcmseg.base.image import Array
from fcmseg.maps.tiling import Region, regions, relative, split_chunk
from fcmseg.objects.detection.runs import Runs
from fcmseg.objects.measures import Table, shape_columns
from fcmseg.objects.sampling import Grid
from fcmseg.segmentation.assignment import Objects
from fcmseg.segmentation.memory import LARGEST_TILE
from fcmseg.spatial.components import graph_components


@dataclass(frozen=True, eq=False)
class Part:
    """The objects of one tile.

    Attributes
    ----------
    region, objects, table
        The tile, its objects along the grid's axes of the whole image, and their measures.
    tissue
        How many of its elements are tissue.
    cut
        How many objects reach past the halo, and so end at the tile's border. They come last.
    crossings
        Shape (2, n): a key for each face on that border within such an object, and the object.
    """

    region: Region
    objects: Runs
    table: Table
    tissue: float
    cut: int = 0
    crossings: Array = field(default_factory=lambda: np.empty((2, 0), np.intp))

    def box(self, grid: Grid) -> Region:
        """The region that the objects lie in, of which there must be some."""
        low, high = self.objects.boxes
        own = grid.along(list(map(slice, low.min(1).tolist(), (high.max(1) + 1).tolist())), None)
        return tuple(cut or frame for cut, frame in zip(own, self.region, strict=True))


def crossings_of(objects: Runs, region: Region, grid: Grid) -> tuple[Array, Array]:
    """A key for each face on a tile's border that has one object on both sides, and that object."""
    core, shape = grid.of_axes(region), grid.of_axes(grid.shape)
    keys, owners = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    for axis, cut in enumerate(core if objects.count else ()):
        for border in {cut.start, cut.stop} - {0, shape[axis]}:
            slab = (*core[:axis], slice(border - 1, border + 1), *core[axis + 1 :])
            labels = objects.cropped(slab).labels(tuple(one.stop - one.start for one in slab))
            before, after = np.split(labels, 2, axis)
            at = np.nonzero((before == after) & (before > 0))
            places = [index + one.start for index, one in zip(at, slab, strict=True)]
            keys.append(np.ravel_multi_index(places, shape) * len(shape) + axis)
            owners.append(before[at].astype(np.intp) - 1)
    return np.concatenate(keys), np.concatenate(owners)


def stitched(grid: Grid, parts: Sequence[Part]) -> list[Part]:
    """The parts that cover a frame as one, with the objects that were cut joined again.

    Two are joined where the tiles on both sides of a border see one object across it.
    """
    if len(parts) == 1:
        return [*parts]
    before = np.cumsum([0, *(part.objects.count for part in parts)])
    keys, owners = np.hstack([part.crossings for part in parts])
    owners += before[:-1].repeat([part.crossings.shape[1] for part in parts])
    order = np.argsort(keys, kind="stable")
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    joins = graph_components(before[-1], np.c_[owners[order[shared]], owners[order[shared + 1]]])
    pieces = reduce(Runs.__add__, (part.objects for part in parts))
    objects = pieces.merged(joins)

    table = shape_columns(objects, grid.spacing)
    columns = {
        name: np.concatenate([part.table[name] for part in parts]) for name in parts[0].table
    }
    ring_sizes = columns.get("ring_area" if len(grid.axes) == 2 else "ring_volume", pieces.sizes)
    for name, values in columns.items():
        if values is ring_sizes:
            table[name] = np.bincount(joins, values)
        elif name not in table:
            weights = ring_sizes if name.startswith("ring_") else pieces.sizes
            totals = np.bincount(joins, weights)
            sums = np.bincount(joins, np.where(weights, values, 0) * weights)
            table[name] = sums / np.where(totals, totals, np.nan)
    ends = zip(parts[0].region, parts[-1].region, strict=True)
    frame = tuple(slice(first.start, last.stop) for first, last in ends)
    return [Part(frame, objects, table, sum(part.tissue for part in parts))]


def painted(
    grid: Grid, region: Region, parts: Iterable[tuple[Part, Array]], dtype: type[np.generic]
) -> Array:
    """The label map of a region, from parts with the numbers of their objects."""
    out = np.zeros([cut.stop - cut.start for cut in region], dtype)
    for part, numbers in parts:
        pairs = zip(part.box(grid), region, strict=True) if part.objects.count else ()
        shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
        if shared and all(cut.start < cut.stop for cut in shared):
            target = grid.frame(out[relative(shared, region)])
            own = part.objects.cropped(grid.of_axes(shared))
            np.maximum(target, own.paint(np.zeros(target.shape, dtype), numbers), out=target)
    return out


def located(grid: Grid, part: Part) -> Table:
    """A part's table with `centroids` along all axes of the image, and `touches_border`."""
    objects, (first, last) = part.objects, part.objects.boxes
    centroids = np.tile([float(cut.start) for cut in part.region], (objects.count, 1))
    centroids[:, grid.axes] = objects.centroids.T
    touches = ((first == 0).T | (grid.of_axes(grid.shape) == (last + 1).T)).any(axis=1)
    return {"centroids": centroids, **part.table, "touches_border": touches}


def joined(grid: Grid, parts: Sequence[Part], label: int) -> Objects:
    """The objects of a whole image, numbered in raster order, frame by frame."""
    frames = [axis for axis in range(len(grid.shape)) if axis not in grid.axes]
    firsts = [
        np.vstack(
            [np.full(part.objects.count, part.region[axis].start) for axis in frames]
            + [part.objects.starts[:, part.objects.first_runs]]
        )
        for part in parts
    ]
    order = np.lexsort(np.hstack(firsts)[::-1])
    numbers = np.split(order.argsort() + 1, np.cumsum([part.objects.count for part in parts]))
    labels, numbered = (
        np.empty(grid.shape, label_type(len(order))),
        [*zip(parts, numbers, strict=False)],
    )
    for block in regions(grid.shape, split_chunk(grid.shape, grid.shape, LARGEST_TILE)):
        labels[block] = painted(grid, block, numbered, labels.dtype.type)
    tables = [located(grid, part) for part in parts]
    table = {name: np.concatenate([one[name] for one in tables])[order] for name in tables[0]}
    return Objects(label, labels, table)


def label_type(count: int) -> type[np.generic]:
    return np.uint16 if count < 2**16 else np.uint32
