import numpy as np
import PIL.Image
import pytest


@pytest.fixture
def crop(sample_photo):
    return np.ascontiguousarray(sample_photo[::2, ::2, :3][:160, :203])


@pytest.fixture
def badge():
    """A shaded disc in a flat rim, whose edge fades out over four pixels."""
    y, x = np.mgrid[:160, :160]
    radius, face = np.hypot(y - 80, x - 80), np.dstack([x + 60, 80 + y // 2, 255 - x * y // 200])
    colors = np.where(radius[..., None] < 60, face, [30, 40, 90])
    return np.dstack([colors, np.interp(radius, [70, 74], [255, 0])]).astype(np.uint8)


@pytest.fixture
def smoothed():
    """Shrink a drawing by four, which softens its edges."""
    return lambda drawing: np.array(PIL.Image.fromarray(np.uint8(drawing)).reduce(4))
