"""outlines.geojson: a polygon for each object, or for each connected component of a class."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.parallel import blocks
from fcmseg.maps.tiling import Region
from fcmseg.objects.contours import Contours, find_contours
from fcmseg.objects.geo import check_placeable, crs_name
from fcmseg.objects.sampling import Grid
from fcmseg.render.display import label_colors
from fcmseg.segmentation.assignment import Assignment

_POLYGONS_AT_A_TIME = 4096
_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def outlines_of(assignment: Assignment, parts: Iterable[Contours] | None = None) -> dict[str, Any]:
    """A GeoJSON feature collection, of these contours or else of the whole image."""
    parts = [whole_contours(assignment)] if parts is None else parts
    return {**_header(assignment), "features": list(_features(assignment, parts))}


def write_geojson(path: Path, assignment: Assignment, parts: Iterable[Contours]) -> None:
    """A feature at a time, and one on each line."""
    with path.open("w", encoding="ascii", newline="") as file:
        file.write(_compact(_header(assignment))[:-1] + ',"features":[')
        for index, feature in enumerate(_features(assignment, parts)):
            file.write((",\n" if index else "\n") + _compact(feature))
        file.write("\n]}\n")


def contours_in(grid: Grid, labels: Array, region: Region, transposed: bool = False) -> Contours:
    """Those of the label map of a region, in the whole image's pixels."""
    plane, corner = grid.frame(labels), [cut.start for cut in grid.of_axes(region)]
    contours = find_contours(plane.T if transposed else plane)
    shift = np.array(corner if transposed else corner[::-1], np.int32)
    return replace(contours, corners=contours.corners + shift)


def whole_contours(assignment: Assignment) -> Contours:
    image = assignment.image
    labels = (
        assignment.objects.map
        if assignment.objects
        else assignment.layout.paint(assignment.ranking.first)
    )
    whole = tuple(slice(0, length) for length in image.shape)
    return contours_in(Grid.of(image), labels, whole, image.kind == "scan")


def _header(assignment: Assignment) -> dict[str, Any]:
    check_placeable(assignment.image)
    name = crs_name(assignment.image)
    crs = {"crs": {"type": "name", "properties": {"name": name}}} if name else {}
    return {"type": "FeatureCollection", **crs}


def _features(assignment: Assignment, parts: Iterable[Contours]) -> Iterator[dict[str, Any]]:
    objects, names = assignment.objects, assignment.model.class_names
    kind = "detection" if objects else "annotation"
    # A class's own color would not show on the picture that it came from.
    classes = [
        {"class": name, "objectType": kind, "classification": {"name": name, "color": color}}
        for name, color in zip(names, label_colors(names).tolist(), strict=True)
    ]
    for label, polygon in (
        one for part in parts for one in _polygons(part, assignment.image.to_map)
    ):
        yield {
            "type": "Feature",
            "properties": {"label": label, **classes[(objects.label if objects else label) - 1]},
            "geometry": {"type": "Polygon", "coordinates": polygon},
        }


def _polygons(contours: Contours, placed: Array | None) -> Iterator[tuple[int, list[Any]]]:
    # GeoJSON's outer rings run counterclockwise, and a map with north up mirrors the pixels.
    way = -1 if placed is not None and np.linalg.det(placed[:, :2]) < 0 else 1
    for part in blocks(len(contours.values), _POLYGONS_AT_A_TIME):
        firsts = contours.first_rings[part.start : part.stop + 1]
        bounds = contours.bounds[firsts[0] : firsts[-1] + 1]
        corners = contours.corners[bounds[0] : bounds[-1]]
        if placed is not None:  # Term by term, so that a shared corner is rounded alike each time.
            corners = corners[:, :1] * placed[:, 0] + corners[:, 1:] * placed[:, 1] + placed[:, 2]
        points = list(zip(*corners.T.tolist(), strict=True))
        closed = [points[a:b][::way] for a, b in pairwise((bounds - bounds[0]).tolist())]
        polygons = [closed[a:b] for a, b in pairwise((firsts - firsts[0]).tolist())]
        yield from zip(contours.values[part].tolist(), polygons, strict=True)
