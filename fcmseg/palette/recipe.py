"""Reduce a picture to a palette: count its colors, choose a palette, give each pixel an entry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array, Image
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import limits
from fcmseg.maps.layout import TableLayout
from fcmseg.palette.dither import Diffusion, diffuse
from fcmseg.palette.histogram import MAX_COLORS, Histogram, count_colors, load_picture, merge
from fcmseg.palette.match import match_colors, mean_squared_error, psnr, quality_of, shares_of
from fcmseg.palette.opacity import SOLID, as_matched, with_room_for_clear
from fcmseg.palette.plan import PalettePlan, choose_palette, plan_palette
from fcmseg.palette.spaces import Space
from fcmseg.write.png import encode_png


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Quantized:
    """A picture as indices into a palette.

    Attributes
    ----------
    palette
        uint8, shaped (c, 3), or (c, 4) with opacity. A fitted palette runs from dark to light,
        after any entries that are not opaque; a given one keeps its order.
    indices
        uint8, shaped (height, width).
    shares
        For each entry, the share of the visible pixels that are nearest to it.
    psnr
        In dB, over the visible pixels; infinite for an exact copy.
    quality
        The palette's error before dithering on pngquant's scale, from 0 to 100.
    notes
        What is worth knowing about how the picture was read and reduced.
    """

    palette: Array
    indices: Array
    shares: Array
    psnr: float
    quality: int
    notes: tuple[str, ...] = ()

    @cached
    def image(self) -> Array:
        """The picture in the palette's colors: uint8, shaped (height, width, 3 or 4)."""
        return self.palette.take(self.indices, axis=0)

    def to_png(self) -> bytes:
        """Return an indexed PNG at the smallest bit depth that serves, with no metadata."""
        return encode_png(self.indices, palette=self.palette, small=True)

    def __repr__(self) -> str:
        return f"Quantized(shape={self.indices.shape}, c={len(self.palette)}, psnr={self.psnr:.2f})"


def quantize(
    source: Any,
    c: int = MAX_COLORS,
    *,
    space: Space = "balanced",
    dither: float = 0.0,
    quality: tuple[int, int] = (0, 100),
    palette: Any = None,
    pin: Sequence[Any] | str = (),
    seed: int = 0,
    threads: int | None = None,
) -> Quantized:
    """Reduce a picture to at most `c` colors.

    A picture with no more than `c` colors comes back exact.

    Parameters
    ----------
    source
        A path, the bytes of a picture file, a Pillow image, or a grey, RGB or RGBA array.
    c
        The most colors, from 2 to 256. Full transparency takes one of them.
    space
        Where the error is measured: "rgb" for the highest PSNR, "lab" for the lowest CIEDE2000,
        or "balanced", which does well on both.
    dither
        How much of each pixel's error is passed on to its neighbors, from 0 to 1 (or True).
    quality
        The least and the most, from 0 to 100. The palette has the fewest colors that reach the
        most, and below the least an `InputError` is raised.
    palette
        Colors to use in place of fitted ones: hex codes, rows of 0-255, the path of a palette
        file, or a picture in any form that `source` takes.
    pin
        Colors that the palette must hold exactly.
    seed
        Seeds the search for a better palette.
    threads
        By default, one for each core. The result does not depend on it.

    Examples
    --------
    >>> ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    >>> quantize(ramp, c=3, pin=["#000", "#fff"]).palette[[0, -1]].tolist()
    [[0, 0, 0], [255, 255, 255]]
    """
    with limits(threads):
        plan = plan_palette(c, space, pin, seed, dither=dither, quality=quality, palette=palette)
        return reduce_colors(load_picture(source), plan)


def reduce_colors(image: Image, plan: PalettePlan) -> Quantized:
    histogram, layout = count_colors(image)
    notes: tuple[str, ...]
    if plan.palette is None:
        palette, notes = choose_palette(histogram, plan), ()
    else:
        palette, notes = with_room_for_clear(plan.palette, histogram, plan.space)
    colors = as_matched(histogram, palette)
    labels = match_colors(colors, palette, plan.space)
    error = mean_squared_error(histogram.colors, histogram.counts, palette[labels])
    quality = quality_of(error)
    if quality < plan.quality[0]:
        raise InputError(
            f"{len(palette)} colors reach quality {quality}, below the least of {plan.quality[0]}: "
            "allow more colors or a lower quality"
        )
    indices, error = _paint(layout, colors, labels, palette, plan, error)
    return Quantized(
        palette=palette,
        indices=indices,
        shares=shares_of(labels, histogram, palette),
        psnr=psnr(error),
        quality=quality,
        notes=image.notes + notes,
    )


def main_colors(histogram: Histogram, plan: PalettePlan) -> tuple[Array, Array]:
    """A designer's palette: opaque colors and their shares, largest first.

    A pixel counts by its opacity, so that a logo's soft edge takes no entry.
    """
    if not len(histogram.colors):
        raise InputError("the picture is fully transparent, so it has no colors")
    if histogram.channels == 4:
        counts = histogram.counts * histogram.colors[:, 3] / 255
        histogram = merge([Histogram(histogram.colors[:, :3], counts, histogram.flat, 0)])
    palette = choose_palette(histogram, replace(plan, pins=plan.pins | SOLID))
    shares = shares_of(match_colors(histogram.colors, palette, plan.space), histogram, palette)
    order = np.argsort(-shares, kind="stable")
    return palette[order], shares[order]


def _paint(
    layout: TableLayout,
    colors: Array,
    labels: Array,
    palette: Array,
    plan: PalettePlan,
    error: float,
) -> tuple[Array, float]:
    clear = np.uint8(palette[:, 3].argmin() if palette.shape[1] == 4 else 0)
    if plan.dither and error:
        if plan.fitted:
            how = Diffusion.for_fitted(plan.dither, error)
        else:
            how = Diffusion.for_given(plan.dither, palette)
        rows = np.concatenate([palette[clear][None], colors])
        indices, summed = diffuse(layout.index, rows, np.append(clear, labels), palette, how)
        return indices, summed / layout.counts.sum()
    indices = layout.paint(labels.astype(np.uint8) ^ clear)  # It paints 0 outside.
    return np.ascontiguousarray(indices ^ clear if clear else indices), error
