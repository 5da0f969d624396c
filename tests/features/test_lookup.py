import numpy as np
import pytest

import fcmseg
from fcmseg.base.parallel import limits
from fcmseg.features.distinct import tabulate
from fcmseg.features.lookup import LookupLayout, tabulate_without_index
from fcmseg.maps.layout import MaskLayout

PICKS = [..., np.s_[2:7, ::3], (np.array([[8], [0]]), np.array([[1, 7, 2]]), np.array([[3]]))]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("i2", 1), ("u1", 3)])
def test_rows_are_those_of_the_indexed_table(monkeypatch, dtype, channels, order, masked):
    monkeypatch.setattr("fcmseg.features.lookup._BLOCK", 100)
    rng = np.random.default_rng(0)
    data = np.asarray((rng.integers(-3, 4, (9, 8, 7, channels)) * 41).astype(dtype), order=order)
    inside = rng.random((9, 8, 7)) < 0.5 if masked else None
    (values, layout), (expected, indexed) = (
        make(data, inside) for make in (tabulate_without_index, tabulate)
    )
    assert np.array_equal(values, expected) and np.array_equal(layout.counts, indexed.counts)
    assert np.array_equal(layout.paint(values), data * (inside[..., None] if masked else 1))
    assert all(np.array_equal(layout.index_at(where), indexed.index[where]) for where in PICKS)


@pytest.mark.parametrize("share", [0.5, 1])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_rows_of_a_mask_are_found_without_painting_them_all(order, share):
    layout = MaskLayout(np.asarray(np.random.default_rng(0).random((9, 8, 7)) < share, order=order))
    painted = layout.paint(np.arange(1, layout.rows + 1))
    assert all(np.array_equal(layout.index_at(where), painted[where]) for where in PICKS)


@pytest.mark.parametrize("options", [{}, {"min_size": 9}, {"objects": 2}])
def test_files_do_not_depend_on_the_layout(here, sample_photo, contents_of, monkeypatch, options):
    monkeypatch.setattr("fcmseg.features.lookup._FEWEST_ELEMENTS", 0)
    photo, mask = sample_photo[:320, :420], np.arange(420) > np.arange(320)[:, None] + 200
    indexed, looked_up = (
        fcmseg.segment(photo, mask=mask, max_memory=budget, **options) for budget in ("1G", "1M")
    )
    assert "min_size" in options or isinstance(
        looked_up.result_maps.assignment.layout, LookupLayout
    )
    assert contents_of(looked_up.save("a", maps="all")) == contents_of(
        indexed.save("b", maps="all")
    )


@pytest.mark.parametrize("options", [{}, {"dither": 1}, {"compact": 1}])
def test_nor_does_a_quantized_picture(sample_photo, monkeypatch, options):
    monkeypatch.setattr("fcmseg.features.lookup._FEWEST_ELEMENTS", 0)
    indexed = fcmseg.quantize(sample_photo[:300, :90], 16, **options)
    with limits(max_memory=1):
        looked_up = fcmseg.quantize(sample_photo[:300, :90], 16, **options)
    assert np.array_equal(looked_up.indices, indexed.indices) and looked_up.psnr == indexed.psnr
