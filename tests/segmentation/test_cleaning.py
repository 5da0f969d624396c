import numpy as np
import pytest

from fcmseg import segment


@pytest.mark.parametrize("preset", ["photo", "plain"])
@pytest.mark.parametrize("options", [{"smooth": True}, {"bias": True}, {"smooth": 1, "bias": True}])
def test_a_large_offset_costs_no_class(preset, options):
    truth = np.tile(np.repeat([1, 2, 3], 8), (96, 4))
    values = 1e10 + 10.0 * truth + np.random.default_rng(0).normal(0, 1, truth.shape)
    result = segment(values, 3, preset=preset, **options)
    assert np.mean(result.labels == truth) > 0.99
    assert result.centers.ravel() - 1e10 == pytest.approx([10, 20, 30], abs=1)
