"""Scans whose true fractions owe nothing to fcmseg: they are a fixed function of a real T1."""

import numpy as np
import pytest

import fcmseg
from fcmseg.base.errors import OptionError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def truth(colin):
    """Piecewise linear in the intensity, with plateaus for the pure tissues."""
    position = np.interp(colin.brain, [45, 75, 93, 104], [0, 1, 1, 2])
    fractions = np.maximum(1 - np.abs(position[..., None] - np.arange(3)), 0)
    return fractions * (colin.brain > 0)[..., None]


def scan(colin, truth, signals):
    noise = np.random.default_rng(0).normal(0, 0.02 * max(signals[1:]), colin.brain.shape)
    return (truth @ signals * colin.gain + noise) * (colin.brain > 0)


@pytest.mark.parametrize("signals", [(35, 88, 120), (250, 125, 90)], ids=["t1", "t2"])
def test_fractions_volumes_and_the_bias_field_are_the_true_ones(colin, truth, signals):
    result, brain = colin.segment(scan(colin, truth, signals)), colin.brain > 0
    assert np.sqrt(np.mean(np.square(result.soft - truth)[brain])) < 0.15
    volumes = [tissue["volume_ml"] for tissue in result.summary["classes"]]
    assert volumes[1:] == pytest.approx(truth[brain].sum(axis=0)[1:] * 0.008, rel=0.04)
    assert colin.dice(result, (truth.argmax(axis=-1) + 1) * brain) > 0.93
    bias = np.asarray(result.result_maps.assignment.extras["bias"]())[..., 0]
    assert np.std(np.log((bias / colin.gain)[brain])) < 0.015


def test_the_summary_describes_the_fit_of_the_mixture(colin):
    summary, history = colin.result.summary, colin.result.model.history
    assert summary["parameters"]["method"] == "pve" and summary["converged"]
    assert summary["n_iter"] == len(history) > 2
    assert summary["objective"] == history[-1].objective < history[0].objective


@pytest.mark.parametrize("m", [1, 1.5, 2, 3])
def test_fuzzy_c_means_finds_the_tissues(colin, truth, m):
    result, brain = colin.segment(scan(colin, truth, (35, 88, 120)), m=m), colin.brain > 0
    assert (result.model.method, result.model.m, result.model.converged) == ("fcm", m, True)
    assert colin.dice(result, (truth.argmax(axis=-1) + 1) * brain) > 0.93
    assert result.soft[brain].sum(axis=1) == pytest.approx(1, abs=1e-5)
    objectives = [step.objective for step in result.model.history]
    assert objectives == sorted(objectives, reverse=True)


@pytest.mark.parametrize("m", [1.5, None])
def test_without_priors_and_smoothing_the_memberships_are_bezdeks(colin, truth, m):
    values, brain = scan(colin, truth, (35, 88, 120)), colin.brain > 0
    options = {"method": "fcm", "m": m, "smooth": False, "no_atlas": True, "contrast": "t1"}
    result = colin.segment(values, **options)
    distances = (
        np.abs(result.result_maps.assignment.extras["corrected"]()[brain] - result.centers.T) + 1e-9
    )
    expected = distances ** (-2 / ((m or 2) - 1))
    assert result.soft[brain] == pytest.approx(expected / expected.sum(axis=1)[:, None], abs=0.01)


def test_the_atlas_helps_fuzzy_c_means_on_a_noisy_scan(colin, truth):
    values, brain = scan(colin, truth, (35, 88, 100)), colin.brain > 0
    labels = (truth.argmax(axis=-1) + 1) * brain
    values += np.random.default_rng(1).normal(0, 5, values.shape) * brain
    plain = colin.segment(values, method="fcm", smooth=False, no_atlas=True, contrast="t1")
    result = colin.segment(values, method="fcm", smooth=False)
    assert colin.dice(result, labels) > colin.dice(plain, labels) + 0.03


def test_partial_volume_estimation_is_for_the_three_tissues_alone(colin):
    with pytest.raises(OptionError, match="c=3"):
        colin.segment(colin.brain, method="pve", c=4)
    with pytest.raises(OptionError, match="no fuzzifier"):
        colin.segment(colin.brain, method="pve", m=2)
    with pytest.raises(OptionError, match="brain preset"):
        fcmseg.segment(colin.brain, method="pve")
