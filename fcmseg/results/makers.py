"""How each of the maps that any recipe can give is made from its assignment."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.parallel import map_blocks
from fcmseg.base.settings.presets import PRESETS
from fcmseg.base.summary import Summary
from fcmseg.engine.clusters import entropy_of, normalize_typicalities
from fcmseg.maps.layout import MaskLayout
from fcmseg.maps.soft import as_bytes
from fcmseg.render.display import class_colors, displayed, label_colors
from fcmseg.render.overview import draw_overview
from fcmseg.render.pictures import write_highlight, write_quantized
from fcmseg.render.preview import draw_preview
from fcmseg.results.catalog import file_names
from fcmseg.results.outputs import Output
from fcmseg.segmentation.assignment import Assignment
from fcmseg.write.png import encode_png, write_png


def soft(out: Output, classes: slice) -> list[Callable[[], None]]:
    names = file_names(out.assignment.model.class_names)[classes]
    maps = out.fractions(lambda soft: soft[classes], len(names))
    return [partial(out.put_rows, rows, name) for name, rows in zip(names, maps, strict=True)]


def labels(out: Output) -> None:
    first, numbers = (
        out.assignment.ranking.first,
        out.naming.numbers(out.assignment.model.class_names),
    )
    out.put_rows(np.array([0, *numbers], first.dtype)[first] if numbers else first)


def between(out: Output) -> None:
    out.put_rows(out.assignment.ranking.between)


def pairs(out: Output) -> None:
    out.put_rows(out.assignment.ranking.pairs())


def mask(out: Output) -> None:
    out.put_rows(np.ones(out.assignment.layout.rows, bool))


def scan(out: Output) -> None:
    """The input inside the mask, which leaves a head's face out."""
    layout, data = out.assignment.layout, out.assignment.image.data
    if isinstance(layout, MaskLayout):
        out.put_rows(layout.gather(data))
    else:
        out.put(np.where(out.assignment.inside()[..., np.newaxis], data, 0))


def outliers(out: Output) -> None:
    out.put_rows(np.concatenate(map_blocks(out.assignment.outliers, out.assignment.soft.blocks)))


def entropy(out: Output) -> None:
    most = np.log(max(out.assignment.model.c, 2), dtype=np.float32)
    out.put_rows(out.fractions(lambda soft: entropy_of(normalize_typicalities(soft)) / most))


def extra(out: Output) -> None:
    """A map that the recipe makes itself."""
    out.put(out.assignment.extras[out.map.name]())


def corrected(out: Output) -> None:
    values, value_range = out.assignment.extras["corrected"](), out.assignment.image.value_range
    out.put(displayed(np.asarray(values), value_range) if out.is_png and value_range else values)


def blend(out: Output) -> None:
    assignment = out.assignment
    colors = _class_colors(assignment).astype(np.float32) / 255
    mixed = assignment.soft.derive(
        lambda soft: as_bytes(np.einsum("jk,ji->ki", colors, normalize_typicalities(soft))),
        np.uint8,
        3,
    )
    write_png(out.path(".png"), assignment.layout.paint(mixed.T))


def highlight(out: Output) -> None:
    assignment = out.assignment
    between = assignment.ranking.between
    write_highlight(out.path(".jpg"), assignment.image, assignment.layout, between)


def quantized(out: Output) -> None:
    assignment = out.assignment
    first, colors = assignment.ranking.first, _class_colors(assignment)
    write_quantized(out.path(".png"), assignment.layout, first, colors, assignment.image.alpha)


def overview(out: Output) -> None:
    out.path(".png").write_bytes(encode_overview(out.assignment, out.summary))


def preview(out: Output) -> None:
    """With a layer for whatever was measured."""
    assignment = out.assignment
    layers = dict(sorted(out.layers.items()))
    if out.uses_template:
        layers["template fit"] = assignment.extras["template_fit"]()
    if assignment.objects:
        layers["objects"] = assignment.objects.map
    if "lesions" in assignment.extras:
        lesions = assignment.extras["lesions"]()
        lesions = replace(lesions, values=lesions.values >= 0.5)
        layers |= {"lesions": np.asarray(lesions)} if lesions.values.any() else {}
    text = draw_preview(assignment.image, assignment.layout, assignment.ranking.first, layers)
    out.path(".json").write_text(text)


def encode_overview(assignment: Assignment, summary: Summary) -> bytes:
    image = assignment.image
    # Classes that are told apart by more than color may share their mean color.
    model = assignment.model
    is_spatial = model.space.mixture or model.prototypes or PRESETS[model.preset].finds_objects
    own = image.kind == "picture" and not is_spatial
    colors = _class_colors(assignment) if own else label_colors(assignment.model.class_names)
    evened = assignment.extras.get("corrected") if image.kind == "scan" else None
    further = evened, assignment.objects.map if assignment.objects else None
    return encode_png(
        draw_overview(image, assignment.soft, assignment.ranking, colors, summary, *further)
    )


def _class_colors(assignment: Assignment) -> Array:
    return class_colors(assignment.image, assignment.centers, assignment.model.class_names)
