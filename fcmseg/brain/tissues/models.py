"""The tissue fit as an `ImageModel`, and the use of a stored model on another scan."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError
from fcmseg.base.image import Array
from fcmseg.base.settings.options import Options
from fcmseg.brain.preprocessing.cleaning import CleanScan
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.fuzzy import fit_fuzzy
from fcmseg.brain.tissues.mixture import Mixture
from fcmseg.brain.tissues.priors import Priors
from fcmseg.brain.tissues.signals import TISSUES, Signals
from fcmseg.engine.fit import cluster
from fcmseg.engine.model import Iteration, Model
from fcmseg.engine.points import RowPoints
from fcmseg.features.space import FeatureSpace
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.spatial.modes import clustering_weights, nearest


def sample_points(scan: CleanScan, c: int) -> RowPoints:
    return RowPoints.over(scan.samples, clustering_weights(scan.homogeneity), clusters=c)


def space_of(scan: CleanScan) -> FeatureSpace:
    return FeatureSpace(name="values", channels=len(scan.rows), dtype="float32")


def mixture_model(mixture: Mixture, scan: CleanScan, options: Options) -> ImageModel:
    """The pure tissues of the mixture, with the course of its EM."""
    means, channels = mixture.means[:3], mixture.means.shape[1]
    model = Model(
        m=1.0,
        centers=means,
        spreads=np.full(3, float(channels)),
        covariances=np.square(mixture.deviations[:3, None]) * np.eye(channels),
        priors=mixture.shares,
        objective=mixture.costs[-1],
        converged=mixture.converged,
        history=tuple(Iteration(means, cost) for cost in mixture.costs),
    )
    return _named(model, scan, options, "pve")


def clustered_model(brain: Brain, priors: Priors, options: Options) -> ImageModel:
    """Cluster by the method of `options`, from the tissues' signals, which must hold."""
    assert brain.signals
    scan, means = brain.scan, brain.signals.means
    if options.method == "fcm":
        model = fit_fuzzy(brain, priors, options.m or 2.0)
    else:
        rule: dict[str, Any] = {"method": options.method, "m": options.m}
        model = cluster(sample_points(scan, 3), init=means, tol=1e-4, max_iter=1000, **rule)
    samples = scan.samples[scan.homogeneity > 0]
    expected, labels = nearest(samples, means), model.predict(samples)
    if np.any(2 * np.bincount(expected, labels == expected) < np.bincount(expected)):
        raise InputError(
            f"under {model.method} with m={model.m:g} its classes are not the three tissues: "
            "leave out `method` and `m`"
        )
    return _named(model, scan, options, model.method)


def _named(model: Model, scan: CleanScan, options: Options, method: Any) -> ImageModel:
    return ImageModel(
        **{one.name: getattr(model, one.name) for one in fields(model)} | {"method": method},
        preset="brain",
        space=space_of(scan),
        class_names=TISSUES,
        settings=options.settings(),
    )


def fuzzy_centers_like(stored: ImageModel, brain: Brain, priors: Priors) -> Array:
    """The stored centers, at the scale at which they suit this scan best."""
    assert brain.signals
    start = stored.centers / _factors(stored, brain.signals.means)
    return fit_fuzzy(brain, priors, stored.m, ratios_of=start).centers


def in_units_of(stored: ImageModel, brain: Brain, centers: Array) -> Brain:
    """The brain scaled so that its own `centers` meet the stored ones, which become its signals."""
    factors = _factors(stored, centers)
    signals = brain.signals and Signals(stored.centers, brain.signals.deviations * factors)
    return replace(brain, scan=brain.scan.rescaled(factors), signals=signals)


def _factors(stored: ImageModel, centers: Array) -> Array:
    """For each channel, the least-squares factor from these centers to the stored ones."""
    if len(centers) != stored.c:
        raise InputError(
            f"it holds only {len(centers)} distinct value(s), but the model has {stored.c}"
        )
    factors = (stored.centers * centers).sum(axis=0)
    if not factors.all():
        raise InputError(
            "one of its channels is of no use, and the model needs it: leave out `model`"
        )
    factors /= np.square(centers).sum(axis=0)
    if stored.c == 3 and (nearest(centers * factors, stored.centers) != range(3)).any():
        raise InputError("its contrast differs from that of the model's scan: leave out `model`")
    return factors
