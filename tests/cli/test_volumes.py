"""Scans as people really save them, from the file to the maps on disk."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
from nibabel.eulerangles import euler2mat

import fcmseg

BRAIN = nibabel.load(Path(__file__).parents[2] / "data" / "brain.nii.gz")
VALUES, AFFINE = np.rint(BRAIN.get_fdata()).astype(np.int16), BRAIN.affine
MIDDLE = VALUES.shape[2] // 2
RESULT = Path("fcmseg-out/scan")


def nifti(values=VALUES, affine=AFFINE, header=None):
    return nibabel.Nifti1Image(values, affine, header)


def labels():
    return np.asarray(nibabel.load(RESULT / "labels.nii.gz").dataobj)


@pytest.fixture(scope="module")
def expected():
    return fcmseg.segment(nifti()).labels


@pytest.fixture
def run(fcmseg_command):
    def run(image, *words, name="scan.nii.gz", mask=None):
        nibabel.save(image, name)
        if mask is not None:
            nibabel.save(mask, "mask.nii.gz")
            words = (*words, "--mask", "mask.nii.gz")
        return fcmseg_command(name, "--save", "labels", *words)

    return run


@pytest.mark.slow
def test_a_scaled_big_endian_scan_gives_maps_with_a_fresh_header(run, expected):
    image = nifti(VALUES * 2 - 100, header=nibabel.Nifti1Header(endianness=">"))
    image.set_data_dtype(">i2")
    image.header.set_slope_inter(0.5, 50)
    image.header["descrip"], image.header["cal_max"] = "Patient 4711", 900
    assert run(image, name="scan.NII.GZ").exit_code == 0
    assert np.array_equal(labels(), expected)
    written = nibabel.load(RESULT / "labels.nii.gz")
    assert written.get_data_dtype() == np.uint8 and np.array_equal(written.affine, AFFINE)
    assert written.header["descrip"] == b"" and written.header["cal_max"] == 0


@pytest.mark.slow
def test_one_volume_with_no_time_step(run, expected):
    image = nifti(VALUES[..., None])
    image.header["pixdim"][4] = 0
    run(image)
    assert np.array_equal(labels(), expected)
    volume = json.loads((RESULT / "summary.json").read_text())["quality"]["total_volume_ml"]
    assert volume == pytest.approx((VALUES > 0).sum() * abs(np.linalg.det(AFFINE)) / 1000)


@pytest.mark.parametrize("cut", [MIDDLE, slice(MIDDLE, MIDDLE + 1), slice(MIDDLE, MIDDLE + 3)])
def test_slices_keep_their_shape_and_three_are_not_color(run, expected, cut):
    run(nifti(VALUES[..., cut]), "--no-atlas", "--contrast", "t1")
    assert labels().shape == VALUES[..., cut].shape
    assert np.mean((labels() == expected[..., cut])[labels() > 0]) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["4-D", "5-D", "RGB"])
def test_several_volumes_are_channels_only_on_request(run, expected, kind):
    values = np.stack([VALUES * (255 / VALUES.max())] * 3, axis=-1).round().astype(np.uint8, "C")
    rgb = values.view([(color, "u1") for color in "RGB"])[..., 0]
    image = nifti({"4-D": values, "5-D": values[..., None, :], "RGB": rgb}[kind])
    refused = run(image)
    assert refused.exit_code == 1
    assert "×".join(map(str, VALUES.shape)) in refused.stderr and "--channel-axis" in refused.stderr
    run(image, "--channel-axis", "-1")
    assert np.mean((labels() == expected)[expected > 0]) > 0.95


@pytest.mark.slow
def test_an_oblique_scan_with_thick_slices_stays_on_its_grid(run, expected):
    affine = nibabel.affines.from_matvec(euler2mat(0.3, 0.2, 0.1)) @ AFFINE @ np.diag([1, 1, 3, 1])
    run(nifti(VALUES[..., ::3], affine))
    assert np.allclose(nibabel.load(RESULT / "labels.nii.gz").affine, affine, atol=1e-4)
    assert np.mean((labels() == expected[..., ::3])[labels() > 0]) > 0.93


@pytest.mark.slow
@pytest.mark.parametrize("inside", [np.uint8(255), np.float32(0.9999999)])
def test_a_mask_stored_in_another_pose_is_used(run, inside):
    wanted = (VALUES > 0) & (np.arange(VALUES.shape[2]) > MIDDLE // 2)
    run(nifti(), mask=nifti(wanted * inside).as_reoriented([[2, -1], [0, 1], [1, -1]]))
    assert np.array_equal(labels() > 0, wanted)


@pytest.mark.parametrize(
    ("scan", "mask", "causes"),
    [
        (nifti(), nifti(VALUES[1:]), [f"{len(VALUES) - 1}×", f"{len(VALUES)}×", "another grid"]),
        (nifti(), nifti(0 * VALUES), ["mask.nii.gz", "empty"]),
        (nifti(0 * VALUES), None, ["zero"]),
    ],
    ids=["another grid", "empty mask", "blank scan"],
)
def test_a_refusal_names_its_cause_and_writes_nothing(run, scan, mask, causes):
    result = run(scan, mask=mask)
    assert result.exit_code == 1 and not RESULT.exists()
    assert all(cause in result.stderr for cause in ["scan.nii.gz", *causes])


def test_a_truncated_scan(fcmseg_command):
    Path("scan.nii.gz").write_bytes(Path(BRAIN.get_filename()).read_bytes()[:-2000])
    result = fcmseg_command("scan.nii.gz")
    assert result.exit_code == 1 and "cut short" in result.stderr and not RESULT.exists()
