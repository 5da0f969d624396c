import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from fcmseg.cli.main import main

ROOT = Path(__file__).parent.parent
collect_ignore = [] if find_spec("transformers") else ["features/test_deep.py"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def fcmseg_command(here):
    """Run the command in this process. The result has exit_code, stdout and stderr."""
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def python_process(here):
    """Run a script in a process of its own."""

    def run(script, *words, **options):
        command = [sys.executable, "-c", script, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run


@pytest.fixture(scope="session")
def sample_photo():
    return np.asarray(Image.open(ROOT / "data" / "photo.png"))


@pytest.fixture
def small_photo(here, sample_photo):
    """A crop of the sample photo, saved as photo.png in the working directory."""
    Image.fromarray(sample_photo[::5, ::5]).save("photo.png")
    return Path("photo.png")


@pytest.fixture
def small_scan(here):
    """Three slabs of 1000, 2000 and 3000 voxels of 2 mm^3 each, saved as scan.nii.gz."""
    levels = np.repeat([300, 600, 900], [5, 10, 15])[:, None, None]
    voxels = levels + np.random.default_rng(0).integers(-20, 20, (30, 20, 10))
    affine = np.array([[0, -1, 0, 10], [1, 0, 0, -20], [0, 0, 2, 5], [0, 0, 0, 1.0]])
    scan = nibabel.Nifti1Image(voxels.astype(np.int16), affine)
    scan.header["descrip"] = "Patient 4711"
    nibabel.save(scan, "scan.nii.gz")
    return Path("scan.nii.gz")


@pytest.fixture(scope="session")
def contents_of():
    """Every file under a folder, by relative name."""
    return lambda folder: {
        str(file.relative_to(folder)): file.read_bytes()
        for file in sorted(Path(folder).rglob("*"))
        if file.is_file()
    }
