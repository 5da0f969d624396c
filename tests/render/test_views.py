import nibabel
import numpy as np

from fcmseg.load import load_image
from fcmseg.render.views import choose_views


def slices_of(scan):
    image = load_image(scan)
    views = choose_views(image, np.ones(image.shape), 100)
    return [(view.of(image.data)[..., 0], view.extent) for view in views]


def test_slices_show_a_scan_the_same_way_up_however_it_is_stored():
    right, anterior, superior = np.indices((6, 8, 10))
    voxels = (1 + right + 10 * anterior + 100 * superior).astype(np.int16)
    scan = nibabel.Nifti1Image(voxels, np.diag([1, 2, 3, 1.0]))
    (axial, extent), (coronal, _), (sagittal, _) = expected = slices_of(scan)
    assert extent == (6, 16)
    assert axial[0, -1] == axial.max()
    assert coronal[0, -1] == coronal.max()
    assert sagittal[0, -1] == sagittal.max()
    restored = slices_of(scan.as_reoriented([[2, -1], [0, 1], [1, -1]]))
    for (ours, our_extent), (theirs, their_extent) in zip(restored, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
        assert our_extent == their_extent
