"""JPEG and MPO: Pillow reads the metadata, and libjpeg-turbo decodes straight into an array."""

import io
import re
import struct
from mmap import ACCESS_READ, mmap
from pathlib import Path

import imagecodecs
import numpy as np
import xxhash
from PIL.JpegImagePlugin import JpegImageFile

from fcmseg.base.errors import InputError
from fcmseg.base.image import Image
from fcmseg.load.limits import CUT_SHORT, check_holds, check_pixels
from fcmseg.load.pictures.picture import exif_orientation, picture_image

_END_MARKER = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd8\xff]")  # Not stuffing, a restart or the image's start.
_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # ITU-T T.81, table B.1.
_MORE_DATA = b"".join(bytes([*range(255), 0xFF, restart]) for restart in range(0xD0, 0xD8)) * 2
_FILLER_GRAY = 128
_MOST_PIXELS_PER_BYTE = 512  # An 8×8 block takes a bit at the least.
_DOUBTFUL_PIXELS_PER_BYTE, _LARGE = 16, 50_000_000


def read_jpeg(content: bytes) -> Image:
    at = size_offset(content)
    height, width = struct.unpack_from(">HH", content, at)
    check_pixels(width, height)
    # Pillow's own size limit is below a 200-megapixel phone photo, and can only be raised for the
    # whole process. It decodes nothing here, so it is given the header with a size of 1×1.
    stream = io.BytesIO(content)
    stream.seek(at)
    stream.write(struct.pack(">HH", 1, 1))
    stream.seek(0)
    header = JpegImageFile(stream)
    start, area, inks = stream.tell(), width * height, header.mode == "CMYK"
    stream.close()
    if content.rfind(_END_MARKER, start) < 0:
        raise InputError(CUT_SHORT)
    if doubtful := area > max(_LARGE, len(content) * _DOUBTFUL_PIXELS_PER_BYTE):
        _check_first_scan(content, start, area, inks)
    pixels = imagecodecs.jpeg8_decode(content)
    if not doubtful and (pixels[-1, -1] == _FILLER_GRAY).all():
        _check_first_scan(content, start, area, inks)
    del content  # Turning the picture upright takes a second copy of it.
    return picture_image(
        np.invert(pixels, out=pixels) if inks else pixels,  # Adobe's convention: 0 is full ink.
        space="cmyk" if inks else None,
        profile=header.info.get("icc_profile"),
        orientation=exif_orientation(header.info.get("exif")),
    )


def jpeg_shape(path: Path) -> tuple[int, ...]:
    """The height, the width and the number of channels, without decoding."""
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        return struct.unpack_from(">HHB", content, size_offset(content))


def size_offset(content: bytes | mmap) -> int:
    """Where the frame header holds the height and the width."""
    at = 0
    while marker := _MARKER.search(content, at):
        at = marker.end()
        if content[at - 1] in _START_OF_FRAME:
            return at + 3
        at += int.from_bytes(content[at : at + 2])  # Skips an EXIF thumbnail's own frame header.
    raise InputError(CUT_SHORT)


def _check_first_scan(content: bytes, start: int, area: int, inks: bool) -> None:
    """libjpeg silently fills missing blocks with gray. Only then does more data change them."""
    end = next(_MARKER.finditer(content, start)).start()
    check_holds(area, (end - start) * _MOST_PIXELS_PER_BYTE)

    def digest(more: bytes) -> int:
        scan, space = content[:end] + more + _END_MARKER, None if inks else "GRAYSCALE"
        return xxhash.xxh3_64_intdigest(imagecodecs.jpeg8_decode(scan, outcolorspace=space).data)

    if digest(b"") != digest(_MORE_DATA):
        raise InputError(CUT_SHORT)
