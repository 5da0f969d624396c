import json
import multiprocessing
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from fcmseg import segment

BRAIN = Path(__file__).parents[2] / "data" / "brain.nii.gz"


@pytest.mark.parametrize("options", [{}, {"bias": True, "min_size": 9}, {"features": "texture,xy"}])
def test_a_result_survives_pickling(small_photo, contents_of, options):
    result = segment(small_photo, **options)
    copy = pickle.loads(pickle.dumps(result))
    assert contents_of(copy.save("a", maps="all")) == contents_of(result.save("b", maps="all"))


@pytest.mark.slow
def test_a_pool_returns_a_brain():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        (result,) = pool.map(partial(segment, threads=1), [BRAIN])
    assert np.array_equal(result.soft, segment(BRAIN).soft)


def test_all_maps_of_400_classes_leave_out_the_pairs(fcmseg_command, here):
    np.save("x.npy", np.arange(900.0).reshape(30, 30))
    assert fcmseg_command("x.npy", "--c", 400, "--save", "all").exit_code == 0
    assert not list(here.rglob("pairs*")) and list(here.rglob("soft_400.npy"))
    assert "at most 362" in fcmseg_command("x.npy", "--c", 400, "--save", "pairs").stderr


def test_a_long_center_is_cut_in_words(fcmseg_command):
    np.save("x.npy", np.random.default_rng(0).random((9, 9, 7)))
    assert fcmseg_command("x.npy", "--channel-axis", 2).stdout.count("and 3 more") == 3


def test_a_level_is_redone_when_its_groups_scale_is_corrected(fcmseg_command):
    zarr = pytest.importorskip("zarr")
    group = zarr.create_group("c.ome.zarr", zarr_format=2)
    group.create_array("1", data=np.arange(120, dtype="u1").reshape(4, 5, 6))
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    for size in (1, 2):
        level = {"path": "1", "coordinateTransformations": [{"type": "scale", "scale": [size] * 3}]}
        group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
        summary = json.loads(fcmseg_command("c.ome.zarr/1", "--json").stdout)
        assert summary["image"]["spacing"] == [size] * 3
