"""Scans as scanners, tools and diseases leave them."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import fcmseg
from fcmseg.base.errors import InputError

pytestmark = pytest.mark.slow


def volume(result):
    return result.summary["quality"]["total_volume_ml"]


@pytest.mark.parametrize("millimeters", [9, 15])
def test_air_that_is_zero_beyond_a_halo_of_noise_changes_no_volume(colin, millimeters):
    head = np.pad(colin.head, 10)
    gap = 2 * ndimage.distance_transform_edt(~ndimage.binary_fill_holes(head > 15))
    real, imaginary = np.random.default_rng(0).normal(0, 4, (2, *head.shape))
    result = colin.segment(np.hypot(head + real, imaginary) * (gap <= millimeters))
    assert volume(result) == pytest.approx(volume(colin.result), rel=0.03)


def test_edema_far_brighter_than_all_else_is_lesion_and_no_fluid(colin):
    ventricles = np.isin(colin.result.structures, (4, 43))
    edema = colin.ball((22, -5, 22), 32) & (colin.labels == 3)
    values = np.where(edema, 8 * 290 * colin.gain, colin.scan("flair")) * colin.inside
    result = colin.segment(values)
    assert result.summary["quality"]["contrast"] == "flair"
    assert np.mean(result.labels[ventricles] == 1) > 0.7
    assert colin.overlap(result.lesions > 0.5, edema) > 0.85


def test_a_brain_without_its_cerebellum_is_given_none(colin):
    hindbrain = np.isin(colin.result.structures, (7, 8, 46, 47, 15, 16))
    cerebrum = np.isin(colin.result.structures, (2, 3, 41, 42))
    result = colin.segment(colin.brain * (cerebrum | ~ndimage.binary_dilation(hindbrain, None, 3)))
    assert np.isin(result.structures, (7, 8, 46, 47)).sum() * 0.008 < 10


@pytest.mark.parametrize("way", [-1, 1])
def test_a_long_curved_neck_holds_no_brain(colin, way):
    x, y, z = np.ogrid[:90, :108, 70:0:-1]
    radius = np.hypot(x - 45, y - 45 - way * 22 * (z / 70) ** 2)
    neck = np.select([radius < 2, radius < 4, radius < 8, radius < 27], [105, 35, 50, 80], 0)
    neck = neck + np.random.default_rng(0).normal(0, 4, neck.shape) * (neck > 0)
    result = colin.segment(np.dstack([neck, colin.head]))
    assert not np.isin(result.structures[..., :68], (3, 42, 8, 47)).any()
    assert not result.labels[..., :40].any()
    assert np.mean((result.labels[..., 70:] == colin.labels)[colin.inside]) > 0.95


def test_a_neck_as_large_as_the_head_does_not_turn_the_atlas_on_a_noisy_scan(colin):
    values = colin.scan(noise=9)
    values = np.pad(values, [(0, 0), (20, 20), (70, 0)], "edge")
    values[:, 20:-20, :70][colin.inside[..., 0]] = 600
    for z in range(70):
        values[..., z] = np.roll(values[..., z], round(30 * (1 - z / 70) ** 1.7), axis=1)
    assert colin.overlap(colin.segment(values).labels[:, 20:-20, 70:] > 0, colin.inside) > 0.98


@pytest.mark.parametrize("factor", [0.5, 1.25])
def test_an_sform_that_is_scaled_against_the_qform_changes_no_volume(colin, factor):
    image = colin.nifti(colin.head)
    image.set_qform(colin.affine, code=1)
    image.header.set_sform(colin.affine @ np.diag([factor] * 3 + [1]), code=2)
    result = fcmseg.segment(nibabel.Nifti1Image(colin.head, None, image.header))
    assert volume(result) == pytest.approx(volume(colin.result))


@pytest.mark.parametrize(
    ("offset", "window"),
    [(0, (-2000, 4000)), (1024, (-2000, 4000)), (0, (0, 80)), (20, (-20, 120))],
)
def test_a_ct_scan_is_refused_by_name(colin, offset, window):
    layers = [colin.inside, colin.gap < 7, colin.head > 10]
    values = np.select(layers, [colin.fractions @ (8, 38, 29), 1100, 20], -1000)
    values += np.random.default_rng(0).normal(0, 4, values.shape)
    with pytest.raises(InputError, match="CT scan"):
        colin.segment(values.clip(*window) + offset)


@pytest.mark.parametrize("signals", [(35, 100, 103), (250, 102, 100)], ids=["t1", "t2"])
@pytest.mark.parametrize("noise", [1, 4])
def test_a_scan_without_contrast_between_gray_and_white_is_refused(colin, signals, noise):
    with pytest.raises(InputError, match="too little contrast"):
        colin.segment(colin.scan(signals, noise))


def test_a_channel_can_bring_the_contrast_that_the_first_scan_lacks(colin):
    result = colin.segment(colin.scan((35, 100, 103)), channels=[colin.nifti(colin.scan("t2"))])
    assert colin.dice(result) > 0.8


@pytest.mark.parametrize("contrast", ["t1", "t2", "flair"])
def test_bone_under_a_mask_that_is_a_little_too_wide_is_no_fluid(colin, contrast):
    result = colin.segment(colin.scan(contrast), mask=colin.nifti(colin.gap <= 3))
    assert volume(result) == pytest.approx(volume(colin.result), rel=0.03)
    assert "bone or scalp" in result.summary["notes"][0]


def stripped_with_bone(colin, contrast, noise, millimeters, **options):
    """Bone has three quarters of the signal of a FLAIR's fluid, and the noise of the rest."""
    real, imaginary = np.random.default_rng(1).normal(0, 10 * noise, (2, *colin.head.shape))
    values = np.where(colin.inside, colin.scan(contrast, noise), np.hypot(150 + real, imaginary))
    return colin.segment(values * (colin.gap <= millimeters), **options)


@pytest.mark.parametrize(("contrast", "noise"), [("t1", 2), ("t1", 9), ("t2", 2), ("flair", 3)])
@pytest.mark.parametrize(("millimeters", "error"), [(2, 0.04), (3, 0.02)])
def test_bone_that_stripping_has_left_is_no_fluid(colin, contrast, noise, millimeters, error):
    """A rim of one voxel shows the atlas little of the skull."""
    result = stripped_with_bone(colin, contrast, noise, millimeters)
    assert np.sum(colin.gap <= millimeters) > 1.07 * colin.inside.sum()
    assert volume(result) == pytest.approx(volume(colin.result), rel=error)
    assert np.mean(result.labels[colin.inside] > 0) > 1 - error


@pytest.mark.parametrize(("contrast", "noise"), [("t1", 9), ("flair", 5)])
def test_a_brain_that_was_stripped_at_the_skull_keeps_all_its_fluid(colin, contrast, noise):
    assert np.array_equal(stripped_with_bone(colin, contrast, noise, 0).labels > 0, colin.inside)


def test_a_mask_that_fits_a_loosely_stripped_brain_stands(colin):
    result = stripped_with_bone(colin, "t1", 2, 3, mask=colin.nifti(colin.inside))
    assert np.array_equal(result.labels > 0, colin.inside) and not result.summary["notes"]
