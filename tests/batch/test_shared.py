import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import fcmseg
from fcmseg.batch import pooling


def summary(name):
    return json.loads(Path("out", name, "summary.json").read_text())


def centers(name):
    return np.array([record["center"] for record in summary(name)["classes"]])


@pytest.fixture
def arrays(here):
    """Neither has all three levels."""
    noise = np.random.default_rng(0).normal(size=(2, 10, 20, 20))
    both = noise + np.repeat([[0, 20], [20, 50]], [3, 7], axis=1)[..., None, None]
    np.save("a.npy", both[0]), np.save("b.npy", both[1])
    return both


@pytest.mark.parametrize(("pooled_values", "tolerance"), [(1 << 22, 0.01), (3000, 0.3)])
def test_the_model_is_that_of_all_values(batch, arrays, monkeypatch, pooled_values, tolerance):
    monkeypatch.setattr(pooling, "_POOLED_VALUES", pooled_values)
    Path("bad.npy").write_text("no array")
    assert batch("a.npy", "b.npy", "bad.npy", "--shared", "--c", 3).stderr.count("error:") == 1
    assert summary("a")["model"] == summary("b")["model"]
    assert centers("a") == pytest.approx(fcmseg.cluster(arrays.ravel(), 3).centers, abs=tolerance)
    assert [record["share"] for record in summary("b")["classes"]] == [0, 0.3, 0.7]


def test_a_rerun_fits_nothing_until_the_study_grows(batch, arrays, contents_of):
    assert "fitting" in batch("a.npy", "b.npy", "--shared", "--c", "2-4").stderr
    first = contents_of("out")
    shutil.rmtree("out/b")
    assert "fitting" not in batch("b.npy", "a.npy", "--shared", "--c", "2-4").stderr
    assert contents_of("out") == first
    shutil.rmtree("out")
    batch("b.npy", "a.npy", "--shared", "--c", "2-4", "--threads", 1)
    assert contents_of("out") == first
    np.save("c.npy", arrays[0] + 100)
    assert batch("a.npy", "b.npy", "c.npy", "--shared", "--c", "2-4").exit_code == 0
    assert summary("a")["model"] == summary("c")["model"]


def test_standardizing_goes_by_all_inputs(batch, arrays):
    batch("a.npy", "b.npy", "--shared", "--standardize", "--c", 3)
    space = summary("a")["model"]["space"]
    assert space["mean"] + space["deviation"] == pytest.approx([arrays.mean(), arrays.std()], 1e-3)
    assert centers("b").ravel() == pytest.approx([0, 20, 50], abs=0.1)


@pytest.mark.parametrize("words", ["--features=texture", "--method=gmm", "--method=pcm", "--bias"])
def test_other_features_and_methods(batch, here, words):
    noise = np.random.default_rng(0).integers(40, 216, (64, 64), np.uint8)
    Image.fromarray(noise).save("rough.png"), Image.new("L", (64, 64), 128).save("blank.png")
    Image.fromarray(np.hstack([noise, np.full_like(noise, 128)])).save("both.png")
    assert batch("rough.png", "blank.png", "both.png", "--shared", words).exit_code == 0
    assert summary("rough")["model"] == summary("blank")["model"]
    if "texture" in words:
        rough, blank = (summary(name)["classes"][0]["share"] for name in ("rough", "blank"))
        assert abs(rough - blank) > 0.95


def test_gray_color_and_flat_pictures_share_a_model(batch, here):
    Image.new("L", (9, 9), 0).save("gray.png"), Image.new("L", (9, 9), 0).save("black.png")
    Image.new("RGB", (9, 9), "red").save("red.png")
    assert batch("gray.png", "black.png", "red.png", "--shared").exit_code == 0
    assert [record["color"] for record in summary("gray")["classes"]] == ["#000000", "#ff0000"]


def test_deep_pictures_share_one_range(batch, here):
    for name, levels in {"dim": (0, 1000), "bright": (1000, 4000)}.items():
        Image.fromarray(np.uint16([levels] * 4)).save(f"{name}.png")
    batch("dim.png", "bright.png", "--shared", "--c", 3)
    assert centers("dim").ravel() == pytest.approx([0, 1000, 4000], abs=2)


@pytest.mark.slow
def test_brains_keep_their_tissues(fcmseg_command, small_brain, table_rows):
    small_brain("a.nii"), small_brain("b.nii", gain=3)
    assert fcmseg_command("a.nii", "b.nii", "--shared", "-o", "out").exit_code == 0
    assert summary("a")["model"] == summary("b")["model"]
    fcmseg_command("a.nii", "--name", "alone", "-o", "out")
    for name in "ab":
        for record in summary("alone")["classes"]:
            volume = float(table_rows()[name][f"volume_ml_{record['name']}"])
            assert volume == pytest.approx(record["volume_ml"], rel=0.01)


def test_a_given_model_serves_all(batch, arrays):
    batch("a.npy", "--name", "first")
    assert batch("a.npy", "b.npy", "--model", "out/first/summary.json").exit_code == 0
    assert (centers("b") == centers("first")).all()
    assert batch("a.npy", "b.npy", "--model", "a.npy").stderr.count("error:") == 1


def test_what_cannot_be_shared_is_wrong_usage(batch, arrays, picture):
    assert batch("a.npy", "b.npy", "--shared", "--model", "x").exit_code == 2
    result = batch("a.npy", picture("p.png"), "--shared")
    assert (result.exit_code, "--preset" in result.stderr) == (2, True)


def test_a_tiff_that_reads_as_another_kind_fails_alone(batch, arrays, table_rows):
    """A stack whose first page no longer points to the next passes for a picture."""
    for name in "abc":
        stack = (arrays[0] + 10).astype("u1")
        tifffile.imwrite(f"{name}.tif", stack, metadata=None)
    with tifffile.TiffFile("c.tif") as tiff:
        link = tiff.pages[0].offset + 2 + 12 * len(tiff.pages[0].tags)
    with Path("c.tif").open("r+b") as file:
        file.seek(link), file.write(bytes(4))
    for _ in range(2):
        result = batch("a.tif", "b.tif", "c.tif", "--shared")
        assert (result.exit_code, "c.tif: it gets the photo preset" in result.stderr) == (1, True)
        assert [row["status"] for row in table_rows().values()] == ["done", "done", "failed"]


def labels(name):
    (file,) = Path("out", name).glob("labels.*")
    return np.load(file) if file.suffix == ".npy" else np.asarray(Image.open(file))


@pytest.mark.parametrize("preset", ["photo", "plain"])
@pytest.mark.parametrize("most", ["uint16", "float32"])
def test_equal_values_get_the_same_labels_in_any_number_type(batch, sample_photo, preset, most):
    values = sample_photo[::8, ::8, 1].astype("u2") * 9 + 300
    files = {"uint16": values, "float32": values, "dim": values // 2, "bright": values * 3}
    for name, own in files.items():
        tifffile.imwrite(f"{name}.tif", own.astype(name if name[-1].isdigit() else most))
    words = "--shared", "--preset", preset, "--c", 4
    assert batch(*(f"{name}.tif" for name in files), *words).exit_code == 0
    assert (labels("uint16") == labels("float32")).all()
    assert labels("dim").mean() < labels("uint16").mean() < labels("bright").mean()


@pytest.mark.parametrize("most", ["bytes", "deep", "fractions"])
def test_copies_of_a_picture_in_other_depths_get_the_same_labels(batch, sample_photo, most):
    gray = sample_photo[::8, ::8, 1] // 5
    depths = {"bytes": gray, "deep": gray.astype("u2") * 257, "fractions": gray / np.float32(255)}
    for name, values in {**depths, "more": depths[most][::-1]}.items():
        tifffile.imwrite(f"{name}.tif", values)
    assert batch(*Path().glob("*.tif"), "--shared", "--c", 4).exit_code == 0
    assert (labels("bytes") == labels("deep")).all()
    assert (labels("bytes") == labels("fractions")).all()
    assert len(np.unique(labels("bytes"))) == 4


def test_inputs_of_very_different_brightness_all_shape_the_model(batch, here):
    noise = np.random.default_rng(0).normal(size=(4, 20, 20))
    np.save("dim.npy", 20 + 3 * noise), np.save("bright.npy", 1000 + noise)
    assert batch("dim.npy", "bright.npy", "--shared").exit_code == 0
    assert centers("dim").ravel() == pytest.approx([20, 1000], abs=1)


def test_a_hot_pixel_takes_no_shared_class(batch, here):
    levels = np.repeat([200, 300, 400], 4)[:, None, None]
    values = (levels + np.random.default_rng(0).normal(0, 5, (12, 40, 40))).astype("u2")
    np.save("clean.npy", values)
    values[3, 5, 5] = 65535
    np.save("hot.npy", values)
    assert batch("clean.npy", "hot.npy", "--shared", "--c", 3).exit_code == 0
    assert centers("hot").ravel() == pytest.approx([200, 300, 400], abs=2)


def test_strokes_in_a_table_teach_one_model(fcmseg_command, picture, table_rows):
    for name, dark, row, label in (("a", 5, 1, 1), ("b", 10, 18, 2)):
        strokes = np.zeros((20, 20), "u1")
        strokes[row, 2:-2] = label
        picture(f"{name}.png", dark), Image.fromarray(strokes).save(f"{name}-marks.png")
    picture("c.png", 15)
    Path("in.csv").write_text("scan,strokes\na.png,a-marks.png\nb.png,b-marks.png\nc.png,\n")
    for _ in range(2):
        assert fcmseg_command("--inputs", "in.csv", "-o", "out").exit_code == 0
        shares = [float(row["share_1"]) for row in table_rows().values()]
        assert shares == pytest.approx([0.25, 0.5, 0.75], abs=0.03)


def test_regions_and_objects_can_share_a_model(batch, picture, table_rows):
    picture("a.png", 5), picture("b.png", 15)
    assert batch("a.png", "b.png", "--shared", "--preset", "regions").exit_code == 0
    assert summary("a")["model"] == summary("b")["model"]
    assert batch("a.png", "b.png", "--shared", "--objects", 2, "--no-split").exit_code == 0
    assert [row["objects"] for row in table_rows().values()] == ["1", "1"]
