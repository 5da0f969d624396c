from pathlib import Path

import nibabel
import numpy as np
import pytest

import fcmseg
from fcmseg.load.source import load_image
from fcmseg.maps.layout import TableLayout
from fcmseg.render.preview import draw_preview
from fcmseg.render.preview_file import decode_preview, encode_preview, fitted


def preview_of(source, folder="out", **options):
    result = fcmseg.segment(source, **options)
    text = (result.save(folder, maps="preview") / "preview.json").read_text()
    return result, decode_preview(text)


def classes(stack):
    return stack.slices()[1]["classes"]


def test_a_picture_is_there_whole_with_its_labels(here, sample_photo):
    result, (stack,) = preview_of(sample_photo)
    pixels, labels = stack.slices()[0], classes(stack)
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
    assert (classes(stacks[0])[..., 10:] == 2).all()
    turned = scan.as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    assert preview_of(turned, "turned", preset="plain", c=2)[1] == stacks


@pytest.mark.parametrize("shape", [(50,), (1, 1), (1, 9, 9), (3, 4, 9, 9), (9, 9, 1)])
def test_any_shape_has_one(here, shape):
    np.save("values.npy", np.random.default_rng(0).normal(size=shape))
    for stack in preview_of(Path("values.npy"), c=2)[1]:
        pixels, labels = stack.slices()[0], classes(stack)
        assert pixels.shape == labels.shape and labels.min() >= 1


def test_more_than_255_classes_keep_their_labels(here):
    result, (stack,) = preview_of(np.arange(300, dtype="u2").reshape(15, 20), c=300, m=1)
    assert (classes(stack)[0] == result.labels).all() and result.labels.max() == 300


def test_each_object_has_its_own_label(here):
    y, x = np.mgrid[:40, :64]
    disks = (np.hypot(y - 20, x - 21) < 13) | (np.hypot(y - 20, x - 43) < 13)
    result, (stack,) = preview_of(disks * np.uint8(200), c=2, objects="2")
    objects = stack.slices()[1]["objects"][0]
    assert (objects == result.objects).all() and objects[20, [0, 21, 43]].tolist() == [0, 1, 2]


def test_a_large_picture_has_its_busiest_part_at_full_resolution(here):
    field = np.zeros((1100, 2048), np.uint8)
    field[600:900, 1400:1800] = 200 * np.random.default_rng(0).integers(2, size=(300, 400))
    _, stacks = preview_of(field, c=2)
    for whole, detail in (stacks, fitted(stacks, 43_000)):
        left, top, width, height = np.rint(np.multiply(detail.box, [2048, 1100] * 2)).astype(int)
        part = field[top : top + height, left : left + width]
        assert max(whole.shape) <= 800 and part.any()
        assert (classes(detail)[0] == 1 + (part > 0)).all()


def test_slices_pass_through_a_small_lesion():
    image = load_image(nibabel.Nifti1Image(np.ones((40, 50, 60), "f4"), np.diag([-1, 1, 1, 1.0])))
    lesions = np.zeros(image.shape, bool)
    lesions[3, 44, 31] = True
    layout = TableLayout(np.ones(image.shape, np.uint8), np.array([image.data.size]))
    text = draw_preview(image, layout, np.uint8([1]), {"lesions": lesions})
    assert [one.slices()[1]["lesions"].sum() for one in decode_preview(text)] == [1, 1, 1]


def test_a_preview_of_0_2_0_keeps_its_labels():
    text = (Path(__file__).parents[1] / "batch/report/stored/preview-0.2.0.json").read_text()
    assert classes(*decode_preview(text))[0].tolist() == [[1] * 4 + [2] * 4] * 6


@pytest.mark.parametrize("shape", [(600, 600), (90, 90, 90)])
def test_even_noise_can_be_made_to_fit(here, shape):
    _, stacks = preview_of(np.random.default_rng(0).integers(0, 255, shape, "u1"), preset="plain")
    smaller = fitted(stacks, 43_000)
    assert 20_000 < len(encode_preview(smaller)) <= 43_000 < len(encode_preview(stacks))
    assert [len(classes(one)) for one in smaller] == ([1] if len(shape) == 2 else [3, 3, 3])
