import csv

import numpy as np
import pytest
from nibabel.affines import apply_affine

import fcmseg

# The right side's number, the left side's, and a place in the right one, in the header's mm.
PLACES = {
    "thalamus": (49, 10, (12, -18, 8)),
    "caudate": (50, 11, (13, 14, 9)),
    "putamen": (51, 12, (26, 4, 2)),
    "hippocampus": (53, 17, (29, -20, -15)),
    "amygdala": (54, 18, (24, -3, -19)),
    "cerebellar cortex": (47, 8, (35, -72, -35)),
    "white matter": (41, 2, (26, -12, 32)),
}


@pytest.mark.parametrize("name", PLACES)
def test_structures_lie_where_anatomy_has_them(colin, name):
    right, left, (x, y, z) = PLACES[name]
    for number, place in ((right, (x, y, z)), (left, (-x, y, z))):
        assert np.bincount(colin.result.structures[colin.ball(place, 4)]).argmax() == number


def test_structures_agree_with_the_tissues(colin):
    structures = colin.result.structures
    assert np.array_equal(structures > 0, colin.inside)
    for tissue, numbers in enumerate([(4, 43, 24), (3, 42, 10, 49, 13, 52, 17), (2, 41, 7, 46)], 1):
        assert set(colin.labels[np.isin(structures, numbers)]) == {tissue}


@pytest.mark.parametrize("pose", [[[0, -1], [1, 1], [2, 1]], [[1, 1], [0, 1], [2, -1]]])
def test_left_is_the_subjects_left_however_the_scan_is_stored(colin, pose):
    image = colin.nifti(colin.head).as_reoriented(pose)
    structures = fcmseg.segment(image).structures
    assert apply_affine(image.affine, np.argwhere(structures == 10))[:, 0].max() < 2
    assert np.sum(structures == 10) == np.sum(colin.result.structures == 10)


def test_fluid_in_the_white_matter_far_from_a_ventricle_is_not_part_of_it(colin):
    hole = colin.ball((32, 36, 12), 4)
    result = colin.segment(np.where(hole, colin.result.centers[0, 0], colin.head))
    assert np.mean(result.structures[hole] == 24) > 0.7


def test_the_table_has_each_structures_volume(colin, tmp_path):
    colin.result.save(tmp_path, maps="structures")
    with (tmp_path / "structures.tsv").open() as file:
        rows = {row["name"]: row for row in csv.DictReader(file, delimiter="\t")}
    volume = np.sum(colin.result.structures == 10) * 0.008
    assert rows["Left-Thalamus"]["label"] == "10" and 6 < volume < 12
    assert float(rows["Left-Thalamus"]["volume_ml"]) == pytest.approx(volume, abs=1e-3)
    assert len(colin.result.summary["structures"]) == len(rows)
