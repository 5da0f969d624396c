import numpy as np
import pytest
from skimage import color, data, filters

import fcmseg
from fcmseg.features.stains import to_densities, to_transmitted


@pytest.fixture(scope="module")
def section():
    return data.immunohistochemistry()[::2, ::2]


def test_densities_are_those_of_scikit_image_and_lead_back(section):
    transmitted = section.reshape(-1, 3).clip(1) / 255
    densities = to_densities(transmitted)
    # scikit-image's unit is a density of 6, and it drops what is below zero.
    assert np.abs(densities.clip(0) - 6 * color.rgb2hed(transmitted)).max() < 1e-5
    assert np.abs(to_transmitted(densities) - transmitted).max() < 1e-4


def test_a_class_follows_the_hematoxylin(here, section):
    density = color.rgb2hed(section)[..., 0]
    nuclei = density > filters.threshold_otsu(density)
    result = fcmseg.segment(section, c=3, space="hed")
    classes = [result.labels == label for label in (1, 2, 3)]
    assert max(2 * (one & nuclei).sum() / (one.sum() + nuclei.sum()) for one in classes) > 0.85
    assert result.centers == pytest.approx(
        np.array([section[one].mean(0) for one in classes]), abs=12
    )
    stored = fcmseg.segment(section, model=result.save("out", maps="labels"))
    assert np.array_equal(stored.labels, result.labels)


def test_a_gray_image_has_no_stains(section):
    with pytest.raises(fcmseg.InputError, match="this image is gray"):
        fcmseg.segment(section[..., 0], space="hed")
