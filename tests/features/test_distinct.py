import numpy as np
import pytest

from fcmseg.features.distinct import tabulate


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("dtype", "channels"),
    [("?", 1), ("u1", 1), ("u1", 3), ("u1", 4), ("i2", 1), ("u2", 2), ("i4", 1)],
)
def test_the_table_is_exact(dtype, channels, order, masked):
    rng = np.random.default_rng(0)
    data = np.asarray((rng.integers(-3, 4, (9, 8, 7, channels)) * 41).astype(dtype), order=order)
    inside = rng.random((9, 8, 7)) < (0.5 if masked else 2)
    values, layout = tabulate(data, inside if masked else None)
    np.testing.assert_array_equal(layout.paint(values), data * inside[..., None])
    distinct, counts = np.unique(data[inside], axis=0, return_counts=True)
    expected = dict(zip(map(tuple, distinct), counts, strict=True))
    assert dict(zip(map(tuple, values), layout.counts, strict=True)) == expected
    assert len(values) == len(distinct)
