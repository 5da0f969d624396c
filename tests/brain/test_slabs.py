"""A fine scan is worked through in slabs. Here a coarse one is, and must give the same."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

from fcmseg.spatial import masked

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scans(colin):
    """A T1 on voxels that resolve the cortex, and a FLAIR with a lesion."""
    t1 = ndimage.affine_transform(colin.head, [0.75] * 3, 0, (120, 144, 120), order=1)
    flair = np.where(colin.ball((28, -10, 30), 7), 1600, colin.scan("flair"))
    return colin.nifti(t1, colin.affine @ np.diag([0.75] * 3 + [1])), colin.nifti(flair)


def test_slabs_change_no_map(colin, scans, monkeypatch):
    def maps():
        result = colin.segment(scans[0].dataobj, scans[0].affine, channels=[scans[1]])
        return result.soft, result.lesions, result.thickness, result.mni_gm, result.parcels

    *whole, parcels = maps()
    monkeypatch.setattr(masked, "_SLAB", 400_000)
    *by_slabs, parcels_by_slabs = maps()
    assert whole[1].sum() > 200
    for ours, expected in zip(by_slabs, whole, strict=True):
        assert np.abs(ours - expected).sum() < 0.005 * expected.sum()
    assert np.mean((parcels_by_slabs != parcels)[parcels > 1000]) < 0.01


def test_a_result_holds_little_more_than_the_voxels_of_its_brain(colin):
    scan = colin.nifti(colin.head.astype(np.int16))
    tracemalloc.start()
    result = colin.segment(scan.dataobj)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    # The scan and its mask; the signal, the fractions and the index; and what does not grow.
    assert held < 4 * colin.head.size + 16 * np.count_nonzero(result.labels) + 2_000_000
