"""preview.json: slices of an input with their labels, packed as the report's viewer reads them."""

import base64
import io
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from fcmseg.base.image import Array

_QUALITY, _LOWER_QUALITY = 80, 50
_LOWER_QUALITY_GAIN = 0.55  # What WebP at the lower quality takes of the JPEG's bytes, roughly.
_FEWEST_SLICES, _MOST_TRIES = 3, 8


@dataclass(frozen=True)
class Stack:
    """Parallel slices, one below the other in one picture.

    Attributes
    ----------
    name, sides
        The plane, and what lies at its left and right edges. Empty where that is not known.
    shape, aspect
        The number of slices and the rows and columns of each; its true width over its height.
    picture, format
        In base64, and "jpeg" or "webp".
    labels
        In base64 and zlib: one byte an element or, above 255 classes, two in little-endian order.
    """

    name: str
    sides: str
    shape: tuple[int, int, int]
    aspect: float
    picture: str = ""
    format: str = "jpeg"
    labels: str = ""

    def holding(self, pixels: Array, labels: Array | None, *, small: bool = False) -> "Stack":
        """With these slices in place of its own. `small` takes longer, and loses some detail."""
        sheet = Pillow.fromarray(pixels.reshape(-1, *pixels.shape[2:]))
        if small:
            sheet.save(file := io.BytesIO(), "WEBP", quality=_LOWER_QUALITY, method=2)
        else:
            sheet.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
        packer = zlib.compressobj(strategy=zlib.Z_RLE)  # As small as a full search, on labels.
        packed = b"" if labels is None else packer.compress(labels.tobytes()) + packer.flush()
        return replace(
            self,
            shape=(len(pixels), pixels.shape[1], pixels.shape[2]),
            picture=base64.b64encode(file.getvalue()).decode(),
            format="webp" if small else "jpeg",
            labels=base64.b64encode(packed).decode(),
        )

    def slices(self) -> tuple[Array, Array | None]:
        """The pixels and the labels."""
        pixels = np.asarray(Pillow.open(io.BytesIO(base64.b64decode(self.picture))))
        pixels = pixels.reshape(*self.shape, *pixels.shape[2:])
        if not self.labels:
            return pixels, None
        content = zlib.decompress(base64.b64decode(self.labels))
        size = len(content) // np.prod(self.shape)
        return pixels, np.frombuffer(content, f"<u{size}").reshape(self.shape)


def encode_preview(stacks: Sequence[Stack]) -> str:
    return json.dumps([asdict(stack) for stack in stacks], separators=(",", ":"))


def decode_preview(text: str) -> list[Stack]:
    """Raises TypeError or ValueError where it is damaged."""
    return [Stack(**{**stack, "shape": tuple(stack["shape"])}) for stack in json.loads(text)]


def as_preview(picture: Path) -> list[Stack]:
    """Any picture as it is, such as the overview of a result that has no preview."""
    pixels = np.asarray(Pillow.open(picture).convert("RGB"))
    whole = Stack("overview", "", (0, 0, 0), pixels.shape[1] / pixels.shape[0])
    return [whole.holding(pixels[np.newaxis], None)]


def fitted(stacks: list[Stack], most: int) -> list[Stack]:
    """Within `most` characters: by a lower quality, then fewer slices, then a lower resolution."""
    if len(encode_preview(stacks)) <= most:
        return stacks
    expected = sum(_LOWER_QUALITY_GAIN * len(one.picture) + len(one.labels) for one in stacks)
    contents, scale = [stack.slices() for stack in stacks], 1.0
    count = stacks[0].shape[0]
    kept = count if expected <= most else min(count, _FEWEST_SLICES)
    size = expected * kept / count
    for _ in range(_MOST_TRIES):
        if size > most:  # Bytes fall a little slower than the area.
            scale *= 0.97 * (most / size) ** 0.55
        smaller = [
            stack.holding(*_reduced(*content, kept, scale), small=True)
            for stack, content in zip(stacks, contents, strict=True)
        ]
        if (size := len(encode_preview(smaller))) <= most:
            break
    return smaller


def _reduced(
    pixels: Array, labels: Array | None, kept: int, scale: float
) -> tuple[Array, Array | None]:
    """The `kept` slices in the middle, scaled."""
    middle = slice(first := max((len(pixels) - kept) // 2, 0), first + kept)
    height, width = (max(round(side * scale), 1) for side in pixels.shape[1:3])
    resized = [Pillow.fromarray(one).resize((width, height)) for one in pixels[middle]]
    if labels is not None:
        for axis, side in ((1, height), (2, width)):
            labels = labels.take((2 * np.arange(side) + 1) * labels.shape[axis] // (2 * side), axis)
        labels = labels[middle]
    return np.stack([np.asarray(one) for one in resized]), labels
