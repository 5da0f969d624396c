import gzip
import zlib

import numpy as np
import pytest

from fcmseg.write.deflate import deflate_parts, deflate_quickly


@pytest.mark.parametrize("shape", [(1,), (300, 70)])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_the_first_byte_is_compressed_alone_and_the_rest_follows(shape, dtype):
    values = np.random.default_rng(0).integers(1, 5, shape).astype(dtype)
    stream = deflate_quickly(values)
    start = stream[: stream.index(b"\0\0\xff\xff") + 4]
    assert zlib.decompressobj().decompress(start) == values.tobytes()[:1]
    assert zlib.decompress(stream) == values.tobytes()


def test_parts_make_one_gzip_file_without_a_date():
    stream = b"".join(deflate_parts([b"head", b"", b"er" * 999], "gzip"))
    assert gzip.decompress(stream) == b"head" + b"er" * 999
    assert stream[4:8] == bytes(4)
    assert zlib.decompressobj(31).decompress(stream[: stream.index(b"\0\0\xff\xff") + 4]) == b"h"
