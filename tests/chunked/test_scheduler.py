"""A cluster of two worker processes on the loopback interface."""

import os
import pickle
import signal
import socket
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr

import fcmseg

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # For its health routes.
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.mark.slow
def test_files_and_stores_come_out_as_without_a_cluster(
    cluster, fcmseg_command, small_photo, volume, contents_of
):
    zarr.create_array("cells.zarr", data=volume, chunks=(8, 16, 16))
    Path("bad.png").write_text("no picture")
    inputs = small_photo, "cells.zarr", "bad.png"
    remote = fcmseg_command(*inputs, "-o", "there", "--scheduler", cluster.scheduler_address)
    assert remote.exit_code == 1 and remote.stderr.count("bad.png") == 1
    assert "photo.png -> there/photo/" in remote.stdout and str(Path.cwd()) not in remote.output
    ran = {name for name, group in cluster.scheduler.task_prefixes.items() if group.all_durations}
    assert {"call", "merge", "of_files"} <= ran  # Files, chunks and fingerprints.

    Path("there").rename("remote")  # A report's title and identity follow from its folder.
    fcmseg_command(*inputs, "-o", "there")
    assert contents_of("there") == contents_of("remote")
    rerun = fcmseg_command(*inputs, "-o", "there", "--scheduler", cluster.scheduler_address)
    assert rerun.stderr.count("already done") == 2


@pytest.mark.slow
def test_a_worker_killed_during_the_fit_changes_nothing(
    cluster, volume, streamed, tmp_path, contents_of
):
    lazy = da.from_array(volume.astype("f4"), 16)
    fcmseg.segment(lazy).save(tmp_path / "calm")
    reads, victim = tmp_path / "reads", tmp_path / "victim"

    def fatal_in_the_third_pass(chunk):
        with reads.open("ab", buffering=0) as file:
            file.write(b".")
            if file.tell() == 2 * lazy.npartitions + 7:
                victim.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    with distributed.Client(cluster) as client:
        found = fcmseg.segment(lazy.map_blocks(fatal_in_the_third_pass, meta=lazy._meta))
        assert int(victim.read_text()) not in client.run(os.getpid).values()
        found.save(tmp_path / "shaken")
    assert contents_of(tmp_path / "shaken") == contents_of(tmp_path / "calm")


def test_rows_on_a_cluster_give_the_same_bits(cluster):
    X = np.random.default_rng(0).random((600_000, 2), np.float32)
    options = {"init": X[:3], "tol": 0, "max_iter": 3}
    with distributed.Client(cluster):
        found = fcmseg.cluster(da.from_array(X, 250_000).persist(), **options)
    assert np.array_equal(found.centers, fcmseg.cluster(X, **options).centers)


def test_an_address_without_a_scheduler_is_named(fcmseg_command, small_photo):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        result = fcmseg_command(small_photo, "--scheduler", address)
    assert result.exit_code == 1 and f"no Dask scheduler answers at {address}" in result.stderr


def test_a_slide_is_spread_over_the_workers(cluster, here, sample_photo, contents_of, monkeypatch):
    monkeypatch.setattr("fcmseg.chunked.opening._SLIDE_SIDES", (256,))
    tifffile.imwrite("slide.tif", sample_photo, tile=(64, 64))
    result = pickle.loads(pickle.dumps(fcmseg.segment("slide.tif", max_memory="1M")))
    result.save("here")
    with distributed.Client(cluster):
        fcmseg.segment("slide.tif", max_memory="1M").save("there")
    assert contents_of("there") == contents_of("here")
