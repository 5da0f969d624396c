import numpy as np
import pytest

from fcmseg.features.cielab import srgb_to_lab
from fcmseg.features.cielab_kernel import stored_to_lab
from fcmseg.features.rows import Elements


@pytest.mark.parametrize("channels", [1, 3])
def test_the_lab_kernel_agrees_with_the_formula_wherever_a_block_starts(channels):
    unit = np.random.default_rng(0).uniform(-0.1, 1.5, (5000, channels)).astype(np.float32)
    unit[:1000] *= 0.1
    lab = stored_to_lab(unit, 0, 1)
    np.testing.assert_allclose(lab, srgb_to_lab(unit), atol=1e-3)
    assert np.array_equal(stored_to_lab(unit[77:1001], 0, 1), lab[77:1001])


@pytest.mark.parametrize("share", [0.001, 0.5, 1])
@pytest.mark.parametrize("data_order", "CF")
@pytest.mark.parametrize("mask_order", "CF")
def test_rows_picked_on_demand_are_those_of_the_layout(mask_order, data_order, share):
    rng = np.random.default_rng(0)
    values = np.asarray(rng.random((30, 40, 50, 2)), order=data_order)
    elements = Elements(np.asarray(rng.random((30, 40, 50)) < share, order=mask_order))
    expected, read = elements.layout.gather(values), elements.reader(values)
    for start, stop in [(0, len(expected)), *np.sort(rng.integers(0, len(expected), (20, 2)))]:
        assert np.array_equal(read(slice(start, stop)), expected[start:stop])
