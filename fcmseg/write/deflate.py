"""Fast compression whose bytes depend on nothing but the data."""

from collections.abc import Iterable, Iterator
from typing import Literal

from isal import isal_zlib

from fcmseg.base.image import Array

_WINDOW_BITS = {"zlib": 15, "gzip": 31, "bare": -15}


def deflate_parts(
    parts: Iterable[bytes | memoryview], wrapper: Literal["zlib", "gzip", "bare"], last: bool = True
) -> Iterator[bytes]:
    """Compress these into one stream with ISA-L, a part at a time.

    Unless this is the `last` stream, it stops on a whole byte, so that another can follow.
    """
    compressor, rest = isal_zlib.compressobj(1, wbits=_WINDOW_BITS[wrapper]), iter(parts)
    first = next(rest)
    # Unless the first byte goes alone, one stream in thousands varies with its memory address.
    yield compressor.compress(first[:1]) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    yield compressor.compress(first[1:])
    yield from map(compressor.compress, rest)
    yield compressor.flush(isal_zlib.Z_FINISH if last else isal_zlib.Z_SYNC_FLUSH)


def deflate_quickly(values: Array, *, bare: bool = False, last: bool = True) -> bytes:
    """Compress a contiguous array. `bare` leaves out zlib's header and checksum."""
    return b"".join(deflate_parts([values.data.cast("B")], "bare" if bare else "zlib", last))
