import numpy as np
import pytest
import rasterio
import tifffile
from rasterio import warp
from rasterio.transform import Affine

from fcmseg.base.errors import InputError
from fcmseg.load import files_of, load_image, load_mask
from fcmseg.write.tiff import write_tiff

STACK = np.random.default_rng(0).integers(1, 4000, (2, 3, 4, 20, 30), np.uint16)  # TZCYX
NORTH_UP = Affine(10, 0, 500000, 0, -20, 4100000)
TILES = {"tiled": True, "blockxsize": 16, "blockysize": 16}
CUSTOM = "+proj=laea +lat_0=47 +lon_0=9 +x_0=10 +ellps=GRS80 +units=m"


def microscope_file(path, dialect, values, axes):
    if dialect == "imagej":
        metadata = {"spacing": 2.0, "unit": "\\u00B5m", "finterval": 30.0, "Info": "PRIVATE"}
        options = {"imagej": True, "resolution": (4, 2)}
    else:
        sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0}
        metadata, options = {**sizes, "TimeIncrement": 30.0, "Name": "PRIVATE"}, {"ome": True}
    tifffile.imwrite(path, values, metadata={**metadata, "axes": axes}, **options)
    return path


@pytest.mark.parametrize("dialect", ["imagej", "ome"])
@pytest.mark.parametrize(
    ("values", "axes", "spacing"),
    [
        (STACK, "TZCYX", None),
        (STACK[:, 0, 0], "TYX", None),
        (STACK[0], "ZCYX", (2, 0.5, 0.25)),
        (STACK[0, :, 0], "ZYX", (2, 0.5, 0.25)),
        (STACK[0, 0, :3], "CYX", (0.5, 0.25)),
        (STACK[0, 0, 0], "YX", (0.5, 0.25)),
    ],
)
def test_declared_axes_and_spacing_are_read_and_kept(tmp_path, dialect, values, axes, spacing):
    image = load_image(microscope_file(tmp_path / "in.tif", dialect, values, axes))
    expected = np.moveaxis(values, axes.index("C"), -1) if "C" in axes else values[..., None]
    assert np.array_equal(image.data, expected) and image.format == "tiff"
    assert (image.spacing, image.unit) == (spacing, "µm" if spacing else None)
    assert image.kind == ("picture" if axes == "YX" else "array")

    path = tmp_path / "out.tif"
    for result in (image.data[..., 0] > 2000, image.data[..., :1] / np.float32([1, 2, 3])):
        write_tiff(path, result, image)
        assert np.array_equal(load_image(path).data.squeeze(), result)
    write_tiff(path, image.data[..., 0], image)
    with tifffile.TiffFile(path) as written:
        assert written.series[0].axes == axes.replace("C", "")
        if dialect == "imagej":
            stated = written.imagej_metadata
            assert (stated["spacing"], stated["finterval"], stated["unit"]) == (2, 30, "\\u00B5m")
            assert written.pages.first.resolution == (4, 2)
        else:
            stated = tifffile.xml2dict(written.ome_metadata)["OME"]["Image"]["Pixels"]
            assert [stated[f"PhysicalSize{axis}"] for axis in "XYZ"] == [0.25, 0.5, 2]
            assert (stated["PhysicalSizeXUnit"], stated["TimeIncrement"]) == ("µm", 30)
    write_tiff(again := tmp_path / "again.tif", image.data[..., 0].copy(order="F"), image)
    assert path.read_bytes() == again.read_bytes() and b"PRIVATE" not in path.read_bytes()


@pytest.mark.parametrize("dialect", ["imagej", "ome", "geo"])
@pytest.mark.parametrize("channels", [3, 4])
def test_a_picture_in_class_colors_stays_one(tmp_path, dialect, channels):
    path, gray = tmp_path / "a.tif", STACK[0, 0, :1]
    source = (
        scene(path, gray) if dialect == "geo" else microscope_file(path, dialect, gray[0], "YX")
    )
    image = load_image(source)
    colors = np.moveaxis(STACK[0, 0, :channels] % 255 + 1, 0, -1).astype(np.uint8)
    write_tiff(path, colors, image)
    written = load_image(path)
    assert (written.kind, written.spacing) == ("picture", image.spacing)
    assert np.array_equal(written.data, colors[..., :3])
    assert (written.alpha is None) == (channels == 3)


def test_axes_that_imagej_cannot_be_given_are_still_kept(tmp_path):
    stated = "ImageJ=1.54f\nimages=6\nslices=2\nframes=3\norder=ctz\n"
    pages = STACK[:, :, 0].reshape(6, 20, 30)
    tifffile.imwrite(path := tmp_path / "a.tif", pages, description=stated, metadata=None)
    image = load_image(path)
    write_tiff(path, image.data, image)
    assert load_image(path).geometry.axes == image.geometry.axes == "ZTYX"


def test_a_plain_stack_of_three_does_not_come_back_as_color(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK[0, :, 0], photometric="minisblack")
    image = load_image(path)
    write_tiff(path, labels := (image.data[..., 0] % 3).astype(np.uint8), image)
    assert np.array_equal(load_image(path).data, labels[..., None])


def scene(path, bands, crs="EPSG:32633", transform=NORTH_UP, edit=None, **options):
    count, height, width = bands.shape
    options |= {"count": count, "dtype": bands.dtype, "crs": crs, "transform": transform}
    with rasterio.open(path, "w", "GTiff", width, height, **options) as file:
        file.write(bands)
        file.update_tags(TIFFTAG_ARTIST="PRIVATE", site="PRIVATE")
        if edit:
            edit(file)
    return path


@pytest.mark.parametrize(
    ("crs", "transform", "spacing", "unit"),
    [
        ("EPSG:32633", NORTH_UP, (20, 10), "m"),
        ("EPSG:32633", Affine(8, 12, 500000, 6, -16, 4100000), (20, 10), "m"),
        ("EPSG:2263", Affine(10, 0, 1e6, 0, -20, 2e5), (6.096012, 3.048006), "m"),
        (CUSTOM, NORTH_UP, (20, 10), "m"),
        ("ESRI:54009", NORTH_UP, (20, 10), "m"),
        ("EPSG:4326", Affine(0.1, 0, 9, 0, -0.1, 47), (0.1, 0.1), None),
    ],
)
@pytest.mark.parametrize("anchor", ["Area", "Point"])
def test_maps_open_in_rasterio_where_the_scene_lies(
    tmp_path, crs, transform, spacing, unit, anchor
):
    source = scene(
        tmp_path / "in.tif",
        STACK[0, 0],
        crs,
        transform,
        lambda f: f.update_tags(AREA_OR_POINT=anchor),
    )
    image = load_image(source)
    assert np.array_equal(image.data, np.moveaxis(STACK[0, 0], 0, -1)) and image.kind == "array"
    assert image.spacing == pytest.approx(spacing) and image.unit == unit
    assert np.allclose(np.ravel(image.to_map), transform[:6])
    for result in (image.data[..., :1], image.data[..., :2]):
        write_tiff(path := tmp_path / "out.tif", result, image)
        with rasterio.open(source) as original, rasterio.open(path) as written:
            assert (written.transform, written.crs) == (original.transform, original.crs)
            assert np.array_equal(written.read(), np.moveaxis(result, -1, 0))
        assert b"PRIVATE" not in path.read_bytes()


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("u2", 0), ("i2", -9999), ("f4", np.nan), ("f4", np.finfo("f4").min)]
)
@pytest.mark.parametrize("layout", [{"interleave": "band"}, {"tiled": True, "compress": "lzw"}])
def test_nodata_is_left_out(tmp_path, dtype, nodata, layout):
    bands = STACK[0, 0].astype(dtype)
    bands[:, 0], bands[2, 1] = nodata, nodata
    valid = load_image(scene(tmp_path / "a.tif", bands, nodata=nodata, **layout)).valid
    assert not valid[:2].any() and valid[2:].all()


@pytest.mark.parametrize(
    ("count", "layout"),
    [
        (1, {"compress": "lerc", "blockysize": 8}),
        (3, {"compress": "lerc_zstd", **TILES}),
        (3, {"compress": "lerc_deflate", "interleave": "band", **TILES}),
    ],
)
def test_lerc_keeps_its_gaps(tmp_path, count, layout):
    bands = STACK[0, 0, :count].astype(np.float32)
    bands[:, :16, :18], bands[0, 18, 3] = np.nan, np.nan
    image = load_image(scene(tmp_path / "a.tif", bands, **layout))
    assert np.array_equal(image.valid, np.isfinite(bands[0]))
    assert np.array_equal(image.data[image.valid], bands[:, image.valid].T)


def test_lerc_keeps_its_alpha(tmp_path):
    rgba = STACK[0, 0].astype(np.uint8)
    rgba[3] = 255
    rgba[3, :5] = 0
    image = load_image(scene(tmp_path / "a.tif", rgba, compress="lerc", alpha="yes", **TILES))
    assert np.array_equal(image.valid, rgba[3] > 0)
    assert np.array_equal(image.data[5:], np.moveaxis(rgba[:3, 5:], 0, -1))


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("f4", np.finfo("f4").min), ("f4", -9999.9), ("f4", np.nan), ("i2", -32768), ("u2", 65535)],
)
def test_the_tiles_that_a_sparse_file_leaves_out_are_gaps(tmp_path, dtype, nodata):
    bands = STACK[0, 0, :1].astype(dtype)
    bands[:, :16, :20] = nodata
    path = scene(tmp_path / "a.tif", bands, nodata=nodata, sparse_ok=True, **TILES)
    with tifffile.TiffFile(path) as file:
        assert 0 in file.pages.first.databytecounts
    assert np.count_nonzero(~load_image(path).valid) == 16 * 20


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("f4", -3.4028235e38), ("f8", -3.4e38), ("f8", -1.797693e308), ("f4", -9999), ("i2", -32768)],
)
def test_padding_is_a_gap_without_a_tag_too(tmp_path, dtype, fill):
    bands = STACK[0, 0, :2].astype(dtype)
    bands[:, :4] = fill
    valid = load_image(scene(tmp_path / "a.tif", bands)).valid
    assert not valid[:4].any() and valid[4:].all()


def test_nodata_in_a_side_file_counts(tmp_path):
    bands = STACK[0, 0, :1].copy()
    bands[:, :4] = 65535
    path, side = scene(tmp_path / "a.tif", bands), tmp_path / "a.tif.aux.xml"
    side.write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>6.5535E+04</NoDataValue>'
        "</PAMRasterBand></PAMDataset>"
    )
    with rasterio.open(path) as file:
        assert np.array_equal(load_image(path).valid, file.dataset_mask() > 0)
    assert files_of(path) == [path, side]


def test_a_depth_that_equals_a_fill_value_is_no_padding(tmp_path):
    depths = np.linspace(-9999, 0, 600, dtype=np.int16).reshape(1, 20, 30)
    assert load_image(scene(tmp_path / "a.tif", depths)).valid is None


@pytest.mark.parametrize(
    ("crs", "options"),
    [
        ("EPSG:32633", {"geotiff_version": "1.1"}),
        ("EPSG:32633+5773", {}),
        ("EPSG:32633", {"geotiff_keys_flavor": "ESRI_PE"}),
        ("+proj=utm +zone=33 +ellps=intl", {}),
        ("+proj=sinu +R=6371007.181", {}),
    ],
)
def test_a_true_projection_keeps_its_own_meters(tmp_path, crs, options):
    image = load_image(scene(tmp_path / "a.tif", STACK[0, 0], crs, **options))
    assert (image.spacing, image.unit, image.notes) == ((20, 10), "m", ())
    place = warp.transform(crs, "EPSG:4326", [5e5], [41e5])
    assert np.allclose(warp.transform(image.georeference.crs, "EPSG:4326", [5e5], [41e5]), place)


@pytest.mark.parametrize(
    "crs",
    [
        *("EPSG:3857", "EPSG:3832", "EPSG:3994", "EPSG:3413", "EPSG:4087", "EPSG:4326"),
        "+proj=merc +lat_ts=30 +ellps=WGS84 +units=ft +y_0=900000",
        "+proj=stere +lat_0=90 +lat_ts=70 +lon_0=-45 +ellps=WGS84",
        "+proj=lcc +lat_1=10 +lat_2=30 +lat_0=20 +lon_0=170 +ellps=WGS84 +x_0=5000",
        "+proj=lcc +lat_1=20 +lat_0=20 +lon_0=170 +k_0=0.9 +ellps=WGS84",
        "+proj=tmerc +lon_0=150 +ellps=GRS80",
    ],
)
def test_a_distorting_projection_gets_true_areas(tmp_path, crs):
    (x,), (y,) = warp.transform("EPSG:4326", crs, [170], [55])
    step = 1e-4 if crs == "EPSG:4326" else 10
    transform = Affine(step, 0, x, 0, -step, y)
    image = load_image(scene(tmp_path / "a.tif", STACK[0, 0], crs, transform))
    corners = x + step * np.array([0, 30, 30, 0]), y - step * np.array([0, 0, 20, 20])
    xs, ys = warp.transform(crs, "+proj=laea +lat_0=55 +lon_0=170 +ellps=WGS84", *corners)
    true = abs(np.dot(xs, np.roll(ys, 1)) - np.dot(ys, np.roll(xs, 1))) / 2
    assert image.unit == "m" and 600 * np.prod(image.spacing) == pytest.approx(true, rel=1e-3)


def test_pixels_of_many_sizes_get_no_area_and_the_reason(tmp_path):
    wide = Affine(1e5, 0, 0, 0, -1e5, 8e6)
    image = load_image(scene(tmp_path / "a.tif", STACK[0, 0], "EPSG:3832", wide))
    assert image.unit is None and "no areas: its pixels cover from" in image.notes[0]


def test_pure_colors_are_not_nodata(tmp_path):
    rgb = np.uint8([[[0, 255]], [[0, 0]], [[0, 0]]])
    image = load_image(scene(tmp_path / "a.tif", rgb, nodata=0))
    assert (image.kind, image.format, image.valid.tolist()) == ("picture", "tiff", [[False, True]])


def test_overviews_are_no_pages_and_a_mask_band_counts(tmp_path):
    shown = STACK[0, 0, 0] > 2000

    def add_both(file):
        file.write_mask(shown)
        file.build_overviews([2, 4])

    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        image = load_image(scene(tmp_path / "a.tif", STACK[0, 0], edit=add_both))
    assert np.array_equal(image.valid, shown) and not image.notes


def test_a_mask_of_another_place_is_refused(tmp_path):
    image = load_image(scene(tmp_path / "a.tif", STACK[0, 0]))
    assert load_mask(scene(tmp_path / "b.tif", STACK[0, 0, :1]), image).all()
    elsewhere = Affine(10, 0, 500010, 0, -20, 4100000)
    with pytest.raises(InputError, match=r"500010.*500000"):
        load_mask(scene(tmp_path / "c.tif", STACK[0, 0, :1], transform=elsewhere), image)


@pytest.mark.parametrize(
    ("shape", "channels"), [((37, 50), 0), ((3, 37, 50), 0), ((2, 37, 50), 3), ((37, 1), 0)]
)
def test_strips_of_any_layout_come_back(here, monkeypatch, shape, channels):
    monkeypatch.setattr("fcmseg.write.tiff._STRIP_BYTES", 1000)
    monkeypatch.setattr("fcmseg.write.tiff._STRIPS_AT_ONCE", 3)
    values = np.random.default_rng(0).random((*shape, channels or 1), np.float32).copy("F")
    write_tiff("x.tif", values, load_image(values, channel_axis=-1))
    expected = np.moveaxis(values, -1, -3) if channels else values[..., 0]
    assert np.array_equal(tifffile.imread("x.tif"), expected)
