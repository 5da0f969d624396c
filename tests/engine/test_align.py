import numpy as np
import pytest

from fcmseg.base.errors import InputError
from fcmseg.engine.align import match_clusters


def test_shuffled_columns_are_put_back():
    rng = np.random.default_rng(0)
    reference = rng.dirichlet(np.ones(6), 100)
    other = reference[:, rng.permutation(6)]
    assert np.array_equal(other[:, match_clusters(reference, other)], reference)


def test_the_match_is_best_overall_and_not_greedy():
    reference, other = np.repeat([0, 0, 1], [5, 4, 4]), np.repeat([0, 1, 0], [5, 4, 4])
    assert match_clusters(reference, other).tolist() == [1, 0]


def test_clusters_without_a_partner_come_last():
    assert match_clusters(list("aaabb"), [2, 2, 0, 1, 1]).tolist() == [2, 1, 0]


def test_the_points_must_be_the_same():
    with pytest.raises(InputError, match="2 and 3 rows"):
        match_clusters([0, 1], [0, 1, 1])
