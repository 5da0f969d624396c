"""One captioned sheet by which to judge a result."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from fcmseg.base.image import Array, Image
from fcmseg.base.summary import Summary, class_sizes
from fcmseg.maps.ranking import Ranking
from fcmseg.maps.soft import Soft
from fcmseg.render.captions import captions
from fcmseg.render.choice import draw_choice
from fcmseg.render.display import HIGHLIGHT, as_rgb, shown_within
from fcmseg.render.views import View, choose_views, mask_of_volume

_PICTURE_SIDE, _SLICE_SIDE = 384, 224
_SHEET_WIDTH = 1600
_GAP, _LINE, _SWATCH = 12, 20, 14
_OUTLINE = (0, 255, 120)
_PAPER, INK = (24, 24, 27), (232, 232, 232)
_FULL_SIZE_CLASSES = 12  # More soft maps than these are drawn smaller.


def draw_overview(
    image: Image,
    soft: Soft,
    ranking: Ranking,
    colors: Array,
    summary: Summary,
    corrected: Callable[[], Array] | None = None,
    objects: Array | None = None,
) -> Array:
    """The input, labels, highlight, each soft map and a legend, as RGB. Only the mask shows."""
    side = _SLICE_SIDE if sum(length > 1 for length in image.shape) > 2 else _PICTURE_SIDE
    views = choose_views(image, mask_of_volume(soft.layout), side)
    indices = [soft.layout.index_at(view.coordinates).ravel() for view in views]
    seen = np.concatenate(indices).astype(np.intp)
    scale = side / max(max(view.extent) for view in views)
    inside = seen > 0
    rows, place = np.unique(np.append(seen, 0), return_inverse=True)  # 0 is always first.
    rows, place = rows[1:] - 1, place[:-1]

    def spread(by_row: Array) -> Array:
        return np.concatenate([np.zeros(1, by_row.dtype), by_row]).take(place)

    def shown(data: Array) -> Array:
        values = np.concatenate([view.of(data).reshape(-1, data.shape[-1]) for view in views])
        return as_rgb(shown_within(image, values, inside))

    source = shown(image.data)
    highlight = source.copy()
    highlight[np.flatnonzero(spread(ranking.between[rows]))] = HIGHLIGHT
    by_label = np.concatenate([np.zeros((1, 3), np.uint8), colors])
    panels = [
        ("input", source),
        ("labels", by_label.take(spread(ranking.first[rows]), axis=0)),
        (f"between classes: {summary['between_share']:.1%}", highlight),
    ]
    if objects is not None:
        outlined = source.copy()
        outlined[np.concatenate([_rims(view.of(objects)).ravel() for view in views])] = _OUTLINE
        panels.insert(1, (f"objects: {summary['objects']['count']:,}", outlined))
    if corrected is not None:
        panels.insert(1, ("bias corrected", shown(corrected())))
    pictures = [(caption, _panel(pixels, views, scale)) for caption, pixels in panels]
    scale *= min(1, math.sqrt(_FULL_SIZE_CLASSES / soft.c))
    pictures += [
        (f"soft {record['name']}", _panel(spread(values), views, scale))
        for record, values in zip(summary["classes"], soft.bytes_at(rows), strict=True)
    ]
    return captioned_sheet(pictures, colors, summary)


def captioned_sheet(
    pictures: list[tuple[str, Pillow.Image]], colors: Array, summary: Summary
) -> Array:
    """The pictures, the chart of any choice of c, and the legend, as RGB."""
    if "choice" in summary:
        chart = draw_choice(summary["choice"], len(colors), (_PICTURE_SIDE, 256), font(), INK)
        pictures.append(("choosing c, each index over its own range", chart))
    return np.asarray(_sheet(pictures, colors, *_legend(summary)))


def _rims(numbers: Array) -> Array:
    """Where an object meets another or the background."""
    around = np.pad(numbers, 1, "edge")
    beside = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    return numbers > np.min(beside, axis=0)


def _legend(summary: Summary) -> tuple[list[str], list[str]]:
    """An entry for each class, and lines about the whole."""
    entries = [
        f"{record['name']}:  {share:.1%}  {size}".replace("µ", "u")
        for record, (share, size) in zip(summary["classes"], class_sizes(summary), strict=True)
    ]
    return entries, captions(summary)


def font() -> Any:
    return ImageFont.load_default(14)


def _panel(pixels: Array, views: list[View], scale: float) -> Pillow.Image:
    """The views side by side, at their true aspect."""
    sizes = [tuple(max(round(length * scale), 1) for length in view.extent) for view in views]
    height = max(size[1] for size in sizes)
    panel = Pillow.new("RGB" if pixels.ndim > 1 else "L", (sum(size[0] for size in sizes), height))
    left = 0
    for view, (view_width, view_height) in zip(views, sizes, strict=True):
        shape = np.broadcast_shapes(*(axis.shape for axis in view.coordinates))
        own, pixels = np.split(pixels, [math.prod(shape)])
        picture = Pillow.fromarray(own.reshape(*shape, *own.shape[1:]))
        picture = picture.resize((view_width, view_height), Pillow.Resampling.NEAREST)
        panel.paste(picture, (left, (height - view_height) // 2))
        left += view_width
    return panel


def _sheet(
    pictures: list[tuple[str, Pillow.Image]], colors: Array, entries: list[str], lines: list[str]
) -> Pillow.Image:
    letters = font()
    entry_width = _SWATCH + _GAP + max(letters.getlength(entry) for entry in entries)
    sizes = [
        (max(p.width, letters.getlength(caption)), _LINE + p.height) for caption, p in pictures
    ]
    sizes += [(_SHEET_WIDTH, -_GAP)] + [(entry_width, _SWATCH)] * len(entries)  # A line break.
    places, bottom = _flow(sizes)
    del places[len(pictures)], sizes[len(pictures)]
    right = max(x + size[0] for (x, _), size in zip(places, sizes, strict=True))
    right = max([right, *(_GAP + letters.getlength(line) for line in lines)])

    size = math.ceil(right) + _GAP, bottom + _LINE * len(lines) + _GAP // 2
    sheet = Pillow.new("RGB", size, _PAPER)
    draw = ImageDraw.Draw(sheet)
    for (x, y), (caption, picture) in zip(places, pictures, strict=False):
        draw.text((x, y), caption, INK, letters)
        sheet.paste(picture, (x, y + _LINE))
    for (x, y), entry, color in zip(places[len(pictures) :], entries, colors, strict=True):
        draw.rectangle((x, y, x + _SWATCH, y + _SWATCH), tuple(color.tolist()), INK)
        draw.text((x + _SWATCH + 6, y - 1), entry, INK, letters)
    for number, line in enumerate(lines):
        draw.text((_GAP, bottom + number * _LINE), line, INK, letters)
    return sheet


def _flow(sizes: Sequence[tuple[float, int]]) -> tuple[list[tuple[int, int]], int]:
    """Lay boxes out like words in a paragraph. Returns their corners and where the text ends."""
    places, x, y, bottom = [], _GAP, _GAP, _GAP
    for width, height in sizes:
        if x + width > _SHEET_WIDTH and x > _GAP:
            x, y = _GAP, bottom
        places.append((x, y))
        x, bottom = x + math.ceil(width) + _GAP, max(bottom, y + height + _GAP)
    return places, bottom
