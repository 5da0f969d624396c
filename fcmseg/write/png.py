"""PNG files with nothing in them but pixels.

General encoders spend most of their time choosing filters and running zlib. Here the filter is
fixed, and faster deflate libraries do the rest.
"""

import struct

import imagecodecs
import numpy as np
from isal import isal_zlib

from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks, map_blocks

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By channel count.
_INDEXED = 3
_NO_FILTER, _UP_FILTER = 0, 2
_ZLIB_HEADER = b"\x78\x01"
_STRIP_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 30
_ICON_BYTES, _SCREEN_BYTES = 1 << 18, 1 << 21
_REPETITIVE = 5  # The ratio that the quickest compression reaches on artwork.


def encode_png(pixels: Array, *, palette: Array | None = None, small: bool = False) -> bytes:
    """Encode a picture. The bytes do not depend on the thread count.

    Parameters
    ----------
    pixels
        uint8 or uint16, shaped `(height, width)` or `(height, width, channels)`: grey, grey and
        alpha, RGB or RGBA. With `palette`, indices into it.
    palette
        uint8 colors, shaped `(c, 3)` or `(c, 4)`, at most 256. Indices take as few bits as serve.
    small
        Take several times as long for a smaller file.
    """
    if palette is None:
        if pixels.dtype not in (np.uint8, np.uint16):
            raise TypeError(f"a PNG holds uint8 or uint16, not {pixels.dtype}")
        depth, color_type = 8 * pixels.itemsize, _COLOR_TYPES[np.atleast_3d(pixels).shape[2]]
        tables = []
    else:
        if not 1 <= len(palette) <= 256:
            raise ValueError(f"a PNG's palette holds 1 to 256 colors, not {len(palette)}")
        depth, color_type = next(d for d in (1, 2, 4, 8) if len(palette) <= 1 << d), _INDEXED
        tables = _palette_chunks(palette)

    height, width = pixels.shape[:2]
    row_bytes = -(-pixels[0].size * depth // 8)
    lines = np.empty((height, 1 + row_bytes), np.uint8)
    strips = blocks(height, max(1, _STRIP_BYTES // row_bytes))

    def fill(strip: slice) -> Array:
        if palette is None:
            _filter_rows(pixels, strip, lines[strip])
        else:
            _pack_indices(pixels[strip], depth, lines[strip])
        return lines[strip]

    if small:
        map_blocks(fill, strips)
        stream = _deflate_tightly(lines)
    else:
        parts = map_blocks(lambda strip: _deflate_strip(fill(strip), strip.stop == height), strips)
        stream = b"".join([_ZLIB_HEADER, *parts, struct.pack(">I", isal_zlib.adler32(lines.data))])

    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    data = [_chunk(b"IDAT", stream[part]) for part in blocks(len(stream), _CHUNK_BYTES)]
    return b"".join([_SIGNATURE, _chunk(b"IHDR", header), *tables, *data, _chunk(b"IEND", b"")])


def _chunk(kind: bytes, data: bytes) -> bytes:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    return b"".join([struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)])


def _palette_chunks(palette: Array) -> list[bytes]:
    colors = _chunk(b"PLTE", palette[:, :3].astype(np.uint8).tobytes())
    opacity = palette[:, 3:].astype(np.uint8).tobytes().rstrip(b"\xff")  # The rest are opaque.
    return [colors, _chunk(b"tRNS", opacity)] if opacity else [colors]


def _filter_rows(pixels: Array, strip: slice, lines: Array) -> None:
    """Store each byte as its difference from the byte above."""
    rows = pixels[max(strip.start - 1, 0) : strip.stop]
    rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder(">"))
    rows = rows.reshape(len(rows), -1).view(np.uint8)
    lines[:, 0] = _UP_FILTER
    if strip.start == 0:
        lines[0, 1:] = rows[0]
        lines = lines[1:]
    np.subtract(rows[1:], rows[:-1], out=lines[:, 1:])


def _pack_indices(indices: Array, depth: int, lines: Array) -> None:
    """Store indices unfiltered, since their differences mean nothing, leftmost in the high bits."""
    lines[:, 0] = _NO_FILTER
    if depth == 8:
        lines[:, 1:] = indices
        return
    per_byte = 8 // depth
    padded = np.zeros((len(lines), (lines.shape[1] - 1) * per_byte), np.uint8)
    padded[:, : indices.shape[1]] = indices
    # Read as one word, a byte's indices all move into the top byte with a single product.
    words = padded.view(f"<u{per_byte}")
    words *= words.dtype.type(sum(1 << (8 + depth) * place for place in range(per_byte)))
    lines[:, 1:] = padded[:, per_byte - 1 :: per_byte]


def _deflate_strip(lines: Array, last: bool) -> bytes:
    """Compress a strip so that it ends on a whole byte and the next can follow it."""
    compressor = isal_zlib.compressobj(1, wbits=-15)
    ending = isal_zlib.Z_FINISH if last else isal_zlib.Z_SYNC_FLUSH
    return compressor.compress(lines.data) + compressor.flush(ending)


def _deflate_tightly(lines: Array) -> bytes:
    """Search harder where it pays: in the long runs of artwork, and where it takes no time."""
    sample = lines[::8].tobytes()
    if len(sample) > _REPETITIVE * len(isal_zlib.compress(sample, 1)):
        level = 11 if lines.size <= _SCREEN_BYTES else 9
    else:
        level = 10 if lines.size <= _ICON_BYTES else 7
    return bytes(imagecodecs.deflate_encode(lines.data, level))
