"""The least memory that a job needs, and what that leaves of the budget.

A job holds its image and a few arrays of the same shape whatever the budget is. Only the rest goes
to what saves time: features that are kept, and maps that are made side by side.
"""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Scene
from fcmseg.base.parallel import DEFAULT_MEMORY, limits, memory_budget, memory_cap
from fcmseg.base.settings.options import Options
from fcmseg.load.arrays import even_step
from fcmseg.load.faults import reading
from fcmseg.load.names import SCAN_SUFFIXES, TIFF_SUFFIXES, split_position, suffix
from fcmseg.segmentation.resolving import classes_wanted, preset_of
from fcmseg.segmentation.sources import Sources, is_path

# Objects are found in tiles of at most so many elements with the halo, at so many bytes each.
LARGEST_TILE, TILE_BYTES_PER_ELEMENT = 1 << 23, 48

_MORPHOMETRY = {"all", "parcels", "parcellation", "thickness"}
_FRACTIONS = {"default", "all", "soft", "entropy", "objects"}  # Maps of four bytes an element.
_MEGABYTE = 1 << 20
_ALLOWANCE = 48 * _MEGABYTE  # What Python and its libraries leave of their 300 MB, at the least.

_estimate: ContextVar[Callable[..., int] | None] = ContextVar("estimate", default=None)


@dataclass(frozen=True)
class _Costs:
    """Bytes for each element, beside its stored values. Measured, and rounded up."""

    # What is held throughout.
    index: int = 4  # Its row among the distinct values.
    lookup: int = 64 * _MEGABYTE  # In place of that, once: tables for values of up to three bytes.
    rows: int = 4  # Where it is a row itself: the mask and its ranking.
    cleaned: int = 4  # For each channel, in float32: smoothed or corrected values.
    code: int = 1  # The level of the nuclear signal.
    sampled: int = 1 << 20  # Rows that the fit holds in float32. The allowance has three channels.
    class_rows: int = 8  # Beside those: the signal and the soft values of the objects' class.
    stroke_class: int = 2  # For each class: the pixel classifier's probability.
    filtering: int = 64  # Its features, up to those of one block.
    filter_block: int = 64 * _MEGABYTE
    texture: int = 2  # Its binned energies.
    color: int = 10  # For each distinct color: its count and its ranking.
    color_sieve: int = 24  # The same, for the rows that `min_size` splits.

    # What one step holds while it runs.
    byte_map: int = 2  # A map of bytes and its encoding.
    float_map: float = 4.3
    byte_gaps: float = 0.3  # More under a mask, where a map is a copy of its rows.
    float_gaps: int = 6  # The same, with the map's nodata.
    alpha: int = 9  # The quantized picture's pairs of class and opacity.
    blend: int = 7
    field: int = 8  # The bias field, and that within the mask.
    corrected: int = 4  # For each channel.
    sieve: int = 6
    outlines: int = 11
    runs: int = 2  # Those of the objects, while they are found.
    objects: int = 4  # Their numbers, beside each map.

    # Quantizing.
    color_match: int = 36  # For each distinct color. Dithering doubles it, compacting triples it.
    entry: int = 1  # A pixel's palette entry.
    compacting: int = 2
    encoding: float = 2.5  # The entries, the lines of the PNG, and their compressed form.


@dataclass(frozen=True)
class _BrainCosts:
    """Peak bytes for each voxel, beside its stored values. Measured, and rounded up."""

    scan: int = 1  # Its mask, and as much again to apply the user's.
    box: int = 7  # For each voxel of the box around a brain: its signal, tissues and rows,
    slab: int = 9  # and working memory, up to the voxels of one slab.
    priors: int = 16  # The same, for the user's.
    channel: int = 2  # The same, for each further channel,
    resampling: int = 2  # and while one is added,
    registering: int = 85 * _MEGABYTE  # which also takes this.
    structures: int = 55 * _MEGABYTE  # Their atlas and its warp.
    template: int = 22 * _MEGABYTE  # The same, for morphometry,
    morphometry: float = 4.5  # which keeps the cortex and the parcels for each voxel of the box.
    box_mm3: float = 6e6  # The box around a large brain, with its margin.
    slab_voxels: int = 6_500_000


_COSTS, _BRAIN_COSTS = _Costs(), _BrainCosts()


class Extent(NamedTuple):
    """What the estimate needs to know of an input.

    Only a scan has a `voxel_mm3`. `extra` is the bytes of masks and such beside the image. The maps
    of an image that `is_picture` hold bytes. `classes` counts those of any strokes,
    and `borrowed` the bytes that the caller held before. Scans that lie on grids of their own
    have `stored` bytes in all.
    """

    elements: int
    channels: int
    dtype: Any
    voxel_mm3: float | None = None
    extra: int = 0
    is_picture: bool = False
    has_alpha: bool = False
    classes: int = 0
    borrowed: int = 0
    stored: int = 0
    has_priors: bool = False
    has_parcellation: bool = False

    @property
    def nbytes(self) -> int:
        stored = self.stored or self.elements * self.channels * self.dtype.itemsize
        return stored + self.extra - self.borrowed

    @property
    def colors(self) -> int:
        """How many distinct colors to expect at most: those of a vivid, grainy photo."""
        return min(self.elements // 6, 4_000_000) if self.channels >= 3 else 0


def memory_needed(
    extent: Extent,
    options: Options | None = None,
    maps: Collection[str] = (),
    *,
    tile: int = LARGEST_TILE,
    by_pixels: bool = True,
) -> int:
    """The least bytes in which an input is segmented and these maps are saved.

    The last two are known only once a sample of the image was looked at: the elements of a `tile`
    in which objects are found, and whether strokes classify `by_pixels` where they may.
    """
    options, maps = options or Options(), {*maps}
    if options.preset == "brain" or (extent.voxel_mm3 and not options.preset):
        return _for_brain(extent, maps)
    costs, elements, stored = _COSTS, extent.elements, extent.nbytes
    if options.bands:
        is_copied = extent.channels > len(options.bands) and not even_step(options.bands)
        extent = extent._replace(channels=len(options.bands))
        stored += is_copied * elements * extent.channels * extent.dtype.itemsize
    width, features = extent.dtype.itemsize * extent.channels, options.weights.keys()
    by_values = options.preset in (None, "photo", "plain")
    by_pixels &= options.preset == "strokes" and options.classify != "regions"
    copies = int(bool(options.smooth or options.bias))
    packs = extent.dtype.kind != "f" and width <= 4 and features == {"color"} and not copies
    in_table = packs if by_values else not by_pixels
    finds_objects = bool(options.preset and preset_of(options).finds_objects)

    held = elements * (costs.code if finds_objects else costs.index)
    if not in_table:
        held = elements * (costs.rows + costs.class_rows * bool(options.objects))
        held += min(elements, costs.sampled) * costs.cleaned * max(extent.channels - 3, 0)
    elif by_values:
        held = (min(held, costs.lookup) + held * bool(options.min_size)) if width < 4 else held
        held += extent.colors * (costs.color + costs.color_sieve * bool(options.min_size))
    if by_pixels:
        held += elements * costs.stroke_class * (extent.classes or classes_wanted(options))
        held += min(elements * costs.filtering, costs.filter_block)
    if "texture" in features:
        held += elements * costs.texture
        copies += bool(options.smooth and options.bias)
    held += stored + elements * copies * costs.cleaned * extent.channels

    step = elements * _largest_step(extent, options, maps, in_table)
    if options.objects or finds_objects:
        finding = elements * costs.runs + TILE_BYTES_PER_ELEMENT * min(elements, tile)
        step = max(step + elements * costs.objects, finding)
    return math.ceil(held + step)


def _largest_step(extent: Extent, options: Options, maps: set[str], in_table: bool) -> float:
    """Bytes for each element. The steps of a job take turns."""
    costs, has_gaps = _COSTS, bool(extent.extra)
    steps = [costs.byte_map + costs.byte_gaps * has_gaps, costs.alpha * extent.has_alpha]
    if not extent.is_picture and (not maps or maps & _FRACTIONS):
        steps.append(costs.float_map + costs.float_gaps * has_gaps)
    if extent.is_picture and maps & {"blend", "all"}:
        steps.append(costs.blend)
    if options.bias and maps & {"bias", "corrected", "all"}:
        steps.append(costs.field + costs.corrected * extent.channels)
    if options.min_size and not in_table:  # In a table, its new index takes more.
        steps.append(costs.sieve)
    return max(*steps, costs.outlines * ("outlines" in maps))


def _for_brain(extent: Extent, maps: set[str]) -> int:
    costs, further = _BRAIN_COSTS, extent.channels - 1
    box = min(extent.elements, math.ceil(costs.box_mm3 / (extent.voxel_mm3 or 1e-9)))
    uses_template = extent.has_parcellation or any(m in _MORPHOMETRY or "mni" in m for m in maps)
    held = extent.nbytes + extent.elements * costs.scan * (1 + bool(extent.extra))
    held += min(box, costs.slab_voxels) * costs.slab
    held += box * (costs.box + costs.channel * further + costs.priors * extent.has_priors)
    adding = (costs.registering + box * costs.resampling) * bool(further)
    deriving = costs.structures * (uses_template or "structures" in maps)
    deriving += (costs.template + int(box * costs.morphometry)) * uses_template
    return held + max(adding, deriving)


def memory_to_quantize(extent: Extent, colors: int, *, dithers: bool, compacts: bool) -> int:
    """The least bytes in which a picture of so many distinct colors is quantized and encoded."""
    costs, elements = _COSTS, extent.elements
    index = elements * costs.index
    if not extent.has_alpha:
        index = min(index, costs.lookup) + index * compacts
    copies = extent.channels * (extent.dtype.itemsize > 1)  # In 8 bits, and with its opacity.
    copies += (extent.channels + 1) * extent.has_alpha
    matching = index + elements * (copies + costs.entry + costs.compacting * compacts)
    matching += colors * costs.color_match * (1 + dithers + 2 * compacts)
    return extent.nbytes + max(matching, math.ceil(elements * costs.encoding))


def budget_lacking(needed: int) -> str | None:
    """The `max_memory` that a job needs, if it cannot keep to the budget of the whole run."""
    return _spelled(needed) if needed > (memory_cap() or DEFAULT_MEMORY) + _ALLOWANCE else None


def require_memory(needed: int, enough: int = 0) -> None:
    """Refuse a job that cannot keep to the budget, given or not, and advise `enough`."""
    if budget_lacking(needed):
        size = _spelled(max(needed, enough))
        raise InputError(
            f"this job needs {size} of memory, more than `max_memory` allows: "
            f'use `max_memory="{size}"`, or a smaller input'
        )


@contextmanager
def planned(extent: Extent, options: Options, maps: Collection[str]) -> Iterator[int]:
    """Refuse a job that cannot fit at best, or else reserve what it may need, and give that."""
    estimate = partial(memory_needed, extent, options, maps)
    token = _estimate.set(estimate)
    try:
        confirm(tile=0, by_pixels=options.classify == "pixels")
        with reserved(estimate()):
            yield estimate()
    finally:
        _estimate.reset(token)


def confirm(**known: Any) -> None:
    """Refuse the `planned` job, if any, should it not fit with these keywords of its estimate."""
    if estimate := _estimate.get():
        require_memory(estimate(**{"tile": 0, "by_pixels": False} | known), enough=estimate())


def reserved(needed: int) -> AbstractContextManager[None]:
    """Lower the budget for the work inside by what the job holds in any case."""
    budget = memory_budget()
    return limits(max_memory=max(budget - needed, min(budget, _ALLOWANCE)))


def require_memory_to_read(sources: Sources, options: Options, maps: Collection[str]) -> None:
    """Refuse from its header a file whose decoded values alone would exceed the budget."""
    if not is_path(sources.image) or not (extent := extent_of_file(Path(sources.image), options)):
        return
    if extent.nbytes > (memory_cap() or DEFAULT_MEMORY):
        options = options if sources.strokes is None else replace(options, preset="strokes")
        masks = sum(one is not None for one in (sources.mask, sources.exclude))
        channels = extent.channels + len(sources.channels)
        extent = extent._replace(channels=channels, extra=masks * extent.elements)
        require_memory(memory_needed(extent, options, maps))


def extent_of_scene(scene: Scene) -> Extent:
    image = scene.image
    beside = image.valid, image.alpha, scene.mask, scene.exclude, scene.priors
    extra = sum(array.nbytes for array in beside if array is not None)
    channels = sum(own.channels for own in (image, *scene.channels))
    voxel_mm3 = math.prod(image.spacing or ()) if image.kind == "scan" else None
    return Extent(
        math.prod(image.shape),
        channels,
        image.data.dtype,
        voxel_mm3,
        extra,
        is_picture=image.format == "png",
        has_alpha=image.alpha is not None,
        classes=len(scene.strokes.names) if scene.strokes else 0,
        stored=sum(own.data.nbytes for own in (image, *scene.channels)) if scene.channels else 0,
        has_priors=scene.priors is not None,
        has_parcellation=scene.parcellation is not None,
    )


def extent_of_file(path: Path, options: Options | None = None) -> Extent | None:
    """From the header alone, if that tells. Whatever is wrong with it is for the reader to say."""
    path, position = split_position(path)
    if not path.is_file():  # Opening a pipe would use up its content.
        return None
    try:
        with reading(path):
            extent = _from_header(path, position, options.channel_axis if options else None)
    except (InputError, OSError):
        return None
    return extent._replace(channels=len(options.bands)) if options and options.bands else extent


def _from_header(path: Path, position: int | None, channel_axis: int | None) -> Extent:
    def extent(shape: tuple[int, ...], channels: int, dtype: Any) -> Extent:
        if channel_axis is not None and -len(shape) <= channel_axis < len(shape):
            channels = shape[channel_axis]
        elements = math.prod(map(int, shape)) // max(channels, 1)
        return Extent(elements, int(channels), np.dtype(dtype))

    known = suffix(path)
    if known in SCAN_SUFFIXES:
        import nibabel

        scan: Any = nibabel.load(path)
        voxel_mm3 = abs(float(math.prod(scan.header.get_zooms()[:3]))) or 1.0
        return extent(scan.shape, 1, scan.get_data_dtype())._replace(voxel_mm3=voxel_mm3)
    if known == ".npy":
        array = np.load(path, mmap_mode="r")
        return extent(array.shape, 1, array.dtype)
    if known in TIFF_SUFFIXES:
        from fcmseg.load.tiff.series import main_series, open_tiff

        with open_tiff(path) as tiff:
            first, *others = main_series(tiff, position)[0]
            sizes = zip(first.axes, first.shape, strict=True)
            channels = math.prod(length for axis, length in sizes if axis in "CS")
            shape = (1 + len(others), *first.shape) if others else first.shape
            return extent(shape, channels, first.dtype)

    # The next two formats avoid `PIL.Image.open`, whose size limit is below the largest photos.
    if known in (".jpg", ".jpeg"):
        from fcmseg.load.pictures.jpeg import jpeg_shape

        return extent(shape := jpeg_shape(path), shape[2], np.uint8)._replace(is_picture=True)

    import PIL.Image
    from PIL.PngImagePlugin import PngImageFile

    with PngImageFile(path) if known == ".png" else PIL.Image.open(path) as picture:
        channels = 3 if picture.mode == "P" else len(picture.getbands())
        is_deep = known == ".png" and "16" in str(picture.tile[0].args)  # As in "RGB;16B".
        shape, dtype = (*picture.size, channels), np.uint16 if is_deep else np.uint8
        return extent(shape, channels, dtype)._replace(is_picture=True, has_alpha=channels % 2 == 0)


def _spelled(size: int) -> str:
    """Rounded up, as `max_memory` takes it."""
    megabytes = math.ceil(size / _MEGABYTE / 10) * 10
    return f"{megabytes}M" if megabytes < 1000 else f"{math.ceil(size / 2**30 * 10) / 10:g}G"
