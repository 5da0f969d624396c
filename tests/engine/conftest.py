"""Data sets, and the equations of each method written out in plain NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_iris


@pytest.fixture(scope="session")
def iris():
    """Both published copies: Fisher's, and UCI's, which differs in rows 35 and 38."""
    fisher = load_iris().data
    uci = fisher.copy()
    uci[[34, 37]] = 4.9, 3.1, 1.5, 0.1
    return {"fisher": fisher, "uci": uci}


@pytest.fixture(scope="session")
def three_blobs():
    """Two clusters close together and one far off."""
    noise = np.random.RandomState(42).randn(3, 2, 200).transpose(0, 2, 1)
    deviations = np.array([[[0.3, 0.5]], [[0.5, 0.3]], [[0.5, 0.3]]])
    return (noise * deviations + [[[1, 3]], [[2, 2]], [[3, 8]]]).reshape(-1, 2)


@pytest.fixture(scope="session")
def blobs():
    def make(n, d, c, seed=0, apart=6.0):
        """Unit Gaussians whose centers lie `apart` from one to the next along each feature."""
        rng = np.random.default_rng(seed)
        centers = apart * rng.permuted(np.tile(np.arange(c), (d, 1)), axis=1).T
        return centers[np.arange(n) % c] + rng.normal(size=(n, d))

    return make


def _squared(X, centers):
    return np.square(X[:, None] - centers).sum(axis=2)


def _memberships(squared, m):
    if m == 1:
        return np.eye(squared.shape[1])[squared.argmin(axis=1)]
    return 1 / ((squared[:, :, None] / squared[:, None]) ** (1 / (m - 1))).sum(axis=2)


def _iterate(X, u, m, method="fcm", steps=1, weights=1.0):
    """Alternate from memberships `u`. Possibilistic c-means takes its eta from them too."""
    weights, eta, covariances = np.reshape(weights, (-1, 1)), None, None
    for _ in range(steps):
        pull = weights * u**m
        centers = pull.T @ X / pull.sum(axis=0)[:, None]
        squared = _squared(X, centers)
        if method == "gk":
            offsets = X[:, None] - centers
            covariances = np.einsum("ij,ijk,ijl->jkl", pull / pull.sum(axis=0), offsets, offsets)
            volumes = np.linalg.det(covariances) ** (1 / X.shape[1])
            norms = volumes[:, None, None] * np.linalg.inv(covariances)
            squared = np.einsum("ijk,jkl,ijl->ij", offsets, norms, offsets)
        if method == "pcm":
            eta = (pull * squared).sum(axis=0) / pull.sum(axis=0) if eta is None else eta
            u = 1 / (1 + (squared / eta) ** (1 / (m - 1)))
        else:
            u = _memberships(squared, m)
    costs = u**m * squared + (0 if eta is None else eta * (1 - u) ** m)
    return SimpleNamespace(
        centers=centers, memberships=u, objective=(weights * costs).sum(), covariances=covariances
    )


@pytest.fixture(scope="session")
def textbook():
    return SimpleNamespace(squared=_squared, memberships=_memberships, iterate=_iterate)
