"""What holds for any data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from fcmseg.engine.fit import cluster
from fcmseg.engine.validity import validity

pytestmark = pytest.mark.filterwarnings("error", "ignore::fcmseg.base.errors.FcmsegWarning")

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
rules = st.sampled_from(
    [{"m": m} for m in (None, 1, 1.01, 1.7, 4)]
    + [{"method": name} for name in ("pcm", "gk", "gmm")]
)


@st.composite
def awkward(draw):
    """Small tables with ties, copies and values of very different size, and a c that fits."""
    shape = draw(st.integers(1, 30)), draw(st.integers(1, 5))
    values = st.floats(-1e6, 1e6).map(lambda value: round(value, 2))
    X = draw(arrays(np.float64, shape, elements=values))
    X = X.astype(draw(st.sampled_from([np.float32, np.float64])))
    return X, draw(st.integers(1, min(len(np.unique(X, axis=0)), 6)))


@st.composite
def clustered(draw):
    """Overlapping Gaussians, their number, and a generator for more."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    c, d = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    centers = np.cumsum(rng.uniform(3, 6, (c, d)), axis=0)
    return np.vstack([rng.normal(at, 1, (rng.integers(40, 80), d)) for at in centers]), c, rng


@seeded
@given(awkward(), rules)
def test_memberships_are_shares_and_labels_are_their_largest(case, rule):
    X, c = case
    model = cluster(X, c, max_iter=50, **rule)
    u = model.memberships(X)
    assert np.all((u >= 0) & (u <= 1 + 1e-6))
    assert model.method == "pcm" or np.allclose(u.sum(axis=1), 1, atol=1e-5)
    assert_allclose(u[np.arange(len(X)), model.predict(X)], u.max(axis=1), atol=1e-6)
    indices = validity(X, model).as_dict().values()
    assert np.isfinite([model.objective, *(value or 0 for value in indices)]).all()


@seeded
@given(clustered(), rules, st.sampled_from([0, 1e-8]))
def test_the_objective_never_rises(case, rule, tol):
    X, c, rng = case
    start = rng.dirichlet(np.ones(c + 1), len(X))
    model = cluster(X, c + 1, init=start**4, tol=tol, max_iter=30, **rule)
    objectives = np.array([step.objective for step in model.history])
    assert np.all(np.diff(objectives) <= 1e-9 * np.abs(objectives[:-1]))


@seeded
@given(clustered(), rules)
def test_weights_equal_repeats(case, rule):
    X, c, rng = case
    counts = rng.integers(0, 4, len(X))
    repeats = np.repeat(X, counts, axis=0)
    weighted, repeated = cluster(X, c, weights=counts, **rule), cluster(repeats, c, **rule)
    assert_allclose(weighted.centers, repeated.centers, atol=1e-4)
    assert weighted.objective == pytest.approx(repeated.objective)
    expected = pytest.approx(validity(repeats, weighted).as_dict())
    assert validity(X, weighted, weights=counts).as_dict() == expected


@seeded
@given(clustered(), rules, st.floats(-1e4, 1e4), st.integers(-30, 30))
def test_permuting_shifting_and_scaling_change_nothing_else(case, rule, shift, decades):
    X, c, rng = case
    order, factor = rng.permutation(len(X)), 10.0**decades
    changed = (X[order] + shift) * factor
    model, plain = cluster(changed, c, **rule), cluster(X, c, **rule)
    assert_allclose(model.centers / factor - shift, plain.centers, atol=1e-4)
    assert_allclose(model.memberships(changed), plain.memberships(X)[order], atol=1e-3)
