"""Fast compression whose bytes depend on nothing but the data."""

from isal import isal_zlib

from fcmseg.base.image import Array


def deflate_quickly(values: Array, *, bare: bool = False, last: bool = True) -> bytes:
    """Compress a contiguous array with ISA-L.

    Parameters
    ----------
    values
        The bytes to compress.
    bare
        Leave out zlib's header and checksum.
    last
        End the stream. Otherwise stop on a whole byte, so that another part can follow.
    """
    data = values.data.cast("B")
    compressor = isal_zlib.compressobj(1, wbits=-15 if bare else 15)
    # Unless the first byte goes alone, one stream in thousands varies with its memory address.
    start = compressor.compress(data[:1]) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    ending = isal_zlib.Z_FINISH if last else isal_zlib.Z_SYNC_FLUSH
    return b"".join([start, compressor.compress(data[1:]), compressor.flush(ending)])
