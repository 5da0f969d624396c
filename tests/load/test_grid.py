import io
from itertools import permutations, product

import imagecodecs
import nibabel
import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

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


def saved(pixels, format="PNG", **options):
    PIL.Image.fromarray(pixels).save(stream := io.BytesIO(), format, **options)
    return stream.getvalue()


CELLS = np.arange(300).reshape(15, 20).repeat(4, axis=0).repeat(3, axis=1)[:40]


@pytest.mark.parametrize(
    "labels",
    [
        CELLS * 240 // CELLS.max(),
        np.where(DISK, 255, CELLS),
        np.where(DISK, 255, CELLS % 2),
        np.arange(2400).reshape(40, 60) % 241,
        np.random.default_rng(0).integers(0, 241, (40, 60)),
        DISK * 1 + ndimage.binary_dilation(DISK),
    ],
)
def test_every_positive_label_is_inside(labels):
    assert np.array_equal(load_mask(saved(labels.astype(np.uint8)), PHOTO), labels > 0)
    assert np.array_equal(load_mask(labels.astype(np.float32), PHOTO), labels > 0)


def test_a_color_profile_does_not_darken_the_first_labels_away():
    labels = (CELLS % 3).astype(np.uint8)
    profile = imagecodecs.cms_profile("gray", gamma=2.2)
    for format in ("PNG", "TIFF"):
        content = saved(labels, format, icc_profile=profile)
        assert np.array_equal(load_mask(content, PHOTO), labels > 0)


@pytest.mark.parametrize("quality", [20, 40, 75, 95])
def test_jpeg_ripples_are_outside(quality):
    assert np.array_equal(load_mask(saved(painted(0, 255), "JPEG", quality=quality), PHOTO), DISK)


@pytest.mark.parametrize("transparent", [np.s_[0, 0], np.s_[:, :16]])
def test_white_on_black_with_some_transparency(transparent):
    pixels = painted([0, 0, 0, 255], [255, 255, 255, 255])
    pixels[transparent] = 0
    assert np.array_equal(load_mask(saved(pixels), PHOTO), DISK)


def test_a_cut_out_keeps_its_black_pixels():
    colors = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    colors[18:22] = 0
    assert np.array_equal(load_mask(saved(np.dstack([colors, painted(0, 255)])), PHOTO), DISK)


RADIUS = np.linalg.norm(np.mgrid[-20:20, -20:20, -20:20], axis=0)
HEAD = load_image(nibabel.Nifti1Image(RADIUS, AFFINE))


def as_scan(values):
    return nibabel.Nifti1Image(values, AFFINE)


@pytest.mark.parametrize(("top", "dtype"), [(255, "u1"), (255, "f4"), (100, "i2"), (1, "f4")])
@pytest.mark.parametrize(("radius", "blur"), [(14, 0.6), (14, 2), (8, 1.5)])
def test_a_soft_mask_is_cut_at_half(top, dtype, radius, blur):
    soft = (ndimage.gaussian_filter((radius > RADIUS) * 1.0, blur) * top + 1e-9).astype(dtype)
    assert np.array_equal(
        load_mask(as_scan(soft), HEAD), soft > (soft.max() / 2 if top > 1 else 0.5)
    )


@pytest.mark.parametrize("signals", [(60, 160, 255), (255, 130, 90)])
@pytest.mark.parametrize(
    "kind", ["clean", "noisy", "saturated", "vessel", "0 to 1", "vessel, 0 to 1"]
)
def test_a_stripped_scan_as_a_mask_keeps_its_dark_tissue(signals, kind):
    random = np.random.default_rng(0)
    folds = ndimage.gaussian_filter(random.normal(size=RADIUS.shape), 2)
    tissues = np.take(signals, np.digitize(folds, np.quantile(folds, [0.2, 0.55]))) * 1.0
    scan = ndimage.gaussian_filter(tissues, 0.5) + random.normal(0, 6, folds.shape) * (
        kind != "clean"
    )
    scan[20, 20, 20] *= 10 if "vessel" in kind else 1
    scan = scan.clip(0, 240) if kind == "saturated" else scan / (scan.max() if "1" in kind else 1)
    assert np.array_equal(load_mask(as_scan(scan * (RADIUS < 18)), HEAD), RADIUS < 18)


def test_tissue_fractions_are_cut_at_half():
    fractions = np.random.default_rng(0).choice([0, 0.2, 0.4, 0.6, 1, 1], HEAD.shape)
    assert np.array_equal(load_mask(as_scan(fractions), HEAD), fractions > 0.5)


def test_prior_maps_are_not_taken_for_a_picture():
    priors = np.random.default_rng(0).random((40, 60, 4))
    assert np.array_equal(load_aligned(priors, PHOTO).data, priors)
