"""Color quantization: count a picture's colors, choose a palette, give each pixel an entry."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import numpy as np
from PIL.Image import Image as PillowImage

from fcmseg.base.errors import OptionError
from fcmseg.base.image import Array, Image, Scene
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import limits
from fcmseg.base.settings.options import check_number
from fcmseg.engine.first_run import expecting_pass
from fcmseg.load.pictures.animation import Animation, join_frames, open_animation
from fcmseg.palette.animation.recipe import Animated, reduce_frames
from fcmseg.palette.histogram import MAX_COLORS, count_colors, is_gray, load_picture
from fcmseg.palette.plan import PalettePlan, plan_palette
from fcmseg.palette.remapping.compact import Format
from fcmseg.palette.remapping.remap import Remapper
from fcmseg.palette.spaces import Space
from fcmseg.segmentation import memory
from fcmseg.write.png import encode_gray, encode_png

_SLOWEST, _FASTEST = 0.01, 100  # Frames a second.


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
        The error on pngquant's scale, from 0 to 100. With dithering, that of the palette alone.
    notes
        What is worth knowing about how the picture was read and reduced.
    """

    palette: Array
    indices: Array
    shares: Array
    psnr: float
    quality: int
    notes: tuple[str, ...] = ()
    _plan: PalettePlan | None = None

    @cached
    def image(self) -> Array:
        """The picture in the palette's colors: uint8, shaped (height, width, 3 or 4)."""
        return self.palette.take(self.indices, axis=0)

    def to_png(self) -> bytes:
        """Return an indexed PNG at the smallest bit depth that serves, with no metadata.

        An exact copy of a gray picture is stored as gray where that is smaller.
        """
        plan = self._plan
        thorough = bool(plan and (plan.compact or plan.quality[1] < 100))
        files = [encode_png(self.indices, palette=self.palette, small=True, thorough=thorough)]
        is_own = plan and plan.palette is None and not len(plan.pins)
        if is_gray(self.palette) and is_own and self.quality == 100 and len(self.palette) > 16:
            files.append(encode_gray(self.palette[:, 2:].take(self.indices, axis=0)))
        return min(files, key=len)

    def __repr__(self) -> str:
        return f"Quantized(shape={self.indices.shape}, c={len(self.palette)}, psnr={self.psnr:.2f})"


def quantize(
    source: Any,
    c: int = MAX_COLORS,
    *,
    space: Space = "balanced",
    dither: float = 0.0,
    compact: float = 0.0,
    quality: tuple[int, int] = (0, 100),
    palette: Any = None,
    pin: Sequence[Any] | str = (),
    fps: float | None = None,
    format: Format | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Quantized | Animated:
    """Reduce a picture or an animation to at most `c` colors.

    A picture with no more than `c` colors comes back exact.

    Parameters
    ----------
    source
        A path, the bytes of a picture file, a Pillow image, or a gray, RGB or RGBA array.
        An animation, a list of any of these or a 4-D array gives an `Animated`.
    c
        The most colors, from 2 to 256. Full transparency takes one of them.
    space
        Where the error is measured: "rgb" for the highest PSNR, "lab" for the lowest CIEDE2000,
        or "balanced", which does well on both.
    dither
        How much of each pixel's error is passed on to its neighbors, from 0 to 1 (or True).
    compact
        How much error to accept for a smaller file, from 0 to 1. True is 0.5.
    quality
        The least and the most, from 0 to 100. The palette has the fewest colors that match
        pngquant at the most, and below the least an `InputError` is raised.
    palette
        Colors to use in place of fitted ones: hex codes, rows of 0-255, the path of a palette
        file, or a picture in any form that `source` takes.
    pin
        Colors that the palette must hold exactly.
    fps
        Frames a second. By default an animation keeps its timing, and pictures last 0.1 s each.
    format
        "gif" or "png": the file that is made. By default only an animated GIF gives a GIF.
    seed
        Seeds the search for a better palette.
    threads
        By default, one for each core. The result does not depend on it.

    Returns
    -------
    Quantized or Animated
        The palette, each pixel's index into it, and the error.

    Examples
    --------
    >>> ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    >>> quantize(ramp, c=3, pin=["#000", "#fff"]).palette[[0, -1]].tolist()
    [[0, 0, 0], [255, 255, 255]]
    """
    with limits(threads):
        plan = plan_palette(
            c, space, pin, seed, dither=dither, compact=compact, quality=quality, palette=palette
        )
        if format not in (None, *get_args(Format)):
            raise OptionError(f"`format` must be png or gif, not {format!r}")
        check_fps(fps)
        source = source.read() if isinstance(source, io.BufferedIOBase) else source
        animation = join_frames(source) if _is_several(source) else as_animation(source, format)
        if animation is None:
            return reduce_colors(load_picture(source), plan)
        return reduce_frames(animation.at(fps), plan, format)


def check_fps(fps: float | None) -> None:
    if fps is not None:
        check_number("fps", fps, float, _SLOWEST, _FASTEST)


def as_animation(source: Any, format: Format | None) -> Animation | None:
    """None for a still picture, unless it is to become a GIF."""
    return join_frames([source]) if format == "gif" else open_animation(source)


def reduce_colors(image: Image, plan: PalettePlan) -> Quantized:
    extent = memory.extent_of_scene(Scene(image))
    needed = partial(
        memory.memory_to_quantize, extent, dithers=bool(plan.dither), compacts=bool(plan.compact)
    )
    memory.require_memory(needed(0), enough=needed(extent.colors))
    with memory.reserved(needed(extent.colors)), expecting_pass(np.float32):
        histogram, layout = count_colors(image)
        memory.require_memory(needed(len(histogram.colors)))
        remapper = Remapper.choose(histogram, plan)
        indices, figures = remapper.within_quality(lambda remapper: remapper.remap_still(layout))
    return Quantized(**figures, indices=indices, notes=image.notes + remapper.notes, _plan=plan)


def _is_several(source: Any) -> bool:
    """Whether these are frames, and not the rows of one picture."""
    if isinstance(source, np.ndarray):
        return source.ndim == 4 and source.shape[3] in (3, 4) and source.size > 0
    first = source[0] if isinstance(source, list | tuple) and source else None
    if isinstance(first, np.ndarray):
        return first.ndim == 3 or (first.ndim == 2 and first.shape[1] > 4)
    return isinstance(first, str | os.PathLike | bytes | PillowImage)
