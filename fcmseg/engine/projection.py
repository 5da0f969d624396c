"""Points as they are drawn: not too many, and on their first two principal components.

With many features the components come from randomized subspace iteration, in linear time.

References
----------
Halko, Martinsson and Tropp (2011), "Finding structure with randomness: Probabilistic algorithms for
constructing approximate matrix decompositions", SIAM Review 53(2), 217-288.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fcmseg.base.image import Array

_MAX_EXACT_FEATURES = 64
_SUBSPACE, _POWER_STEPS = 12, 4


def projection(shown: Array, columns: Any) -> tuple[Callable[[Array], Array], list[str]]:
    """The map to two coordinates, and their names: the features, or their principal components."""
    d = shown.shape[1]
    if d <= 2:
        names = [] if columns is None else list(map(str, columns))
        return lambda rows: rows @ np.eye(d, 2), [*names, "", ""]
    mean = shown.mean(axis=0)
    centered = shown - mean
    basis = np.eye(d) if d <= _MAX_EXACT_FEATURES else leading_subspace(centered)
    reduced = centered @ basis
    axes = basis @ np.linalg.eigh(reduced.T @ reduced)[1][:, :-3:-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])  # Else any plot may be mirrored.
    return lambda rows: (rows - mean) @ axes, ["principal component 1", "principal component 2"]


def leading_subspace(centered: Array, size: int = _SUBSPACE, steps: int = _POWER_STEPS) -> Array:
    """Orthonormal columns that nearly span the first `size` principal axes."""
    basis = np.random.default_rng(0).normal(size=(centered.shape[1], size)).astype(centered.dtype)
    for _ in range(steps):
        basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
    return basis


def sample_rows(count: int, most: int) -> Array | slice:
    if count <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))
