"""A palette in the forms that designers' tools take."""

import json
from collections.abc import Callable

import numpy as np

from fcmseg.base.image import Array
from fcmseg.render.display import hex_code
from fcmseg.write.png import encode_png

_STRIP_WIDTH, _STRIP_HEIGHT, _NARROWEST_SWATCH = 1024, 128, 3


def describe_colors(colors: Array, shares: Array) -> list[dict[str, object]]:
    """One record for each color, for JSON."""
    return [
        {"hex": hex_code(color), "rgb": color[:3].tolist(), "share": round(float(share), 6)}
        for color, share in zip(colors, shares, strict=True)
    ]


def encode_swatches(colors: Array, shares: Array, format: str) -> bytes:
    """Export colors with their shares as text, json, css, gpl or png."""
    if format == "png":
        return _strip(colors, shares)
    return "".join(f"{line}\n" for line in _TEXT_FORMATS[format](colors, shares)).encode()


def _text(colors: Array, shares: Array) -> list[str]:
    return [f"{hex_code(color)} {share:6.1%}" for color, share in zip(colors, shares, strict=True)]


def _json(colors: Array, shares: Array) -> list[str]:
    return [json.dumps({"colors": describe_colors(colors, shares)})]


def _css(colors: Array, shares: Array) -> list[str]:
    variables = [
        f"  --color-{rank}: {hex_code(color)}; /* {share:.1%} */"
        for rank, (color, share) in enumerate(zip(colors, shares, strict=True), 1)
    ]
    return [":root {", *variables, "}"]


def _gimp(colors: Array, shares: Array) -> list[str]:
    rows = ["{:3} {:3} {:3}\t{}".format(*color[:3], hex_code(color)) for color in colors]
    return ["GIMP Palette", "Name: fcmseg", "#", *rows]


def _strip(colors: Array, shares: Array) -> bytes:
    """Swatches as wide as their shares. With no lettering, the strip serves as a palette file."""
    spare = _STRIP_WIDTH - _NARROWEST_SWATCH * len(colors)
    ends = np.rint(np.cumsum(shares) / shares.sum() * spare).astype(int)
    row = np.repeat(np.arange(len(colors)), np.diff(ends, prepend=0) + _NARROWEST_SWATCH)
    return encode_png(np.tile(row, (_STRIP_HEIGHT, 1)), palette=colors, small=True)


_TEXT_FORMATS: dict[str, Callable[[Array, Array], list[str]]] = {
    "text": _text,
    "json": _json,
    "css": _css,
    "gpl": _gimp,
}
