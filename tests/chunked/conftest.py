import numpy as np
import pytest

pytest.importorskip("dask.array")


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    """So that a small volume has many tiles."""
    monkeypatch.setattr("fcmseg.chunked.opening._TILE_VALUES", 8192)
    monkeypatch.setattr("fcmseg.chunked.opening._SLAB_BYTES", 40_000)
    monkeypatch.setattr("fcmseg.chunked.opening._ENOUGH_TASKS", 2)


@pytest.fixture
def streamed(monkeypatch):
    """So that a small volume of floats is read anew in each pass."""
    monkeypatch.setattr("fcmseg.chunked.fitting._HELD_BYTES", 0)


@pytest.fixture
def volume():
    """Three noisy materials in blocks, with no side that a chunk divides."""
    z, y, x = np.ogrid[:21, :38, :45]
    levels = np.array([400, 1000, 1900])[(z // 6 + y // 11 + x // 16) % 3]
    return (levels + np.random.default_rng(0).normal(0, 110, levels.shape)).clip(0).astype("u2")


@pytest.fixture
def ball(volume):
    """A mask that leaves some tiles empty."""
    z, y, x = np.indices(volume.shape)
    return (z - 8) ** 2 + (y - 12) ** 2 + (x - 14) ** 2 < 150
