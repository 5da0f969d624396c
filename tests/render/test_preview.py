from pathlib import Path

import nibabel
import numpy as np
import pytest

import fcmseg
from fcmseg.render.preview_file import decode_preview, encode_preview, fitted


def preview_of(source, folder="out", **options):
    result = fcmseg.segment(source, **options)
    text = (result.save(folder, maps="preview") / "preview.json").read_text()
    return result, decode_preview(text)


def test_a_picture_is_there_whole_with_its_labels(here, sample_photo):
    result, (stack,) = preview_of(sample_photo)
    pixels, labels = stack.slices()
    assert (labels[0] == result.labels).all() and stack.aspect == 1.5
    assert np.abs(pixels[0].astype(int) - sample_photo).mean() < 5


def test_nothing_outside_the_mask_shapes_it(here, sample_photo):
    mask = np.zeros(sample_photo.shape[:2], bool)
    mask[101:303, 55:401] = True
    other = np.where(mask[..., None], sample_photo, 255 - sample_photo)
    _, stacks = preview_of(sample_photo, mask=mask)
    assert stacks == preview_of(other, "other", mask=mask)[1]
    assert stacks[0].slices()[0][0, :90].max() == 0


def test_a_scan_has_slices_in_three_planes_however_it_is_stored(here):
    values = np.random.default_rng(0).normal(100, 1, (20, 30, 24)).astype("f4")
    values[10:] += 100  # The subject's right.
    scan = nibabel.Nifti1Image(values, np.diag([1, 1, 2, 1.0]))
    _, stacks = preview_of(scan, preset="plain", c=2)
    assert [(one.name, one.shape, round(one.aspect, 2)) for one in stacks] == [
        ("axial", (5, 30, 20), 0.67),
        ("coronal", (5, 24, 20), 0.42),
        ("sagittal", (5, 24, 30), 0.62),
    ]
    assert (stacks[0].slices()[1][..., 10:] == 2).all()
    turned = scan.as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    assert preview_of(turned, "turned", preset="plain", c=2)[1] == stacks


@pytest.mark.parametrize("shape", [(50,), (1, 1), (1, 9, 9), (3, 4, 9, 9), (9, 9, 1)])
def test_any_shape_has_one(here, shape):
    np.save("values.npy", np.random.default_rng(0).normal(size=shape))
    for stack in preview_of(Path("values.npy"), c=2)[1]:
        pixels, labels = stack.slices()
        assert pixels.shape == labels.shape and labels.min() >= 1


def test_more_than_255_classes_keep_their_labels(here):
    result, (stack,) = preview_of(np.arange(300, dtype="u2").reshape(15, 20), c=300, m=1)
    assert (stack.slices()[1][0] == result.labels).all() and result.labels.max() == 300


def test_objects_that_touch_are_parted(here):
    y, x = np.mgrid[:40, :64]
    disks = (np.hypot(y - 20, x - 21) < 13) | (np.hypot(y - 20, x - 43) < 13)
    result, (stack,) = preview_of(disks * np.uint8(200), c=2, objects="2")
    assert result.objects.max() == 2
    assert (stack.slices()[1][0, 20, 25:40] == 0).sum() == 1


@pytest.mark.parametrize("shape", [(600, 600), (90, 90, 90)])
def test_even_noise_can_be_made_to_fit(here, shape):
    _, stacks = preview_of(np.random.default_rng(0).integers(0, 255, shape, "u1"), preset="plain")
    smaller = fitted(stacks, 43_000)
    assert 20_000 < len(encode_preview(smaller)) <= 43_000 < len(encode_preview(stacks))
    assert [len(one.slices()[1]) for one in smaller] == ([1] if len(shape) == 2 else [3, 3, 3])
