import numpy as np
import pytest
import tifffile
from scipy import ndimage

import fcmseg


def objects_in(image, **options):
    return fcmseg.segment(image, **{"c": 2, "objects": 2, **options}).objects


def sizes(objects):
    return sorted(np.bincount(objects.ravel())[1:].tolist())


@pytest.mark.parametrize("radius", [6, 12, 45])
@pytest.mark.parametrize("noise", [0, 12])
def test_touching_disks_are_split_at_any_size(balls, photographed, radius, noise):
    disks = np.array([(2, 2, 1), (2, 3.6, 1), (3.6, 4.2, 1), (6, 6, 1)]) * radius
    mask = balls((8 * radius, 8 * radius), *disks)
    objects = objects_in(photographed(mask, noise))
    assert objects.max() == 4
    assert {objects[round(y), round(x)] for y, x, _ in disks} == {1, 2, 3, 4}
    assert objects_in(photographed(mask, noise), no_split=True).max() == 2


def test_sharp_shapes_are_kept_whole_and_to_the_pixel(balls):
    mask = balls((200, 200), (40, 40, 30), (100, 20, 3), (150, 150, 35), (0, 120, 15))
    mask &= ~balls((200, 200), (150, 150, 20))  # A ring.
    y, x = np.indices(mask.shape)
    mask |= np.hypot((x - 130 + (y - 60) / 2) / 50, (y - 60) / 14) < 1
    mask |= (abs(y - 120 - 0.6 * x) < 5) & (x > 10) & (x < 80)  # A rod.
    objects = objects_in(mask * np.uint8(200))
    assert objects.max() == 6
    assert np.count_nonzero((objects > 0) != mask) <= 4


@pytest.mark.parametrize("shape", [(420, 400), (40, 100, 90)], ids=["2-D", "3-D"])
def test_objects_that_span_tiles_are_joined_and_measured_whole(balls, monkeypatch, shape):
    is_flat = len(shape) == 2
    corner, y, x = (20,) * (not is_flat), *np.indices(shape)[-2:]
    small = [(*corner, 64 + shift, at, 5) for shift, at in ((0, 20), (-3, 40), (3, 64))]
    mask = balls(shape, *small) | (abs(y - 12) < 4) | (abs(x - 82) < 4) & (y > 25)  # Two bars.
    mask |= (
        is_flat & balls(shape, (*corner, 260, 250, 130)) & ~balls(shape, (*corner, 260, 250, 60))
    )
    image, options = mask * np.uint8(200), {"c": 2, "objects": 2, "diameter": 10, "expand": 2}
    whole = fcmseg.segment(image, **options)
    monkeypatch.setattr("fcmseg.objects.tiles._CLASS_HALO", 0)
    monkeypatch.setattr("fcmseg.objects.tiles._TILE_ELEMENTS", {2: 1 << 14, 3: 1 << 17})
    monkeypatch.setattr("fcmseg.objects.tiles.LARGEST_TILE", 1 << (15 if is_flat else 17))
    tiled = fcmseg.segment(image, **options)
    assert tiled.objects.max() == ndimage.label(mask)[1] and not tiled.summary["notes"]
    assert np.array_equal(tiled.objects, whole.objects)
    for name, column in whole.object_table.items():
        if column.dtype.kind in "if":  # A ring ends with the last tile that its object lies in.
            tolerance = 0.01 if "ring" in name else 1e-6
            assert tiled.object_table[name] == pytest.approx(column, rel=tolerance)


def test_a_dark_seam_splits_what_has_no_neck(photographed):
    brightness = np.zeros((80, 80))
    brightness[25:55, 10:70] = 1
    brightness[25:55, 39:42] = 0.6
    assert sizes(objects_in(photographed(brightness))) == pytest.approx([900, 900], rel=0.1)


def test_dim_and_bright_objects_get_the_same_size(balls, photographed):
    levels = [0.6, 1, 1, 1, 1.6]
    disks = [level * balls((50, 200), (25, 20 + 40 * i, 12)) for i, level in enumerate(levels)]
    objects = objects_in(photographed(ndimage.gaussian_filter(sum(disks), 1)), preset="plain")
    assert sizes(objects) == pytest.approx([441] * 5, rel=0.08)


def empty_fields():
    rng, (y, x) = np.random.default_rng(0), np.indices((256, 256)) / 128 - 1
    noise = rng.normal(size=x.shape)
    yield "flat", np.full(x.shape, 7)
    yield "read noise", 100 + 3 * noise
    yield "rounded noise", 100.5 + 0.4 * noise
    yield "few photons", rng.poisson(0.05, x.shape)
    yield "some photons", rng.poisson(2, x.shape)
    for grain in (1, 3):
        yield f"grain of {grain}", 500 + 200 * ndimage.gaussian_filter(noise, grain)
    yield "vignetting", 300 - 60 * (x * x + y * y) + 2 * noise
    yield "shading within one gray level", 2.6 + x + 0.2 * noise
    yield "a ramp", 300 + 8 * x + 3 * noise
    yield "hot pixels", 100 + 2 * noise + 3000 * (rng.random(x.shape) < 0.001)
    yield "a volume", rng.normal(100, 5, (20, 60, 60))


@pytest.mark.parametrize("field", [pytest.param(f, id=name) for name, f in empty_fields()])
def test_an_empty_field_has_no_objects(field):
    result = fcmseg.segment(field.astype(np.uint16), c=2, objects=2)
    assert not result.objects.any() and result.summary["objects"]["count"] == 0
    assert len(result.object_table["label"]) == 0


def test_one_object_is_found_where_the_classes_only_split_the_noise(balls, photographed):
    mask = balls((300, 300), (100, 200, 8))
    result = fcmseg.segment(photographed(mask, 20), c=2, objects=2)
    assert (result.labels == 2).mean() > 0.3
    assert sizes(result.objects) == pytest.approx([mask.sum()], rel=0.25)
    assert "no edges" in result.summary["notes"][0]


def test_balls_are_split_by_true_distances(balls, photographed):
    spacing = (2.0, 0.5, 0.5)
    mask = balls((24, 60, 80), (12, 15, 12, 8), (26, 15, 12, 8), (30, 15, 30, 6), spacing=spacing)
    objects = objects_in(photographed(mask), spacing=spacing)
    volumes = np.array(sizes(objects)) * np.prod(spacing)
    assert volumes == pytest.approx(4.19 * np.array([6, 8, 8]) ** 3, rel=0.08)


def test_each_time_point_has_objects_of_its_own(here, balls, photographed):
    frame = balls((40, 60), (20, 15, 8), (20, 45, 8))
    tifffile.imwrite(
        "t.tif", photographed(np.stack([frame] * 3)), imagej=True, metadata={"axes": "TYX"}
    )
    table = fcmseg.segment("t.tif", c=2, objects=2).object_table
    assert table["frame"].tolist() == [0, 0, 1, 1, 2, 2]
    assert table["x"] == pytest.approx([15, 45] * 3, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"method": "gmm"}, {"min_size": 9}, {"smooth": True}])
def test_objects_are_those_of_their_own_color(balls, options):
    picture = np.full((60, 120, 3), 235, np.uint8)
    picture[balls((60, 120), (30, 20, 10), (30, 38, 10))] = 30, 30, 120
    picture[balls((60, 120), (30, 90, 14))] = 220, 90, 60
    picture += np.random.default_rng(0).integers(0, 9, picture.shape, np.uint8)
    assert [objects_in(picture, c=3, objects=k, **options).max() for k in (1, "2")] == [2, 1]


def test_objects_stay_within_the_mask(balls, photographed):
    disks, mask = balls((60, 90), (30, 20, 10), (30, 60, 10)), np.ones((60, 90), bool)
    mask[:, 60:], mask[29:32, 19:22] = False, False
    assert np.array_equal(objects_in(photographed(disks), mask=mask) > 0, disks & mask)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (1, 1, 40)])
def test_an_image_that_is_hardly_one_works(shape):
    values = (np.arange(np.prod(shape)) // 10 % 2).astype(np.int16).reshape(shape)
    result = fcmseg.segment(values, c=2, objects=2)
    assert len(result.object_table["label"]) == result.objects.max() == 2 * (values.size > 1)


def test_mistakes_are_named(balls):
    disk = balls((30, 30), (15, 15, 8))
    with pytest.raises(fcmseg.InputError, match="`objects` names no class: give 1 to 2"):
        objects_in(disk, objects="nuclei")
    with pytest.raises(fcmseg.OptionError, match="`no_split` goes with `objects`"):
        fcmseg.segment(disk, no_split=True)
    with pytest.raises(fcmseg.OptionError, match="no objects: it needs `objects`"):
        _ = fcmseg.segment(disk, c=2).objects


def test_an_uneven_background_is_no_object_and_hides_none(balls, photographed):
    disks = balls((200, 200), *[(y, x, 7) for y in range(20, 200, 40) for x in range(20, 200, 40)])
    glow = 0.45 * np.exp(-np.square(np.indices(disks.shape) - 70).sum(axis=0) / 5000)
    assert sizes(objects_in(photographed(disks + glow))) == pytest.approx([149] * 25, rel=0.1)


def test_objects_do_not_grow_into_the_class_around_them():
    """Dark nuclei in cells whose cytoplasm darkens toward them, on glass."""
    y, x = np.mgrid[:240, :240] % 60
    distance = np.hypot(y - 30, x - 30)
    cells = np.where(distance < 22, 130 + 2 * distance, 230)
    noise = np.random.default_rng(0).normal(0, 2, cells.shape)
    picture = (np.where(distance < 8, 70, cells) + noise).astype(np.uint8)
    objects = fcmseg.segment(picture, c=3, objects=1).objects
    assert objects.max() == 16
    assert np.count_nonzero(objects) == pytest.approx(np.count_nonzero(distance < 8), rel=0.2)
