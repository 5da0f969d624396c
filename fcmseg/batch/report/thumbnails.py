"""Overviews made small, for the report to embed."""

import base64
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fcmseg.base.parallel import blocks, map_blocks

_LARGEST = 720, 540
_QUALITY = 60
_AT_ONCE = 32


def thumbnails(overviews: list[Path | None]) -> Iterator[str]:
    """An <img> for each overview, or "". Only a few are held at a time."""
    for group in blocks(len(overviews), _AT_ONCE):
        yield from map_blocks(_element, overviews[group])


def _element(overview: Path | None) -> str:
    with suppress(OSError, ValueError):
        return f'<img alt="Overview" loading="lazy" {_shrunk(overview)}>' if overview else ""
    return ""


def _shrunk(overview: Path) -> str:
    import imagecodecs
    import PIL.Image

    try:
        picture = PIL.Image.fromarray(imagecodecs.png_decode(overview.read_bytes()))
    except (RuntimeError, TypeError) as error:
        raise ValueError(overview.name) from error
    factor = max(-(-side // most) for side, most in zip(picture.size, _LARGEST, strict=True))
    picture = picture.reduce(factor).convert("RGB")
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=_QUALITY, optimize=True)
    encoded = base64.b64encode(jpeg.getvalue()).decode()
    return (
        f'width="{picture.width}" height="{picture.height}" src="data:image/jpeg;base64,{encoded}"'
    )
