import numpy as np
import pytest

from fcmseg.brain.tissues.mixture import fit_mixture
from fcmseg.brain.tissues.partial_volume import estimate_fractions
from fcmseg.brain.tissues.priors import uniform_priors
from fcmseg.brain.tissues.signals import Signals
from fcmseg.spatial.masked import Packing


def fractions_of(planes, values, means, smoothing=1.0):
    priors, signals = uniform_priors(len(values)), Signals(means, np.ones_like(means))
    mixture = fit_mixture(values, np.ones(len(values)), priors.at_samples, signals, 0 * means[0])
    packing, rows = Packing(np.ones(planes.shape[1:], bool)), planes.reshape(len(planes), -1)
    spacing = (1,) * len(packing.shape)
    fractions = estimate_fractions(rows, packing, spacing, mixture, priors.in_tile, smoothing)
    return packing.unpack(fractions.at(slice(None)))


def unmix(truth, means, smoothing=1.0):
    """Fractions of a volume whose true ones, `(n, 3)`, change along its last axis."""
    means = np.array(means, float).reshape(3, -1)
    values = truth @ means
    planes = np.tile(values.T[:, None, None], (1, 5, 5, 1))
    return fractions_of(planes, values, means, smoothing)[:, 2, 2].T


def ramps(steps):
    places = np.concatenate([[0] * 20, np.linspace(0, 1, steps), [1] * 20])
    places = np.concatenate([places, places + 1])
    return np.maximum(1 - np.abs(places[:, None] - np.arange(3)), 0)


@pytest.mark.parametrize(
    "means", [(40, 95, 130), (250, 125, 90), [(40, 250), (95, 125), (130, 90)]]
)
def test_fractions_follow_the_mixture(means):
    truth = ramps(41)
    fractions = unmix(truth, means)
    assert fractions == pytest.approx(truth, abs=0.1)
    assert fractions.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert fractions.sum(axis=0) == pytest.approx(truth.sum(axis=0), rel=0.02)


def test_neighbors_tell_a_mixture_from_a_tissue_of_its_brightness():
    truth = np.repeat([(1, 0, 0), (0.3, 0.7, 0), (0, 1, 0), (0, 0, 1)], [8, 1, 8, 8], axis=0)
    means = np.array([[30.0], [130], [100]])
    values = truth @ means
    alone, helped = (
        fractions_of(values.T, values, means, smoothing).argmax(0) for smoothing in (0, 1)
    )
    assert alone[8] == 2
    assert np.array_equal(helped, truth.argmax(axis=1))
