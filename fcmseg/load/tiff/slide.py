"""A tiled TIFF, such as a slide or a cloud-optimized GeoTIFF, read a block of tiles at a time."""

import math
import os
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import DEFAULT_MEMORY, blocks, map_blocks, memory_budget
from fcmseg.load import padding
from fcmseg.load.arrays import Bands
from fcmseg.load.faults import reading
from fcmseg.load.limits import MAX_PIXELS, MAX_VALUES, check_holds
from fcmseg.load.names import TIFF_SUFFIXES, StrPath, split_position, suffix
from fcmseg.load.tiff.series import main_series, open_tiff

_WORK_A_PIXEL = 12  # Bytes beside the values, in memory: each pixel's row, and a few maps.
_WORK_IN_A_SCENE = 15  # The same, with maps of floats that have gaps.
_MOST_TILE_BYTES = 1 << 27
_PROBES = 7  # Tiles along each side in which padding is looked for.
_LEAST_OVERVIEW, _OVERVIEW_BLOCK = 768, 1024  # Pixels along a side.
_LOSSY = (6, 7, 33003, 33004, 33005, 34712, 50001, 50002)  # JPEG, JPEG 2000, WebP and JPEG XL.


def is_slide(source: Any) -> bool:
    """Whether this is the path of a TIFF that is read in blocks, as too large for memory."""
    if (series := _flat_series(source)) is None:
        return False
    page = series.keyframe
    pixels = page.imagelength * page.imagewidth
    is_scene = page.is_geotiff and series.nbytes > 3 * pixels  # More than 8-bit RGB.
    needed = series.nbytes + (_WORK_IN_A_SCENE if is_scene else _WORK_A_PIXEL) * pixels
    if not page.is_tiled:  # Each strip is decoded for several blocks, so this is the last resort.
        return is_scene and needed > max(memory_budget(), DEFAULT_MEMORY) and _has_dask()
    return not can_be_held(pixels, series.size) or (needed > memory_budget() and _has_dask())


def _has_dask() -> bool:
    return bool(find_spec("dask"))


def can_be_held(pixels: int, values: int) -> bool:
    return pixels <= MAX_PIXELS and values <= MAX_VALUES


def tiled_series(source: Any) -> Any:
    """The main image of a TIFF, if it is 2-D, upright and in tiles. Otherwise None."""
    series = _flat_series(source)
    return series if series is not None and series.keyframe.is_tiled else None


def _flat_series(source: Any) -> Any:
    """The same, or a GeoTIFF in strips."""
    if not isinstance(source, str | os.PathLike) or suffix(source) not in ("", *TIFF_SUFFIXES):
        return None
    file, position = split_position(source)
    if not file.is_file():
        return None
    # Whatever is wrong with the file is for the usual reader to say.
    with suppress(InputError), reading(source), open_tiff(file) as tiff:
        if not (tiff.pages.first.is_tiled or tiff.pages.first.is_geotiff):
            return None
        (series, *others), page = main_series(tiff, position)[0], tiff.pages.first
        is_flat = not others and set(series.axes) <= set("CSYX")
        is_upright = page.tags.valueof("Orientation", 1) == 1
        tile_bytes = np.prod(series.keyframe.chunks, dtype=float) * series.dtype.itemsize
        if is_flat and is_upright and tile_bytes <= _MOST_TILE_BYTES:
            return series
    return None


def open_slide(path: StrPath, bands: Bands = None, *, companion: bool = False) -> Image:
    """The image at full resolution, unread: its `data` is a `Slide`."""
    from fcmseg.load.tiff.reader import check_whole

    slide = Slide(Path(path).absolute(), bands, companion)
    with reading(path):
        tiff, series, notes = slide.opened
        check_whole(series, tiff.filehandle.size)
        listed = [page and min(len(page.dataoffsets), len(page.databytecounts)) for page in series]
        check_holds(math.prod(series.keyframe.chunked), min(count or 0 for count in listed))
    if not companion and _is_padded(slide):
        slide, notes = replace(slide, is_padded=True), (*notes, padding.NOTE)
    pixel = slide.first_pixel
    return replace(
        pixel,
        data=cast(Array, slide),
        format="pyramid",
        valid=None,
        alpha=None,
        notes=notes + pixel.notes,
    )


@dataclass(frozen=True, eq=False)
class Slide:
    """Sliced like `(height, width, channels)`, it gives that block as an `Image`."""

    path: Path
    bands: Bands
    companion: bool
    is_padded: bool = False
    ndim = 3

    def __reduce__(self) -> Any:
        # A worker opens the file anew.
        return Slide, (self.path, self.bands, self.companion, self.is_padded)

    @cached
    def opened(self) -> tuple[Any, Any, tuple[str, ...]]:
        """The file, its main series, and notes. A label or macro picture is another series."""
        from fcmseg.load.tiff.reader import prepare_decoding

        path, position = split_position(self.path)
        file = path.open("rb")  # Given a path, tifffile would follow links away from side files.
        weakref.finalize(self, file.close)
        tiff = open_tiff(file)
        tiff.filehandle.set_lock(True)
        (series,), notes = main_series(tiff, position)
        prepare_decoding(series.keyframe)
        return tiff, series, notes

    @cached
    def first_pixel(self) -> Image:
        return self[slice(0, 1), slice(0, 1)]

    @property
    def shape(self) -> tuple[int, ...]:
        page = self.opened[1].keyframe
        return page.imagelength, page.imagewidth, self.first_pixel.channels

    @property
    def chunksize(self) -> tuple[int, ...]:
        return *_tile_shape(self.opened[1].keyframe), self.first_pixel.channels

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.first_pixel.data.dtype

    def __getitem__(self, region: tuple[slice, ...]) -> Image:
        block = self.read(self.opened[1], region[0], region[1])
        return padding.without_zeros(block) if self.is_padded else block

    def read(self, level: Any, rows: slice, columns: slice) -> Image:
        """A block of one level of the main series."""
        from fcmseg.load.tiff.reader import as_image

        with reading(self.path):
            tiff = self.opened[0]
            read = partial(_block, tiff.filehandle, rows, columns)
            return as_image(tiff, [level], read(level), read, None, self.bands, self.companion)


def _is_padded(slide: Slide) -> bool:
    """Decided once for all blocks, from an overview that is read only if some tile has zeros."""
    pixel, (tiff, series, _) = slide.first_pixel, slide.opened
    if not padding.is_measurement(pixel):
        return False
    page = series.keyframe
    tall, wide = _tile_shape(page)
    down, across = -(-page.imagelength // tall), -(-page.imagewidth // wide)
    rows, columns = (np.linspace(0, n - 1, _PROBES).astype(int) for n in (down, across))
    probes = {
        *np.add.outer(rows * across, columns).flat,
        np.argmin(page.databytecounts[: down * across]),
    }

    def has_zeros(index: Any) -> bool:
        tile, (row, column) = _tile(tiff.filehandle, page, int(index)), divmod(index, across)
        within = page.imagelength - row * tall, page.imagewidth - column * wide
        return tile is None or tile[0, : within[0], : within[1]].any(axis=-1).mean() < 0.75

    with reading(slide.path):
        if not any(map(has_zeros, probes)):
            return False
    return padding.zeros_are_padding(_overview(slide), on_map=bool(pixel.georeference))


def _overview(slide: Slide) -> Array:
    """Every n-th pixel of the smallest level that is large enough, and keeps zeros exactly."""

    def serves(page: Any) -> bool:
        is_large = max(page.imagelength, page.imagewidth) >= _LEAST_OVERVIEW
        return page.is_tiled and is_large and page.compression not in _LOSSY

    series = slide.opened[1]
    level = [series, *(level for level in series.levels if serves(level.keyframe))][-1]
    shape = level.keyframe.imagelength, level.keyframe.imagewidth
    step = -(-max(shape) // padding.CRITERIA.side)
    rows, columns = (blocks(length, -(-_OVERVIEW_BLOCK // step) * step) for length in shape)

    def thinned(down: slice) -> Array:
        parts = (slide.read(level, down, across).data[::step, ::step].copy() for across in columns)
        return np.concatenate(list(parts), axis=1)

    block_bytes = 3 * _OVERVIEW_BLOCK**2 * slide.shape[-1] * slide.dtype.itemsize
    return np.concatenate(map_blocks(thinned, rows, bytes_each=block_bytes))


def _block(file: Any, rows: slice, columns: slice, series: Any) -> Array:
    """These rows and columns of a series, with its axes."""
    key = series.keyframe
    planes, _, height, width, samples = key.shaped
    tall, wide = _tile_shape(key)
    down, across = -(-height // tall), -(-width // wide)
    sizes = {"Y": rows.stop - rows.start, "X": columns.stop - columns.start}
    with file.lock:  # tifffile reads a page's tags when the page is first asked for.
        pages = list(series)
    values = np.empty((len(pages), planes, *sizes.values(), samples), series.dtype)
    touched = product(
        range(len(pages)),
        range(planes),
        range(rows.start // tall, -(-rows.stop // tall)),
        range(columns.start // wide, -(-columns.stop // wide)),
    )
    for number, plane, row, column in touched:
        tile = _tile(file, pages[number], (plane * down + row) * across + column)
        block_rows, tile_rows = _overlap(rows, row * tall, tall)
        block_columns, tile_columns = _overlap(columns, column * wide, wide)
        part = key.nodata if tile is None else tile[0, tile_rows, tile_columns]
        values[number, plane, block_rows, block_columns] = part
    return values.reshape(
        [sizes.get(*axis) for axis in zip(series.axes, series.shape, strict=True)]
    )


def _tile_shape(page: Any) -> tuple[int, int]:
    """A strip is a tile of the image's width."""
    return (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    )


def _tile(file: Any, page: Any, index: int) -> Array | None:
    """None for a tile that a sparse file leaves out."""
    if not (page.dataoffsets[index] and page.databytecounts[index]):
        return None
    with file.lock:
        file.seek(page.dataoffsets[index])
        content = file.read(page.databytecounts[index])
    key = page.keyframe
    return key.decode(content, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)[0]


def _overlap(wanted: slice, start: int, length: int) -> tuple[slice, slice]:
    """What a block and a tile share along one axis, counted in each."""
    first, last = max(wanted.start, start), min(wanted.stop, start + length)
    return slice(first - wanted.start, last - wanted.start), slice(first - start, last - start)
