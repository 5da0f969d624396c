"""The search finds every cluster, and how many there are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fcmseg.base.errors import OptionError
from fcmseg.engine.clusters import Clusters, squared_distances
from fcmseg.engine.fit import cluster
from fcmseg.engine.points import as_points
from fcmseg.engine.selection import given_c
from fcmseg.engine.selection.cluster_count import choose_c
from fcmseg.engine.solver import minibatch
from fcmseg.engine.solver.updates import objective_on
from fcmseg.engine.starts import multistart


def around(centers, sizes):
    rng = np.random.default_rng(0)
    means = np.repeat(centers, sizes, axis=0)
    return means + rng.normal(size=means.shape), centers


def grid():
    return around(np.mgrid[:7, :6].reshape(2, -1).T * 4.5, 100)


def curve():
    along = np.arange(60) * 8.0
    return around(np.c_[along, 40 * np.sin(along / 30)], 50)


def unequal():
    rng = np.random.default_rng(1)
    return around(rng.normal(size=(30, 80)), rng.integers(25, 150, 30))


def missed(found, true):
    gaps = squared_distances(found, true)
    return len(true) - min(len(set(gaps.argmin(axis))) for axis in (0, 1))


@pytest.mark.parametrize("m", [None, 1])
@pytest.mark.parametrize("case", [grid, curve, unequal])
def test_no_cluster_is_missed_on_any_seed(case, m):
    X, true = case()
    fits = [cluster(X, len(true), m=m, seed=seed) for seed in range(4)]
    assert [missed(model.centers, true) for model in fits] == [0] * 4


def test_distinct_clusters_are_fitted_once(monkeypatch):
    X, true = around(np.mgrid[:4, :3].reshape(2, -1).T * 30.0, 50)
    fuzzifiers, solve = [], multistart.solve
    monkeypatch.setattr(multistart, "solve", lambda *a: fuzzifiers.append(a[1].m) or solve(*a))
    assert missed(cluster(X, 12).centers, true) == 0
    assert fuzzifiers == [1, 2, 2]  # Hard, then fuzzy: roughly, and to the end.


@pytest.mark.slow
@pytest.mark.parametrize("case", [grid, curve, unequal])
def test_auto_looks_past_ten(case):
    X, true = case()
    assert cluster(X, "auto").c == len(true)


@pytest.mark.parametrize("shape", [(1500, 1), (1500, 2), (200, 6), (12, 2)])
def test_auto_finds_no_large_number_in_noise(shape):
    assert choose_c(np.random.default_rng(0).normal(size=shape), silhouettes=False).best <= 10


def test_auto_gives_the_fit_of_its_pick(blobs):
    X = blobs(300, 2, 3)
    assert_array_equal(cluster(X, "auto").centers, cluster(X, 3).centers)
    assert cluster([0, 0, 4, 4, 9, 9], "auto").c == 3
    with pytest.raises(OptionError, match="`init` sets"):
        cluster(X, "auto", init=X[:3])


@pytest.fixture(scope="module")
def topics():
    """More overlapping topics than clusters, which makes the centers drift for long."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(60, 12))[np.arange(20_000) % 60] + rng.normal(size=(20_000, 12))
    return np.float32(latent @ rng.normal(size=(12, 48)))


@pytest.mark.parametrize("m", [1, 1.1])
def test_batches_go_further_than_as_many_passes(topics, m):
    points, start = as_points(topics, clusters=20), topics[:20].astype(np.float64)
    passes = cluster(topics, init=start, m=m, tol=0, max_iter=8)
    found = minibatch.minibatch_descent(
        points, points, Clusters(m=m, centers=start), 0, steps=minibatch.STEPS
    )
    assert objective_on(points, found) < passes.objective


@pytest.mark.parametrize("steps", [minibatch.STEPS, minibatch.QUICK_STEPS])
def test_batches_keep_a_tiny_far_cluster(topics, steps):
    X = np.vstack([topics, np.full((2, 48), 60, np.float32)])
    start = Clusters(m=1.1, centers=X[[*range(19), -1]].astype(np.float64))
    points = as_points(X, clusters=20)
    found = minibatch.minibatch_descent(points, points.sample(2048, 0), start, 0, steps)
    assert np.abs(found.centers[-1] - 60).max() < 1


def test_a_large_fit_stops_once_its_objective_stalls(monkeypatch, topics):
    monkeypatch.setattr(given_c, "_EARLY_STOP_WORK", 0)
    default, strict = cluster(topics, 20, m=1.1), cluster(topics, 20, m=1.1, tol=1e-6)
    assert default.converged
    assert default.n_iter < strict.n_iter
    assert default.objective == pytest.approx(strict.objective, rel=1e-3)
