"""A small chart of the indices by which c was chosen."""

from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

_CURVES = {
    "xie_beni": ("Xie-Beni (low is good)", (90, 150, 240)),
    "partition_coefficient": ("partition coefficient", (60, 180, 130)),
    "score": ("score, which decides", (250, 170, 60)),
}
_MARGIN, _LINE, _MOST_TICKS = 16, 17, 12


def draw_choice(
    table: list[dict[str, Any]], best: int, size: tuple[int, int], font: Any, ink: tuple[int, ...]
) -> Pillow.Image:
    """`table` has a row for each c. A vertical line marks the best."""
    chart = Pillow.new("RGB", size)
    draw = ImageDraw.Draw(chart)
    top, bottom = _LINE * len(_CURVES) + _MARGIN, size[1] - _LINE - _MARGIN // 2
    candidates = [row["c"] for row in table]
    xs = _stretched(np.array(candidates), _MARGIN, size[0] - _MARGIN)
    draw.line([(xs[candidates.index(best)], y) for y in (top, bottom)], ink)
    for x, c in list(zip(xs, candidates, strict=True))[:: -(-len(xs) // _MOST_TICKS)]:
        draw.text((x, bottom + 6), str(c), ink, font, anchor="ma")
    for number, (index, (caption, color)) in enumerate(_CURVES.items()):
        draw.text((_MARGIN, 4 + number * _LINE), caption, color, font)
        values = np.array([row[index] for row in table], np.float64)
        known = np.isfinite(values)
        if known.any():
            corners = list(zip(xs[known], _stretched(values[known], bottom, top), strict=True))
            draw.line(corners, color, width=2)
            for corner in corners:
                draw.circle(corner, 3, color)
    return chart


def _stretched(values: Any, first: float, last: float) -> Any:
    return first + (last - first) * (values - values.min()) / (np.ptp(values) or 1)
