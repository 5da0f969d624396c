"""A JPEG that is encoded in strips, so that the picture need never be in memory whole.

Each strip is one restart interval (ITU-T T.81, B.2.4.4), so the pixels are those of a single pass.
"""

import struct
from collections.abc import Callable
from pathlib import Path

import imagecodecs

from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.load.pictures.jpeg import size_offset

LONGEST_SIDE = 65_500
_UNIT = 16  # Pixels along a side of a minimum coded unit, with chroma at half the resolution.
_STRIP_UNITS = 4096
_START_OF_SCAN, _DEFINE_RESTART_INTERVAL, _FIRST_RESTART, _END = 0xFFDA, 0xFFDD, 0xFFD0, 0xFFD9


def write_jpeg(
    path: Path, shape: tuple[int, ...], read: Callable[[slice], Array], quality: int
) -> None:
    """Write a picture of this height and width, whose rows `read` gives as uint8 RGB."""
    across = -(-shape[1] // _UNIT)
    down = max(_STRIP_UNITS // across, 1)

    def encoded(rows: slice) -> bytes:
        # Without `optimize`, all strips have the standard's Huffman tables.
        return bytes(
            imagecodecs.jpeg8_encode(read(rows), quality, subsampling="420", optimize=False)
        )

    strips = map_blocks(encoded, blocks(shape[0], down * _UNIT))
    scan = strips[0].index(struct.pack(">H", _START_OF_SCAN))
    data = scan + 2 + struct.unpack_from(">H", strips[0], scan + 2)[0]
    header = bytearray(strips[0][:data])
    struct.pack_into(">H", header, size_offset(strips[0]), shape[0])
    header[scan:scan] = struct.pack(">HHH", _DEFINE_RESTART_INTERVAL, 4, across * down)
    with path.open("wb") as file:
        file.write(header)
        for number, strip in enumerate(strips):
            marker = _END if number == len(strips) - 1 else _FIRST_RESTART + number % 8
            file.write(strip[data:-2] + struct.pack(">H", marker))
