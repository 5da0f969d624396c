"""TIFF through tifffile: photos, stacks, multi-band scenes, ImageJ, OME and GeoTIFF."""

import re
from collections.abc import Callable
from dataclasses import replace
from operator import methodcaller
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image
from fcmseg.base.parallel import thread_count
from fcmseg.load.arrays import Bands, as_numbers, check_axis, finite_among, in_use
from fcmseg.load.faults import library_log
from fcmseg.load.limits import (
    CUT_SHORT,
    DEFLATE_RATIO,
    LZW_RATIO,
    check_holds,
    check_pixels,
    check_values,
)
from fcmseg.load.pictures.picture import ORIENTATION_TAG, picture_image
from fcmseg.load.pictures.profiles import COLORS
from fcmseg.load.tiff.color import as_declared, calibrated, convert_aperio_ycbcr
from fcmseg.load.tiff.geometry import dialect_of, placement
from fcmseg.load.tiff.nodata import declared_valid, keep_gaps, unpadded
from fcmseg.load.tiff.series import main_series, open_tiff

_BEST_RATIOS = {
    COMPRESSION.NONE: 1,
    COMPRESSION.PACKBITS: 64,
    COMPRESSION.DEFLATE: DEFLATE_RATIO,
    COMPRESSION.ADOBE_DEFLATE: DEFLATE_RATIO,
    COMPRESSION.LZW: LZW_RATIO,
}
# tifffile only logs these, and goes on with fewer pages or with zeros.
_LOST_PAGES = re.compile(
    "invalid page offset|invalid offset to|corrupted tag list|data are zeroed"
    "|<asarray> failed to reshape|segments, got|truncated (strip|tile)"
)
_BUFFER_BYTES = 1 << 24  # Of the file, read at a time.
_ROOM_FOR_TAGS = 1 << 20


def read_tiff(
    file: BinaryIO,
    channel_axis: int | None,
    bands: Bands = None,
    *,
    companion: bool = False,
    position: int | None = None,
) -> Image:
    """Read a TIFF's main image whole, or that at a `position` of an OME-TIFF."""
    with open_tiff(file) as tiff:
        parts, notes = main_series(tiff, position)
        values = _decode(tiff, parts)
        image = as_image(
            tiff, parts, values, methodcaller("asarray"), channel_axis, bands, companion
        )
    return replace(image, notes=notes + image.notes)


def as_image(
    tiff: Any,
    parts: list[Any],
    values: Array,
    read_mask: Callable[[Any], Array],
    channel_axis: int | None,
    bands: Bands,
    companion: bool,
) -> Image:
    """What decoded values mean. They may be a block, if `read_mask` gives that of a mask page."""
    page, dialect = parts[0].keyframe, dialect_of(tiff)
    axes = ("I" if len(parts) > 1 else "") + parts[0].axes
    data, axes = _channels_last(values, axes, channel_axis)
    axes = axes.replace("I", "Z") if dialect == "imagej" else axes
    placed = placement(tiff, parts[0], axes)
    notes = placed.notes
    used = data if data.dtype == np.uint8 else in_use(data, bands)
    valid = declared_valid(tiff, page, used, read_mask)
    if (dialect == "plain" or placed.georeference) and valid is None:
        valid, padding_notes = unpadded(used)
        notes += padding_notes
    data, space, has_alpha = as_declared(data, page, dialect)
    if dialect == "imagej":
        data, calibration_notes = calibrated(data, page)
        notes += calibration_notes
    if "T" in axes:
        notes += ("Its time points are clustered together, so sizes are counts, not physical.",)
    if len(axes) == 2 and data.shape[-1] == COLORS[space] + has_alpha:
        photo = dialect == "plain" and not placed.georeference
        orientation = page.tags.valueof(ORIENTATION_TAG) if photo else 1
        image = picture_image(
            data,
            space=space,
            profile=None if companion and space == "gray" else page.iccprofile,
            orientation=orientation,
            valid=valid,
            notes=notes,
        )
        if photo:
            spacing = placed.spacing and placed.spacing[:: -1 if orientation in (5, 6, 7, 8) else 1]
            return replace(image, spacing=spacing, unit=placed.unit)
    else:
        if has_alpha:
            opaque = data[..., -1] > 0
            data, valid = data[..., :-1], opaque if valid is None else opaque & valid
        data = as_numbers(data)
        valid = finite_among(in_use(data, bands), valid)
        image = Image(data=data, kind="array", format="tiff", valid=valid, notes=notes)
    return replace(
        image,
        format="tiff",
        spacing=placed.spacing,
        unit=placed.unit,
        geometry=placed.geometry,
        georeference=placed.georeference,
    )


def prepare_decoding(page: Any) -> None:
    """Correct what tifffile would misread in this page's tiles or strips."""
    keep_gaps(page)
    convert_aperio_ycbcr(page)


def _decode(tiff: Any, parts: list[Any]) -> Array:
    first, page = parts[0], parts[0].keyframe
    shape = (len(parts), *first.shape)
    check_pixels(page.imagewidth, page.imagelength)
    check_values(shape)
    for part in parts:
        check_whole(part, tiff.filehandle.size)
    # An editor may leave a stack's description on one slice of it; then no data is left over.
    if "corrupted file" in library_log():
        check_holds(tiff.filehandle.size, 2 * len(parts) * first.nbytes + _ROOM_FOR_TAGS)
    values = np.empty(shape, first.dtype)
    for part, out in zip(parts, values, strict=True):
        prepare_decoding(part.keyframe)
        part.asarray(out=out, maxworkers=thread_count(), buffersize=_BUFFER_BYTES)
    if _LOST_PAGES.search(library_log()):
        raise InputError(CUT_SHORT)
    return values if len(parts) > 1 else values[0]


def check_whole(series: Any, file_size: int) -> None:
    page = series.keyframe
    if _LOST_PAGES.search(library_log()):
        raise InputError(CUT_SHORT)
    # What tifffile's own threads log while decoding does not reach `library_log`.
    for each in filter(None, series if series.dataoffset is None else [page]):
        for offset, count in zip(each.dataoffsets, each.databytecounts, strict=False):
            check_holds(offset + count, file_size)
    sparse = 0 in page.databytecounts  # GDAL leaves out tiles that hold only nodata.
    if page.compression in _BEST_RATIOS and not sparse and not page.is_subsampled:
        claimed = series.size * np.min(page.bitspersample) / 8
        check_holds(claimed, file_size * _BEST_RATIOS[page.compression])


def _channels_last(values: Array, axes: str, channel_axis: int | None) -> tuple[Array, str]:
    """Gather every channel axis into the last one, and drop the stack axes of length one."""
    channels = [position for position, axis in enumerate(axes) if axis in "CS"]
    if channel_axis is not None and not channels and values.ndim > 2:
        channels = [check_axis(channel_axis, values.shape)]
        if axes[channels[0]] in "YX":  # A writer that was not told took the last two for a page.
            axes = "Q" * (len(axes) - 3) + "YX"
            axes = axes[: channels[0]] + "C" + axes[channels[0] :]
    kept = [
        position
        for position, axis in enumerate(axes)
        if position not in channels and (axis in "YX" or values.shape[position] > 1)
    ]
    moved = np.moveaxis(values, kept, range(len(kept)))
    return moved.reshape(*moved.shape[: len(kept)], -1), "".join(axes[i] for i in kept)
