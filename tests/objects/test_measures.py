import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label, regionprops_table

from fcmseg.objects.detection.runs import Runs
from fcmseg.objects.measures import shape_columns


def test_shapes_are_measured_as_in_scikit_image():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(150, 170)), 1.7)
    labels = label(field > 0.03, connectivity=1)
    names = {"area": "area", "perimeter": "perimeter_crofton", "solidity": "solidity"}
    names |= {"major_axis": "axis_major_length", "diameter": "equivalent_diameter_area"}
    names |= {"eccentricity": "eccentricity"}
    expected = regionprops_table(labels, properties=names.values())
    table = shape_columns(Runs.of_labels(labels, labels.max()), np.ones(2))
    for ours, theirs in names.items():
        assert table[ours] == pytest.approx(expected[theirs], abs=1e-6), ours


def test_a_circle_on_oblong_pixels_has_its_perimeter(balls):
    disk = balls((50, 130), (50, 50, 40), spacing=(2, 0.8)).astype(int)
    table = shape_columns(Runs.of_labels(disk, 1), np.array([2, 0.8]))
    assert table["perimeter"] == pytest.approx(2 * np.pi * 40, rel=0.02)
