"""A Zarr or Dask image with its masks, as tiles that are each an ordinary scene in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, cast

import dask.array as da
import numpy as np

from fcmseg.backends.tasks import Corner, Record, compute, fold, map_chunks
from fcmseg.backends.tiling import Region, Shape, grown, regions, shifted, shrunk
from fcmseg.errors import InputError
from fcmseg.image import Array, Image, Scene
from fcmseg.load import load_aligned, load_image, load_mask
from fcmseg.load.arrays import channels_last, check_real
from fcmseg.load.faults import reading
from fcmseg.load.limits import describe_shape
from fcmseg.load.zarr import Stored, open_beside, open_zarr, spaced
from fcmseg.options import Options
from fcmseg.parallel import DEFAULT_MEMORY, memory_budget
from fcmseg.recipes.general import with_bands
from fcmseg.sources import Sources, is_dask, is_zarr

_TILE_VALUES = 1 << 21
_SLAB_BYTES = 1 << 26  # A larger chunk is decoded anew for each part of this size.
_WORK_A_VALUE = 32  # Bytes: a tile, its rows' numbers, and a few float maps with their encoding.
_CHUNK_SHARE = 0.55  # Of the budget. The rest goes to Python's libraries and to the tile.


class Tile(NamedTuple):
    region: Region
    scene: Scene


@dataclass(frozen=True)
class _Cutter:
    """Turns one chunk of each array into tiles. This is all of a volume that goes to workers."""

    tile: Shape
    roles: tuple[str, ...]  # Of the arrays after the image's: "channel", "mask" or "exclude".
    is_picture: bool
    bands: tuple[int, ...] | None

    def tiles(self, corner: Corner, chunks: tuple[Array, ...]) -> Iterator[Tile]:
        for region in regions(chunks[0].shape[:-1], self.tile):
            yield Tile(shifted(region, corner), self.scene(*(chunk[region] for chunk in chunks)))

    def scene(self, values: Array, *others: Array) -> Scene:
        beside = list(zip(self.roles, others, strict=True))
        channels = [other for role, other in beside if role == "channel"]
        values = values[..., 0] if self.is_picture and values.shape[-1] == 1 else values
        options = Options(channel_axis=None if self.is_picture else -1)
        image = replace(Sources(values, channels).load(options).image, format="zarr")
        masks = {
            role: load_mask(other, image, allow_empty=True)
            for role, other in beside
            if role != "channel"
        }
        return Scene(with_bands(image, self.bands), **masks)


@dataclass(frozen=True, eq=False)
class Volume:
    """An image that is read a few tiles at a time.

    Attributes
    ----------
    image
        The kind, shape and geometry. Its `data` only stands in for the values, and takes no memory.
    arrays
        The values and what was given beside them, channels last, in chunks of whole tiles.
    bytes_each
        The memory that the work on one chunk takes.
    """

    image: Image
    arrays: list[da.Array]
    cutter: _Cutter
    bytes_each: int

    def fold(
        self, function: Callable[[Tile], Record], combine: Callable[[Record, Record], Record]
    ) -> Record:
        """Turn each tile into a small record, and combine the records in a fixed order."""
        of_chunk = partial(_fold_tiles, self.cutter, function, combine)
        return fold(of_chunk, combine, self.arrays, self.bytes_each)

    def lazy_map(self, function: Callable[[Scene], Array], dtype: Any, *trailing: int) -> da.Array:
        """The map that `function` gives tile by tile."""
        depth = math.prod(trailing)
        of_chunk = partial(_map_tiles, self.cutter, function, dtype, depth)
        lazy = map_chunks(of_chunk, self.arrays, dtype, (*self.arrays[0].chunks[:-1], (depth,)))
        return lazy if trailing else lazy[..., 0]

    def whole(self) -> Scene:
        scene = self.cutter.scene(*compute(*self.arrays, bytes_each=self.bytes_each))
        return replace(scene, image=self.placed(scene.image))

    def placed(self, image: Image) -> Image:
        own = self.image
        return replace(image, spacing=own.spacing, unit=own.unit, geometry=own.geometry)


def _fold_tiles(
    cutter: _Cutter,
    function: Callable[[Tile], Record],
    combine: Callable[[Record, Record], Record],
    corner: Corner,
    *chunks: Array,
) -> Record:
    return reduce(combine, map(function, cutter.tiles(corner, chunks)))


def _map_tiles(
    cutter: _Cutter,
    function: Callable[[Scene], Array],
    dtype: Any,
    depth: int,
    corner: Corner,
    *chunks: Array,
) -> Array:
    painted = np.zeros((*chunks[0].shape[:-1], depth), dtype)
    for region, scene in cutter.tiles((0,) * len(corner), chunks):
        if has_points(scene):
            painted[region] = function(scene).reshape(painted[region].shape)
    return painted


def has_points(scene: Scene) -> bool:
    inside = scene.inside
    return inside is None or bool(inside.any())


def open_volume(sources: Sources, options: Options) -> Volume:
    """Nothing is read yet, but for masks and channels in files that have no chunks."""
    if is_zarr(sources.image):
        image = open_zarr(sources.image, options.channel_axis, sources.spacing)
    else:
        image = spaced(_dask_image(sources.image, options.channel_axis), sources.spacing)
    blank = replace(image, data=np.broadcast_to(np.uint8(0), image.data.shape))
    given = [("channel", scan) for scan in sources.channels]
    given += [
        (role, mask) for role in ("mask", "exclude") if (mask := vars(sources)[role]) is not None
    ]
    arrays = [image.data, *(_beside(role, source, blank) for role, source in given)]

    slab, tile = _cuts(
        arrays[0], sum(array.shape[-1] for array in arrays[: 1 + len(sources.channels)])
    )
    cutter = _Cutter(tile, tuple(role for role, _ in given), image.kind == "picture", options.bands)
    probe = cutter.scene(
        *(np.zeros((1,) * len(tile) + a.shape[-1:], a.dtype) for a in arrays)
    ).image
    stand_in = np.broadcast_to(probe.data, (*image.shape, probe.channels))
    element_bytes = sum(array.shape[-1] * array.dtype.itemsize for array in arrays)
    bytes_each = max(map(_decoded_bytes, arrays)) + 2 * math.prod(slab) * element_bytes
    bytes_each += _WORK_A_VALUE * math.prod(tile) * probe.channels
    chunked = [_in_chunks(array, slab) for array in arrays]
    return Volume(replace(image, data=stand_in, kind=probe.kind), chunked, cutter, bytes_each)


def _dask_image(values: da.Array, channel_axis: int | None) -> Image:
    """Its shape and type say whether it is a picture, as for an array in memory."""
    if np.isnan(values.shape).any():
        raise InputError("the Dask array's shape is unknown: call its compute_chunk_sizes first")
    check_real(values.dtype)
    corner = np.zeros([min(length, 5) for length in values.shape], values.dtype)
    data = channels_last(cast(Array, values), channel_axis)
    kind = load_image(corner, channel_axis=channel_axis).kind
    is_color = kind == "picture" and values.ndim == 3
    return Image(data=cast(Array, values) if is_color else data, kind=kind, format="zarr")


def _beside(role: str, source: Any, image: Image) -> Any:
    """A mask or a further channel, shaped `(*image.shape, channels)`."""
    if not (is_zarr(source) or is_dask(source)):
        if role == "channel":
            other = load_aligned(source, image)
            outside = False if other.valid is None else ~other.valid[..., None]
            return np.ma.masked_where(np.broadcast_to(outside, other.data.shape), other.data, False)
        return load_mask(source, image, allow_empty=role == "exclude")[..., None]
    values = open_beside(source, image) if is_zarr(source) else source[..., None]
    check_real(values.dtype)
    if values.shape[:-1] != image.shape:
        found, wanted = ([n for n in shape if n > 1] for shape in (values.shape, image.shape))
        if wanted not in (found, found[:-1]):
            with reading(source):
                raise InputError(
                    f"the {role} is on another grid than the image: "
                    f"{describe_shape(values.shape[:-1])}, against {describe_shape(image.shape)}; "
                    "resample it onto the image's grid"
                )
        values = _in_chunks(values, values.chunksize[:-1]).reshape(*image.shape, -1)
    return values


def _cuts(values: Any, channels: int) -> tuple[Shape, Shape]:
    """The shapes of a slab, which one task reads, and of the tiles that it works through."""
    shape, most = values.shape[:-1], max(_TILE_VALUES // channels, 1)
    slab = grown(tuple(map(min, values.chunksize, shape)), shape, most)
    if isinstance(values, Stored):
        slab = shrunk(slab, shape, max(_SLAB_BYTES // values.dtype.itemsize // channels, most))
    return slab, shrunk(slab, shape, most)


def _decoded_bytes(values: Any) -> int:
    if not isinstance(values, Stored):
        return 0
    size = math.prod(values.array.chunks) * values.dtype.itemsize
    if size > _CHUNK_SHARE * max(memory_budget(), DEFAULT_MEMORY):
        with reading(values.name):
            raise InputError(
                f"each of its chunks takes {size / 2**20:,.0f} MB to decode; store it in smaller "
                f"chunks, or allow for that with --max-memory {math.ceil(size / 2**29)}G"
            )
    return size


def _in_chunks(values: Any, block: Shape) -> da.Array:
    if isinstance(values, da.Array):
        return values.rechunk((*block, -1))
    meta = np.empty((0,) * values.ndim, values.dtype)
    return da.from_array(values, (*block, -1), name=False, meta=meta, inline_array=True)
