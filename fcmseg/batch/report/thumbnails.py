"""Overviews made small, for the report to embed."""

import base64
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.base.summary import fingerprint_files

_LARGEST = 720, 540
_QUALITY = 60
_AT_ONCE = 32
_KNOWN = re.compile(rb'<img data-of="(\w+)"')


def thumbnails(overviews: list[Path | None], earlier: Path | None) -> Iterator[str]:
    """An <img> for each overview, or "". Each must stand on a line of its own in the report.

    Those in the `earlier` report are used again, and only a few are held at a time.
    """
    places = dict(_places(earlier)) if earlier else {}

    def element(overview: Path | None) -> str:
        with suppress(OSError, ValueError):
            key = overview and fingerprint_files(overview)
            if earlier and key in places:
                with earlier.open("rb") as file:
                    file.seek(places[key])
                    return file.readline().decode().strip()
            if overview:
                return f'<img data-of="{key}" alt="Overview" loading="lazy" {_shrunk(overview)}>'
        return ""

    for group in blocks(len(overviews), _AT_ONCE):
        yield from map_blocks(element, overviews[group])


def _places(report: Path) -> Iterable[tuple[str, int]]:
    with report.open("rb") as file:
        for line in file:
            if match := _KNOWN.match(line):
                yield match[1].decode(), file.tell() - len(line)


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
