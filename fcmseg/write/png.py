"""PNG files with nothing in them but pixels.

General encoders spend most of their time choosing filters and running zlib. Here the filter is
fixed, and faster deflate libraries do the rest.
"""

import io
import struct
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import cast

import imagecodecs
import numpy as np
from isal import isal_zlib

from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.load.pictures.frames import PNG_SIGNATURE, png_chunk, png_chunks
from fcmseg.write.deflate import deflate_quickly

_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By channel count.
_INDEXED = 3
_NO_FILTER, _UP_FILTER = 0, 2
_ZLIB_HEADER = b"\x78\x01"
_HEADER_BYTES = 33
_STRIP_BYTES = 1 << 20
_ADLER_MODULUS = 65_521
_ICON_BYTES, _SCREEN_BYTES = 1 << 18, 1 << 21
_REPETITIVE = 5  # The ratio that the quickest compression reaches on artwork.


def encode_png(
    pixels: Array, *, palette: Array | None = None, small: bool = False, thorough: bool = False
) -> bytes:
    """Encode a picture. The bytes do not depend on the thread count.

    Parameters
    ----------
    pixels
        uint8 or uint16, shaped `(height, width)` or `(height, width, channels)`: gray, gray and
        alpha, RGB or RGBA. With `palette`, indices into it.
    palette
        uint8 colors, shaped `(c, 3)` or `(c, 4)`, at most 256. Indices take as few bits as serve.
    small
        Take several times as long for a smaller file.
    thorough
        With `small`, take a few times as long again for a few percent, unless it is very large.
    """
    return b"".join(_parts(pixels, palette, small, thorough))


def write_png(path: Path, pixels: Array, palette: Array | None = None) -> None:
    """Write what `encode_png` gives, without a second copy of it in memory."""
    with path.open("wb") as file:
        file.writelines(_parts(pixels, palette, False, False))


def _parts(pixels: Array, palette: Array | None, small: bool, thorough: bool) -> list[bytes]:
    if palette is not None:
        stream = _deflate_indices(pixels, len(palette), small, thorough)
        return _file(indexed_header(pixels.shape, palette), stream)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise TypeError(f"a PNG holds uint8 or uint16, not {pixels.dtype}")
    fill = partial(_filter_rows, pixels)
    stream = _deflate(len(pixels), pixels[0].nbytes, fill, small, thorough)
    return _file(_plain_header(pixels), stream)


def encode_gray(pixels: Array) -> bytes:
    """A small file of uint8 gray levels, and opacity if any, shaped `(height, width, 1 or 2)`.

    Here the best filter for each row repays its cost, so libpng chooses it.
    """
    stored = imagecodecs.png_encode(pixels, 0, filter=imagecodecs.PNG.FILTER.ALL)
    chunks = png_chunks(io.BytesIO(stored))
    rows = isal_zlib.decompress(b"".join(data for name, data in chunks if name == b"IDAT"))
    lines = np.frombuffer(rows, np.uint8).reshape(len(pixels), -1)
    return b"".join(_file(_plain_header(pixels), [_deflate_tightly(lines, thorough=True)]))


def index_depth(colors: int) -> int:
    """The bits that an index into so many colors takes."""
    if not 1 <= colors <= 256:
        raise ValueError(f"a PNG's palette holds 1 to 256 colors, not {colors}")
    return next(depth for depth in (1, 2, 4, 8) if colors <= 1 << depth)


def indexed_header(shape: tuple[int, ...], palette: Array) -> bytes:
    """The start of an indexed PNG, up to its pixels."""
    return _header(shape, index_depth(len(palette)), _INDEXED) + b"".join(_palette_chunks(palette))


def encode_indices(
    indices: Array, colors: int, *, small: bool = True, thorough: bool = False
) -> bytes:
    """The compressed pixels of an indexed PNG."""
    return b"".join(_deflate_indices(indices, colors, small, thorough))


def _deflate_indices(indices: Array, colors: int, small: bool, thorough: bool) -> list[bytes]:
    depth = index_depth(colors)

    def fill(strip: slice, lines: Array) -> None:
        _pack_indices(indices[strip], depth, lines)

    return _deflate(len(indices), -(-indices.shape[1] * depth // 8), fill, small, thorough)


def with_chunks(png: bytes, chunks: Iterable[tuple[bytes, bytes]]) -> bytes:
    """One of this module's files with further chunks, each a name and its content."""
    added = b"".join(png_chunk(*chunk) for chunk in chunks)
    return png[:_HEADER_BYTES] + added + png[_HEADER_BYTES:]


def _plain_header(pixels: Array) -> bytes:
    return _header(pixels.shape, 8 * pixels.itemsize, _COLOR_TYPES[np.atleast_3d(pixels).shape[2]])


def _header(shape: tuple[int, ...], depth: int, color_type: int) -> bytes:
    fields = struct.pack(">IIBBBBB", shape[1], shape[0], depth, color_type, 0, 0, 0)
    return PNG_SIGNATURE + png_chunk(b"IHDR", fields)


def _file(header: bytes, stream: list[bytes]) -> list[bytes]:
    """The parts of a file. Each part of `stream` is replaced by its chunk."""
    for at, part in enumerate(stream):
        stream[at] = png_chunk(b"IDAT", part)
    return [header, *stream, png_chunk(b"IEND", b"")]


def _deflate(
    height: int, row_bytes: int, fill: Callable[[slice, Array], None], small: bool, thorough: bool
) -> list[bytes]:
    """A zlib stream in parts. `fill` writes a strip's lines, each after its filter's number."""
    strips = blocks(height, max(1, _STRIP_BYTES // row_bytes))
    if small:
        lines = np.empty((height, 1 + row_bytes), np.uint8)
        map_blocks(lambda strip: fill(strip, lines[strip]), strips)
        return [_deflate_tightly(lines, thorough)]

    def deflated(strip: slice) -> tuple[bytes, int, int]:
        fill(strip, lines := np.empty((strip.stop - strip.start, 1 + row_bytes), np.uint8))
        part = deflate_quickly(lines, bare=True, last=strip.stop == height)
        return part, isal_zlib.adler32(lines.data, 0), lines.size

    parts, low, high = [], 1, 0
    for part, checksum, size in map_blocks(deflated, strips):  # Adler-32's sums, as in RFC 1950.
        low, high = low + (checksum & 0xFFFF), high + size * low + (checksum >> 16)
        parts.append(part)
    parts[0] = _ZLIB_HEADER + parts[0]
    parts[-1] += struct.pack(">HH", high % _ADLER_MODULUS, low % _ADLER_MODULUS)
    return parts


def _palette_chunks(palette: Array) -> list[bytes]:
    colors = png_chunk(b"PLTE", palette[:, :3].astype(np.uint8).tobytes())
    opacity = palette[:, 3:].astype(np.uint8).tobytes().rstrip(b"\xff")  # The rest are opaque.
    return [colors, png_chunk(b"tRNS", opacity)] if opacity else [colors]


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


def _deflate_tightly(lines: Array, thorough: bool) -> bytes:
    """Search harder where it pays: in the long runs of artwork, and where it takes no time."""
    sample = lines[::8].copy()
    repetitive = sample.size > _REPETITIVE * len(deflate_quickly(sample))
    if thorough and lines.size <= _SCREEN_BYTES:
        level = 12 if repetitive or lines.size <= _ICON_BYTES else 10
    elif repetitive:
        level = 11 if lines.size <= _SCREEN_BYTES else 9
    else:
        level = 10 if lines.size <= _ICON_BYTES else 7
    return bytes(imagecodecs.deflate_encode(cast(bytes, lines.reshape(-1)), level))
