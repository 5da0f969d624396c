import numpy as np
import pytest

from fcmseg.maps.layout import MaskLayout
from fcmseg.spatial import masked
from fcmseg.spatial.masked import MaskedVolume, Packing, overlapping_slabs, totals
from fcmseg.spatial.noise import denoise, denoise_in_place


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    monkeypatch.setattr(masked, "_SLAB", 2000)
    monkeypatch.setattr(masked, "_THIN_SLAB", 300)


@pytest.fixture
def inside():
    mask = np.random.default_rng(0).random((40, 11, 13)) < 0.8
    mask[:4] = mask[..., :2] = False
    return mask


@pytest.mark.parametrize("length", [1, 13, 14, 40])
@pytest.mark.parametrize("halo", [0, 3, 20])
def test_the_cores_cover_each_plane_once_and_have_their_halo(length, halo):
    planes, slabs = np.arange(length), overlapping_slabs((length, 11, 13), halo)
    assert np.array_equal(np.concatenate([planes[s.whole][s.inner] for s in slabs]), planes)
    for slab in slabs:
        near = np.abs(planes[:, None] - planes[slab.core]).min(axis=1) <= halo
        assert np.array_equal(planes[slab.whole], planes[near])


def test_rows_and_volumes_hold_the_same(inside):
    volume, packing = np.random.default_rng(1).random(inside.shape, np.float32), Packing(inside)
    rows = packing.pack(volume.__getitem__)
    assert np.array_equal(rows, volume[inside])
    assert np.array_equal(packing.unpack(rows, slice(2, 9)), (volume * inside)[2:9])
    assert np.array_equal(
        packing.at(rows[None], np.s_[::3, 1, 5:])[0], (volume * inside)[::3, 1, 5:]
    )


@pytest.mark.parametrize("channels", [(), (1,), (2,)])
def test_a_masked_volume_reads_like_its_array(inside, channels):
    rng, layout = np.random.default_rng(2), MaskLayout(np.asfortranarray(inside))
    values, index = rng.random((layout.rows, *channels)), rng.permutation(layout.rows)
    expected = np.zeros((*inside.shape, *channels))
    expected.swapaxes(0, 2)[inside.T] = values[index]
    volume = MaskedVolume(layout, values, index)
    assert np.array_equal(volume, expected)
    assert np.array_equal(volume[[3, 8], :, 4], expected[[3, 8], :, 4])
    assert np.array_equal(np.concatenate([*volume.in_fortran_order()], None), expected.ravel("F"))


def test_totals_are_those_of_bincount():
    labels, weights = np.arange(1000) % 7, np.arange(1000.0)
    assert np.array_equal(totals(labels, 9, weights), np.bincount(labels, weights, 9))


def test_denoising_by_slabs_changes_no_value(inside):
    planes, noise = np.random.default_rng(3).random((1, *inside.shape), np.float32), np.array([0.3])
    expected = denoise(planes, inside, (1, 1, 1), noise)
    denoise_in_place(planes, inside, (1, 1, 1), noise)
    assert np.array_equal(planes, expected)
