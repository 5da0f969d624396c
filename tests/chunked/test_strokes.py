import json

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage

import fcmseg
from fcmseg.chunked import overlap

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(overlap, "_TILE_BYTES", 6 << 20)


def blobs(shape, sigma):
    """A noisy image of two classes, which is which, and some strokes."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma)
    truth = np.uint8(1) + (field > 0)
    strokes = np.zeros(shape, np.uint8)
    lines = (*[5] * (len(shape) - 2), slice(9, None, 40), slice(10, -10))
    strokes[lines] = truth[lines] * (np.abs(field[lines]) > field.std() / 2)
    return (60 * truth + rng.normal(30, 25, shape)).clip(0, 255).astype(np.uint8), truth, strokes


@pytest.mark.parametrize("classify", ["pixels", "regions"])
def test_a_masked_volume_gives_what_it_gives_in_memory(here, classify):
    values, truth, strokes = blobs((30, 90, 150), 6)
    mask = np.ones(values.shape, bool)
    mask[:, :20, 100:] = False
    for name, array in ("values", values), ("strokes", strokes):
        zarr.create_array(f"{name}.zarr", data=array, chunks=(7, 32, 50))
    options = {"classify": classify, "mask": mask, "spacing": (2, 1, 1)}
    whole = fcmseg.segment(values, strokes=strokes, **options)
    tiled = fcmseg.segment("values.zarr", strokes="strokes.zarr", **options)
    assert tiled.labels.npartitions > 1
    assert np.array_equal(tiled.soft, whole.soft)
    assert (whole.labels == truth)[mask].mean() > 0.9


@pytest.mark.parametrize("classify", ["pixels", "regions"])
def test_a_slide_with_shapes_and_then_with_the_model(here, monkeypatch, classify):
    gray, truth, strokes = blobs((700, 1100), 12)
    picture = np.dstack([gray, 255 - gray, gray // 2])
    tifffile.imwrite("slide.tif", picture, tile=(256, 256))
    monkeypatch.setattr(
        "fcmseg.segmentation.sources.is_slide", lambda path: str(path) == "slide.tif"
    )
    points = [
        {
            "properties": {"class": k},
            "geometry": {"type": "MultiPoint", "coordinates": np.argwhere(k == strokes.T) + 0.5},
        }
        for k in (1, 2)
    ]
    for point in points:
        point["geometry"]["coordinates"] = point["geometry"]["coordinates"][::20].tolist()
    whole = fcmseg.segment(picture, strokes={"features": points}, classify=classify)
    tiled = fcmseg.segment("slide.tif", strokes={"features": points}, classify=classify)
    assert np.array_equal(tifffile.imread(tiled.save("out") / "labels.tif"), whole.labels)
    assert (whole.labels == truth).mean() > 0.93
    assert tiled.summary["classes"][0]["share"] == whole.summary["classes"][0]["share"]

    darker = (0.7 * picture).astype(np.uint8)
    applied = fcmseg.segment(da.from_array(darker, (300, 400, 3)), model="out")
    assert np.array_equal(applied.labels, fcmseg.segment(darker, model="out").labels)


def test_strokes_on_stores_train_one_model_as_in_memory(here, fcmseg_command):
    values, truth, strokes = blobs((200, 300), 8)
    np.save("strokes.npy", strokes)
    for suffix, save in ("npy", np.save), ("zarr", zarr.save_array):
        save(f"marked.{suffix}", values)
        save(f"other.{suffix}", values[::-1].copy())
        rows = f"image,strokes\nmarked.{suffix},strokes.npy\nother.{suffix},\n"
        (here / "inputs.csv").write_text(rows)
        assert fcmseg_command("--inputs", "inputs.csv", "-o", suffix).exit_code == 0
    whole, tiled = (
        json.loads((here / out / "other/summary.json").read_text()) for out in ("npy", "zarr")
    )
    assert tiled["model"] == whole["model"]
    assert (zarr.load("zarr/other/labels.zarr") == truth[::-1]).mean() > 0.9
