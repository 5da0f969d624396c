import nibabel
import numpy as np
import pytest

from fcmseg import InputError, segment


@pytest.fixture
def values():
    return np.random.default_rng(0).random((40, 50, 60), "f4")


@pytest.mark.parametrize("name", ["x.npy", "x.nii"])
def test_a_file_that_is_rewritten_leaves_the_labels_as_they_were(here, values, name):
    def save(array):
        if name == "x.npy":
            return np.save(name, array)
        nibabel.Nifti1Image(array, None).to_filename(name)

    save(values)
    result = segment(name, preset="plain")
    save(values[:2, ::-1])
    assert np.array_equal(result.labels, segment(values).labels)


def test_an_array_that_is_reused_leaves_the_labels_as_they_were(values):
    expected, result = segment(values).labels, segment(values)
    values[:] = 0
    assert np.array_equal(result.labels, expected)


def test_an_array_too_large_to_copy_is_checked(values):
    result = segment(values[:, ::-1], max_memory="1M")
    assert result.labels.all()
    values[3, 4, 5] += 1
    with pytest.raises(InputError, match="changed since it was segmented"):
        _ = result.soft
