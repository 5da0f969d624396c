"""Reduce a picture to a palette: count its colors, choose a palette, give each pixel an entry."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, get_args

import numpy as np

from fcmseg.errors import InputError, OptionError
from fcmseg.image import Array, Image
from fcmseg.lazy import cached
from fcmseg.load import load_image
from fcmseg.maps.layout import TableLayout
from fcmseg.options import check_number
from fcmseg.palette.dither import Diffusion, diffuse
from fcmseg.palette.fit import distinct_colors, fit_palette
from fcmseg.palette.histogram import MAX_COLORS, Histogram, count_colors, merge, with_channels
from fcmseg.palette.match import match_colors, mean_squared_error, psnr, quality_of, shares_of
from fcmseg.palette.opacity import CLEAR, SOLID, as_matched, with_room_for_clear
from fcmseg.palette.parse import TEXT_SUFFIXES, parse_color, read_colors
from fcmseg.palette.spaces import Space
from fcmseg.parallel import limits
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


@dataclass(frozen=True, kw_only=True, eq=False)
class PalettePlan:
    """Checked options. `pins` and a given `palette` are RGBA rows."""

    c: int
    space: Space
    dither: float
    quality: tuple[int, int]
    pins: Array
    palette: Array | None
    seed: int
    fitted: bool = True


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
        Colors to use in place of fitted ones: hex codes, rows of 0-255, or the path of a palette
        file or a picture.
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
        plan = plan_palette(c, space, dither, quality, palette, pin, seed)
        return reduce_colors(load_image(source), plan)


def plan_palette(
    c: int, space: Space, dither: float, quality: Any, palette: Any, pin: Any, seed: int
) -> PalettePlan:
    """Check the options of `quantize`, and read the colors among them."""
    check_number("c", c, int, 2, MAX_COLORS)
    check_number("dither", int(dither) if isinstance(dither, bool) else dither, float, 0, 1)
    check_number("seed", seed, int, 0)
    if space not in get_args(Space):
        raise OptionError(f"space must be one of {', '.join(get_args(Space))}, not {space!r}")
    is_pair = np.shape(quality) == (2,) and all(isinstance(end, Real) for end in quality)
    if not is_pair or not 0 <= quality[0] <= quality[1] <= 100:
        raise OptionError(f"quality must be a least and a most from 0 to 100, not {quality!r}")
    try:
        pins = distinct_colors(_as_colors([pin] if isinstance(pin, str) else pin))
    except InputError as error:
        raise OptionError(f"cannot pin: {error}") from None
    if len(pins) > c:
        raise OptionError(f"{len(pins)} pinned colors do not fit in c={c}: raise c")
    plan = PalettePlan(
        c=int(c),
        space=space,
        dither=float(dither),
        quality=quality,
        pins=pins,
        palette=None,
        seed=seed,
    )
    return (
        plan
        if palette is None
        else replace(plan, palette=_given_palette(palette, plan), fitted=False)
    )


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


def choose_palette(histogram: Histogram, plan: PalettePlan) -> Array:
    """The palette of `plan.c` colors, or the smallest that reaches the most quality asked for."""
    if (plan.pins[:, 3] < 255).any():
        histogram = replace(histogram, colors=with_channels(histogram.colors, 4))
    held = distinct_colors(plan.pins, CLEAR[: histogram.clear])
    if len(held) > plan.c:
        raise InputError(f"c={plan.c} has no room for the pins and full transparency: raise c")

    @cache
    def fitted(c: int) -> Array:
        return fit_palette(
            histogram,
            c,
            plan.space,
            with_channels(held, histogram.channels),
            plan.seed,
            plan.dither,
        )

    def suffices(c: int) -> bool:
        matched = fitted(c)[match_colors(histogram.colors, fitted(c), plan.space)]
        error = mean_squared_error(histogram.colors, histogram.counts, matched)
        return quality_of(error) >= plan.quality[1]

    if plan.quality[1] == 100 or not suffices(plan.c):
        return fitted(plan.c)
    fewest = min(max(2, len(held) + len(histogram.flat)), plan.c)
    return fitted(bisect_left(range(plan.c), True, fewest, key=suffices))


def share_palette(histogram: Histogram, plan: PalettePlan) -> PalettePlan:
    """The plan that gives every picture the palette of `histogram`."""
    return replace(plan, palette=with_channels(choose_palette(histogram, plan), 4))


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


def _as_colors(colors: Iterable[Any]) -> Array:
    return np.array([parse_color(color) for color in colors], np.uint8).reshape(-1, 4)


def _given_palette(palette: Any, plan: PalettePlan) -> Array:
    """Entries keep their places, even repeated ones, since the indices may mean something."""
    if not isinstance(palette, str | os.PathLike):
        colors = _as_colors(palette)
    elif Path(palette).suffix.lower() in TEXT_SUFFIXES:
        colors = _as_colors(read_colors(Path(palette)))
    else:
        histogram = count_colors(load_image(palette))[0]
        colors = with_channels(choose_palette(histogram, replace(plan, dither=0.0)), 4)
    listed = distinct_colors(colors)
    new_pins = distinct_colors(listed, plan.pins)[len(listed) :]
    colors = np.concatenate([listed if len(colors) > MAX_COLORS else colors, new_pins])
    if not 1 <= len(colors) <= MAX_COLORS:
        raise InputError(f"a palette holds 1 to {MAX_COLORS} colors, but this has {len(colors)}")
    return colors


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
