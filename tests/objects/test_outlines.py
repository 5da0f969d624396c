import json

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from rasterio.control import GroundControlPoint
from rasterio.features import rasterize

import fcmseg

# Single pixels that meet at their corners are what makes polygons invalid.
NOISE = np.random.default_rng(0).choice(np.uint8([40, 130, 220]), (40, 50), p=[0.6, 0.25, 0.15])


def read_by_gdal(result):
    path = result.save("out", maps="outlines") / "outlines.geojson"
    about, _, geometries, (labels,) = pyogrio.raw.read(path, columns=["label"])
    polygons = shapely.from_wkb(geometries)
    assert shapely.is_valid(polygons).all() and shapely.coverage_is_valid(polygons)
    assert shapely.is_ccw(shapely.get_exterior_ring(polygons)).all()
    return polygons, labels, about["crs"]


def test_classes_are_covered_without_gaps(here):
    mask = np.ones(NOISE.shape, bool)
    mask[10:15, 10:30] = False
    result = fcmseg.segment(NOISE, c=3, mask=mask)
    polygons, labels, _ = read_by_gdal(result)
    assert shapely.get_num_interior_rings(polygons).max() > 10
    assert shapely.area(polygons).sum() == mask.sum()
    assert np.array_equal(rasterize(zip(polygons, labels, strict=True), NOISE.shape), result.labels)
    written = json.loads((here / "out" / "outlines.geojson").read_text())
    assert written == json.loads(json.dumps(result.outlines))


def test_objects_are_detections_of_their_class_for_qupath(here, balls):
    result = fcmseg.segment(balls((40, 60), (20, 20, 10), (20, 38, 10)), c=2, objects=2)
    polygons, labels, _ = read_by_gdal(result)
    assert np.array_equal(rasterize(zip(polygons, labels, strict=True), (40, 60)), result.objects)
    for number, feature in enumerate(result.outlines["features"], 1):
        about = feature["properties"]
        assert (about["label"], about["objectType"]) == (number, "detection")
        assert about["classification"] == {"name": "2", "color": [226, 124, 46]}


def test_no_objects_give_an_empty_collection(here):
    result = fcmseg.segment(NOISE, c=3, objects=3)
    text = (result.save("out", maps="outlines") / "outlines.geojson").read_text()
    assert json.loads(text) == {"type": "FeatureCollection", "features": []}


def geotiff(tags=None, **placement):
    with rasterio.open("map.tif", "w", "GTiff", 50, 40, 1, dtype="uint8", **placement) as file:
        file.update_tags(**tags or {})
        file.write(NOISE, 1)
    return "map.tif"


@pytest.mark.parametrize(
    ("crs", "transform", "tags"),
    [
        ("EPSG:32633", (10, 0, 500_000, 0, -10, 5_000_000), {}),
        ("EPSG:32633", (9.1, 3.3, 500_000, 3.3, -9.1, 5_000_000), {"AREA_OR_POINT": "Point"}),
        ("EPSG:4326", (1e-5, 0, 11.3, 0, -1e-5, 47.1), {}),
        ("+proj=laea +lat_0=50 +lon_0=11 +datum=WGS84", (30, 0, -900, 0, 30, 400), {}),
    ],
)
def test_a_geotiffs_outlines_lie_on_its_map(here, crs, transform, tags):
    transform = rasterio.Affine(*transform)
    result = fcmseg.segment(geotiff(tags, crs=crs, transform=transform), c=3)
    polygons, labels, read = read_by_gdal(result)
    assert rasterio.CRS.from_user_input(read) == rasterio.CRS.from_user_input(crs)
    burnt = rasterize(zip(polygons, labels, strict=True), NOISE.shape, transform=transform)
    assert np.array_equal(burnt, result.labels)
    assert shapely.union_all(polygons).centroid.coords[0] == pytest.approx(
        transform @ (25, 20), 1e-9
    )


def test_what_cannot_be_outlined_is_refused(here):
    points = [
        GroundControlPoint(y, x, 10 + x / 99, 50 - y / 99) for y, x in ((0, 0), (0, 9), (9, 0))
    ]
    with pytest.raises(fcmseg.InputError, match="control points"):
        _ = fcmseg.segment(geotiff(gcps=points, crs="EPSG:4326"), c=3).outlines
    with pytest.raises(fcmseg.OptionError, match="outlines: it exists for 2-D images only"):
        fcmseg.segment(np.stack([NOISE] * 5), c=3).save("out", maps="outlines")
