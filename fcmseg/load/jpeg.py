"""JPEG and MPO: Pillow reads the header, and libjpeg-turbo decodes straight into an array."""

import io

import imagecodecs
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from fcmseg.errors import InputError
from fcmseg.image import Array, Image
from fcmseg.load.limits import CUT_SHORT, check_holds, check_pixels
from fcmseg.load.picture import exif_orientation, picture_image

_END_MARKER = b"\xff\xd9"
_PIXELS_PER_BYTE = 512  # An 8×8 block takes a bit at the least.
_FILLER_GRAY = 128


def read_jpeg(content: bytes) -> Image:
    stream = io.BytesIO(content)
    header = JpegImageFile(stream)  # `Image.open` would refuse a 200-megapixel phone photo.
    check_pixels(*header.size)
    first_scan = stream.tell()
    end = content.find(_END_MARKER, first_scan)
    check_holds(header.width * header.height, (end - first_scan) * _PIXELS_PER_BYTE)

    pixels = imagecodecs.jpeg8_decode(content)
    if (pixels[-1, -1] == _FILLER_GRAY).all() and _runs_out(content, end, pixels):
        raise InputError(CUT_SHORT)
    inks = header.mode == "CMYK"
    return picture_image(
        np.invert(pixels, out=pixels) if inks else pixels,  # Adobe's convention: 0 is full ink.
        space="cmyk" if inks else None,
        profile=header.info.get("icc_profile"),
        orientation=exif_orientation(header.info.get("exif")),
    )


def _runs_out(content: bytes, end: int, pixels: Array) -> bool:
    """libjpeg silently fills missing blocks with gray. Only then does more data change them."""
    padded = imagecodecs.jpeg8_decode(content[:end] + bytes(range(255)) + _END_MARKER)
    return not all(map(np.array_equal, padded, pixels))
