import numpy as np
import pytest


@pytest.fixture(scope="session")
def balls():
    """A mask of disks or balls, each given as its center and then its radius."""

    def draw(shape, *each, spacing=1):
        places = np.moveaxis(np.indices(shape), 0, -1) * spacing
        return np.any([np.linalg.norm(places - one[:-1], axis=-1) <= one[-1] for one in each], 0)

    return draw


@pytest.fixture(scope="session")
def photographed():
    """What a camera makes of a brightness from 0 to 1."""

    def take(brightness, noise=3):
        grain = np.random.default_rng(0).normal(0, noise, brightness.shape)
        return np.rint(1000 + 100 * brightness + grain).astype(np.uint16)

    return take
