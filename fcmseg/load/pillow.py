"""Pillow's images, and the picture formats that imageio reads through it."""

from typing import BinaryIO

import numpy as np
import PIL.Image

from fcmseg.errors import InputError
from fcmseg.image import Array, Image
from fcmseg.load.color import Space
from fcmseg.load.limits import check_pixels
from fcmseg.load.picture import FIRST_FRAME, ORIENTATION_TAG, exif_orientation, picture_image

# Left to itself, Pillow also tries formats that start other programs, such as EPS.
_FORMATS = ("BMP", "GIF", "PPM", "WEBP", "AVIF", "QOI", "TGA")
_SPACES: dict[str, Space] = {"CMYK": "cmyk", "LAB": "lab"}


def read_other(file: BinaryIO) -> Image:
    try:
        header = PIL.Image.open(file, formats=_FORMATS)
    except PIL.UnidentifiedImageError as error:
        raise InputError(
            "is not an image in a known format; "
            "use PNG, JPEG, TIFF, WebP, AVIF, HEIC, GIF, BMP, NIfTI, MGZ or .npy"
        ) from error
    except PIL.Image.DecompressionBombError as error:
        raise InputError(
            "has more pixels than can be read in this format; scale it down or save it as PNG"
        ) from error
    check_pixels(*header.size)
    import imageio.v3

    mode, notes = _mode_to_read(header), _notes(header)
    file.seek(0)
    pixels = imageio.v3.imread(file, plugin="pillow", index=0, mode=mode, writeable_output=False)
    return _finish(pixels, header, exif_orientation(header.info.get("exif")), notes)


def from_pillow(picture: PIL.Image.Image) -> Image:
    picture.load()  # Pillow turns a TIFF upright as it loads, and drops the tag.
    mode = _mode_to_read(picture)
    pixels = np.asarray(picture.convert(mode) if mode else picture)
    if picture.mode == "LAB":
        pixels = pixels ^ np.array([0, 128, 128], np.uint8)
    return _finish(pixels, picture, picture.getexif().get(ORIENTATION_TAG), ())


def _mode_to_read(picture: PIL.Image.Image) -> str | None:
    """The mode to convert to, or None where the stored values serve."""
    if picture.mode in ("F", "CMYK", "LAB") or picture.mode.startswith("I"):
        return None
    mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" if picture.has_transparency_data else ""
    return None if mode == picture.mode else mode


def _notes(picture: PIL.Image.Image) -> tuple[str, ...]:
    return (FIRST_FRAME,) if getattr(picture, "is_animated", False) else ()


def _finish(
    pixels: Array, picture: PIL.Image.Image, orientation: object, notes: tuple[str, ...]
) -> Image:
    if picture.mode == "I" and pixels.min() >= 0 and pixels.max() < 1 << 16:
        pixels = pixels.astype(np.uint16)  # Pillow widens 16-bit gray.
    return picture_image(
        pixels,
        space=_SPACES.get(picture.mode),
        profile=picture.info.get("icc_profile"),
        orientation=orientation,
        notes=notes,
    )
