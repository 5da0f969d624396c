"""From what the user gave to a `Volume`: its arrays, its tiles, and the memory that they take."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, cast

import dask.array as da
import numpy as np
from dask.base import tokenize

from fcmseg.base.errors import InputError, OptionError
from fcmseg.base.image import Array, Image, Scene
from fcmseg.base.parallel import DEFAULT_MEMORY, memory_budget
from fcmseg.base.settings.options import OPTIONS, Options
from fcmseg.chunked.volume import Cutter, Volume, in_chunks
from fcmseg.features.distinct import can_tabulate
from fcmseg.load import load_aligned, load_image, load_mask
from fcmseg.load.arrays import channels_last, check_real
from fcmseg.load.faults import another_grid, reading
from fcmseg.load.limits import describe_shape
from fcmseg.load.source import with_spacing
from fcmseg.load.tiff.slide import Slide, can_be_held, open_slide, tiled_series
from fcmseg.load.volumes.zarr import Stored, open_beside, open_zarr
from fcmseg.maps.tiling import Shape, joined_chunks, split_chunk
from fcmseg.segmentation.memory import budget_lacking, extent_of_scene, memory_needed
from fcmseg.segmentation.resolving import preset_of
from fcmseg.segmentation.sources import Sources, is_dask, is_zarr
from fcmseg.segmentation.values import with_bands

_TILE_VALUES = 1 << 21
_SLAB_BYTES = 1 << 26  # A larger chunk is decoded anew for each part of this size.
_ENOUGH_TASKS, _MOST_TILES_A_TASK = 64, 16  # A scheduler spends milliseconds on each task.
_WORK_A_VALUE = 32  # Bytes: a tile, its rows' numbers, and a few float maps with their encoding.
_SLIDE_SIDES, _SLIDE_BYTES = (2048, 1024, 512), 1 << 24
_CHUNK_SHARE = 0.55  # Of the budget. The rest goes to Python's libraries and to the tile.


def open_volume(sources: Sources, options: Options) -> Volume:
    """Nothing is read yet, but for masks and channels in files that have no chunks."""
    if not (is_zarr(sources.image) or is_dask(sources.image)):
        return _slide_volume(sources, options)
    if is_zarr(sources.image):
        image = open_zarr(sources.image, options.channel_axis, sources.spacing)
    else:
        image = with_spacing(_dask_image(sources.image, options.channel_axis), sources.spacing)
    roles, beside = _given_beside(sources, image)
    arrays = [image.data, *beside]

    channels = sum(array.shape[-1] for array in arrays[: 1 + len(sources.channels)])
    slab, tile = _cuts(image.data, channels)
    cutter = Cutter(image.shape, tile, roles, image.kind == "picture", options.bands)
    zeros = (np.zeros((1,) * len(tile) + array.shape[-1:], array.dtype) for array in arrays)
    probe = cutter.scene(*zeros).image
    stand_in = np.broadcast_to(probe.data, (*image.shape, probe.channels))
    decoding = max(map(_decoded_bytes, arrays))
    bytes_each = _WORK_A_VALUE * math.prod(tile) * channels + decoding
    chunked, tilers = [], []
    for array in arrays:
        by_tile = isinstance(array, Stored) and math.prod(array.chunksize[:-1]) <= math.prod(tile)
        bytes_each += (
            2 * math.prod(tile if by_tile else slab) * array.shape[-1] * array.dtype.itemsize
        )
        chunked.append(in_chunks(array, slab, by_tile=by_tile))
        tilers.append(partial(in_chunks, array if by_tile else chunked[-1], tile))
    image = replace(image, data=stand_in, kind=probe.kind)
    return Volume(sources, image, arrays, chunked, list(tilers), cutter, bytes_each, decoding)


def _slide_volume(sources: Sources, options: Options) -> Volume:
    """Each task is one square tile, which holds whole tiles of the maps."""
    image = with_spacing(open_slide(sources.image, options.bands), sources.spacing)
    roles, beside = _given_beside(sources, image)
    slide: Any = image.data
    pixel_bytes = slide.shape[-1] * slide.dtype.itemsize
    side = next((n for n in _SLIDE_SIDES if n * n * pixel_bytes <= _SLIDE_BYTES), _SLIDE_SIDES[-1])
    arrays = [
        in_chunks(array, (side, side), by_tile=isinstance(array, Slide))
        for array in (slide, *beside)
    ]
    probe = with_bands(slide.first_pixel, options.bands)
    image = replace(
        image, kind=probe.kind, data=np.broadcast_to(probe.data, (*image.shape, probe.channels))
    )
    cutter = Cutter(
        image.shape, (side, side), roles, slide.first_pixel.kind == "picture", options.bands
    )
    # The values with a copy, each pixel's row and a few maps; or else its features as floats too.
    work = 2 * pixel_bytes + (14 if can_tabulate(probe.data) else 4 * probe.channels + 24)
    digest = tokenize([array for array in beside if not isinstance(array, Slide)])
    tilers: list[Any] = [array.copy for array in arrays]
    return Volume(
        sources, image, [slide, *beside], arrays, tilers, cutter, work * side**2, 0, digest
    )


def _given_beside(sources: Sources, image: Image) -> tuple[tuple[str, ...], list[Any]]:
    """The roles of the further channels and the masks, and their arrays."""
    blank = replace(image, data=np.broadcast_to(np.uint8(0), image.data.shape))
    given = [("channel", scan) for scan in sources.channels]
    given += [("mask", sources.mask), ("exclude", sources.exclude)]
    given = [(role, source) for role, source in given if source is not None]
    return tuple(role for role, _ in given), [_beside(*each, blank) for each in given]


def needs_whole(volume: Volume, options: Options, maps: Collection[str]) -> bool:
    """Whether the resolved options look at neighbors. Raises if the volume is too large then."""
    preset = preset_of(options)
    names = [name for name in options.active() if name not in preset.accepts_in_chunks]
    named = [f"`{name}`" for name in names if OPTIONS[name].needs_neighbors]
    named += [] if preset.fits_in_chunks else [f'`preset="{options.preset}"`']
    # A picture's range comes from all its channels, and tiles hold only the chosen ones.
    named += ["`bands`"] * bool(options.bands and volume.cutter.is_picture)
    image, is_slide = volume.image, volume.image.format == "pyramid"
    named += ["`channels`"] * (is_slide and "channel" in volume.cutter.roles)
    if not named:
        return False
    if is_slide and not can_be_held(math.prod(image.shape), image.data.size):
        advice = "do without, or crop it"
    else:
        extent = extent_of_scene(Scene(image))._replace(
            is_picture=is_slide and volume.cutter.is_picture
        )
        extent = extent._replace(extra=extent.elements * len({*volume.cutter.roles} - {"channel"}))
        if not (size := budget_lacking(memory_needed(extent, options, maps))):
            return True
        advice = f'do without, crop it, or allow `max_memory="{size}"`'
    raise OptionError(
        f"{' and '.join(named)} cannot work chunk by chunk, and this "
        f"{'image' if is_slide else 'volume'} is too large to hold whole: {advice}"
    )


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
    if image.format == "pyramid" and tiled_series(source) is not None:
        slide: Any = open_slide(source, companion=True).data
        if slide.shape[:-1] != image.shape:
            with reading(source):
                raise another_grid(
                    f"the {role}", *map(describe_shape, (slide.shape[:-1], image.shape))
                )
        return slide
    if not (is_zarr(source) or is_dask(source)):
        if role == "channel":
            other = load_aligned(source, image)
            outside = False if other.valid is None else ~other.valid[..., None]
            return np.ma.masked_where(np.broadcast_to(outside, other.data.shape), other.data, False)
        return load_mask(source, image, allow_empty=role == "exclude")[..., None]
    values = open_beside(source, image) if is_zarr(source) else source[..., None]
    check_real(values.dtype)
    if values.shape[:-1] != image.shape:
        actual, wanted = ([n for n in shape if n > 1] for shape in (values.shape, image.shape))
        if wanted not in (actual, actual[:-1]):
            with reading(source):
                raise another_grid(
                    f"the {role}", *map(describe_shape, (values.shape[:-1], image.shape))
                )
        values = in_chunks(values, values.chunksize[:-1]).reshape(*image.shape, -1)
    return values


def _cuts(values: Any, channels: int) -> tuple[Shape, Shape]:
    """The shapes of a slab, which is one task, and of the tiles that it works through."""
    shape, most = values.shape[:-1], max(_TILE_VALUES // channels, 1)
    slab = joined_chunks(tuple(map(min, values.chunksize, shape)), shape, most)
    if not isinstance(values, Stored):
        return slab, split_chunk(slab, shape, most)
    if (size := math.prod(slab)) <= most:
        tiles = min(max(math.prod(shape) // size // _ENOUGH_TASKS, 1), _MOST_TILES_A_TASK)
        return joined_chunks(slab, shape, tiles * size), slab
    slab = split_chunk(slab, shape, max(_SLAB_BYTES // values.dtype.itemsize // channels, most))
    return slab, split_chunk(slab, shape, most)


def _decoded_bytes(values: Any) -> int:
    if not isinstance(values, Stored):
        return 0
    size = math.prod(values.array.chunks) * values.dtype.itemsize
    if size > _CHUNK_SHARE * max(memory_budget(), DEFAULT_MEMORY):
        with reading(values.name):
            raise InputError(
                f"each of its chunks takes {size / 2**20:,.0f} MB to decode; store it in smaller "
                f'chunks, or allow for that with `max_memory="{math.ceil(size / 2**29)}G"`'
            )
    return size
