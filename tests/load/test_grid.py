import io
from itertools import permutations, product

import nibabel
import numpy as np
import PIL.Image
import pytest

from fcmseg.base.errors import InputError
from fcmseg.load import load_aligned, load_image, load_mask

VOXELS = np.asfortranarray(np.random.default_rng(0).random((4, 5, 6), np.float32))
INSIDE = VOXELS > 0.5
AFFINE = nibabel.affines.from_matvec(
    nibabel.eulerangles.euler2mat(0.2, 0.1, 0.3) * [1, 2, 3], [-40, 7, 90]
)
SCAN = load_image(nibabel.Nifti1Image(VOXELS, AFFINE))
DISK = np.hypot(*np.mgrid[-20:20, -30:30]) < 13
PHOTO = load_image(np.zeros((40, 60, 3), np.uint8))


@pytest.mark.parametrize("axes", list(permutations(range(3))))
def test_flipped_and_permuted_scans_are_reoriented(axes):
    for flips in product((1, -1), repeat=3):
        turn = np.column_stack([axes, flips])
        mask = nibabel.Nifti1Image(INSIDE.astype(np.uint8), AFFINE).as_reoriented(turn)
        inside = load_mask(mask, SCAN)
        assert np.array_equal(inside, INSIDE) and inside.flags.f_contiguous

        pair = np.stack([VOXELS, np.where(INSIDE, 1, np.float32("nan"))], axis=-1)
        other = load_aligned(nibabel.Nifti1Image(pair, AFFINE).as_reoriented(turn), SCAN)
        assert np.array_equal(other.data, pair, equal_nan=True)
        assert np.array_equal(other.valid, INSIDE) and other.spacing == SCAN.spacing


@pytest.mark.parametrize(
    ("outside", "inside"), [(0, 255), (0, 0.9999999), (1e-7, 1), (np.nan, 1), (0, 37), (0.2, 0.8)]
)
def test_however_a_mask_spells_inside(outside, inside):
    values = np.where(INSIDE, inside, outside)
    assert np.array_equal(load_mask(values, SCAN), INSIDE)


@pytest.mark.parametrize("shift", [0.5, 30])
def test_another_grid_is_refused_and_both_are_shown(shift):
    moved = AFFINE.copy()
    moved[0, 3] += shift
    with pytest.raises(InputError, match=rf"4×5×6 .*{shift - 40:g};.*against 4×5×6 .*-40;"):
        load_mask(nibabel.Nifti1Image(VOXELS, moved), SCAN)


@pytest.mark.parametrize(
    ("mask", "image", "message"),
    [
        (INSIDE[:3], SCAN, "3×5×6, against 4×5×6"),
        (INSIDE.T, SCAN, "6×5×4, against 4×5×6"),
        (PIL.Image.fromarray(DISK.T), PHOTO, "40×60 pixels .*against 60×40"),
        (np.ones((4, 5, 6, 2)), SCAN, "2 volumes"),
        (np.ones((40, 60, 9)), PHOTO, "9 volumes"),
    ],
)
def test_other_shapes_are_refused(mask, image, message):
    with pytest.raises(InputError, match=message):
        load_mask(mask, image)


def test_an_empty_mask():
    with pytest.raises(InputError, match="empty"):
        load_mask(np.zeros(SCAN.shape), SCAN)
    assert not load_mask(np.zeros(SCAN.shape), SCAN, allow_empty=True).any()


def painted(outside, inside):
    return np.where(DISK[..., None], inside, outside).astype(np.uint8).squeeze()


@pytest.mark.parametrize(
    ("pixels", "format"),
    [
        (DISK, "PNG"),
        (painted(0, 1), "PNG"),
        (painted(0, 255), "JPEG"),
        (painted([0, 0, 0], [0, 0, 128]), "PNG"),
        (painted([0, 0, 0, 255], [255, 255, 255, 255]), "PNG"),
        (painted([255, 255, 255, 0], [0, 0, 0, 255]), "PNG"),
    ],
)
def test_masks_as_people_draw_them(pixels, format):
    PIL.Image.fromarray(pixels).save(stream := io.BytesIO(), format)
    inside = load_mask(stream.getvalue(), PHOTO)
    assert np.array_equal(inside, DISK) and inside.flags.c_contiguous
    if format == "PNG":
        assert np.array_equal(load_mask(pixels, PHOTO), DISK)


def test_prior_maps_are_not_taken_for_a_picture():
    priors = np.random.default_rng(0).random((40, 60, 4))
    assert np.array_equal(load_aligned(priors, PHOTO).data, priors)
