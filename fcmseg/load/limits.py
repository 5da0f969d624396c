"""The largest inputs, checked against a header before anything is allocated."""

import math
from collections.abc import Sequence

from fcmseg.base.errors import InputError

MAX_PIXELS = 300_000_000
MAX_VALUES = 2_000_000_000
DEFLATE_RATIO = 1032  # The format's best case: 258 bytes from two bits.
LZW_RATIO = 4096  # No code stands for a longer run.

CUT_SHORT = "the file holds less than its header claims; it was cut short, so copy it again"


def describe_shape(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{width}×{height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels; "
            "crop it or scale it down"
        )


def check_values(shape: Sequence[int]) -> None:
    if math.prod(map(int, shape)) > MAX_VALUES:
        raise InputError(
            f"{describe_shape(shape)} is over the limit of {MAX_VALUES:,} values; "
            "crop it or scale it down"
        )


def check_holds(claimed_bytes: float, most_bytes: float) -> None:
    """Refuse a file that could not hold what it claims, however well it were compressed."""
    if claimed_bytes > most_bytes:
        raise InputError(CUT_SHORT)
