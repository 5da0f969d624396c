import numpy as np
import pytest

import fcmseg
from fcmseg.spatial.bias import estimate_bias


def shaded(shape):
    """Three levels in small blocks, and a gain from about 0.7 to 1.3."""
    index = np.indices(shape)
    truth = (index // 8).sum(axis=0) % 3
    x, y = index[0] / shape[0] - 0.5, index[1] / shape[1] - 0.5
    gain = np.exp(0.5 * x - 0.6 * y * y)
    noise = np.random.default_rng(0).normal(0, 1, shape)
    return truth, gain, np.take([70, 110, 160], truth) * gain + noise


@pytest.mark.parametrize("shape", [(150, 200), (48, 56, 40)])
def test_the_gain_is_recovered(shape):
    _, gain, values = shaded(shape)
    field = estimate_bias(values[..., None], None, None, 3)()
    assert np.std(np.log(field / gain)) < 0.005
    assert np.log(field).mean() == pytest.approx(0, abs=0.01)


def test_an_even_image_gets_an_even_field():
    _, gain, values = shaded((150, 200))
    assert estimate_bias((values / gain)[..., None], None, None, 3)() == pytest.approx(1, abs=0.01)


def test_a_shaded_color_picture_is_segmented():
    truth, _, values = shaded((150, 200))
    picture = (values[..., None] * [1, 0.8, 0.6]).astype(np.uint8)
    assert np.mean(fcmseg.segment(picture, c=3).labels == truth + 1) < 0.95
    assert np.mean(fcmseg.segment(picture, c=3, bias=True).labels == truth + 1) > 0.999


def test_what_is_masked_out_takes_no_part():
    _, _, values = shaded((150, 200))
    inside = np.indices(values.shape)[1] > 50
    field = estimate_bias(values[..., None], inside, None, 3)()
    values[~inside] = np.nan
    assert np.array_equal(estimate_bias(values[..., None], inside, None, 3)(), field)


@pytest.mark.parametrize(
    "values",
    [np.ones((1, 1)), np.zeros((9, 9)), np.eye(2), -np.arange(81.0).reshape(9, 9), np.eye(40)],
)
def test_images_with_nothing_to_fit_get_no_field(values):
    assert estimate_bias(values[..., None], None, None, 3)() == pytest.approx(1)
