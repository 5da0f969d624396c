import json
import pickle

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.measure import label

import fcmseg


def patches(seed=0, size=60):
    """Six noisy squares, of which the two far corners are alike, and their classes."""
    truth = np.kron([[1, 2, 3], [4, 5, 1]], np.ones((size, size), int))
    colors = np.array([[40, 40, 60], [170, 50, 40], [60, 150, 60], [200, 170, 60], [215] * 3])
    noisy = np.random.default_rng(seed).normal(colors[truth - 1], 12)
    return noisy.clip(0, 255).astype(np.uint8), truth


def pieces(labels):
    return label(labels, connectivity=1).max()


def test_c_is_chosen_and_like_regions_share_a_class():
    picture, truth = patches()
    result = fcmseg.segment(picture, preset="regions")
    assert result.model.c == 5
    assert (result.labels == truth).mean() > 0.999
    assert np.array_equal(result.soft.argmax(axis=-1) + 1, result.labels)
    assert result.soft.sum(axis=-1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("c", "found"), [(1, 1), (2, 2), (9, 9), (40, 40), ("2-3", 3)])
def test_a_given_c_holds(sample_photo, c, found):
    result = fcmseg.segment(sample_photo[::3, ::3], c, preset="regions")
    assert np.unique(result.labels).tolist() == list(range(1, found + 1))


def test_a_photo_falls_into_few_pieces(sample_photo):
    one, three = (fcmseg.segment(sample_photo, preset="regions", threads=n) for n in (1, 3))
    assert 4 <= pieces(one.labels) <= 30
    assert 0 < one.between.mean() < 0.2
    assert one.summary == three.summary
    assert np.array_equal(pickle.loads(pickle.dumps(three)).soft, one.soft)


def test_borders_of_a_large_picture_lie_on_its_edges():
    picture, truth = patches(size=331)
    assert (fcmseg.segment(picture, preset="regions").labels == truth).mean() > 0.9995


def test_the_model_finds_the_same_classes_elsewhere():
    stored = json.loads(json.dumps(fcmseg.segment(patches()[0], preset="regions").summary))
    picture, truth = (one[::-1, 60:] for one in patches(seed=1))
    assert (fcmseg.segment(picture, model=stored).labels == truth).mean() > 0.999


@pytest.mark.parametrize("order", "CF")
def test_a_masked_volume_with_thick_slices(order):
    z, y, x = np.ogrid[-30:30:3, -30:30, -30:30]
    radius = np.sqrt(z**2 + y**2 + x**2)
    truth = np.where(radius < 28, 1 + (radius < 16), 0)
    volume = np.random.default_rng(0).normal(100 * truth, 20).astype(np.float32, order=order)
    result = fcmseg.segment(volume, preset="regions", mask=truth > 0, spacing=(3, 1, 1))
    assert (result.labels == truth).mean() > 0.995


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (40, 40), (30,), (3, 1, 5)])
def test_a_flat_image_has_one_class(shape):
    result = fcmseg.segment(np.full(shape, 7.0), 3, preset="regions")
    assert (result.labels == 1).all()
    assert "only 1 distinct" in result.summary["notes"][0]


def test_a_mask_of_specks_that_do_not_touch():
    picture, truth = patches()
    mask = np.zeros(truth.shape, bool)
    mask[::4, ::4] = True
    labels = fcmseg.segment(picture, 5, preset="regions", mask=mask).labels
    assert (labels == truth * mask).mean() > 0.999


def test_four_axes_are_refused():
    with pytest.raises(fcmseg.InputError, match="up to three axes"):
        fcmseg.segment(np.arange(625.0).reshape(5, 5, 5, 5, 1), preset="regions", channel_axis=-1)


@pytest.mark.parametrize(("blur", "noise"), [(1, 0), (0, 15), (1, 40)])
def test_neither_noise_nor_a_soft_edge_makes_a_class(blur, noise):
    disk = np.hypot(*np.mgrid[-150:150, -200:200]) < 20
    picture = np.random.default_rng(0).normal(gaussian_filter(60.0 + 70 * disk, blur), noise)
    labels = fcmseg.segment(picture.clip(0, 255).astype(np.uint8), preset="regions").labels
    assert labels.max() == 2
    assert (labels == 1 + disk).mean() > 0.995


def test_the_model_repeats_the_regions_of_its_own_photo(sample_photo):
    fitted = fcmseg.segment(sample_photo[::2, ::2], preset="regions")
    assert np.array_equal(
        fcmseg.segment(sample_photo[::2, ::2], model=fitted.summary).labels, fitted.labels
    )
