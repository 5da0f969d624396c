"""A picture's distinct colors, how often each occurs, and which of them fill flat areas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image
from fcmseg.features.distinct import tabulate
from fcmseg.load import load_image
from fcmseg.load.arrays import as_numbers
from fcmseg.load.limits import describe_shape
from fcmseg.maps.layout import TableLayout

MAX_COLORS = 256  # In a palette.
_FLAT_SHARE = 0.01
_SAMPLED_ROWS = 128
_STEP = 2  # Levels between the bands of a gradient.


@dataclass(frozen=True, eq=False)
class Histogram:
    """`colors` is uint8: RGBA if any pixel is less than opaque, else RGB.

    Fully transparent pixels are only counted, in `clear`. `flat` holds the rows of colors that
    cover a hundredth of the picture or more in even areas, largest first.
    """

    colors: Array
    counts: Array
    flat: Array
    clear: int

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
    return load_image(values)


def count_colors(image: Image) -> tuple[Histogram, TableLayout]:
    """Count a picture's colors as a viewer shows them, and note where each lies."""
    if len(image.shape) != 2 or image.channels not in (1, 3) or image.kind == "scan":
        shape = image.shape if image.channels == 1 else image.data.shape
        raise InputError(
            f"only a grey or color picture has a palette, and this is {describe_shape(shape)} "
            f"{image.data.dtype}; a color picture is height×width×3 or 4, with levels from 0 to 255"
        )
    pixels = _shown_levels(image)
    if image.alpha is not None:
        pixels = np.dstack([pixels, image.alpha])
    colors, layout = tabulate(pixels, image.valid)
    if image.channels == 1:
        colors = colors[:, [0, 0, *range(colors.shape[1])]]
    clear = layout.index.size - int(layout.counts.sum())
    colors = with_channels(colors, 4 if clear else colors.shape[1])
    return Histogram(colors, layout.counts, _flat_rows(colors, layout), clear), layout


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
    return Histogram(colors, counts, flat, sum(part.clear for part in histograms))


def with_channels(colors: Array, channels: int) -> Array:
    """Colors with the opacity left off, or with full opacity added where they have none."""
    if colors.shape[1] >= channels:
        return np.ascontiguousarray(colors[:, :channels])
    return np.hstack([colors, np.full((len(colors), 1), 255, np.uint8)])


def _shown_levels(image: Image) -> Array:
    if image.data.dtype == np.uint8:
        return image.data
    shown = image.data if image.valid is None or image.value_range else image.data[image.valid]
    black, white = image.value_range or (shown.min().item(), shown.max().item())
    levels = np.subtract(image.data, black, dtype=np.result_type(image.data, np.float32))
    levels *= 255 / ((white - black) or 1)
    return np.rint(np.nan_to_num(levels, copy=False).clip(0, 255, out=levels)).astype(np.uint8)


def _flat_rows(colors: Array, layout: TableLayout) -> Array:
    """Being common is not enough: a grey photo's levels are, and so are a gradient's bands."""
    index, counts = layout.index, layout.counts
    common = np.flatnonzero(counts >= _FLAT_SHARE * index.size)
    if min(index.shape) < 3 or not len(common):
        return common[:0]
    step = max(1, (len(index) - 2) // _SAMPLED_ROWS)
    above, middle, below = index[:-2:step, 1:-1], index[1:-1:step], index[2::step, 1:-1]
    left, here, right = middle[:, :-2], middle[:, 1:-1], middle[:, 2:]
    in_run = ((here == left) & (here == right)) | ((here == above) & (here == below))
    seen, in_runs = (
        np.bincount(rows.ravel(), minlength=len(counts) + 1)[1:] for rows in (here, here[in_run])
    )
    # In a grey photo, a flat area's level also occurs scattered elsewhere, so area counts too.
    even = common[2 * in_runs[common] >= np.minimum(seen[common], 1.5 * _FLAT_SHARE * here.size)]
    rivals = np.flatnonzero(4 * in_runs > in_runs[even].min(initial=here.size))
    gaps = np.abs(colors[even, None].astype(np.int16) - colors[rivals]).max(axis=2)
    bands = (gaps <= _STEP) & (4 * in_runs[rivals] >= in_runs[even, None])
    return _largest_first(even[bands.sum(axis=1) < 3], counts)  # Itself, and a band each side.


def _largest_first(rows: Array, counts: Array) -> Array:
    return rows[np.argsort(counts[rows], kind="stable")[::-1]]
