"""Give small, vivid details a color of their own.

Squared error alone lets a red berry turn brown, since it covers so little. Here a color's error
counts for more the further it stands out from the picture's usual error.
"""

import numpy as np

from fcmseg.image import Array

_STANDS_OUT = 12.0  # Times the mean squared error.
_NOTICED = 24.0**2
_MAX_BOOST = 32.0
_CANDIDATES, _WITNESSES = 48, 768


def rescue_details(
    points: Array, weights: Array, labels: Array, centers: Array, free: Array
) -> Array:
    """Move free centers that a neighbor can stand in for to colors far from every center."""
    errors = np.square(points - centers[labels]).sum(axis=1)
    usual = _STANDS_OUT * np.average(errors, weights=weights)
    far = np.flatnonzero(errors > max(usual, _NOTICED))
    if not len(far) or len(centers) < 2:
        return centers
    masses = np.bincount(labels, weights, len(centers))
    boosted = weights[far] * np.minimum(errors[far] / usual, _MAX_BOOST)
    worst = np.argsort(-boosted * errors[far], kind="stable")[:_WITNESSES]
    far, boosted = far[worst], boosted[worst]
    errors, candidates = errors[far], points[far[:: -(-len(far) // _CANDIDATES)]]
    reach = squared_distances(candidates, points[far])

    # What merging two clusters adds to the error. A fixed center does not meet the other halfway.
    gaps = squared_distances(centers, centers)
    moved = np.where(free, masses / (masses + masses[:, None] + 1e-9), 1) * masses[:, None]
    losses = gaps * moved * np.clip(gaps / usual, 1, _MAX_BOOST)
    losses[~free] = np.inf
    np.fill_diagonal(losses, np.inf)

    centers = centers.copy()
    while True:
        gains = (np.maximum(errors - reach, 0) * boosted).sum(axis=1)
        best = gains.argmax()
        spare, neighbor = pair = np.unravel_index(losses.argmin(), losses.shape)
        if gains[best] <= losses[pair]:
            return centers
        if free[neighbor]:
            both = [spare, neighbor]
            centers[neighbor] = np.average(centers[both], axis=0, weights=masses[both] + 1e-9)
        centers[spare] = candidates[best]
        errors = np.minimum(errors, reach[best])
        losses[pair, :] = losses[:, pair] = np.inf


def squared_distances(first: Array, second: Array) -> Array:
    """Between every two rows, shaped `(len(first), len(second))`."""
    squared = np.zeros((len(first), len(second)))
    for one, other in zip(first.T, second.T, strict=True):
        squared += np.square(one[:, None] - other)
    return squared
