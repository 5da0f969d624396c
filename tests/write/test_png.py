import io
import struct
import zlib
from itertools import groupby

import imagecodecs
import numpy as np
import PIL.Image
import pytest

from fcmseg.base.parallel import limits
from fcmseg.load.pictures.frames import png_chunks
from fcmseg.write.png import encode_png


def noise(shape, top=256, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, top, shape).astype(dtype)


def chunk_kinds(png):
    kinds, position = [], 8
    while position < len(png):
        length, kind = struct.unpack_from(">I4s", png, position)
        kinds.append(kind.decode())
        position += length + 12
    return kinds


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (7, 13), (5, 3, 2), (9, 4, 3), (3, 9, 4), (1100, 1001)])
def test_pixels_come_back(shape, dtype, small):
    pixels = noise(shape, np.iinfo(dtype).max + 1, dtype)
    png = encode_png(pixels, small=small)
    np.testing.assert_array_equal(imagecodecs.png_decode(png), pixels)
    assert [kind for kind, _ in groupby(chunk_kinds(png))] == ["IHDR", "IDAT", "IEND"]
    stream = b"".join(data for name, data in png_chunks(io.BytesIO(png)) if name == b"IDAT")
    assert len(zlib.decompress(stream)) == pixels.nbytes + len(pixels)  # It checks the checksum.


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("width", [1, 8, 13])
@pytest.mark.parametrize(("c", "depth"), [(1, 1), (2, 1), (3, 2), (4, 2), (5, 4), (16, 4), (17, 8)])
def test_indices_take_the_fewest_bits(c, depth, width, small):
    indices, palette = noise((40, width), c), noise((c, 3))
    png = encode_png(indices, palette=palette, small=small)
    assert png[24] == depth
    np.testing.assert_array_equal(imagecodecs.png_decode(png), palette[indices])


def test_palette_keeps_transparency_and_lists_no_more_than_it_must():
    palette = np.array([[0, 0, 0, 0], [9, 8, 7, 100], [1, 2, 3, 255]], np.uint8)
    indices = noise((6, 5), 3)
    png = encode_png(indices, palette=palette)
    assert b"\0\0\0\2tRNS" + bytes([0, 100]) in png
    np.testing.assert_array_equal(PIL.Image.open(io.BytesIO(png)).convert("RGBA"), palette[indices])
    assert "tRNS" not in chunk_kinds(encode_png(indices * 0, palette=palette[2:]))


def test_any_memory_layout_gives_the_same_file():
    pixels = noise((20, 30, 3))
    assert encode_png(np.asfortranarray(pixels)) == encode_png(pixels)
    assert encode_png(pixels[::-1, :, 1]) == encode_png(pixels[::-1, :, 1].copy())


@pytest.mark.parametrize("small", [False, True])
def test_thread_counts_agree(small):
    pixels = noise((1500, 1500), 3)
    with limits(threads=1):
        alone = encode_png(pixels, small=small)
    with limits(threads=4):
        assert encode_png(pixels, small=small) == alone


def test_what_a_png_cannot_hold_is_refused():
    with pytest.raises(TypeError, match="float64"):
        encode_png(np.zeros((2, 2)))
    with pytest.raises(ValueError, match="257"):
        encode_png(noise((2, 2)), palette=noise((257, 3)))
