"""The search on a sketch, held to the clusters that made the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fcmseg.base.errors import TooFewPointsError
from fcmseg.engine.fit import cluster
from fcmseg.engine.points import as_points
from fcmseg.engine.selection import given_c
from fcmseg.engine.starts.multistart import sample_stages
from fcmseg.engine.starts.sketch import SketchedSearch

N, D, C, RANK = 12_000, 120, 24, 16


@pytest.fixture(autouse=True)
def small_fits_count_as_large(monkeypatch):
    monkeypatch.setattr(given_c, "_EARLY_STOP_WORK", 0)


def low_rank():
    """Clusters in a subspace far from 0, and a last one of 40 points in a direction of its own."""
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(D, RANK + 1)))[0].T
    centers = rng.normal(0, 4, (C, RANK)) @ axes[:RANK]
    centers[-1] = centers[0] + 40 * axes[-1]
    labels = np.where(np.arange(N) < 40, C - 1, np.arange(N) % (C - 1))
    noise = rng.normal(size=(N, RANK)) @ axes[:RANK] + rng.normal(0, 0.05, (N, D))
    return np.float32(1000 + centers[labels] + noise), labels


def is_sketched(X):
    points = as_points(X, None, C)
    schedule = given_c.schedule_for(points, np.ones(C, bool), "fcm", None)
    return SketchedSearch.over(sample_stages(points, C, 0), None, 0, schedule) is not None


@pytest.mark.parametrize("weighted", [False, True])
def test_every_cluster_is_found_in_the_datas_own_space(weighted):
    X, labels = low_rank()
    weights = np.arange(N) % 5 + 1.0 if weighted else np.ones(N)
    assert is_sketched(X)
    model = cluster(X, C, m=1.1, weights=weights if weighted else None)
    means = np.array([np.average(X[labels == j], 0, weights[labels == j]) for j in range(C)])
    assert_allclose(model.centers[model.predict(means)], means, atol=0.02)


def test_any_thread_count_gives_the_same_bytes():
    one, three = (cluster(low_rank()[0], C, threads=threads).centers for threads in (1, 3))
    assert one.tobytes() == three.tobytes()


@pytest.mark.parametrize("first_scale", [1, 100])
def test_variance_in_all_directions_is_not_sketched(first_scale):
    X = np.random.default_rng(0).standard_normal((N, D), np.float32)
    X[:, 0] *= first_scale
    assert not is_sketched(X)


@pytest.mark.parametrize(("outliers", "size"), [(1, 1e7), (10, 1e4), (10, 300)])
def test_outliers_do_not_take_the_axes_of_the_clusters(outliers, size):
    X, labels = low_rank()
    far = 1000 + np.random.default_rng(1).normal(0, size, (outliers, D))
    model = cluster(np.vstack([X, np.float32(far)]), C + outliers, m=1)
    means = np.array([X[labels == j].mean(axis=0, dtype=float) for j in range(C)])
    assert_allclose(model.centers[model.predict(means)], means, atol=0.02)


def test_too_few_distinct_rows_are_refused():
    with pytest.raises(TooFewPointsError, match="the 20 distinct points"):
        cluster(low_rank()[0][100 + np.arange(N) % 20], C)
