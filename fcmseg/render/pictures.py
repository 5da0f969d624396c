"""Full-size pictures of a segmented picture."""

import math
from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from fcmseg.base.image import Array, Image, Mask
from fcmseg.features.distinct import tabulate
from fcmseg.maps.layout import Layout, is_whole
from fcmseg.render.display import HIGHLIGHT, as_rgb, displayed
from fcmseg.write.jpeg import LONGEST_SIDE, write_jpeg
from fcmseg.write.png import write_png

_QUALITY = 88


def write_highlight(path: Path, image: Image, layout: Layout, between: Mask) -> None:
    """The picture with the rows `between` classes marked, and black outside the mask."""
    marks, value_range = layout.paint(between + np.uint8(1)), image.value_range
    factor = math.ceil(max(image.shape) / LONGEST_SIDE)
    assert value_range is not None

    def strip(rows: slice) -> Array:
        rows = slice(rows.start * factor, rows.stop * factor)
        shown = as_rgb(displayed(image.data[rows], value_range)).copy("C")
        pixels = shown.view("V3")[..., 0]  # Whole pixels are assigned several times faster.
        pixels[marks[rows] == 2], pixels[marks[rows] == 0] = bytes(HIGHLIGHT), bytes(3)
        return shown if factor == 1 else np.asarray(Pillow.fromarray(shown).reduce(factor))

    write_jpeg(path, tuple(-(-length // factor) for length in image.shape), strip, _QUALITY)


def write_quantized(
    path: Path, layout: Layout, labels: Array, colors: Array, alpha: Array | None
) -> None:
    """The rows' `labels` in their colors, transparent outside the mask, indexed if that serves."""
    if alpha is None and is_whole(layout):
        palette, entries = colors, layout.paint(labels - 1)
    else:
        palette, entries = np.zeros((len(colors) + 1, 4), np.uint8), layout.paint(labels)
        palette[1:, :3], palette[1:, 3] = colors, 255
    if alpha is not None:
        pairs, layout = tabulate(np.stack([entries, alpha * (entries > 0)], axis=-1))
        palette = palette[pairs[:, 0]]
        palette[:, 3] = pairs[:, 1]
        entries = layout.paint(np.arange(len(pairs), dtype=np.min_scalar_type(len(pairs) - 1)))
        del layout
    if len(palette) > 256:
        write_png(path, palette[entries])  # Unlike `take`, this does not widen all entries first.
    else:
        write_png(path, entries, palette)
