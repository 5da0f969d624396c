"""One pass against the textbook, in each shape that takes a path of its own through the kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fcmseg.engine.fit import cluster


def one_step(X, centers):
    return cluster(X, init=centers, m=2, tol=0, max_iter=1).centers


def textbook_step(textbook, X, centers):
    weights = textbook.memberships(textbook.squared(X, centers) + 1e-100, 2) ** 2
    return weights.T @ X / weights.sum(axis=0)[:, None]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 8, 11, 40])
def test_every_remainder_of_clusters_and_features(textbook, dtype, tolerance, d):
    rng = np.random.default_rng(d)
    X = rng.random((1031, d)).astype(dtype)
    for c in range(2, 15):
        centers = rng.random((c, d))
        assert_allclose(one_step(X, centers), textbook_step(textbook, X, centers), atol=tolerance)


@pytest.mark.parametrize("outlier", [1e3, 1e8, 1e10, 1e15])
def test_distances_whose_products_would_underflow(textbook, outlier):
    X = np.random.default_rng(0).random((700, 2), np.float32)
    X[0] = outlier
    centers = np.float64(X[:4])
    assert_allclose(
        one_step(X, centers), textbook_step(textbook, X, centers), 1e-5, equal_nan=False
    )
