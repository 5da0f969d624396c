import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from skimage import data

from fcmseg import segment
from fcmseg.base.errors import InputError
from fcmseg.features.cells import interpolate, occupied_cells
from fcmseg.features.energy import Pyramid, cell_energies


def share_right(labels, truth):
    table = np.histogram2d(labels.ravel(), truth.ravel(), [np.arange(9)] * 2)[0]
    return table[linear_sum_assignment(-table)].sum() / truth.size


def disk_on_halves(side, seed):
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] - side * rng.uniform(0.45, 0.55, (2, 1, 1))
    return np.where(np.hypot(y, x) < 0.3 * side, 2, y > x * rng.normal())


def leveled(values):
    return 128 + 35 * (values - values.mean()) / values.std()


def grain(shape, sigma, seed=0):
    return leveled(ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma))


@pytest.mark.parametrize("features", ["texture", "color,texture"])
@pytest.mark.parametrize("seed", range(3))
def test_textures_of_equal_mean_and_variance_are_told_apart(seed, features):
    truth, textures = disk_on_halves(512, seed), [data.brick(), data.grass(), data.gravel()]
    picture = np.choose((truth + seed) % 3, [leveled(one) for one in textures])
    labels = segment(picture.clip(0, 255).astype(np.uint8), 3, features=features).labels
    assert share_right(labels, truth) > 0.93


@pytest.mark.parametrize("sigmas", [[(0.6, 2), (2, 0.6), 1], [0.5, 1.1, 2.4]])
def test_direction_and_scale_each_suffice(sigmas):
    truth = disk_on_halves(384, 0)
    picture = np.choose(truth, [grain(truth.shape, sigma) for sigma in sigmas])
    assert share_right(segment(picture, 3, features="texture").labels, truth) > 0.93


def test_a_strong_texture_does_not_spill_over_a_weak_one():
    picture = (grain((200, 301), 0.7) - 128) * np.where(np.arange(301) < 150, 0.1, 1)
    labels = segment(picture, 2, features="texture").labels
    assert abs((labels == labels[0, 0]).sum(axis=1).mean() - 150) < 4


def test_hot_pixels_hide_no_texture():
    truth = disk_on_halves(384, 0)
    picture = np.choose(truth, [grain(truth.shape, sigma) for sigma in (0.5, 1.1, 2.4)])
    picture[[50, 200], [300, 200]] = 1e7
    labels = segment(picture, 3, features="texture", preset="plain").labels
    assert share_right(labels, truth) > 0.9


def test_one_texture_throughout_leaves_the_classes_to_color():
    truth = disk_on_halves(512, 1)
    picture = ((leveled(data.grass()) - 128) / 4 + 60 * (truth + 1)).astype(np.uint8)
    assert share_right(segment(picture, 3, features="color,texture").labels, truth) > 0.99


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 1, 1), (10, 1, 1)])
def test_a_volume_with_texture_in_one_of_its_channels(spacing):
    shape = (48 // spacing[0], 48, 96)
    truth = np.broadcast_to(np.arange(96) >= 48, shape).astype(int)
    varied = np.choose(truth, [grain(shape, (0, 0.5, 0.5)), grain(shape, (0, 1.5, 1.5))])
    volume = np.stack([grain(shape, 1, seed=1), varied], axis=-1)
    found = segment(volume, 2, features="texture", channel_axis=-1, spacing=spacing)
    assert share_right(found.labels, truth) > 0.93


def test_thick_slices_join_at_the_scale_that_they_resolve():
    pyramid = Pyramid.of((9, 64, 64, 1), (2.0, 0.5, 0.5, 0.1))
    assert [pyramid.axes(level) for level in range(3)] == [[1, 2], [1, 2], [0, 1, 2]]
    assert (pyramid.cell(), pyramid.filters) == ((1, 4, 4, 1), 17)


def test_tiles_leave_no_seams(monkeypatch):
    planes = grain((2, 70, 93), 1).astype(np.float32)

    def energies():
        return cell_energies(lambda region: planes[:, *region], (70, 93), 2, Pyramid((1, 1)))

    whole = energies()
    monkeypatch.setattr("fcmseg.features.energy._TILE_VALUES", 64)
    np.testing.assert_allclose(energies(), whole, rtol=1e-3, atol=1e-2)
    bend = np.diff(planes, 2, axis=1)[:, 3:7, 8:12]
    assert whole[0, 1, 2] == pytest.approx(np.square(bend).sum(axis=0).mean(), rel=1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_nothing_outside_the_mask_counts(dtype):
    rng, mask = np.random.default_rng(0), disk_on_halves(120, 0) > 0
    values = np.dstack([grain(mask.shape, sigma) for sigma in (0.5, 2)]).astype(dtype)
    options = {"features": "color,texture,xy", "channel_axis": -1, "standardize": True}
    expected = segment(values, mask=mask, **options).soft
    values[~mask] = rng.integers(0, 255, (np.sum(~mask), 2))
    assert np.array_equal(segment(values, mask=mask, **options).soft, expected)
    if dtype is np.float32:
        values[~mask] = np.nan
        assert np.array_equal(segment(values, **options).soft, expected)


def test_holes_and_the_edge_of_a_mask_are_no_texture():
    truth = np.broadcast_to(np.arange(256) >= 128, (200, 256)).astype(int)
    picture = np.choose(truth, [grain(truth.shape, 0.6), grain(truth.shape, 2)])
    mask = np.ones(truth.shape, bool)
    mask[:100] = np.random.default_rng(0).random((100, 256)) > 0.2
    mask[150:] &= np.arange(256) % 32 < 20
    labels = segment(picture, 2, features="texture", mask=mask).labels
    assert share_right(labels[mask], truth[mask]) > 0.95


@pytest.mark.parametrize(("gain", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e9)])
def test_units_do_not_matter(gain, offset):
    values = np.hstack([grain((64, 64), 0.5), grain((64, 64), 2)])
    options = {"features": "color,texture", "preset": "plain", "c": 2}
    same = segment(values * gain + offset, **options).labels == segment(values, **options).labels
    assert same.mean() > 0.999


@pytest.mark.parametrize("shape", [(40,), (1, 40), (3, 3), (40, 2), (5, 1, 30), (3, 4, 5, 6)])
def test_small_and_odd_shapes_work(shape):
    values = np.random.default_rng(0).random(shape)
    for features in ("texture", "color,texture,xy"):
        found = segment(values, 2, features=features, preset="plain")
        np.testing.assert_allclose(found.soft.sum(axis=-1), 1, atol=1e-5)


def test_a_flat_picture_has_one_texture_and_a_dot_none():
    flat = segment(np.full((50, 70, 3), 77, np.uint8), 3, features="color,texture")
    assert flat.centers.round().tolist() == [[77, 77, 77]]
    with pytest.raises(InputError, match="too small to have texture"):
        segment(np.eye(2), 2, features="texture")


@pytest.mark.parametrize(
    ("shape", "cell"), [((13,), (4,)), ((9, 14), (4, 4)), ((3, 7, 9), (1, 2, 4))]
)
def test_cells_are_interpolated_as_scipy_does(shape, cell):
    rng = np.random.default_rng(0)
    inside = rng.random(shape) < 0.3
    present = occupied_cells(inside, cell)
    assert {*map(tuple, np.argwhere(present))} == {*map(tuple, np.argwhere(inside) // cell)}
    grid, out = rng.random(present.shape, np.float32), np.zeros((inside.sum(), 2), np.float32)
    interpolate(
        grid.reshape(-1, 1), np.array(cell), np.array(shape), np.flatnonzero(inside), out, 1
    )
    at = ((np.argwhere(inside) + 0.5) / cell - 0.5).T
    expected = ndimage.map_coordinates(grid, at, order=1, mode="nearest")
    np.testing.assert_allclose(out[:, 1], expected, atol=1e-6)
