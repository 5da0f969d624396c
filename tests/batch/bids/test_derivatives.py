import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import nibabel
import numpy as np
import pytest
from bids import BIDSLayout
from scipy import ndimage

from fcmseg.base.errors import InputError
from fcmseg.batch.bids.derivatives import BidsNaming
from fcmseg.batch.bids.entities import entities_of, file_name, kept_entities
from fcmseg.batch.bids.scans import find_lesions, find_mask, find_scans
from fcmseg.batch.naming import find_inputs
from fcmseg.results.catalog import MAPS

QUICK = ["--no-atlas", "--no-bias", "--no-smooth"]
SCANS = [
    "sub-01/ses-a/anat/sub-01_ses-a_run-1",
    "sub-01/ses-a/anat/sub-01_ses-a_acq-fast_run-1",
    "sub-02/anat/sub-02",
]


@pytest.fixture
def dataset(small_brain):
    for scan in SCANS:
        small_brain(f"raw/{scan}_T1w.nii")
    Path("raw/sub-02/anat/sub-02_part-phase_T1w.nii").touch()
    Path("raw/sub-02/anat/sub-02_T2starw.nii").touch()
    Path("raw/dataset_description.json").write_text('{"Name": "raw", "BIDSVersion": "1.10.0"}')
    return Path("raw")


@pytest.fixture
def app(fcmseg_command, dataset):
    """The app, by default without the atlas, which takes seconds."""

    def run(*words, atlas=False):
        return fcmseg_command("bids", dataset, "out", *words, *([] if atlas else QUICK))

    return run


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def validated_subjects():
    validator = Path(sysconfig.get_path("scripts"), "bids-validator-deno")
    checked = subprocess.run([validator, "out", "--json"], capture_output=True, text=True)
    report = json.loads(checked.stdout)
    assert not [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"]
    assert checked.returncode == 0
    return sorted(report["summary"]["subjects"])


@pytest.mark.slow
def test_the_validator_passes_it_and_pybids_finds_each_map(app, here, table_rows, contents_of):
    assert app("participant", atlas=True).exit_code == 0
    assert validated_subjects() == ["01", "02"]

    layout = BIDSLayout("out", is_derivative=True, validate=False)
    for own in (
        {"subject": "01", "session": "a", "run": 1, "acquisition": None},
        {"subject": "01", "session": "a", "run": 1, "acquisition": "fast"},
        {"subject": "02"},
    ):
        (dseg,) = layout.get(suffix="dseg", desc=None, space=None, **own)
        (mask,) = layout.get(suffix="mask", desc="brain", extension=".nii.gz", **own)
        soft = [layout.get(suffix="probseg", label=name, **own) for name in ("GM", "WM", "CSF")]
        soft = np.array([voxels(file.path) for (file,) in soft])
        labels, inside = voxels(dseg.path), voxels(mask.path) > 0
        assert np.array_equal(labels > 0, inside)
        assert np.array_equal(np.choose(labels[inside] - 1, soft[:, inside]), soft.max(0)[inside])
    scan = voxels("raw/sub-02/anat/sub-02_T1w.nii")
    assert scan[labels == 3].mean() < scan[labels == 1].mean() < scan[labels == 2].mean()
    assert table_rows()["sub-01_ses-a_run-1"]["participant_id"] == "sub-01"
    (structures,) = layout.get(subject="02", desc="structures", extension=".nii.gz")
    (lookup,) = layout.get(subject="02", desc="structures", extension=".tsv")
    assert set(np.unique(voxels(structures.path))) <= {0, *lookup.get_df()["index"]}
    (lesions,) = layout.get(subject="02", suffix="probseg", label="L")
    assert voxels(lesions.path).shape == labels.shape
    assert Path("out/dseg.tsv").read_text().splitlines()[1] == "1\tGray Matter\tGM"
    assert float(table_rows()["sub-02"]["label_volume_ml_WM"]) == pytest.approx(
        (labels == 2).sum() * 0.008
    )
    assert all(Path(scan).name in Path("out/report.html").read_text() for scan in SCANS)
    assert not nibabel.load(dseg.path).header["descrip"].item()

    assert [file.name for file in find_inputs([Path("out")], here)] == ["out"]

    first = contents_of("out")
    assert not any(here.name.encode() in content for content in first.values())
    assert app("participant", atlas=True).stderr.count("skipped") == 3
    assert app("group").exit_code == 0
    assert contents_of("out") == first


@pytest.mark.slow
def test_morphometry_has_fmripreps_names_and_joins_the_table(
    fcmseg_command, small_brain, table_rows
):
    scan = small_brain("raw/sub-01/anat/sub-01_T1w.nii")
    fine = ndimage.affine_transform(scan.get_fdata(), [0.75] * 3, 0, (120, 144, 120), order=1)
    affine = scan.affine @ np.diag([0.75, 0.75, 0.75, 1])
    nibabel.save(nibabel.Nifti1Image(fine, affine), "raw/sub-01/anat/sub-01_T1w.nii")
    nibabel.save(nibabel.Nifti1Image(np.full((9, 9, 9), 5, np.uint8), np.eye(4)), "atlas.nii")
    Path("out").mkdir()
    Path("out/.bidsignore").write_text("notes.txt\n*_summary.json")
    further = "--save", "mni,parcels,thickness,check", "--parcellation", "atlas.nii"
    assert fcmseg_command("bids", "raw", "out", "participant", *further).exit_code == 0
    assert validated_subjects() == ["01"]
    assert Path("out/.bidsignore").read_text().startswith("notes.txt\n*_summary.json\n")

    space = "MNI152NLin2009cAsym"
    assert {file.name for file in Path("out").glob("sub-01/anat/*.nii.gz")} >= {
        f"sub-01_space-{space}_desc-preproc_T1w.nii.gz",
        f"sub-01_space-{space}_seg-fcm_label-GM_desc-modulated_probseg.nii.gz",
        f"sub-01_from-T1w_to-{space}_mode-image_xfm.nii.gz",
        f"sub-01_from-{space}_to-T1w_mode-image_xfm.nii.gz",
        "sub-01_seg-fcm_desc-parcels_dseg.nii.gz",
        "sub-01_thickness.nii.gz",
    }
    row = table_rows()["sub-01"]
    assert 2 < float(row["parcels_ctx-lh-precuneus_thickness_mm"]) < 3.5
    assert 2 < float(row["mean_thickness_mm"]) < 3.5
    assert float(row["parcellation_region-5_volume_ml"]) > 0


def test_scans_that_differ_only_in_their_grid_keep_apart_in_mni_space():
    def stems(name):
        naming = BidsNaming(tuple(entities_of(Path(name)).items()), name)
        return {naming.stem(one) for one in MAPS.values() if one.group == "mni"}

    names = "sub-1_T2w.nii", "sub-1_space-ACPC_T2w.nii", "sub-1_space-ACPC_res-2_T2w.nii"
    assert len(set.union(*map(stems, names))) == 18
    assert "sub-1_from-T2w_to-MNI152NLin2009cAsym_mode-image_xfm" in stems(names[0])


@pytest.mark.slow
def test_masks_are_used_and_failures_reach_the_group_level(app, table_rows):
    scan = nibabel.load("raw/sub-02/anat/sub-02_T1w.nii")
    mask = (scan.get_fdata() > 0) & (np.arange(scan.shape[2]) > 20)
    masks = Path("our masks").resolve()
    (masks / "sub-02/anat").mkdir(parents=True), (masks / "sub-01/ses-a/anat").mkdir(parents=True)
    (masks / "sub-01/ses-a/anat/sub-01_ses-a_acq-fast_desc-brain_mask.nii").touch()
    stored = nibabel.Nifti1Image(mask.astype(np.uint8), scan.affine)
    nibabel.save(stored, masks / "sub-02/anat/sub-02_desc-brain_mask.nii.gz")
    assert "participant level first" in app("group").stderr
    result = app("--participant_label", "sub-02", "01", "09", "participant", "--masks", masks)
    assert result.stderr.count("no brain mask") == 1
    assert "sub-09: there is no T1w" in result.stderr
    assert np.array_equal(voxels("out/sub-02/anat/sub-02_seg-fcm_dseg.nii.gz") > 0, mask)
    shutil.copy("raw/sub-02/anat/sub-02_T1w.nii", "raw/sub-02/anat/sub-02_run-2_T1w.nii")
    app("group")
    rows = table_rows()
    assert "no brain mask" in rows["sub-01_ses-a_run-1"]["message"]
    assert "T1w.nii: sub-01/ses-a/anat/" in rows["sub-01_ses-a_acq-fast_run-1"]["message"]
    assert "not been segmented" in rows["sub-02_run-2"]["message"]
    assert rows["sub-02"]["status"] == "done"


def test_edits_are_kept(app, contents_of):
    app("participant", "--participant-label", "02")
    assert not Path("out/sub-01").exists()
    Path("out/sub-02/anat/sub-02_seg-fcm_dseg.nii.gz").write_bytes(b"corrected")
    description = Path("out/dataset_description.json")
    description.write_text(json.dumps({**json.loads(description.read_text()), "License": "CC0"}))
    before = contents_of("out/sub-02")
    assert "was edited" in app("participant", "--participant-label=02").stderr
    assert contents_of("out/sub-02") == before
    assert app("participant", "--participant-label", "02", "--overwrite").exit_code == 0
    assert "CC0" in description.read_text()


def test_an_edited_mask_that_is_read_from_the_output_is_kept(app):
    app("participant", "--participant-label", "02")
    path = Path("out/sub-02/anat/sub-02_desc-brain_mask.nii.gz")
    mask = nibabel.load(path)
    edited = voxels(path) * (np.arange(mask.shape[2]) > 10) * np.uint8(255)
    nibabel.save(nibabel.Nifti1Image(edited, mask.affine), path)
    content = path.read_bytes()
    for _ in range(2):
        run = app("participant", "--participant-label", "02", "--masks", "out", "--overwrite")
        assert run.exit_code == 0 and path.read_bytes() == content
    assert path.with_name("sub-02_desc-brain_mask.json").exists()
    assert np.array_equal(voxels("out/sub-02/anat/sub-02_seg-fcm_dseg.nii.gz") > 0, edited > 0)
    assert app("participant", "--participant-label", "02", "--overwrite").exit_code == 1
    assert path.read_bytes() == content


@pytest.mark.slow
def test_lesions_are_left_out_and_any_entity_passes_the_validator(fcmseg_command, small_brain):
    anat = "raw/sub-01/anat/sub-01"
    scan = small_brain(f"{anat}_ce-gad_echo-1_part-mag_T1w.nii")
    small_brain(f"{anat}_space-Own_res-2_desc-preproc_T1w.nii")
    lesion = np.zeros(scan.shape, np.uint8)
    lesion[30:36, 40:46, 40:46] = 1
    nibabel.save(nibabel.Nifti1Image(lesion, scan.affine), f"{anat}_label-lesion_roi.nii.gz")
    Path("raw/sub-02/func").mkdir(parents=True)
    run = fcmseg_command("bids", "raw", "out", "participant", *QUICK)
    assert run.exit_code == 0 and "sub-02: there is no T1w" in run.stderr
    own, other = sorted(Path("out").glob("sub-01/anat/*_desc-brain_mask.nii.gz"))
    assert not voxels(own)[lesion > 0].any() and voxels(other)[lesion > 0].all()
    assert validated_subjects() == ["01"]


def test_a_visits_other_contrasts_are_channels_or_lead_it(here):
    names = {
        "a": "run-1_T1w run-2_T1w run-1_T2w run-2_T2w FLAIR ce-gad_run-1_FLAIR space-MNI_PDw",
        "b": "FLAIR T2w part-phase_PDw",
        "c": "FLAIR",
    }
    for visit, files in names.items():
        (folder := Path(f"sub-1/ses-{visit}/anat")).mkdir(parents=True)
        for name in files.split():
            (folder / f"sub-1_ses-{visit}_{name}.nii").touch()
    found = [(scan.path, *scan.channels) for scan in find_scans(here, ())]
    assert [" ".join(path.stem.removeprefix("sub-1_ses-") for path in one) for one in found] == [
        "a_run-1_T1w a_run-1_T2w a_FLAIR",
        "a_run-2_T1w a_run-2_T2w a_FLAIR",
        "a_space-MNI_PDw",
        "b_T2w b_FLAIR",
        "c_FLAIR",
    ]
    assert not any(scan.channels for scan in find_scans(here, (), channels=False))


@pytest.mark.parametrize(
    "name", ["label-lesion_roi", "desc-lesion_mask", "space-orig_label-L_desc-T1lesion_mask"]
)
def test_lesion_masks_as_studies_name_them(here, name):
    (folder := here / "sub-1/anat").mkdir(parents=True)
    (mask := folder / f"sub-1_{name}.nii.gz").touch()
    assert find_lesions(here, Path("sub-1_T1w.nii")) == mask
    assert find_mask(here, Path("sub-1_T1w.nii")) is None


def test_refusals_name_the_options_that_the_app_has(app):
    app("participant", "--participant-label", "02")
    cube = np.random.default_rng(0).integers(100, 200, (30, 30, 30), np.int16)
    nibabel.save(nibabel.Nifti1Image(cube, np.eye(4)), "raw/sub-02/anat/sub-02_T1w.nii")
    message = app("participant", "--participant-label", "02").stderr
    assert "OUT_DIR" in message and "--name" not in message
    assert "--masks DIR" in app("participant", "--participant-label", "02", "--overwrite").stderr


def test_other_datasets_are_left_alone(fcmseg_command, app, dataset, contents_of):
    before = contents_of(dataset)
    for out in dataset, dataset / "sub-02":
        assert fcmseg_command("bids", dataset, out, "participant").exit_code == 2
    assert app("participant", "--c", 4).exit_code == 2
    assert "no sub-*" in fcmseg_command("bids", dataset / "sub-02", "out", "participant").stderr
    Path("out").mkdir()
    Path("out/dataset_description.json").write_text('{"GeneratedBy": [{"Name": "sMRIPrep"}]}')
    assert "another dataset" in app("participant", "--overwrite").stderr
    assert (contents_of(dataset), len(contents_of("out"))) == (before, 1)


def test_the_closest_mask_in_the_scans_space_is_taken(here):
    def mask_for(entities):
        found = find_mask(here, Path(f"sub-1_{entities}_T1w.nii"))
        return found and found.name.removeprefix("sub-1_").removesuffix("_mask.nii.gz")

    (folder := Path("sub-1/ses-a/anat")).mkdir(parents=True)
    for name in ("run-1_desc-brain", "desc-brain", "run-2_space-MNI_desc-brain", "run-2_desc-eye"):
        (folder / f"sub-1_ses-a_{name}_mask.nii.gz").touch()
    assert mask_for("ses-a_run-1") == "ses-a_run-1_desc-brain"
    assert mask_for("ses-a_run-2") == "ses-a_desc-brain"
    assert mask_for("ses-a_run-2_space-MNI_desc-preproc") == "ses-a_run-2_space-MNI_desc-brain"
    assert mask_for("ses-b_run-1") is None
    (folder / "sub-1_ses-a_label-brain_mask.nii").touch()
    with pytest.raises(InputError, match="both fit"):
        mask_for("ses-a_run-2")


def test_entities_keep_the_standards_order():
    names = ["sub-1_desc-preproc", "sub-2_space-MNI_res-2_desc-a", "sub-2_space-MNI_res-2_desc-b"]
    kept = kept_entities([Path(f"{name}_T1w.nii.gz") for name in names])
    assert [file_name(own | {"label": "GM", "seg": "fcm"}, "probseg") for own in kept[:2]] == [
        "sub-1_seg-fcm_label-GM_probseg",
        "sub-2_space-MNI_seg-fcm_res-2_label-GM_desc-a_probseg",
    ]
    with pytest.raises(InputError, match="twice"):
        kept_entities([Path("sub-1_T1w.nii"), Path("sub-1_T1w.nii.gz")])


def test_the_app_offers_only_what_applies_to_brains(fcmseg_command):
    offered = fcmseg_command("bids", "--help").stdout
    assert "--no-bias" in offered and not any(o in offered for o in ("--space", "--min-size"))
    refused = fcmseg_command("bids", "raw", "out", "participant", "--min-size", 5)
    assert refused.exit_code == 2 and "--preset" not in refused.stderr
