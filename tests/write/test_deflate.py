import zlib

import numpy as np
import pytest

from fcmseg.write.deflate import deflate_quickly


@pytest.mark.parametrize("shape", [(1,), (300, 70)])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_the_first_byte_is_compressed_alone_and_the_rest_follows(shape, dtype):
    values = np.random.default_rng(0).integers(1, 5, shape).astype(dtype)
    stream = deflate_quickly(values)
    start = stream[: stream.index(b"\0\0\xff\xff") + 4]
    assert zlib.decompressobj().decompress(start) == values.tobytes()[:1]
    assert zlib.decompress(stream) == values.tobytes()
