"""Zarr arrays and OME-Zarr images, opened without reading their values."""

import base64
import errno
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from fcmseg.base.errors import InputError, import_extra
from fcmseg.base.geometry import ZarrGeometry
from fcmseg.base.image import Array, Image
from fcmseg.load.arrays import Bands, as_numbers, check_axis, check_real, finite_among, in_use
from fcmseg.load.faults import another_grid, reading
from fcmseg.load.limits import check_values, describe_shape
from fcmseg.load.names import is_zarr_name
from fcmseg.load.source import with_spacing
from fcmseg.load.volumes.ngff import channel_axis_among, multiscale_of, placement, spacing_of

_MOST_LISTED = 6


@dataclass(frozen=True)
class Stored:
    """A Zarr array as an image's `data`: sliced like `(*shape, channels)`, and read on demand.

    `axes` gives the array's axis for each of those, or None for channels that it lacks.
    Its other axes have length one. Values that equal `gap` are read as NaN.
    """

    array: Any
    axes: tuple[int | None, ...]
    name: str | None
    gap: float | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._arranged(self.array.shape)

    @property
    def chunksize(self) -> tuple[int, ...]:
        """What must be decoded at once. In a sharded array, these are the inner chunks."""
        return self._arranged(self.array.chunks)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        stored = np.dtype(self.array.dtype)
        return stored if self.gap is None else np.result_type(stored, np.float32)

    def _arranged(self, lengths: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(1 if axis is None else lengths[axis] for axis in self.axes)

    def __getitem__(self, region: tuple[slice, ...]) -> Array:
        cuts = dict(zip(self.axes, region, strict=True))
        whole = slice(None)
        with reading(self.name):
            values = self.array[tuple(cuts.get(axis, whole) for axis in range(self.array.ndim))]
        if self.gap is not None:
            values = np.where(values == self.gap, self.dtype.type(np.nan), values)
        shown = [axis for axis in self.axes if axis is not None]
        values = np.moveaxis(values, shown, range(len(shown)))
        return values.reshape(*values.shape[: self.ndim - 1], -1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        check_values(self.shape)
        return np.asarray(self[(slice(None),) * self.ndim], dtype)


def open_zarr(source: Any, channel_axis: int | None = None, spacing: Any = None) -> Image:
    """Open a store's path, or a Zarr array or group. The image's `data` is a `Stored`.

    An OME-Zarr image is taken at full resolution, unless the path is that of another level.
    """
    zarr = import_extra("zarr", "dask", "reading Zarr")
    is_path = isinstance(source, str | os.PathLike)
    if is_path and not Path(source).exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
    with reading(source):
        array, ome = _at_path(zarr, Path(source)) if is_path else _within(source)
        check_real(np.dtype(array.dtype))
        if not (array.ndim and array.size):
            raise InputError(f"has no axes or no elements: its shape is {array.shape}")
        declared = channel_axis_among(ome["axes"]) if ome else _named_channel_axis(array)
        given = None if channel_axis is None else check_axis(channel_axis, array.shape)
        if given != declared and given is not None and (ome or declared is not None):
            raise InputError(
                f"its axes are declared, and axis {channel_axis} of {describe_shape(array.shape)} "
                "is not its channels; leave out `channel_axis`"
            )
        channels = declared if given is None else given
        kept = [axis for axis in range(array.ndim) if axis != channels]
        geometry = ZarrGeometry(array.metadata.zarr_format)
        sizes, unit, gap = None, None, None if ome else _gap_of(array)
        if ome:
            if len(ome["axes"]) != array.ndim:
                raise InputError(f"it declares {len(ome['axes'])} axes, but has {array.ndim}")
            # Converters write five axes for every image. The maps get the empty ones back.
            shown = [axis for axis in kept if array.shape[axis] > 1 or axis in kept[-2:]]
            geometry = replace(
                geometry, ome=placement(ome, kept), shown=tuple(axis in shown for axis in kept)
            )
            kept, (sizes, unit) = shown, spacing_of(placement(ome, shown))
    data = Stored(array, (*kept, channels), os.fspath(source) if is_path else None, gap)
    image = Image(data=cast(Array, data), kind="array", format="zarr", geometry=geometry)
    return with_spacing(replace(image, spacing=sizes, unit=unit), spacing)


def read_whole(image: Image, bands: Bands = None) -> Image:
    """What `open_zarr` gave, in memory."""
    data = as_numbers(image.data)
    return replace(image, data=data, valid=finite_among(in_use(data, bands)))


def open_beside(source: Any, image: Image) -> Stored:
    """Open a mask or a further channel. Where both state their voxels' size, it must agree."""
    other = open_zarr(source)
    if other.unit and other.unit == image.unit and other.spacing and image.spacing:
        sizes = zip(other.spacing[::-1], image.spacing[::-1], strict=False)
        if not all(math.isclose(first, second, rel_tol=1e-3) for first, second in sizes):
            with reading(source):
                raise another_grid(
                    "this", f"voxels of {other.spacing} {other.unit}", str(image.spacing)
                )
    return cast(Stored, other.data)


def _at_path(zarr: Any, path: Path) -> tuple[Any, Mapping[str, Any] | None]:
    def opened(place: Path) -> Any:
        return zarr.open(zarr.storage.LocalStore(place, read_only=True), mode="r")

    path = path.absolute()
    try:
        node = opened(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            "this is no Zarr store: it has no zarr.json, .zarray or .zgroup"
        ) from error
    if isinstance(node, zarr.Array):
        for group in filter(is_zarr_name, path.parents[:2]):
            level = path.relative_to(group).as_posix()
            with suppress(FileNotFoundError):
                if ome := multiscale_of(opened(group).attrs, level):
                    return node, ome
    return _within(node)


def _within(node: Any) -> tuple[Any, Mapping[str, Any] | None]:
    """The array in a group that holds one image, and its OME metadata."""
    if not hasattr(node, "members"):
        return node, None
    if ome := multiscale_of(node.attrs):
        return node[ome["datasets"][0]["path"]], ome
    names = sorted(set(node.keys()) - {"OME"})  # bioformats2raw keeps its XML there.
    if len(names) == 1:
        return _within(node[names[0]])
    if not names:
        raise InputError("this Zarr group holds no array")
    listed = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    raise InputError(f"this Zarr group holds several members ({listed}); add one to the path")


def _gap_of(array: Any) -> float | None:
    """netCDF's _FillValue, as xarray stores it. In format 2, zero is only Zarr's default."""
    stated = array.attrs.get("_FillValue")
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in array.attrs:
        stated = array.fill_value or stated
    if isinstance(stated, str) and stated.endswith("="):
        stated = np.frombuffer(base64.b64decode(stated), "<f8")[0]
    return None if stated is None or math.isnan(float(stated)) else float(stated)


def _named_channel_axis(array: Any) -> int | None:
    """Zarr 3 has a field for the axes' names, and xarray an attribute."""
    names = getattr(array.metadata, "dimension_names", None)
    names = [str(name).lower() for name in names or array.attrs.get("_ARRAY_DIMENSIONS", ())]
    named = (axis for axis, name in enumerate(names) if name in ("c", "channel", "band"))
    return next(named, None) if array.ndim > 1 else None
