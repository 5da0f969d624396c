import io

import numpy as np
import pytest
from PIL import Image

from fcmseg.write.jpeg import write_jpeg


@pytest.mark.parametrize("shape", [(1, 1), (16, 50), (333, 41)])
def test_strips_give_the_pixels_of_a_single_pass(here, monkeypatch, shape):
    monkeypatch.setattr("fcmseg.write.jpeg._STRIP_UNITS", 7)
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    write_jpeg(here / "x.jpg", shape, pixels.__getitem__, 88)
    Image.fromarray(pixels).save(whole := io.BytesIO(), "JPEG", quality=88)
    assert np.array_equal(Image.open("x.jpg"), Image.open(whole))
