"""A picture's distinct colors, how often each occurs, and which of them fill flat areas."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image, Mask
from fcmseg.base.parallel import blocks
from fcmseg.features.distinct import tabulate
from fcmseg.features.lookup import LookupLayout, tabulate_in_budget
from fcmseg.load import load_image
from fcmseg.load.arrays import as_numbers
from fcmseg.load.limits import describe_shape
from fcmseg.maps.layout import TableLayout

ColorLayout = TableLayout | LookupLayout

MAX_COLORS = 256  # In a palette.
_FLAT_SHARE = 0.01
_SAMPLED_ROWS = 128
_MERGED_AT_ONCE = 8
_BLOCK = 1 << 18  # Values that are converted at a time.
_BRIGHTEST_FLOAT = 2  # A float photo in 0–1 has few values above this.
_BAND_STEP = 2  # Levels between the bands of a gradient.


@dataclass(frozen=True, eq=False)
class Histogram:
    """`colors` is uint8: RGBA if any pixel is less than opaque, else RGB.

    Fully transparent pixels are only counted, in `transparent`. `flat` holds the rows of colors
    that cover 1% of the picture or more in uniform areas, largest first. `edges` is about how
    many pixels differ from the one to their left, and `edge_density` their share.
    """

    colors: Array
    counts: Array
    flat: Array
    transparent: int
    edges: int
    edge_density: float

    @property
    def channels(self) -> int:
        return self.colors.shape[1]


def load_picture(source: Any) -> Image:
    """Like `load_image`, but lists and wide integers that hold levels from 0 to 255 are 8-bit."""
    values = as_numbers(source) if isinstance(source, list) else source
    is_wide = (
        isinstance(values, np.ndarray)
        and values.dtype.kind in "iu"
        and values.dtype.char not in "BH"
    )
    if is_wide and values.size and 0 <= values.min() <= values.max() <= 255:
        values = values.astype(np.uint8)
    return load_image(values, as_shown=True)


def load_frame(source: Any) -> Array:
    """A picture as a viewer shows it: uint8 RGB, or RGBA with nothing but zeros where hidden."""
    image = load_picture(source)
    pixels = _to_uint8(image)
    if image.channels == 1:
        pixels = pixels.repeat(3, axis=2)
    if image.alpha is None and image.valid is None:
        return pixels
    pixels = with_channels(pixels, 4)
    if image.alpha is not None:
        pixels[..., 3] = image.alpha
    if image.valid is not None:
        pixels.view(np.uint32)[~image.valid] = 0
    return pixels


def count_colors(image: Image) -> tuple[Histogram, ColorLayout]:
    """Count a picture's colors as a viewer shows them.

    Parameters
    ----------
    image
        A gray or color picture, of any depth.

    Returns
    -------
    histogram, layout
        The distinct 8-bit colors, and each pixel's row among them.
    """
    pixels = _to_uint8(image)
    return _count(pixels if image.alpha is None else np.dstack([pixels, image.alpha]), image.valid)


def count_pixels(pixels: Array) -> tuple[Histogram, ColorLayout]:
    """As `count_colors`, for a frame."""
    return _count(pixels, pixels[..., 3] > 0 if pixels.shape[2] == 4 else None)


def _count(pixels: Array, visible: Mask | None) -> tuple[Histogram, ColorLayout]:
    colors, layout = tabulate_in_budget(pixels, visible)
    if pixels.shape[2] < 3:
        colors = colors[:, [0, 0, *range(colors.shape[1])]]
    transparent = math.prod(layout.shape) - int(layout.counts.sum())
    colors = with_channels(colors, 4 if transparent or (colors[:, 3:] < 255).any() else 3)
    sample = layout.index[:: max(1, len(pixels) // _SAMPLED_ROWS)]
    edges = np.count_nonzero(sample[:, 1:] != sample[:, :-1]) * len(pixels) // len(sample)
    flat, edge_density = _flat_rows(colors, layout), edges / math.prod(layout.shape)
    return Histogram(colors, layout.counts, flat, transparent, int(edges), edge_density), layout


def merge_all(histograms: Iterable[Histogram]) -> Histogram:
    """As `merge`, holding only a few at a time."""
    remaining = iter(histograms)
    total: list[Histogram] = []
    while group := list(islice(remaining, _MERGED_AT_ONCE)):
        total = [merge(total + group)]
    return total[0]


def merge(histograms: Sequence[Histogram]) -> Histogram:
    """One histogram of several pictures. A color that is flat in any of them stays so."""
    channels = max(part.channels for part in histograms)
    stacked = np.concatenate([with_channels(part.colors, channels) for part in histograms])
    counts = np.concatenate([part.counts for part in histograms])
    starts = np.cumsum([0, *(len(part.counts) for part in histograms[:-1])])
    colors, layout = tabulate(stacked[None])
    rows = layout.index[0].astype(np.intp) - 1
    counts = np.bincount(rows, counts)
    flats = [rows[start + part.flat] for start, part in zip(starts, histograms, strict=True)]
    flat = _largest_first(np.unique(np.concatenate(flats)), counts)
    transparent, edges = (
        sum(part.transparent for part in histograms),
        max(part.edges for part in histograms),
    )
    return Histogram(
        colors, counts, flat, transparent, edges, max(part.edge_density for part in histograms)
    )


def is_gray(colors: Array) -> bool:
    return bool((colors[:, :3] == colors[:, :1]).all())


def with_channels(colors: Array, channels: int) -> Array:
    """Colors or pixels with the opacity left off, or with full opacity added if they have none."""
    if colors.shape[-1] == channels:
        return np.ascontiguousarray(colors)
    changed = np.full((*colors.shape[:-1], channels), 255, np.uint8)
    for channel in range(3):
        changed[..., channel] = colors[..., channel]
    return changed


def _to_uint8(image: Image) -> Array:
    if len(image.shape) != 2 or image.channels not in (1, 3) or image.kind == "scan":
        shape = image.shape if image.channels == 1 else image.data.shape
        raise InputError(
            f"only a gray or color picture has a palette, and this is {describe_shape(shape)} "
            f"{image.data.dtype}; a color picture is height×width×3 or 4, with levels from 0 to 255"
        )
    if image.data.dtype == np.uint8:
        return image.data
    black, white = _black_and_white(image)
    pixels, exact = np.empty(image.data.shape, np.uint8), np.result_type(image.data, np.float32)
    for rows in blocks(len(pixels), max(_BLOCK // pixels[0].size, 1)):
        levels = np.subtract(image.data[rows], black, dtype=exact)
        levels *= 255 / ((white - black) or 1)
        pixels[rows] = np.rint(np.nan_to_num(levels, copy=False).clip(0, 255, out=levels))
    return pixels


def _black_and_white(image: Image) -> tuple[float, float]:
    """By the type, however dark or pale the picture is. Only what no viewer shows is stretched.

    Floats run to 1, or to 255 where most of them are too large for that. Outliers do not count.
    """
    if image.data.dtype == np.uint16:
        return 0, 65535
    values = image.data.ravel() if image.valid is None else image.data[image.valid].ravel()
    if values.dtype.kind == "f":
        sample = values[:: values.size // 10**5 | 1]
        nonzero = sample[sample != 0]
        low, middle, high = np.quantile(nonzero, [0.05, 0.5, 0.95]) if nonzero.size else (0, 0, 0)
        white = 1 if middle <= _BRIGHTEST_FLOAT else 255
        if low > -white / 4 and (white == 1 or high < 1.25 * white):
            return 0, white
    return image.value_range or (values.min().item(), values.max().item())


def _flat_rows(colors: Array, layout: ColorLayout) -> Array:
    """Being common is not enough: a gray photo's levels are, and so are a gradient's bands."""
    index, counts = layout.index, layout.counts
    common = np.flatnonzero(counts >= _FLAT_SHARE * math.prod(index.shape))
    if min(index.shape) < 3 or not len(common):
        return common[:0]
    step = max(1, (len(index) - 2) // _SAMPLED_ROWS)
    above, middle, below = index[:-2:step, 1:-1], index[1:-1:step], index[2::step, 1:-1]
    left, here, right = middle[:, :-2], middle[:, 1:-1], middle[:, 2:]
    in_run = ((here == left) & (here == right)) | ((here == above) & (here == below))
    seen, in_runs = (
        np.bincount(rows.ravel(), minlength=len(counts) + 1)[1:] for rows in (here, here[in_run])
    )
    # In a gray photo, a flat area's level also occurs scattered elsewhere, so area counts too.
    even = common[2 * in_runs[common] >= np.minimum(seen[common], 1.5 * _FLAT_SHARE * here.size)]
    others = np.flatnonzero(4 * in_runs > in_runs[even].min(initial=here.size))
    differences = np.abs(colors[even, None].astype(np.int16) - colors[others]).max(axis=2)
    bands = (differences <= _BAND_STEP) & (4 * in_runs[others] >= in_runs[even, None])
    return _largest_first(even[bands.sum(axis=1) < 3], counts)  # Itself, and a band each side.


def _largest_first(rows: Array, counts: Array) -> Array:
    return rows[np.argsort(counts[rows], kind="stable")[::-1]]
