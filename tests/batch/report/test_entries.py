import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from fcmseg.batch.report.entries import read_entry

BRAIN = Path(__file__).parents[3] / "data" / "brain.nii.gz"


def test_the_report_has_the_sizes_that_the_terminal_shows(fcmseg_command, here):
    values = np.random.default_rng(0).gamma(1, 20, (8, 30, 30)).astype("f4")
    scale = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite("cells.tif", values, imagej=True, resolution=(2, 2), metadata=scale)
    shown = re.findall(r"([\d,.]+) µm\^3", fcmseg_command("cells.tif", "-o", "out").stdout)
    entry = read_entry(here / "out", here / "out/cells/summary.json")
    assert [float(size.replace(",", "")) for size in shown] == [one.size for one in entry.classes]


def test_a_brain_without_bias_correction_differs_in_its_settings(fcmseg_command, here):
    entries = []
    for name, *options in (["usual"], ["uneven", "--no-bias"]):
        fcmseg_command(shutil.copy(BRAIN, here), "-o", "out", "--name", name, *options)
        entries.append(read_entry(here / "out", here / "out" / name / "summary.json"))
    assert [entry.settings.get("bias") for entry in entries] == ["True", None]
    total = sum(one.size for one in entries[0].classes)
    assert all(one.share == pytest.approx(one.size / total) for one in entries[0].classes)


def test_further_figures_of_a_summary_become_columns(batch, fcmseg_command, picture, table_rows):
    batch(picture("sub-01_ses-a_T1w.png")), batch(picture("sub-02.png"))
    file = Path("out/sub-02/summary.json")
    further = {
        "quality": {"lesion_volume_ml": 2.5},
        "objects": {"label": 2, "name": "2", "count": 37},
        "structures": [{"label": 10, "name": "Left-Thalamus", "volume_ml": 7.1}],
        "choice": [{"c": 2, "score": 0.5}],
    }
    file.write_text(json.dumps(json.loads(file.read_text()) | further))
    fcmseg_command("report", "out")
    first, second = table_rows().values()
    assert (first["participant_id"], first["session_id"]) == ("sub-01", "ses-a")
    assert {key: cell for key, cell in second.items() if cell and not first[key]} == {
        "lesion_volume_ml": "2.5",
        "objects": "37",
        "structures_Left-Thalamus_volume_ml": "7.1",
        "unusual": "its summary was edited",
    }
