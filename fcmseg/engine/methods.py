"""What each method does with the sums of a pass."""

from dataclasses import replace

import numpy as np

from fcmseg.engine.clusters import Clusters, Method
from fcmseg.engine.kernel import COST, MASS, SHIFT
from fcmseg.engine.points import Points
from fcmseg.image import Array

_TINY = np.finfo(np.float64).tiny


def sum_up(points: Points, clusters: Clusters, *, costs: bool = False) -> Array:
    """One pass over the points."""
    return points.reduce(clusters.summer(points.survey.frame, costs=costs))


def spreads_of(clusters: Clusters, sums: Array) -> Array:
    """Each cluster's mean squared distance, from sums that include costs."""
    if clusters.method == "pcm":
        assert clusters.spreads is not None
        return clusters.spreads
    if clusters.method == "gmm":  # In its own norm a Gaussian spreads one unit along each axis.
        return np.full(clusters.c, float(clusters.centers.shape[1]))
    return sums[:, COST] / np.maximum(sums[:, MASS], _TINY)


def reshaped(clusters: Clusters, sums: Array, shifts: Array, points: Points) -> Clusters:
    """Move clusters that have covariances by `shifts`, and give them the shapes in `sums`."""
    c, d = shifts.shape
    mass = np.maximum(sums[:, MASS], _TINY)
    mean = sums[:, SHIFT : SHIFT + d] / mass[:, None]
    scatter = sums[:, SHIFT + d :].reshape(c, d, d) / mass[:, None, None]
    left = mean - shifts  # Not zero for a center that is held fixed.
    scatter += left[:, :, None] * left[:, None] - mean[:, :, None] * mean[:, None]
    return Clusters(
        method=clusters.method,
        m=clusters.m,
        centers=clusters.centers + shifts,
        covariances=_regularized(scatter, points),
        priors=mass / mass.sum() if clusters.method == "gmm" else None,
    )


def _regularized(covariances: Array, points: Points) -> Array:
    """Floor the eigenvalues, in units of each feature's own deviation so that scale is moot."""
    survey = points.survey
    deviation = np.sqrt(survey.squares / survey.weight)
    deviation[deviation == 0] = survey.spread or 1.0
    units = np.outer(deviation, deviation)
    values, vectors = np.linalg.eigh(covariances / units)
    floor = 1e-6 if points.dtype == np.float32 else 1e-10
    values = np.maximum(values, floor * np.maximum(values[:, -1:], 1))
    return (vectors * values[:, None]) @ vectors.transpose(0, 2, 1) * units


def specialize(method: Method, m: float, start: Clusters, points: Points) -> Clusters:
    """Give round clusters the further parameters of `method`, from one pass at their centers."""
    if method == "fcm":
        return start
    c, d = start.centers.shape
    if method == "pcm":
        eta = spreads_of(start, sum_up(points, start, costs=True))
        least = (np.finfo(points.dtype).eps / points.survey.frame.scale) ** 2
        return replace(start, method=method, spreads=np.maximum(eta, least))
    spheres = replace(start, method="gk", m=m, covariances=np.tile(np.eye(d), (c, 1, 1)))
    sums = sum_up(points, spheres)
    return reshaped(replace(spheres, method=method), sums, np.zeros((c, d)), points)
