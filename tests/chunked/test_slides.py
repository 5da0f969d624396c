"""Tiled TIFF gives in chunks what it gives in memory, as pyramids that other programs read."""

import numpy as np
import openslide
import pytest
import rasterio
import tifffile
from imagecodecs import cms_profile
from rasterio.shutil import copy as copy_raster

import fcmseg
from fcmseg.base.progress import listening

SHORT = {"max_memory": "1M"}
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}


@pytest.fixture(autouse=True)
def small_blocks(here, monkeypatch):
    monkeypatch.setattr("fcmseg.chunked.opening._SLIDE_SIDES", (512,))


@pytest.fixture
def section(sample_photo):
    """No side is a multiple of a tile's."""
    return np.tile(sample_photo[::2, ::2], (8, 4, 1))[:1100, :601]


def aperio(section):
    about = (
        "Aperio Image Library v12\n{1}x{0} (240x240) JPEG/RGB Q=80|MPP = 0.5|Filename = Patient4711"
    )
    tiled = {"tile": (240, 240), "compression": "jpeg", "metadata": None}
    with tifffile.TiffWriter("slide.svs") as file:
        file.write(section, description=about.format(*section.shape), **tiled)
        file.write(section[::8, ::8], description="Aperio Image Library v12\n", metadata=None)
        file.write(section[::4, ::4], description="Aperio Image Library v12\n", **tiled)
        for name, kind in (("label", 1), ("macro", 9)):
            text = f"Aperio Image Library v12\n{name} Patient4711"
            file.write(section[:50, :70], description=text, subfiletype=kind, metadata=None)
    return "slide.svs"


def ome(section):
    about = {"axes": "CYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "Name": "Patient4711"}
    channels = np.moveaxis(section, -1, 0).astype(np.uint16) * 9
    tiled = {"tile": (128, 96), "compression": "zlib", "photometric": "minisblack"}
    with tifffile.TiffWriter("slide.ome.tif") as file:
        file.write(channels, subifds=1, metadata=about, **tiled)
        file.write(channels[:, ::2, ::2], subfiletype=1, **tiled)
    return "slide.ome.tif"


def cloud_optimized(section, masked=False):
    bands = np.moveaxis(section, -1, 0).astype("u1" if masked else "f4")
    shown = np.ones(section.shape[:2], bool)
    shown[:600, :530] = False  # A whole block, and parts of others.
    form = {"dtype": bands.dtype, "nodata": None if masked else -1, **PLACE}
    with rasterio.open("strips.tif", "w", "GTiff", 601, 1100, 3, **form) as file:
        file.write(bands if masked else np.where(shown, bands, -1))
        if masked:
            file.write_mask(shown)
    packing = "JPEG" if masked else "DEFLATE"
    copy_raster("strips.tif", "slide.tif", "COG", blocksize=256, compress=packing, sparse_ok=True)
    return "slide.tif"


def masked_cloud_optimized(section):
    return cloud_optimized(section, masked=True)


def planar(section):
    bands = np.moveaxis(section, -1, 0).astype(np.uint16) * 16
    tifffile.imwrite("slide.tif", bands, tile=(64, 64), photometric="rgb", planarconfig="separate")
    return "slide.tif"


def wide_gamut(section):
    tifffile.imwrite("slide.tif", section, tile=(1024, 1024), iccprofile=cms_profile("adobergb"))
    return "slide.tif"


@pytest.mark.parametrize(
    "write", [aperio, ome, cloud_optimized, masked_cloud_optimized, planar, wide_gamut]
)
def test_a_slide_gives_the_result_of_memory(section, write):
    path = write(section)
    whole, tiled = fcmseg.segment(path, 3), fcmseg.segment(path, 3, **SHORT)
    out = tiled.save("out", maps="labels,soft,overview")
    with tifffile.TiffFile(out / "labels.tif") as file:
        levels = file.series[0].levels
        assert len(levels) == 4 and all(level.keyframe.is_tiled for level in levels)
        for step, level in zip((1, 2, 4, 8), levels, strict=True):
            assert np.array_equal(level.asarray(), whole.labels[::step, ::step])
    assert np.abs(tifffile.imread(out / "soft_2.tif") - 255 * whole.soft[..., 1]).max() < 0.51
    assert np.array_equal(tiled.labels[500:520].compute(), whole.labels[500:520])
    assert all(tiled.summary[key] == whole.summary[key] for key in ("image", "classes", "model"))
    assert not any(b"Patient4711" in file.read_bytes() for file in out.iterdir())


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_a_scene_in_strips_goes_by_blocks_rather_than_be_refused(section, monkeypatch, interleave):
    bands = np.moveaxis(section, -1, 0).astype("u2") + 1
    bands[:, :600, :530] = 0
    form = {"dtype": "uint16", "nodata": 0, "interleave": interleave, "compress": "LZW", **PLACE}
    with rasterio.open("strips.tif", "w", "GTiff", 601, 1100, 3, blockysize=7, **form) as file:
        file.write(bands)
    whole = fcmseg.segment("strips.tif", 3, **SHORT).labels
    monkeypatch.setattr("fcmseg.load.tiff.slide.DEFAULT_MEMORY", 1 << 20)
    tiled = fcmseg.segment("strips.tif", 3, **SHORT).labels
    assert isinstance(whole, np.ndarray) and np.array_equal(tiled.compute(), whole)


def test_openslide_reads_the_maps_at_their_scale(section, fcmseg_command):
    run = fcmseg_command(aperio(section), "--c", 2, "--max-memory", "1M", "-o", "out")
    assert run.exit_code == 0 and "pyramidal TIFF" in run.stderr
    with openslide.OpenSlide("out/slide/soft_1.tif") as slide:
        assert slide.level_count == 4 and not slide.associated_images
        assert float(slide.properties["openslide.mpp-x"]) == 0.5
        corner = np.asarray(slide.read_region((0, 0), 0, (300, 300)))[..., 0]
    assert np.array_equal(corner, tifffile.imread("out/slide/soft_1.tif")[:300, :300])


def test_gdal_reads_the_maps_in_place_with_overviews(section):
    fcmseg.segment(cloud_optimized(section), **SHORT).save("out", maps="labels,soft")
    with rasterio.open("out/soft_1.tif") as file, rasterio.open("slide.tif") as source:
        assert np.array_equal(file.read_masks(1), source.read_masks(1))
        assert file.overviews(1) == [2, 4, 8]
    with rasterio.open("out/labels.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (*PLACE.values(), 0)
        assert file.overviews(1) == [2, 4, 8]


def test_ome_maps_keep_their_spacing(section):
    fcmseg.segment(ome(section), **SHORT).save("out", maps="labels")
    assert fcmseg.segment("out/labels.tif").summary["image"]["spacing"] == [0.25, 0.25]


def test_a_large_slide_is_fitted_to_a_sample_and_counted_whole(section, monkeypatch, contents_of):
    monkeypatch.setattr("fcmseg.chunked.fitting._HELD_BYTES", 0)
    mixed = np.random.default_rng(0).permutation(section.reshape(-1, 3))
    path, steps = aperio(mixed.reshape(section.shape)), []
    with listening(lambda step, fraction: steps.append(fraction)):
        tiled = fcmseg.segment(path, 3, threads=1, **SHORT)
        tiled.save("out")
    assert steps == sorted(steps) and len(set(steps)) > 10
    labels = tifffile.imread("out/labels.tif")
    assert np.mean(labels == fcmseg.segment(path, 3).labels) > 0.98
    assert np.array_equal(labels, fcmseg.segment(path, model=tiled.model).labels)
    shares = [one["share"] for one in tiled.summary["classes"]]
    assert shares == pytest.approx(np.bincount(labels.ravel())[1:] / labels.size)
    fcmseg.segment(path, 3, threads=2, max_memory="9M").save("again")
    assert contents_of("again") == contents_of("out")


@pytest.mark.parametrize("form", ["array", "tiles"])
def test_a_small_mask_is_not_missed_by_the_sample(section, monkeypatch, form):
    monkeypatch.setattr("fcmseg.chunked.fitting._HELD_BYTES", 0)
    path, mask = aperio(section), np.zeros(section.shape[:2], np.uint8)
    mask[700:730, 500:540] = 1
    tifffile.imwrite("mask.tif", mask, tile=(256, 256))
    out = fcmseg.segment(path, 3, mask=mask if form == "array" else "mask.tif", **SHORT).save("out")
    assert np.array_equal(
        tifffile.imread(out / "labels.tif"), fcmseg.segment(path, 3, mask=mask).labels
    )


@pytest.mark.parametrize("options", [{"min_size": 9}, {"smooth": True}, {"features": "texture"}])
def test_what_needs_neighbors_is_refused_by_name(section, monkeypatch, options):
    path, (name,) = aperio(section), options
    monkeypatch.setattr("fcmseg.segmentation.memory._ALLOWANCE", 0)
    with pytest.raises(fcmseg.OptionError, match=f"`{name}` cannot work chunk.*`max_memory="):
        fcmseg.segment(path, **options, **SHORT)
    monkeypatch.setattr("fcmseg.load.tiff.slide.MAX_PIXELS", 1000)
    with pytest.raises(fcmseg.OptionError, match=f"`{name}` cannot work chunk.*or crop it$"):
        fcmseg.segment(path, **options)


def test_under_the_usual_budget_such_options_read_it_whole(section, monkeypatch):
    monkeypatch.setattr("fcmseg.load.tiff.slide._WORK_A_PIXEL", 1 << 20)
    assert isinstance(fcmseg.segment(aperio(section), min_size=3).labels, np.ndarray)


@pytest.mark.parametrize("damage", ["cut", "garbled"])
def test_a_damaged_slide_is_named_and_leaves_nothing(section, here, fcmseg_command, damage):
    tifffile.imwrite("slide.tif", section, tile=(256, 256), compression="zlib")
    content = (here / "slide.tif").read_bytes()[:-5000]
    (here / "slide.tif").write_bytes(content if damage == "cut" else content + b"\xff" * 5000)
    run = fcmseg_command("slide.tif", "--max-memory", "1M", "-o", "out")
    assert run.exit_code == 1 and "slide.tif: " in run.stderr
    assert not list(here.glob("out/*"))


def test_a_header_that_claims_a_vast_slide_is_refused_at_once(section):
    tifffile.imwrite("slide.tif", section, tile=(256, 256), compression="jpeg", metadata=None)
    with tifffile.TiffFile("slide.tif", mode="r+") as file:
        for name in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[name].overwrite(2_000_000_000)
    with pytest.raises(fcmseg.InputError, match="less than its header claims"):
        fcmseg.segment("slide.tif")


def test_a_rerun_with_memory_for_the_whole_is_not_skipped(fcmseg_command, section):
    path = aperio(section)
    fcmseg_command(path, "--c", 2, "--max-memory", "1M")
    assert "already done" not in fcmseg_command(path, "--c", 2).stderr
