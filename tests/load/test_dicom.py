import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import dcm2niix
import nibabel
import numpy as np
import pytest

import fcmseg
from fcmseg.base.errors import FcmsegWarning, InputError, MissingExtraError
from fcmseg.load import load_image
from fcmseg.load.dicom import as_series, series_in
from tests.load.dicom_files import write_series

VOXELS = np.random.default_rng(0).integers(1, 4000, (14, 16, 12))
VISIT = Path("Testcase Private")


def holds(source, voxels):
    image = load_image(source)
    scan = nibabel.as_closest_canonical(nibabel.Nifti1Image(image.data[..., 0], image.affine))
    return np.array_equal(scan.dataobj, voxels)


def test_a_folder_a_zip_and_one_file_give_what_dcm2niix_gives(here):
    files = write_series(VISIT / "a", 3, VOXELS, step=3.0)
    dcm2niix.main(["-g", "i", "-f", "converted", "-o", here, VISIT], capture_output=True)
    converted = load_image("converted.nii")
    (VISIT / "b").mkdir()
    for file in files[::2]:
        file.rename(VISIT / "b" / f"{file.name}.IMA")
    shutil.copy(files[1], VISIT / "a copy.dcm")
    (VISIT / "README").write_text("no image")
    packed = shutil.make_archive("visit", "zip", base_dir=VISIT)
    for source in (VISIT, packed, f"{packed}/series-3", VISIT / "series-3"):
        image = load_image(source)
        assert np.array_equal(image.data, converted.data) and not image.notes
        assert np.array_equal(image.affine, converted.affine) and image.spacing == (2, 2, 3)
    assert holds(write_series("other", 4, VOXELS)[5], VOXELS)


@pytest.mark.parametrize(
    ("slices", "tags", "kind"),
    [
        (3, {}, "localizer"),
        (12, {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
        (12, {"SeriesDescription": "AAHead_Scout"}, "localizer"),
        (12, {"DiffusionBValue": 1000}, "diffusion"),
        (12, {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "diffusion"),
        (12, {"ScanningSequence": ["EP", "GR"]}, "functional"),
        (12, {"SeriesDescription": "task-rest_bold"}, "functional"),
        (12, {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "phase"),
        (12, {"Modality": "PT"}, "no MR"),
    ],
)
def test_other_series_are_skipped_with_a_note(here, slices, tags, kind):
    write_series(VISIT, 1, VOXELS[..., :slices] // 2, **tags)
    write_series(VISIT, 2, VOXELS, SeriesDescription="fMRI_study_T1")
    with pytest.warns(FcmsegWarning, match=f"series-1 is .*{kind}.* skipped"):
        assert series_in(VISIT) == [VISIT / "series-2"]
    assert holds(VISIT, VOXELS) and kind in load_image(VISIT).notes[0]


def test_repeated_volumes_are_no_structural_series(here):
    for volume in range(3):
        write_series(VISIT, 7, VOXELS, AcquisitionNumber=volume)
    assert series_in(VISIT) == [VISIT / "series"]
    with pytest.raises(InputError, match=r"no structural series.*series-7 \(.*several volumes"):
        load_image(VISIT / "series")


def test_series_and_echoes_are_told_apart_by_name(here):
    write_series(VISIT / "x", 2, VOXELS)
    write_series(VISIT / "y", 5, VOXELS + 1, EchoTime=12, EchoNumbers=1)
    write_series(VISIT / "y", 5, VOXELS + 2, EchoTime=100, EchoNumbers=2)
    names = ["series-2", "series-5", "series-5-2"]
    assert [path.name for path in series_in(VISIT)] == names
    assert all(holds(VISIT / name, VOXELS + n) for n, name in enumerate(names))
    assert as_series(VISIT / "series-5") == VISIT / "y/series-5"
    with pytest.raises(InputError, match=r"several.*series-5-2 \(12 slices, echo time 100 ms"):
        load_image(VISIT)
    with pytest.raises(InputError, match="no series-9"):
        load_image(VISIT / "series-9")
    write_series(VISIT / "z", 2, VOXELS + 3, seed="another visit")
    assert holds(VISIT / "z/series-2", VOXELS + 3)
    with pytest.raises(InputError, match="several visits"):
        load_image(VISIT / "series-2")


@pytest.mark.parametrize("lost", [np.s_[7:8], np.s_[3:9], np.s_[1::2]])
def test_missing_slices_are_refused(here, lost):
    for file in write_series(VISIT, 2, np.tile(VOXELS, 2))[lost]:
        file.unlink()
    with pytest.raises(InputError, match="slices are missing"):
        load_image(VISIT)


@pytest.mark.parametrize("which", [0, 5, -1])
def test_a_slice_that_is_cut_short_is_refused_without_its_name(here, which):
    file = write_series(VISIT, 2, VOXELS)[which]
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(InputError, match="export it again") as caught:
        load_image(VISIT)
    assert file.name not in str(caught.value)


def test_a_damaged_zip_is_refused_without_the_names_within(here):
    write_series(VISIT, 2, VOXELS)
    packed = Path(shutil.make_archive("visit", "zip", base_dir=VISIT))
    content = packed.read_bytes()
    for damaged in (content[:3000], content[:3000] + bytes(200) + content[3200:]):
        packed.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged") as caught:
            load_image(packed)
        assert "Testcase" not in str(caught.value)


def test_without_the_extra(here, monkeypatch):
    write_series(VISIT, 2, VOXELS)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(MissingExtraError, match='"dicom" extra'):
        load_image(*series_in(VISIT))


def test_a_result_records_the_series_and_not_where_it_lay(here):
    write_series(VISIT, 2, VOXELS)
    packed = shutil.make_archive("Testcase", "zip", base_dir=VISIT)
    first, second = (fcmseg.segment(one, c=2, preset="plain").origin for one in (VISIT, packed))
    assert first == second and first["input"]["name"] == "series-2"


def test_a_killed_process_leaves_no_temporary_file(here):
    write_series(VISIT, 2, VOXELS)
    (temporary := here / "temporary").mkdir()
    script = (
        "import os, sys; from fcmseg.load import load_image\n"
        "from fcmseg.load.dicom import convert\n"
        "def die(path, axis): print(path.exists(), flush=True); os._exit(9)\n"
        "convert.read_scan = die; load_image(sys.argv[1])"
    )
    environment = {**os.environ, "TMPDIR": str(temporary)}
    run = subprocess.run(
        [sys.executable, "-c", script, VISIT], env=environment, capture_output=True
    )
    assert (run.returncode, run.stdout.strip()) == (9, b"True")
    deadline = time.monotonic() + 20
    while any(temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(temporary.iterdir())
