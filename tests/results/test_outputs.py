import gzip
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

import fcmseg

OUT = Path("fcmseg-out")


def read(path):
    return np.asarray(Image.open(path))


def test_each_map_of_a_picture_holds_what_it_should(small_photo):
    seg = fcmseg.segment(small_photo, c=3)
    folder = seg.save("out", maps="all")
    soft = np.stack([read(folder / f"soft_{label}.png") for label in (1, 2, 3)], axis=-1)
    assert np.abs(soft - 255 * seg.soft).max() <= 0.501
    np.testing.assert_array_equal(read(folder / "labels.png"), seg.labels, strict=True)
    np.testing.assert_array_equal(read(folder / "between.png"), seg.between * 255)

    colors = np.rint(seg.centers)
    quantized = Image.open(folder / "quantized.png")
    assert quantized.mode == "P"
    np.testing.assert_array_equal(quantized.convert("RGB"), colors[seg.labels - 1])
    assert np.abs(read(folder / "blend.png") - seg.soft @ colors).max() <= 0.51

    weakest = seg.soft.argmin(axis=-1)  # Without class 3 the pair is number 1, and so on.
    np.testing.assert_array_equal(read(folder / "pairs.png"), (3 - weakest) * seg.between)
    entropy = -(seg.soft * np.log(seg.soft)).sum(axis=-1) / np.log(3)
    assert np.abs(read(folder / "entropy.png") - 255 * entropy).max() <= 0.51

    highlight, photo = read(folder / "highlight.jpg").astype(int), read(small_photo)
    change = np.abs(highlight - photo).mean(axis=-1)
    assert np.median(change[~seg.between]) < 8 < 40 < np.median(change[seg.between])


def test_outliers_lie_far_from_every_center(here):
    values = np.concatenate([np.linspace(0, 1, 500), np.linspace(9, 10, 500), [14]])
    folder = fcmseg.segment(values, c=2).save("out", maps=["outliers"])
    assert np.flatnonzero(np.load(folder / "outliers.npy")).tolist() == [1000]


@pytest.mark.parametrize("kind", ["8-bit", "float", "scan"])
def test_bytes_do_not_depend_on_threads_or_memory(
    kind, fcmseg_command, sample_photo, small_scan, contents_of
):
    Image.fromarray(sample_photo).save("photo.png")
    np.save("photo.npy", sample_photo.astype(np.float32))
    words = {
        "8-bit": ["photo.png"],
        "float": ["photo.npy", "--channel-axis", 2, "--preset", "photo"],
        "scan": [small_scan, "--preset", "plain", "--smooth", "--bias"],
    }[kind]
    limits = [("--threads", 1), ("--threads", 1), ("--threads", 5), ("--max-memory", "1M")]
    for number, limit in enumerate(limits):
        assert fcmseg_command(*words, *limit, "--save", "all", "-o", number).exit_code == 0
    assert len(contents_of("0")) > 8
    assert all(contents_of(str(number)) == contents_of("0") for number in range(1, len(limits)))


def without_fingerprints(files):
    summary = json.loads(files.pop("summary.json"))
    return files, {key: summary[key] for key in summary.keys() - {"input", "checksum"}}


@pytest.mark.parametrize("hidden_by", ["mask", "alpha"])
@pytest.mark.parametrize("options", [{}, {"smooth": True, "bias": True}])
def test_nothing_hidden_in_a_picture_shapes_any_file(
    here, sample_photo, contents_of, hidden_by, options
):
    inside = np.zeros((80, 120), bool)
    inside[13:60, 21:99] = True
    results = []
    for name, secret in [("a", 0), ("b", sample_photo[:80, :120])]:
        rgb = np.where(inside[..., None], sample_photo[::5, ::5], secret).astype(np.uint8)
        if hidden_by == "mask":
            seg = fcmseg.segment(rgb, mask=inside, **options)
        else:
            seg = fcmseg.segment(np.dstack([rgb, inside * np.uint8(255)]), **options)
        assert ((seg.labels > 0) == inside).all()
        results.append(without_fingerprints(contents_of(seg.save(name, maps="all"))))
    assert results[0] == results[1]
    np.testing.assert_array_equal(
        Image.open("a/quantized.png").convert("RGBA").getchannel("A"), inside * 255
    )


def test_nothing_outside_a_scans_mask_shapes_any_file(small_scan, contents_of):
    scan = nibabel.load(small_scan)
    inside = np.zeros(scan.shape, np.uint8)
    inside[2:25, 3:15, 1:8] = 1
    results = []
    for name, face in [("a", 0), ("b", 30000)]:
        head = nibabel.Nifti1Image(np.where(inside, scan.dataobj, face).astype("i2"), scan.affine)
        seg = fcmseg.segment(head, preset="plain", mask=inside, smooth=True, bias=True)
        results.append(without_fingerprints(contents_of(seg.save(name, maps="all"))))
    assert results[0] == results[1]


def test_partial_transparency_is_kept(small_photo):
    rgba = np.dstack([read(small_photo), np.tile(np.arange(120, dtype=np.uint8) * 2, (80, 1))])
    folder = fcmseg.segment(rgba).save("out")
    alpha = Image.open(folder / "quantized.png").convert("RGBA").getchannel("A")
    np.testing.assert_array_equal(alpha, rgba[..., 3])


def test_no_file_carries_metadata_or_a_path(
    here, fcmseg_command, small_photo, small_scan, contents_of
):
    exif = Image.Exif()
    exif[270] = "Patient 4711"
    Image.open(small_photo).save(
        "tagged.jpg", exif=exif, xmp=b"Patient 4711", comment="Patient 4711"
    )
    for source in ("tagged.jpg", small_scan):
        assert fcmseg_command(here / source, "--preset", "plain", "--save", "all").exit_code == 0
    assert (
        fcmseg_command(here / small_photo, "--mask", here / OUT / "tagged" / "mask.png").exit_code
        == 0
    )
    for name, content in contents_of(OUT).items():
        content = gzip.decompress(content) if name.endswith(".gz") else content
        assert b"Patient" not in content, name
        assert here.name.encode() not in content, name


@pytest.mark.parametrize("shape", [(7,), (1, 40), (5, 6, 7), (1, 6, 7), (2, 5, 6, 7), (1, 1, 9)])
def test_arrays_of_any_shape_are_answered_as_arrays(fcmseg_command, shape):
    values = np.arange(np.prod(shape)).reshape(shape) % 3 * 10.0
    np.save("values.npy", values)
    assert fcmseg_command("values.npy").exit_code == 0
    np.testing.assert_array_equal(np.load(OUT / "values" / "labels.npy"), values / 10 + 1)
    assert Image.open(OUT / "values" / "overview.png").width > 300
