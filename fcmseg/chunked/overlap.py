"""Overlapping tiles, for recipes that look at neighbors: estimate once, then apply with a halo."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np

from fcmseg.base.image import Array
from fcmseg.chunked.fitting import Fit
from fcmseg.chunked.statistics import digest_of, joined_digests
from fcmseg.chunked.tasks import Corner, map_chunks
from fcmseg.chunked.thumbnail import Thumbnail
from fcmseg.chunked.volume import Tile, Volume, Window, in_chunks
from fcmseg.maps.layout import TableLayout
from fcmseg.maps.tiling import Shape, regions, tile_with_halo, widened
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.sources import is_path
from fcmseg.write.pyramid import TILE

_TILE_BYTES = 240 << 20  # Two tiles at a time fit in half of the default budget.


def overlapping_fit(
    volume: Volume,
    assignment: Assignment,
    assign: Callable[[Tile], Assignment],
    halo: Shape,
    bytes_per_element: float,
    inside_at: Array | None = None,
) -> Fit:
    """A fit whose maps are made from overlapping tiles.

    Parameters
    ----------
    volume
        As it was opened. Its `read` and `map_regions` give the samples to estimate from.
    assignment
        The model, notes and details, with any sample's layout and points. Its image gives the
        `value_range` that every tile is read with.
    assign
        Gives the assignment of a tile's core, as `core_of` does. It must be picklable, and work on
        a tile of one element.
    halo
        How many elements to read beyond a tile along each axis. It ends at the image's border.
    bytes_per_element
        The working memory of `assign`, from which the tiles' size follows.
    inside_at
        The index of an element inside the mask, which the overview then cannot miss.
    """
    image = replace(volume.image, value_range=assignment.image.value_range)
    digest = volume.digest
    if image.format == "zarr" and any(not is_path(one) for one in _arrays_given(volume)):
        digest = volume.fold(digest_of, joined_digests)
    corners = np.array([np.zeros(len(image.shape), int), np.subtract(image.shape, 1)])
    thumbnail = Thumbnail.of(image, corners, corners[0] if inside_at is None else inside_at)
    tiled = with_halo(replace(volume, image=image), halo, bytes_per_element)
    return Fit(tiled, replace(assignment, image=image), assign, thumbnail, digest, True, done=0.1)


def with_halo(volume: Volume, halo: Shape, bytes_per_element: float) -> Volume:
    """The volume cut anew into overlapping tiles, each a task of its own."""
    shape = volume.image.shape
    bytes_per_element += 2 * sum(array.shape[-1] * array.dtype.itemsize for array in volume.arrays)
    most = int(_TILE_BYTES / bytes_per_element)
    if volume.image.format == "pyramid":  # A tile holds whole tiles of the maps.
        side = volume.cutter.tile[0]
        while side > TILE and (side + 2 * max(halo)) ** 2 > most:
            side //= 2
        tile: Shape = (side, side)
    else:
        tile = tile_with_halo(shape, halo, most)
    arrays = [
        _with_borders(chunked, tile, halo)
        if isinstance(values, np.ndarray | da.Array)
        else in_chunks(values, tile, by_tile=True)
        for values, chunked in zip(volume.unchunked, volume.arrays, strict=True)
    ]
    elements = math.prod(min(n, t + 2 * h) for n, t, h in zip(shape, tile, halo, strict=True))
    cutter = replace(volume.cutter, tile=tile, halo=halo, value_range=volume.image.value_range)
    return replace(
        volume,
        arrays=arrays,
        cut_into_tiles=[array.copy for array in arrays],
        cutter=cutter,
        bytes_each=int(elements * bytes_per_element) + volume.decoding_bytes,
    )


def core_of(assignment: Assignment, tile: Tile) -> Assignment:
    """The assignment of a tile's scene without the halo. The halo's rows stay, with no weight."""
    index = np.ascontiguousarray(assignment.layout.index_at(tile.core))
    counts = np.bincount(index.ravel(), minlength=assignment.layout.rows + 1)[1:].astype(float)
    extras = {name: partial(_cropped, make, tile) for name, make in assignment.extras.items()}
    image = tile.core_scene.image
    return replace(assignment, image=image, layout=TableLayout(index, counts), extras=extras)


def _arrays_given(volume: Volume) -> list[object]:
    sources = volume.sources
    given = sources.image, *sources.channels, sources.mask, sources.exclude
    return [source for source in given if source is not None]


def _cropped(make: Callable[[], Array], tile: Tile) -> Array:
    return make()[tile.core]


def _with_borders(array: da.Array, tile: Shape, halo: Shape) -> da.Array:
    """An array whose chunks are windows that can be read up to `halo` beyond their own region.

    Dask's own `overlap` would join chunks that are narrower than the halo, such as the last.
    """
    shape, nominal = array.shape[:-1], array.rechunk((*tile, -1)).chunks
    for axis, (length, side, reach) in enumerate(zip(shape, tile, halo, strict=True)):
        cuts = [widened(cut, (reach,), (length,)) for cut in regions((length,), (side,))]
        parts = [array[*[slice(None)] * axis, *cut].rechunk({axis: -1}) for cut in cuts]
        array = da.concatenate(parts, axis)
    as_window = partial(_as_window, shape, tile, halo)
    return map_chunks(as_window, [array], array.dtype, nominal, positions=nominal)


def _as_window(shape: Shape, tile: Shape, halo: Shape, corner: Corner, values: Array) -> Window:
    before = map(min, corner, halo)
    lengths = map(min, tile, map(operator.sub, shape, corner))
    region = tuple(slice(start, start + n) for start, n in zip(before, lengths, strict=True))
    return Window(values, (*region, slice(0, values.shape[-1])))
