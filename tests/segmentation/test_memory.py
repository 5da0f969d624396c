import re
import struct
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import fcmseg
from fcmseg.base.errors import InputError
from fcmseg.base.image import Scene
from fcmseg.base.parallel import limits, memory_budget
from fcmseg.base.settings.options import Options
from fcmseg.load import load_image
from fcmseg.segmentation import memory, sources
from fcmseg.write.png import encode_png

MEGABYTE = 1 << 20


def ramp(side: int, dtype: type = np.uint8) -> np.ndarray:
    levels = np.add.outer(np.arange(side), np.arange(side)) * 90 // side + 30
    return np.stack([levels, levels[::-1], levels], axis=-1).astype(dtype)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.png", lambda name: Image.fromarray(ramp(30)[:20]).save(name)),
        ("x.jpg", lambda name: Image.fromarray(ramp(30)[..., 0]).save(name)),
        ("x.png", lambda name: Path(name).write_bytes(encode_png(ramp(30, np.uint16) * 257))),
        ("x.bmp", lambda name: Image.fromarray(ramp(30)).save(name)),
        ("x.tif", lambda name: tifffile.imwrite(name, ramp(30, np.uint16))),
        ("x.tif", lambda name: tifffile.imwrite(name, np.ones((7, 8, 9), np.float32))),
        ("x.npy", lambda name: np.save(name, ramp(30))),
        ("x.nii", lambda name: nibabel.save(nibabel.Nifti1Image(ramp(9), np.eye(4)), name)),
    ],
)
def test_a_header_gives_the_extent_of_the_decoded_image(here, name, save):
    save(name)
    decoded = memory.extent_of_scene(Scene(load_image(name)))
    assumed = decoded._replace(is_picture=False) if name == "x.tif" else decoded
    assert memory.extent_of_file(Path(name)) == assumed


def test_the_header_of_a_200_megapixel_photo_is_read(here):
    Image.new("RGB", (17, 19)).save("x.jpg")
    small, large = struct.pack(">HH", 19, 17), struct.pack(">HH", 12_500, 16_000)
    Path("x.jpg").write_bytes(Path("x.jpg").read_bytes().replace(small, large))
    assert memory.extent_of_file(Path("x.jpg")).nbytes == 600_000_000


def test_a_refusal_comes_before_reading_and_names_a_budget_that_serves(here, monkeypatch):
    monkeypatch.setattr(memory, "_ALLOWANCE", MEGABYTE)
    Image.fromarray(ramp(1000)).save("x.png")
    with monkeypatch.context() as unreadable, pytest.raises(InputError) as refusal:
        unreadable.delattr(sources, "load_image")
        fcmseg.segment("x.png", max_memory="1M")
    budget = re.search('`max_memory="(.+)"`', str(refusal.value))[1]
    assert fcmseg.segment("x.png", max_memory=budget).labels.shape == (1000, 1000)
    with pytest.raises(InputError, match="needs"):
        fcmseg.segment(ramp(1200), smooth=True, bias=True, max_memory=budget)


def test_quantizing_keeps_to_the_budget_too(monkeypatch):
    monkeypatch.setattr(memory, "_ALLOWANCE", 0)
    with limits(max_memory=MEGABYTE, is_cap=True), pytest.raises(InputError, match="needs"):
        fcmseg.quantize(ramp(400))


def test_the_default_budget_refuses_too_but_a_share_of_a_batch_does_not():
    with pytest.raises(InputError, match='max_memory="3G"'):
        memory.require_memory(3 << 30)
    with limits(max_memory=4 << 30, is_cap=True), limits(max_memory=MEGABYTE):
        memory.require_memory(3 << 30)
        with pytest.raises(InputError, match="5G"):
            memory.require_memory(5 << 30)


@pytest.mark.parametrize(
    ("megapixels", "options"),
    [
        (200, {}),
        (102, {"preset": "regions"}),
        (102, {"preset": "nuclei"}),
        (102, {"objects": "2"}),
        (102, {"min_size": 50}),
        (102, {"features": "color,texture"}),
        (51, {"smooth": True, "bias": True}),
        (51, {"preset": "strokes", "c": 4}),
    ],
)
def test_the_photos_of_phones_and_cameras_fit_the_default_budget(megapixels, options):
    photo = memory.Extent(megapixels * 10**6, 3, np.dtype(np.uint8), is_picture=True)
    assert not memory.budget_lacking(memory.memory_needed(photo, Options(**options), ["default"]))


def test_strokes_are_refused_only_if_they_turn_out_to_need_pixels(monkeypatch):
    monkeypatch.setattr(memory, "_ALLOWANCE", 0)
    extent = memory.Extent(MEGABYTE, 3, np.dtype(np.uint8), is_picture=True, classes=4)
    with (
        limits(max_memory=10 * MEGABYTE, is_cap=True),
        memory.planned(extent, Options(preset="strokes"), ()),
        pytest.raises(InputError, match='max_memory="90M"'),
    ):
        memory.confirm(by_pixels=True)


def test_only_what_a_job_leaves_of_the_budget_is_spent_on_speed():
    with limits(max_memory=1000 * MEGABYTE, is_cap=True), memory.reserved(700 * MEGABYTE):
        assert memory_budget() == 300 * MEGABYTE


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "options"),
    [(np.uint8, {}), (np.uint16, {}), (np.uint8, {"smooth": True, "bias": True})],
)
def test_the_estimate_bounds_how_memory_grows(here, dtype, options):
    def peak_and_estimate(side: int) -> tuple[int, int]:
        tifffile.imwrite("x.tif", ramp(side, dtype))
        tracemalloc.start()
        try:
            result = fcmseg.segment("x.tif", threads=1, max_memory="1M", **options)
            result.save(f"out{side}", maps="labels,soft,highlight")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        extent = memory.extent_of_scene(Scene(load_image("x.tif")))
        return peak, memory.memory_needed(extent, Options(**options))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "require_memory", lambda needed, enough=0: None)
        _, small, large = map(peak_and_estimate, (50, 1500, 2200))  # The first loads the code.
    grown, expected = np.subtract(large, small)
    assert 0.6 * expected < grown <= 1.03 * expected
