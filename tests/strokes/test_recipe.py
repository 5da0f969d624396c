import json
import pickle
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

import fcmseg


def test_a_tiny_class_is_found_far_from_its_strokes(make_field, iou):
    picture, plants, strokes = make_field()
    result = fcmseg.segment(picture, strokes=strokes)
    assert iou(result.labels == 1, plants) > 0.95
    assert result.soft.sum(axis=-1) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(result.soft.argmax(axis=-1) + 1, result.labels)
    plant = result.summary["classes"][0]
    assert plant["share"] == pytest.approx((result.labels == 1).mean())
    assert plant["center"] == pytest.approx([80, 125, 55], abs=3)


def test_a_picture_that_is_reduced_keeps_its_edges_to_the_pixel(make_field, iou):
    picture, plants, strokes = make_field(shape=(701, 903), radius=6)
    assert iou(fcmseg.segment(picture, strokes=strokes).labels == 1, plants) > 0.93


def test_strokes_keep_their_class_against_the_evidence(make_field):
    picture, _, strokes = make_field()
    strokes[9, 100] = 1
    labels = fcmseg.segment(picture, strokes=strokes).labels
    assert np.array_equal(labels[strokes > 0], strokes[strokes > 0])


def test_a_class_may_have_several_prototypes_with_another_class_between_them():
    stripes = np.repeat([20, 120, 220, 20, 120, 220], 20) * np.ones((40, 1))
    strokes = np.zeros(stripes.shape, int)
    strokes[10:30, [10, 30, 50]] = 1, 2, 1
    noisy = stripes + np.random.default_rng(0).normal(0, 5, stripes.shape)
    labels = fcmseg.segment(noisy, strokes=strokes).labels
    assert np.array_equal(labels, np.where(stripes == 120, 2, 1))


def test_the_model_applies_to_another_picture(make_field, iou, here):
    picture, _, strokes = make_field()
    fcmseg.segment(picture, strokes=strokes).save("taught")
    other, plants, marks = make_field(seed=1, shape=(150, 170))
    assert iou(fcmseg.segment(other, model="taught").labels == 1, plants) > 0.95
    assert iou(fcmseg.segment(other, model="taught", strokes=marks == 1).labels == 1, plants) > 0.9
    with pytest.raises(fcmseg.InputError, match="mark '3', but the model knows only 1, 2"):
        fcmseg.segment(other, model="taught", strokes=3 * (marks == 1))


@pytest.mark.parametrize(
    "options",
    [
        {"features": "color,texture,xy:0.1"},
        {"space": "rgb", "standardize": True},
        {"bands": "1,2"},
        {"smooth": True, "min_size": 9},
        {"m": 1},
    ],
    ids=str,
)
def test_options_work_and_are_remembered(make_field, iou, options):
    picture, plants, strokes = make_field()
    result = fcmseg.segment(picture, strokes=strokes, **options)
    assert iou(result.labels == 1, plants) > 0.8
    stored = json.loads(json.dumps(result.summary))
    assert iou(fcmseg.segment(picture, model=stored).labels == 1, plants) > 0.8


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_bands_in_any_unit_with_gaps(make_field, iou, scale):
    picture, plants, strokes = make_field()
    bands = np.concatenate([picture, picture[..., :2]], axis=-1) * scale
    bands[50:70, :100] = np.nan
    plants[50:70, :100] = False
    labels = fcmseg.segment(bands, channel_axis=-1, strokes=strokes).labels
    assert not labels[50:70, :100].any()
    assert iou(labels == 1, plants) > 0.95


def test_a_scan_is_marked_in_one_slice(small_scan, fcmseg_command):
    scan = nibabel.load(small_scan)
    strokes = np.zeros(scan.shape, np.uint8)
    strokes[[2, 10, 22], 5:15, 4] = [[3], [1], [2]]
    flipped = nibabel.Nifti1Image(strokes, scan.affine).as_reoriented([[0, -1], [1, 1], [2, 1]])
    nibabel.save(flipped, "marks.nii.gz")
    assert fcmseg_command(small_scan, "--strokes", "marks.nii.gz").exit_code == 0
    labels = nibabel.load("fcmseg-out/scan/labels.nii.gz").get_fdata()
    assert (labels == np.repeat([3, 1, 2], [5, 10, 15])[:, None, None]).all()


def test_small_numbers_keep_their_place_and_codes_are_closed_up(make_field):
    picture, _, strokes = make_field()
    skipping = fcmseg.segment(picture, strokes=np.array([0, 1, 3])[strokes])
    assert np.unique(skipping.labels).tolist() == [1, 3]
    assert np.unique(fcmseg.segment(picture, model=skipping.summary).labels).tolist() == [1, 3]
    coded = fcmseg.segment(picture, strokes=np.array([0, 311, 40])[strokes])
    assert coded.model.class_names == ("40", "311")
    assert coded.summary["notes"] == ["the strokes 40, 311 have the labels 1 to 2"]


def test_any_name_stays_text_and_makes_a_safe_file(make_field, fcmseg_command):
    Image.fromarray(make_field()[0]).save("field.png")
    names = ["../bare soil", "<b>Öl</b>", "Bare/Soil", "…"]
    points = [
        {"properties": {"class": name}, "geometry": {"type": "Point", "coordinates": [40 * j, 9]}}
        for j, name in enumerate(names)
    ]
    Path("marks.geojson").write_text(json.dumps({"features": points}))
    assert fcmseg_command("field.png", "--strokes", "marks.geojson").exit_code == 0
    summary = json.loads(Path("fcmseg-out/field/summary.json").read_bytes())
    assert [one["name"] for one in summary["classes"]] == names
    assert sorted(file.name for file in Path().rglob("soft_*")) == [
        "soft_1-bare-soil.png",
        "soft_2-b-öl-b.png",
        "soft_3-bare-soil.png",
        "soft_4.png",
    ]
    assert fcmseg_command("field.png", "--model", "fcmseg-out/field", "-o", "again").exit_code == 0


def test_mistakes_are_named(make_field):
    picture, _, strokes = make_field()
    for options, message in [
        ({"strokes": strokes == 1}, "only one class"),
        (
            {"strokes": strokes, "exclude": strokes == 1},
            "all strokes of '1' lie on nodata or outside",
        ),
        ({"strokes": strokes, "exclude": strokes > 0}, "no stroke lies on"),
        ({"strokes": strokes[1:]}, "strokes' image is on another grid"),
        ({"strokes": strokes, "c": 3}, "have 2 classes: leave out `c`"),
        ({"strokes": strokes, "method": "gk"}, "`method` does not apply"),
        ({"strokes": strokes, "preset": "brain"}, "`strokes` does not apply under the brain"),
        ({"strokes": strokes, "model": fcmseg.segment(picture)}, "`strokes` does not apply"),
        ({"preset": "strokes"}, "needs `strokes`"),
    ]:
        with pytest.raises(fcmseg.FcmsegError, match=message):
            fcmseg.segment(picture, **options)


def test_results_repeat_on_any_thread_count_and_can_be_pickled(make_field):
    picture, _, strokes = make_field()
    strokes[100:103, 100:110] = 3
    one, three = (fcmseg.segment(picture, strokes=strokes, threads=count) for count in (1, 3))
    assert one.summary == three.summary
    assert np.array_equal(pickle.loads(pickle.dumps(three)).soft, one.soft)


@pytest.mark.slow
def test_strokes_and_regions_start_without_scipys_linear_algebra(python_process):
    script = """
import sys, numpy as np, fcmseg
picture = np.random.default_rng(0).integers(0, 255, (40, 40, 3), "u1")
strokes = np.eye(40, dtype=int) + 2 * np.eye(40, k=9, dtype=int)
fcmseg.segment(picture, strokes=strokes), fcmseg.segment(picture, preset="regions")
print("scipy.linalg" in sys.modules)
"""
    python_process(script)  # Compiling does import it.
    assert python_process(script).stdout.split() == ["False"]


def disks(centers, shades):
    y, x = np.indices((240, 360))
    masks = [np.hypot(y - row, x - column) < 36 for row, column in centers]
    picture = 60 + sum(mask * (shade - 60) for mask, shade in zip(masks, shades, strict=True))
    strokes = np.zeros(y.shape, int)
    strokes[50:70, 60], strokes[120, 10:350] = 1, 2
    return picture + np.random.default_rng(0).normal(0, 6, y.shape), masks, strokes


def test_one_stroke_finds_like_things_but_no_doubtful_one():
    centers = [(60, 60), (60, 180), (180, 300)]
    picture, (marked, like, doubtful), strokes = disks(centers, [200, 200, 140])
    result = fcmseg.segment(picture, strokes=strokes)
    assert result.summary["strokes"]["classified"] == "regions"
    assert (result.labels[marked | like] == 1).mean() > 0.99
    assert (result.labels[doubtful] == 2).mean() > 0.99


def test_a_model_of_0_2_has_no_pixel_classifier(make_field):
    picture, _, strokes = make_field()
    stored = Path(__file__).parents[1] / "stored" / "0.2.0" / "strokes.json"
    with pytest.raises(fcmseg.OptionError, match="no pixel classifier"):
        fcmseg.segment(picture, model=stored, classify="pixels")
    with pytest.raises(fcmseg.OptionError, match="goes by color and texture"):
        fcmseg.segment(picture, strokes=strokes, classify="pixels", features="color,xy")
