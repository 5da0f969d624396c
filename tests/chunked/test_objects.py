"""Objects and outlines by tiles: each object once, and the same as in memory."""

import json

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from rasterio.features import rasterize

import fcmseg
from benchmarks.images.nuclei_fields import fluorescence, nuclei, section, stack
from benchmarks.tools.scores import object_f1
from fcmseg.base.progress import listening

SHORT = {"max_memory": "1M"}


@pytest.fixture(autouse=True)
def small_blocks(here, monkeypatch):
    monkeypatch.setattr("fcmseg.chunked.opening._SLIDE_SIDES", (256,))
    monkeypatch.setattr("fcmseg.chunked.overlap._TILE_BYTES", 3 << 20)


def burnt(outlines, shape):
    shapes = [(one["geometry"], one["properties"]["label"]) for one in outlines["features"]]
    return rasterize(shapes, shape)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"preset": "nuclei"}, {"c": 2, "objects": 1}])
def test_a_slide_has_each_object_once_in_its_map_table_and_outlines(options, contents_of):
    truth = np.pad(nuclei(19, 8), [(0, 0), (0, 400)])  # Nuclei lie across the tiles' borders.
    image, steps = section(truth), []
    image[:, -400:] = 242 if "preset" in options else image[:, -400:]
    tifffile.imwrite("slide.tif", image, tile=(128, 128))
    with listening(lambda step, fraction: steps.append(fraction)):
        tiled = fcmseg.segment("slide.tif", expand=2, threads=1, **options, **SHORT)
        out = tiled.save("out", maps="default,outlines")
    assert steps == sorted(steps) and len(set(steps)) > 10
    objects, whole = (
        tifffile.imread(out / "objects.tif"),
        fcmseg.segment(image, expand=2, **options),
    )
    assert tiled.summary["objects"]["count"] == 19**2 and object_f1(objects, truth) == 1
    assert np.array_equal(objects > 0, whole.objects > 0)

    table = np.genfromtxt(out / "objects.tsv", names=True, delimiter="\t")
    assert table["pixels"].tolist() == np.bincount(objects.ravel())[1:].tolist()
    for name in ("x", "y", "perimeter", "ring_mean_1"):
        assert np.sort(table[name]) == pytest.approx(np.sort(whole.object_table[name]), rel=1e-5)
    outlines = json.loads((out / "outlines.geojson").read_text())
    assert len(outlines["features"]) == 19**2 and np.array_equal(
        burnt(outlines, truth.shape), objects
    )
    assert np.array_equal(tiled.objects.compute(), objects)
    again = fcmseg.segment("slide.tif", expand=2, threads=2, max_memory="4M", **options)
    assert contents_of(again.save("again", maps="default,outlines")) == contents_of("out")


@pytest.mark.slow
def test_a_dask_stack_gives_a_lazy_map_and_a_store():
    image, truth, spacing = stack(6, 2)
    image, count = np.tile(image, (1, 2, 2)), 4 * truth.max()
    result = fcmseg.segment(da.from_array(image, 40), preset="nuclei", spacing=spacing)
    assert result.objects.npartitions > 1 and len(result.object_table["label"]) == count
    objects = zarr.open(result.save("out", maps="objects") / "objects.zarr")[:]
    assert object_f1(objects[:, :54, :54], truth) == 1 and objects.max() == count


def test_a_bright_spot_takes_no_class_of_a_store():
    truth = np.pad(nuclei(10, 7), [(0, 0), (0, 90)])
    image = fluorescence(truth)
    image[100:130, -60:-30] = 65535
    result = fcmseg.segment(da.from_array(image, 100), c=2, objects=2)
    assert object_f1(result.objects.compute(), truth) == 1


def test_an_object_far_larger_than_a_tile_is_cut_and_that_is_said(monkeypatch):
    monkeypatch.setattr("fcmseg.objects.tiles._TILE_ELEMENTS", {2: 1 << 17})
    truth = np.pad(nuclei(12, 7), [(0, 0), (0, 900)])
    truth[140:160, 320:] = truth.max() + 1
    image = fluorescence(truth)
    assert fcmseg.segment(image, c=2, objects=2).objects.max() == 145
    result = fcmseg.segment(da.from_array(image, 100), c=2, objects=2)
    assert result.objects[150, 330:].all().compute() and "were cut" in result.summary["notes"][-1]


def test_the_outlines_of_classes_cover_a_slide():
    tifffile.imwrite("slide.tif", section(nuclei(12, 8)), tile=(128, 128))
    tiled = fcmseg.segment("slide.tif", c=2, **SHORT)
    saved = json.loads((tiled.save("out", maps="outlines") / "outlines.geojson").read_text())
    labels = fcmseg.segment("slide.tif", c=2).labels
    assert all(np.array_equal(burnt(one, labels.shape), labels) for one in (saved, tiled.outlines))


def test_a_large_image_in_memory_is_estimated_from_the_patches_that_hold_nuclei(monkeypatch):
    monkeypatch.setattr("fcmseg.objects.sampling._WHOLE", {2: 1 << 16})
    monkeypatch.setattr("fcmseg.objects.sampling._PATCH_SIDES", {2: 64})
    monkeypatch.setattr("fcmseg.objects.sampling._SAMPLE", (1 << 15, 1 << 15))
    monkeypatch.setattr("fcmseg.objects.sampling._CANDIDATES", 8)
    monkeypatch.setattr("fcmseg.objects.tiles._TILE_ELEMENTS", {2: 1 << 17})
    truth = np.pad(nuclei(6, 7), [(440, 300), (420, 200)])
    objects = fcmseg.segment(fluorescence(truth), preset="nuclei").objects
    assert object_f1(objects, truth) == 1
    firsts = np.unique(objects, return_index=True)[1]
    assert (np.diff(firsts) > 0).all()


def test_a_small_mask_on_a_slide_is_found_and_kept_to(monkeypatch):
    monkeypatch.setattr("fcmseg.objects.sampling._WHOLE", {2: 1 << 16})
    truth = nuclei(30, 8)
    mask = np.zeros(truth.shape, bool)
    mask[580:696, 580:696] = True
    tifffile.imwrite("slide.tif", section(truth), tile=(128, 128))
    out = fcmseg.segment("slide.tif", preset="nuclei", mask=mask, **SHORT).save("out")
    assert object_f1(tifffile.imread(out / "objects.tif"), truth * mask) == 1
