import csv
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def picture(here):
    """Save a 20×20 picture whose top `dark` rows are dark, and return its path."""

    def save(name, dark=10, levels=(40, 200)):
        pixels = np.repeat(levels, [dark, 20 - dark])[:, None] + np.arange(20) % 3
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(name, "PNG")
        return Path(name)

    return save


@pytest.fixture
def batch(fcmseg_command):
    """Segment into two classes under out/, saving little."""
    return lambda *words: fcmseg_command("--c", 2, "--save", "labels,overview", "-o", "out", *words)


@pytest.fixture
def table_rows():
    """The rows of a results.tsv by name."""

    def read(folder="out"):
        with Path(folder, "results.tsv").open(encoding="utf-8-sig", newline="") as file:
            return {row["name"]: row for row in csv.DictReader(file, delimiter="\t")}

    return read


@pytest.fixture
def small_brain(here):
    """Save the sample brain, with its values times `gain`, and return the image."""
    sample = nibabel.load(Path(__file__).parents[2] / "data" / "brain.nii.gz")

    def save(name, gain=1):
        scan = nibabel.Nifti1Image(sample.get_fdata(dtype=np.float32) * gain, sample.affine)
        scan.header["descrip"] = "Patient 4711"
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(scan, name)
        return scan

    return save
