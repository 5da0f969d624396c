"""Maps as TIFF, in their input's dialect and with its spacing or georeferencing."""

import math
import uuid
from collections.abc import Iterator
from os import PathLike
from typing import IO, Any

import numpy as np
import tifffile
import xxhash

from fcmseg.base.geometry import TiffGeometry
from fcmseg.base.image import Array, Image, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.write.deflate import deflate_quickly

_CLASSIC_LIMIT = 2**32 - 2**25  # Bytes that 32-bit offsets reach, less room for the tags.
_STRIP_BYTES, _STRIPS_AT_ONCE, _LEAST_SIDE = 1 << 18, 32, 16
_NODATA_TAG, _MASK_PAGE = 42113, 4
_IN_A_CENTIMETER: dict[str | None, float] = {"µm": 1e4, "mm": 10}
_TAG_TYPES = {int: "H", float: "d"}


def write_tiff(path: str | PathLike[str] | IO[bytes], values: Array, image: Image) -> None:
    """Write a map with the input's axes and placement, and nothing else of its metadata.

    Parameters
    ----------
    path
        The file to write. Equal maps give equal bytes.
    values
        Shaped like the image, with or without a last axis of channels. Bool is stored as uint8.
        Three or four uint8 channels of a picture are stored as RGB or RGBA.
    image
        The image that the map belongs to. A GeoTIFF marks what is not `valid` in it as a gap.
    """
    if values.dtype == bool:
        values = values.view(np.uint8)
    geometry = tiff_geometry(image)
    dialect, axes, sizes = geometry.dialect, geometry.axes, dict(geometry.sizes)
    if image.spacing:
        sizes |= {axis: size for axis, size in zip(axes, image.spacing, strict=True) if axis != "T"}

    options: dict[str, Any] = {"photometric": "minisblack", "metadata": {}}
    if values.shape[len(axes) :] in ((), (1,)):
        values = values.reshape(image.shape)
    elif image.kind == "picture" and values.dtype == np.uint8 and values.shape[-1] in (3, 4):
        axes, options["photometric"] = axes + "S", "rgb"
    elif image.georeference:
        axes, options["planarconfig"] = axes + "S", "contig"
    else:
        axes, values = f"{axes[:-2]}C{axes[-2:]}", np.moveaxis(values, -1, -3)

    if dialect == "imagej":
        values = values if values.dtype.char in "BHhf" else values.astype(np.float32)
        options |= _imagej_options(sizes, image)
    elif dialect == "ome":
        options |= ome_options(sizes, image, values)
    elif (
        not image.georeference
        and (unit := geometry.unit or image.unit) in _IN_A_CENTIMETER
        and {"X", "Y"} <= sizes.keys()
    ):
        dots = [_IN_A_CENTIMETER[unit] / sizes[axis] for axis in "XY"]
        options |= {"resolution": dots, "resolutionunit": "centimeter"}
    options["metadata"]["axes"] = axes
    nodata, shown = None, None
    if image.georeference:
        values, nodata, shown = _with_gaps(values, image.valid)
    packing: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}
    is_big = values.nbytes > _CLASSIC_LIMIT
    with tifffile.TiffWriter(
        path, bigtiff=is_big, imagej=dialect == "imagej", ome=dialect == "ome"
    ) as file:
        file.write(
            **_encoded(values, axes),
            software="fcmseg",
            extratags=geo_tags(image, nodata),
            **packing,
            **options,
        )
        if shown is not None:
            file.write(shown, photometric="mask", subfiletype=_MASK_PAGE, **packing)


def _encoded(values: Array, axes: str) -> dict[str, Any]:
    """The values as tifffile takes them. ISA-L deflates large pages several times as fast."""
    depth = 2 + axes.endswith("S")
    page = values.shape[-depth:]
    if len(page) < depth or min(page[:2]) < _LEAST_SIDE:  # tifffile reshapes pages of few columns.
        return {"data": values}
    rows = min(max(_STRIP_BYTES // (math.prod(page[1:]) * values.itemsize), 1), page[0])
    strips = [
        (*at, cut) for at in np.ndindex(values.shape[:-depth]) for cut in blocks(page[0], rows)
    ]

    def deflated() -> Iterator[bytes]:
        for some in blocks(len(strips), _STRIPS_AT_ONCE):
            yield from map_blocks(lambda at: deflate_quickly(values[at].copy("C")), strips[some])

    return {"data": deflated(), "shape": values.shape, "dtype": values.dtype, "rowsperstrip": rows}


def tiff_geometry(image: Image) -> TiffGeometry:
    """That of the image's file, or plain axes if that was no TIFF."""
    if isinstance(image.geometry, TiffGeometry):
        return image.geometry
    return TiffGeometry(("Q" * len(image.shape) + "YX")[-len(image.shape) :])


def _with_gaps(values: Array, valid: Mask | None) -> tuple[Array, bytes | None, Mask | None]:
    """The values, and their nodata value or, where 0 is a value too, their mask band."""
    inside = (
        True if valid is None else valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim))
    )
    if values.dtype.kind == "f":
        return values if valid is None else np.where(inside, values, np.nan), b"nan", None
    if ((values != 0) == inside).all():
        return values, b"0", None
    return values, None, valid


def geo_tags(image: Image, nodata: bytes | None = None) -> list[tuple[int, str, int, Any, bool]]:
    tags = {**(image.georeference.tags if image.georeference else {})} | (
        {_NODATA_TAG: nodata} if nodata else {}
    )
    return [_tag(*item) for item in tags.items()]


def _tag(code: int, value: Any) -> tuple[int, str, int, Any, bool]:
    kind = "s" if isinstance(value, bytes) else _TAG_TYPES[type(value[0])]
    return code, kind, len(value), value, True


def _imagej_options(sizes: dict[str, float], image: Image) -> dict[str, Any]:
    geometry = tiff_geometry(image)
    step, time_unit = geometry.interval or (None, None)
    unit = geometry.spelled_unit or image.unit
    stated = {"unit": unit, "spacing": sizes.get("Z"), "finterval": step, "tunit": time_unit}
    return {
        "resolution": (1 / sizes.get("X", 1), 1 / sizes.get("Y", 1)),
        "metadata": {name: _ascii(value) for name, value in stated.items() if value is not None},
    }


def _ascii(value: object) -> str:
    """ImageJ's description is ASCII, with Java's escapes for the rest."""
    return "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in str(value).replace("μ", "µ"))


def ome_options(sizes: dict[str, float], image: Image, values: Array) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    geometry = tiff_geometry(image)
    if unit := geometry.unit or image.unit:
        for axis in sorted(sizes.keys() & set("XYZ")):
            metadata |= {f"PhysicalSize{axis}": sizes[axis], f"PhysicalSize{axis}Unit": unit}
    if interval := geometry.interval:
        metadata["TimeIncrement"], metadata["TimeIncrementUnit"] = interval
    # tifffile's own would hold the time and this computer's network address.
    identifier = uuid.UUID(xxhash.xxh3_128_hexdigest(np.ascontiguousarray(values).data), version=4)
    return {"metadata": {**metadata, "UUID": str(identifier), "Creator": "fcmseg"}}
