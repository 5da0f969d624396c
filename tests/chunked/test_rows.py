import dask.array as da
import numpy as np
import pytest

import fcmseg
from fcmseg.chunked.rows import _task_lengths


@pytest.fixture(scope="module")
def X():
    random = np.random.default_rng(0)
    return (random.integers(0, 3, (400_000, 1)) * [4, 3] + random.normal(size=(400_000, 2))).astype(
        np.float32
    )


@pytest.mark.parametrize(
    ("method", "chunks"), [("fcm", (70_001, 1)), ("pcm", -1), ("gk", 150_000), ("gmm", 150_000)]
)
def test_a_fit_has_the_same_bits_as_in_memory(X, method, chunks):
    expected = fcmseg.cluster(X, 3, method=method, max_iter=5)
    found = fcmseg.cluster(da.from_array(X, chunks), 3, method=method, max_iter=5)
    assert np.array_equal(found.centers, expected.centers)
    assert (found.objective, found.n_iter) == (expected.objective, expected.n_iter)


def test_validity_and_the_choice_of_c_are_as_in_memory(X):
    lazy, model = da.from_array(X, 90_000), fcmseg.cluster(X, 3)
    indices = [fcmseg.validity(data, model).as_dict(silhouettes=False) for data in (lazy, X)]
    assert indices[0] == indices[1]
    assert fcmseg.choose_c(lazy, range(2, 5), silhouettes=False).best == 3


@pytest.mark.parametrize("wrap", [np.asarray, lambda weights: da.from_array(weights, 7)])
def test_weights_count_and_hide_no_data(wrap):
    X, weights = np.r_[np.arange(30.0), 1e300], np.r_[np.arange(30) % 4, 0]
    found = fcmseg.cluster(da.from_array(X, 4), 2, weights=wrap(weights))
    assert np.array_equal(found.centers, fcmseg.cluster(X, 2, weights=weights).centers)


def test_filtered_rows_are_counted_first():
    X = da.from_array(np.array([0, 1, 2, np.nan, 10, 11, 12]), 3)
    assert fcmseg.cluster(X[~da.isnan(X)], 2).centers.round(3).tolist() == [[0.998], [11.002]]


def test_faults_are_named_as_in_memory(X):
    spoiled = X.copy()
    spoiled[333_333, 1] = np.nan
    with pytest.raises(fcmseg.InputError, match="NaN in row 333333, column 1"):
        fcmseg.cluster(da.from_array(spoiled, 100_000), 3)
    with pytest.raises(fcmseg.InputError, match="takes images"):
        fcmseg.cluster(da.zeros((10**5, 10**5, 10**3), chunks=-1), 3)
    with pytest.raises(fcmseg.InputError, match=r"weights must have shape \(400000,\)"):
        fcmseg.cluster(da.from_array(X), 3, weights=da.ones(5))


def test_only_blocks_that_span_chunks_are_put_together():
    assert _task_lengths((45, 45, 5), 10, 100) == (40, 10, 40, 5)
    assert _task_lengths((3,) * 7, 10, 100) == (10, 10, 1)
    assert _task_lengths((95,), 10, 4) == (40, 40, 15)
