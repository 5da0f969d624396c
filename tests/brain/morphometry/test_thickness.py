"""Cortical thickness, against phantoms whose thickness is known."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest

import fcmseg
from benchmarks.brain.morphometry_phantom import folded_cortex, measured
from fcmseg.base.errors import OptionError


def layers(*widths):
    """The fractions of flat layers across the first axis: WM, GM, CSF, GM and WM, in voxels."""
    edges = np.cumsum([0, *widths])
    shares = np.diff(np.clip(edges[:, None] - np.arange(int(edges[-1])), 0, 1), axis=0)
    profile = np.float32([shares[2], shares[1] + shares[3], shares[0] + shares[4]])
    return np.tile(profile[..., None, None], (1, 1, 16, 16))


def middle_thickness(fractions, spacing):
    cortex, volume = measured(fractions, spacing), np.zeros(fractions.shape[1:])
    volume.ravel()[cortex.voxels] = cortex.thickness
    return volume[:, 8, 8][volume[:, 8, 8] > 0]


@pytest.mark.parametrize(
    ("truth", "gap", "spacing"),
    [(truth, gap, (1, 1, 1)) for truth in (1.5, 4) for gap in (0, 0.6, 2)]
    + [(2.5, 0, (1, 1, 1.5)), (2.5, 2, (1.2, 0.8, 1))],
)
def test_a_folded_cortex_with_open_or_closed_sulci(truth, gap, spacing):
    fractions, scored = folded_cortex(truth, gap, spacing)
    cortex = measured(fractions, spacing)
    errors = (cortex.thickness - truth)[scored.ravel()[cortex.voxels]]
    assert np.abs(errors).mean() < 0.12


@pytest.mark.parametrize("start", [5, 5.3, 5.6])
def test_the_banks_of_a_sulcus_keep_their_own_thickness(start):
    thickness = middle_thickness(layers(start, 4, 1.5, 2, 8), (1, 1, 1))
    assert thickness[:3] == pytest.approx(4, abs=0.25)
    assert thickness[-1] == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize(("near", "gap", "far"), [(3, 0, 3), (5, 1, 2)])
def test_no_column_crosses_a_sulcus(near, gap, far):
    fractions = layers(4, near, gap, far, 4)
    cortex = measured(fractions, (1, 1, 1))
    is_near = np.unravel_index(np.flatnonzero(cortex.voxels), fractions.shape[1:])[0] < 4 + near
    assert not set(cortex.columns[is_near]) & set(cortex.columns[~is_near])
    assert len(set(cortex.columns)) == 2 * 16 * 16


def test_gray_matter_on_no_white_matter_has_no_thickness():
    cortex = measured(layers(0, 3, 3, 3, 0), (1, 1, 1))
    assert cortex.voxels.sum() == 6 * 16 * 16 and not cortex.thickness.any()


def save_phantom(name, truth, spacing):
    """Save a noisy T1 of the phantom and its mask, and return the voxels to score."""
    fractions, scored = folded_cortex(truth, 2, spacing)
    values = np.tensordot([35, 88, 120], fractions, 1)
    values += np.random.default_rng(0).normal(0, 2, values.shape)
    for ending, volume in (".nii", values), ("_mask.nii", np.ones(values.shape)):
        nibabel.save(nibabel.Nifti1Image(volume, np.diag([*spacing, 1])), name + ending)
    return scored


@pytest.mark.slow
def test_the_command_measures_a_scan_and_refuses_thick_slices_alone(fcmseg_command):
    save_phantom("thick", 3, (1, 1, 3))
    scored = save_phantom("fine", 3, (1, 1, 1))
    Path("scans.csv").write_text("input,mask\nthick.nii,thick_mask.nii\nfine.nii,fine_mask.nii\n")
    how = "--no-atlas", "--contrast", "t1", "--save", "default,thickness", "-o", "out"
    run = fcmseg_command("--inputs", "scans.csv", *how)
    assert run.exit_code == 1 and "1 × 1 × 3 mm" in run.stderr
    assert not Path("out/thick").exists()

    thickness = nibabel.load("out/fine/thickness.nii.gz").get_fdata()
    assert thickness[scored & (thickness > 0)].mean() == pytest.approx(3, abs=0.15)
    summary = json.loads(Path("out/fine/summary.json").read_text())
    assert summary["quality"]["mean_thickness_mm"] == pytest.approx(3, abs=0.15)
    assert "mean_thickness_mm" in Path("out/results.tsv").read_text()


def test_only_a_brain_has_a_thickness():
    with pytest.raises(OptionError, match="brain scan"):
        _ = fcmseg.segment(np.eye(8), c=2, preset="plain").thickness
