"""The pass by matrix products and the one with Hamerly's bounds, held to the plain pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fcmseg.base.parallel import limits
from fcmseg.engine.clusters import Clusters
from fcmseg.engine.fit import cluster
from fcmseg.engine.kernels.plan import COST, MASS, OBJECTIVE, SHIFT
from fcmseg.engine.points import as_points
from fcmseg.engine.solver import hamerly
from fcmseg.engine.solver.updates import sufficient_statistics

RULES = [{"m": m} for m in (1, 1.02, 1.125, 1.7, 2, 60)] + [{"m": 2, "method": "pcm"}]


def case(n, d, c, dtype, apart=1.0):
    rng = np.random.default_rng(0)
    centers = rng.normal(5, apart, (c, d))
    X = centers[rng.integers(0, c, n)] + rng.normal(size=(n, d))
    return X.astype(dtype), centers + rng.normal(0, 0.1, (c, d)), rng.integers(0, 4, n)


def outcome(X, weights, clusters):
    sums = sufficient_statistics(as_points(X, weights, clusters.c), clusters, costs=True)
    totals = sums[0, OBJECTIVE], *sums[:, MASS], *sums[:, COST]
    steps = sums[:, SHIFT:] / sums[:, MASS, None]
    return totals, steps, clusters.distances(X), clusters.memberships(X), clusters.predict(X)


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize(("n", "d", "c", "apart"), [(701, 53, 13, 0.5), (1300, 128, 24, 30)])
def test_it_conforms_to_the_plain_pass(monkeypatch, rule, dtype, tolerance, n, d, c, apart):
    X, centers, weights = case(n, d, c, dtype, apart)
    clusters = Clusters(centers=centers, spreads=np.full(c, float(d)), **rule)
    assert clusters.is_wide
    totals, steps, distances, memberships, labels = outcome(X, weights, clusters)
    monkeypatch.setattr(Clusters, "is_wide", False)
    monkeypatch.setattr(hamerly, "_MIN_WORK", np.inf)
    plain = outcome(X, weights, clusters)
    assert_allclose(totals, plain[0], rtol=tolerance * max(rule["m"] / 2, 1))
    assert_allclose(steps, plain[1], atol=tolerance * max(apart, rule["m"]))
    assert_allclose(distances, plain[2], rtol=tolerance)
    assert_allclose(memberships, plain[3], atol=tolerance)
    assert_array_equal(labels, plain[4])


@pytest.mark.parametrize("offset", [0, 1e4])
def test_it_is_exact_on_and_near_a_center(offset):
    centers = np.float32(np.random.default_rng(0).normal(offset, 100, (12, 64)))
    near = centers.copy()
    near[:, 5] += 0.0078125
    clusters = Clusters(m=2, centers=centers.astype(np.float64))
    assert_array_equal(clusters.memberships(centers), np.eye(12))
    assert_allclose(clusters.distances(near).diagonal(), near[:, 5] - centers[:, 5], rtol=1e-6)


def test_a_far_center_does_not_blur_the_others(textbook):
    X, centers, _ = case(600, 50, 12, np.float32)
    X[0] = centers[0] = 1e6
    model = cluster(X, init=centers, m=1.25, tol=0, max_iter=1)
    u = textbook.memberships(textbook.squared(X[1:], centers[1:]), 1.25)
    assert_allclose(model.centers[1:], textbook.iterate(X[1:], u, 1.25).centers, atol=1e-5)


def test_a_cluster_with_only_tiny_weights_keeps_them(textbook):
    X, centers, _ = case(900, 50, 12, np.float32, apart=10)
    centers = np.vstack([centers, np.full(50, 5.0)])  # Nearest to no point.
    u = textbook.memberships(textbook.squared(X, centers), 1.2)
    assert u[:, -1].max() < 1e-7
    model = cluster(X, init=centers, m=1.2, tol=0, max_iter=1)
    assert_allclose(model.centers, textbook.iterate(X, u, 1.2).centers, atol=1e-3)


@pytest.mark.parametrize("m", [1, 1.1])
def test_any_thread_count_gives_the_same_bytes(m):
    X, _, _ = case(9000, 48, 20, np.float32, apart=0.6)
    one, three = (cluster(X, 20, m=m, threads=threads).centers for threads in (1, 3))
    assert one.tobytes() == three.tobytes()


@pytest.mark.parametrize(("d", "c"), [(2, 100), (40, 16)])
def test_bounds_skip_points_and_change_no_byte(monkeypatch, d, c):
    X, _, weights = case(6000, d, c, np.float32, apart=1)
    X, examined, pointwise_pass = X.round(1), [], Clusters.pointwise_pass

    def counting(self, frame, task):
        values = pointwise_pass(self, frame, task)
        return lambda block: examined.append(len(block.X)) or values(block)

    def fit(memory):
        examined.clear()
        with limits(1, memory):
            model = cluster(X, init=X[:c], m=1, weights=weights, tol=0, max_iter=40)
        return [step.centers.tobytes() for step in model.history], sum(examined)

    monkeypatch.setattr(Clusters, "pointwise_pass", counting)
    (bounded, few), (unbounded, every) = fit(None), fit(1000)
    assert bounded == unbounded
    assert few < every / 2
