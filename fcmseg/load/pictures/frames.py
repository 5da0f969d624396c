"""A GIF or an APNG taken apart into still pictures, each with its offset and disposal method.

Pillow could composite them, but not as browsers do: it gets half-transparent pixels of
an APNG wrong, and paints a color where a GIF's frame is cleared.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

from isal import isal_zlib

from fcmseg.base.errors import InputError
from fcmseg.load.limits import CUT_SHORT

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_FOR_EVERY_FRAME = (b"PLTE", b"tRNS", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP")
_GIF_EXTENSION, _GIF_PICTURE, _GIF_END = b"!", b",", b";"
_GIF_CONTROL, _GIF_LOOP = b"\xf9", b"\xff\x0bNETSCAPE2.0\x03\x01"

Disposal = Literal["none", "background", "previous"]
_APNG_DISPOSALS: dict[int, Disposal] = {1: "background", 2: "previous"}
_GIF_DISPOSALS: dict[int, Disposal] = {2: "background", 3: "previous"}


@dataclass(frozen=True)
class StoredFrame:
    """`file` is a still picture. `canvas` and `corner` go by width, then height.

    With `blend` it is composited over the canvas, and otherwise replaces it there. `plays` and
    `exif` are the whole animation's.
    """

    file: bytes
    canvas: tuple[int, int]
    corner: tuple[int, int]
    duration: float
    blend: bool
    disposal: Disposal
    plays: int
    exif: bytes = b""


def png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The name and the content of each chunk of a PNG."""
    file.seek(len(PNG_SIGNATURE))
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        yield head[4:], _read(file, int.from_bytes(head[:4]))
        _read(file, 4)


def png_chunk(name: bytes, content: bytes) -> bytes:
    checksum = isal_zlib.crc32(content, isal_zlib.crc32(name))
    return b"".join([struct.pack(">I", len(content)), name, content, struct.pack(">I", checksum)])


def apng_frames(file: BinaryIO) -> Iterator[StoredFrame]:
    """Nothing for a still PNG. A picture that is only for viewers without APNG is left out."""
    header = shared = control = exif = b""
    data: list[bytes] = []
    frames = plays = seen = 0

    def frame() -> StoredFrame:
        x, y, delay, per_second, disposal, blend = struct.unpack_from(">IIHHBB", control, 12)
        start = PNG_SIGNATURE + png_chunk(b"IHDR", control[4:12] + header[8:]) + shared
        still = start + png_chunk(b"IDAT", b"".join(data)) + png_chunk(b"IEND", b"")
        duration, canvas = 1000 * delay / (per_second or 100), struct.unpack_from(">II", header)
        method = _APNG_DISPOSALS.get(disposal, "none")
        return StoredFrame(still, canvas, (x, y), duration, blend, method, plays, exif)

    for name, content in png_chunks(file):
        if name == b"IHDR":
            header = content
        elif name in _FOR_EVERY_FRAME:
            shared += png_chunk(name, content)
        elif name == b"eXIf":
            exif = content
        elif name == b"acTL":
            frames, plays = struct.unpack(">II", content)
        elif name == b"fcTL":
            if control:
                yield frame()
            control, data, seen = content, [], seen + 1
        elif name in (b"IDAT", b"fdAT"):
            if not frames:
                return
            data.append(content[4:] if name == b"fdAT" else content)
    if seen < frames:
        raise InputError(CUT_SHORT)
    if control:
        yield frame()


def gif_frames(file: BinaryIO) -> Iterator[StoredFrame]:
    file.seek(0)
    screen = _read(file, 13)
    canvas, shared = struct.unpack_from("<HH", screen, 6), screen[10:] + _table(file, screen[10])
    control, plays = b"", 1
    while (kind := file.read(1)) not in (b"", _GIF_END):
        if kind == _GIF_EXTENSION:
            extension = _read(file, 1) + _blocks(file)
            if extension.startswith(_GIF_CONTROL):
                control = kind + extension
            elif extension.startswith(_GIF_LOOP):
                repeats = int.from_bytes(extension[-3:-1], "little")
                plays = repeats and repeats + 1
        elif kind == _GIF_PICTURE:
            place = _read(file, 9)
            data = _table(file, place[8]) + _read(file, 1) + _blocks(file)
            start = b"GIF89a" + place[4:8] + shared + control
            still = start + kind + bytes(4) + place[4:] + data + _GIF_END
            flags, delay = struct.unpack_from("<BH", control, 3) if control else (0, 0)
            disposal, control = _GIF_DISPOSALS.get(flags >> 2 & 7, "none"), b""
            yield StoredFrame(
                still, canvas, struct.unpack_from("<HH", place), 10 * delay, True, disposal, plays
            )


def _table(file: BinaryIO, flags: int) -> bytes:
    return _read(file, 6 << (flags & 7)) if flags & 128 else b""


def _blocks(file: BinaryIO) -> bytes:
    """A GIF's blocks, each after its length, up to the empty one."""
    blocks = bytearray(_read(file, 1))
    while blocks[-1]:
        blocks += _read(file, blocks[-1] + 1)
    return bytes(blocks)


def _read(file: BinaryIO, count: int) -> bytes:
    if len(content := file.read(count)) < count:
        raise InputError(CUT_SHORT)
    return content
