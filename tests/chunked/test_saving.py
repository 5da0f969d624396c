"""The command on Zarr stores."""

import json
from pathlib import Path

import numpy as np
import pytest
import zarr

import fcmseg

MAPS = ["between", "labels", "soft_1", "soft_2", "soft_3"]


@pytest.fixture
def store(here, volume):
    zarr.create_array("cells.zarr", data=volume, chunks=(8, 16, 16))
    return "cells.zarr"


def names_in(folder="fcmseg-out/cells"):
    return sorted(path.name for path in Path(folder).iterdir())


def saved(name, folder="fcmseg-out/cells"):
    return zarr.open(f"{folder}/{name}.zarr", mode="r")[:]


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout",
    [
        {"chunks": (4, 5, 9), "zarr_format": 2, "order": "F"},
        {"chunks": (21, 38, 45)},
        {"chunks": (20, 36, 30)},
        {"chunks": (4, 8, 8), "shards": (16, 32, 32)},
    ],
)
def test_any_layout_gives_the_maps_of_the_same_array_in_a_file(
    fcmseg_command, volume, ball, layout
):
    zarr.create_array("cells.zarr", data=volume, **layout)
    zarr.create_array("mask.zarr", data=ball[None], chunks=(1, 9, 20, 20))
    np.save("held.npy", volume)
    result = fcmseg_command("cells.zarr", "held.npy", "--mask", "mask.zarr", "--save", "all")
    assert result.exit_code == 0, result.stderr
    held = {path.stem: np.load(path) for path in Path("fcmseg-out/held").glob("*.npy")}
    assert held.keys() >= {*MAPS, "pairs", "entropy", "outliers", "mask"}
    assert names_in() == [name.replace(".npy", ".zarr") for name in names_in("fcmseg-out/held")]
    for name, values in held.items():
        assert saved(name).dtype == values.dtype and np.array_equal(saved(name), values), name
    assert np.array_equal(saved("mask"), ball)


def test_files_do_not_depend_on_threads_or_memory(fcmseg_command, store, contents_of):
    fcmseg_command(store, "-o", "a", "--threads", 1, "--max-memory", "1M")
    fcmseg_command(store, "-o", "b", "--threads", 3)
    assert contents_of("a") == contents_of("b") != {}


def test_reruns_skip_replace_or_refuse(fcmseg_command, store, contents_of):
    assert fcmseg_command(store).exit_code == 0
    assert names_in() == sorted(
        [*(f"{name}.zarr" for name in MAPS), "overview.png", "preview.json", "summary.json"]
    )
    Path("fcmseg-out/cells/labels.zarr/.DS_Store").touch()
    assert "already done" in fcmseg_command(store).stderr

    zarr.create_array("fcmseg-out/cells/mine.zarr", data=np.ones(3))
    assert fcmseg_command(store, "--c", 2).exit_code == 0
    assert "soft_3.zarr" not in names_in() and saved("labels").max() == 2
    assert saved("mine").sum() == 3

    zarr.open("fcmseg-out/cells/labels.zarr")[0, 0, 0] = 9
    before = contents_of("fcmseg-out")
    assert "labels.zarr that was edited" in fcmseg_command(store).stderr
    zarr.open(store)[0, 0, 0] = 9
    assert "another input" in fcmseg_command(store).stderr
    assert contents_of("fcmseg-out") == before
    assert fcmseg_command(store, "--overwrite").exit_code == 0 and saved("labels").max() == 3


def test_a_map_that_is_an_input_is_never_replaced(fcmseg_command, store):
    fcmseg_command(store, "--save", "between")
    before = saved("between")
    result = fcmseg_command(store, "--exclude", "fcmseg-out/cells/between.zarr", "--overwrite")
    assert "an input of this run" in result.stderr and np.array_equal(saved("between"), before)


def test_a_damaged_chunk_names_the_store_and_leaves_nothing(fcmseg_command, store):
    Path("cells.zarr/c/1/1/1").write_bytes(b"cut")
    result = fcmseg_command(store)
    assert result.exit_code == 1 and "error: cells.zarr: is damaged" in result.stderr
    assert not Path("fcmseg-out/cells").exists()


def test_a_failure_while_writing_keeps_the_earlier_result(
    fcmseg_command, store, contents_of, monkeypatch
):
    from fcmseg.write.zarr import ZarrMap

    fcmseg_command(store)
    before, put = contents_of("fcmseg-out"), ZarrMap.put

    def until_full(self, region, values):
        if region[1].start:
            raise OSError(28, "No space left on device")
        put(self, region, values)

    monkeypatch.setattr(ZarrMap, "put", until_full)
    assert "no space left" in fcmseg_command(store, "--c", 4).stderr
    assert contents_of("fcmseg-out") == before


@pytest.mark.slow
def test_a_model_is_applied_to_the_stores_in_a_folder(fcmseg_command, here, volume):
    fitted = fcmseg.segment(volume[:5], 2)
    fitted.save("fitted")
    for name in ("a", "b"):
        zarr.create_array(f"study/{name}.zarr", data=volume)
    assert fcmseg_command("study", "--model", "fitted").exit_code == 0
    assert np.array_equal(
        saved("labels", "fcmseg-out/b"), fcmseg.segment(volume, model=fitted).labels
    )


def test_a_small_store_is_corrected_whole_and_answered_as_zarr(fcmseg_command, store, volume):
    fcmseg_command(store)
    result = fcmseg_command(store, "--bias", "--save", "labels,corrected", "--json")
    assert json.loads(result.stdout)["parameters"]["bias"] is True
    assert np.array_equal(saved("labels"), fcmseg.segment(volume, bias=True).labels)
    assert saved("corrected").shape == volume.shape


def test_a_chunk_beyond_the_budget_is_refused_before_it_is_read(fcmseg_command):
    zarr.create_array("one.zarr", shape=(1024,) * 3, chunks=(1024,) * 3, dtype="u2")
    assert "2,048 MB to decode" in fcmseg_command("one.zarr").stderr


def test_without_the_extra_it_says_which_to_install(python_process, store):
    script = "import sys; sys.modules['dask'] = None; from fcmseg.cli.main import run; run()"
    result = python_process(script, store)
    assert result.returncode == 1 and 'its "dask" extra' in result.stderr


def test_arrays_in_memory_load_neither_dask_nor_zarr(python_process):
    script = "import fcmseg, sys; fcmseg.segment([[0, 9]], 2).save('out'); print(*sys.modules)"
    loaded = set(python_process(script, check=True).stdout.split())
    assert "fcmseg.api" in loaded and not loaded & {"dask", "zarr", "fcmseg.chunked"}
