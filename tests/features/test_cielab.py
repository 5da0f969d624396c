import numpy as np
from skimage.color import rgb2lab

from fcmseg.features.cielab import lab_to_srgb, srgb_to_lab


def test_cielab_agrees_with_scikit_image_and_inverts():
    rgb = np.random.default_rng(0).integers(0, 256, (5000, 3), np.uint8)
    for given in (rgb, rgb / 255):
        np.testing.assert_allclose(srgb_to_lab(given), rgb2lab(rgb), atol=0.01)
    np.testing.assert_allclose(lab_to_srgb(srgb_to_lab(rgb)) * 255, rgb, atol=0.01)


def test_gray_has_lightness_alone():
    gray = np.arange(256, dtype=np.uint8)[:, None]
    expected = np.hstack([srgb_to_lab(gray), np.zeros((256, 2))])
    np.testing.assert_allclose(srgb_to_lab(gray.repeat(3, axis=1)), expected, atol=1e-3)
    np.testing.assert_allclose(lab_to_srgb(srgb_to_lab(gray)) * 255, gray, atol=0.01)
