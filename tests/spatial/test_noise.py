import numpy as np
import pytest

import fcmseg
from fcmseg.base.parallel import limits
from fcmseg.spatial import tiles
from fcmseg.spatial.noise import estimate_noise, smooth


def quadrants(shape):
    rows, columns = np.indices(shape)[:2]
    return 2 * (rows >= shape[0] // 2) + (columns >= shape[1] // 2)


@pytest.mark.parametrize("shape", [(200, 200), (40, 40, 40), (200, 200, 1)])
def test_noise_is_measured_beside_edges(shape):
    values = 50 * quadrants(shape) + np.random.default_rng(0).normal(0, 3, shape)
    noise = estimate_noise(values[None], np.ones(shape, bool), (1,) * len(shape))
    assert noise == pytest.approx([3], rel=0.06)


def test_a_clean_image_has_no_noise():
    assert estimate_noise(quadrants((50, 50))[None], np.ones((50, 50), bool), (1, 1)) == [0]


@pytest.mark.parametrize("levels", [(32, 96, 160, 224), (0, 85, 170, 255), (90, 115, 140, 165)])
@pytest.mark.parametrize("channels", [1, 3])
def test_flat_regions_survive_noise_with_salt_and_pepper(levels, channels):
    rng, truth = np.random.default_rng(1), quadrants((200, 200))
    noise = rng.normal(0, (levels[1] - levels[0]) / 2, (200, 200, channels))
    picture = (np.take(levels, truth)[..., None] + noise).clip(0, 255).astype(np.uint8)
    chance = rng.random(truth.shape)
    picture[chance < 0.05], picture[chance > 0.95] = 0, 255
    labels = fcmseg.segment(picture.squeeze(), c=4, smooth=True).labels
    assert np.mean(labels == truth + 1) >= 0.99


def test_clean_edges_and_corners_are_kept():
    picture = 60.0 * quadrants((30, 30))[..., None]
    assert smooth(picture, None, None) == pytest.approx(picture, abs=0.5)


def test_nothing_outside_the_mask_reaches_the_result():
    values = np.random.default_rng(2).normal(100, 5, (30, 40, 20, 2))
    inside = quadrants(values.shape[:-1]) > 0
    result = smooth(values, inside, None)
    values[~inside] = np.nan
    assert np.array_equal(smooth(values, inside, None), result)
    assert not result[~inside].any()
    assert result[inside].std() < 2.5


@pytest.mark.parametrize("shape", [(70, 90), (20, 30, 25)])
def test_tiles_and_threads_leave_no_trace(shape, monkeypatch):
    values = np.random.default_rng(3).normal(100, 5, (*shape, 1))
    with limits(threads=1):
        whole = smooth(values, None, None)
    monkeypatch.setattr(tiles, "_TILE_SIDES", {2: 16, 3: 8})
    with limits(threads=3):
        assert smooth(values, None, None) == pytest.approx(whole, abs=1e-3)


def test_thick_slices_are_not_mixed():
    slices = np.random.default_rng(4).normal(0, 1, (40, 40, 6, 1)) + np.arange(6)[:, None] % 2
    means = smooth(slices, None, (1, 1, 5)).mean(axis=(0, 1, 3))
    assert means == pytest.approx([0, 1] * 3, abs=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 9), (9,), (4, 4, 4, 4)])
def test_any_shape_of_one_value_stays_as_it_is(shape):
    assert smooth(np.full((*shape, 1), 7), None, None) == pytest.approx(7)
