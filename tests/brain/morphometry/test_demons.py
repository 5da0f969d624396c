"""Displacement fields and their registration, against SciPy and against known deformations."""

import numpy as np
import pytest
from scipy import ndimage

from fcmseg.base.parallel import limits
from fcmseg.brain.registration import field
from fcmseg.brain.registration.demons import Stage, register

SHAPE = (40, 44, 36)
VOXELS = np.indices(SHAPE, np.float32)
CENTER = (slice(8, -8),) * 3
STAGES = (Stage(2, 20), Stage(1, 20))


def pattern(positions):
    """Two complementary probability maps, with boundaries in every direction."""
    first = (1 + np.tanh(2 * np.sin(positions / 2.5).sum(axis=0))) / 2
    return np.float32([first, 1 - first])


def waves(amplitude):
    return np.float32(amplitude * np.sin(VOXELS[[1, 2, 0]] / 9))


def test_interpolation_agrees_with_scipy():
    rng = np.random.default_rng(0)
    volumes, positions = rng.random((2, 5, 1, 7)), rng.uniform(-2, 9, (3, 200))
    expected = [ndimage.map_coordinates(v, positions, order=1, mode="nearest") for v in volumes]
    np.testing.assert_allclose(field.sample(volumes, positions), expected, atol=1e-5)

    volume, matrix = rng.random((6, 7, 8)), np.eye(4)[:3] + rng.normal(0, 0.3, (3, 4))
    expected = ndimage.affine_transform(volume, matrix, 0, (4, 5, 9), order=1, mode="nearest")
    np.testing.assert_allclose(field.resample(volume[None], matrix, (4, 5, 9))[0], expected, 1e-4)


def test_the_jacobian_of_a_linear_map_is_its_determinant():
    linear = np.random.default_rng(0).normal(0, 0.3, (3, 3))
    determinant = field.jacobian_determinant(np.tensordot(linear, VOXELS, 1))
    np.testing.assert_allclose(determinant, np.linalg.det(np.eye(3) + linear), 1e-5)


@pytest.mark.parametrize("scale", [0.4, 1.3, 3.0])
def test_the_inverse_of_a_scaling_is_its_reciprocal(scale):
    offsets = VOXELS - 20
    inverse = field.invert((scale - 1) * offsets)
    near = np.abs(offsets).max(axis=0) < 7
    np.testing.assert_allclose(inverse[:, near], (1 / scale - 1) * offsets[:, near], atol=0.03)


def test_a_swirl_of_over_a_right_angle_is_inverted():
    def swirl(turn):
        plane = (VOXELS[0] - 20) + 1j * (VOXELS[1] - 22)
        moved = plane * (np.exp(1j * turn * np.exp(-((abs(plane) / 10) ** 2))) - 1)
        return np.float32([moved.real, moved.imag, 0 * moved.real])

    np.testing.assert_allclose(field.invert(swirl(1.8)), swirl(-1.8), atol=0.15)


def test_a_known_deformation_is_recovered():
    truth = waves(2.5)
    displacement = register(pattern(VOXELS + truth), pattern(VOXELS), STAGES)
    assert np.linalg.norm(displacement - truth, axis=0)[CENTER].mean() < 0.3
    assert np.abs(field.compose(field.invert(displacement), displacement)[:, *CENTER]).max() < 0.1


def test_voxels_of_no_weight_do_not_pull():
    fixed, hole = pattern(VOXELS + waves(1.5)), np.linalg.norm(VOXELS - 20, axis=0) < 6
    clean = register(fixed, pattern(VOXELS), STAGES, ~hole)
    fixed[:, hole] = 1 - fixed[:, hole]
    with limits(threads=1):
        np.testing.assert_array_equal(register(fixed, pattern(VOXELS), STAGES, ~hole), clean)
    assert np.linalg.norm(clean - waves(1.5), axis=0)[hole].mean() < 0.5


def test_maps_that_cannot_be_matched_give_no_folds():
    rng = np.random.default_rng(0)
    fixed, moving = (ndimage.gaussian_filter(rng.normal(size=SHAPE), 2) > 0 for _ in range(2))
    loose = [Stage(1, 30, fluid_sigma=1, diffusion_sigma=0, min_gradient=0.02)]
    displacement = register(np.float32([fixed]), np.float32([moving]), loose)
    assert field.jacobian_determinant(displacement).min() > 0
