"""The files that only a brain has, and their figures in the summary."""

import math
from typing import Any

import numpy as np

from fcmseg.base.geometry import NiftiGeometry
from fcmseg.base.image import Array, Image
from fcmseg.brain.anatomy.freesurfer import NAMES
from fcmseg.results.outputs import Output
from fcmseg.spatial.masked import totals
from fcmseg.write.nifti import placement, write_displacement, write_nifti
from fcmseg.write.png import encode_png


def write_check(out: Output) -> None:
    picture = out.assignment.extras["check"]()
    if out.uses_template:
        outline = out.assignment.extras["morphometry"]().template_outline(picture.shape[1])
        picture = np.vstack([picture, outline])
    out.path(".png").write_bytes(encode_png(picture))


def write_structures(out: Output) -> None:
    structures, image = out.assignment.extras["structures"](), out.assignment.image
    out.put(structures)
    labels = np.array(sorted(NAMES))
    counts = totals(structures.values, labels[-1] + 1)[labels]
    voxel_ml = math.prod(image.spacing) / 1000 if image.spacing and image.unit == "mm" else math.nan
    names = np.array([NAMES[label] for label in labels])
    table = {"label": labels, "name": names, "volume_ml": counts * voxel_ml}
    out.summary["structures"] = _write_table(out, table)


def write_in_mni(out: Output) -> None:
    write_nifti(out.path(".nii.gz"), out.assignment.extras[out.map.name](), _template())
    out.put_sidecar()


def write_field(out: Output) -> None:
    field = out.assignment.extras["morphometry"]().field(out.map.name)
    grid = _template() if out.map.name == "to_mni" else out.assignment.image
    write_displacement(out.path(".nii.gz"), field.slabs(), grid)


def write_thickness(out: Output) -> None:
    out.put(out.assignment.extras["thickness"]())
    mean = _rounded(out.assignment.extras["mean_thickness"]())
    out.summary["quality"] = {**out.summary["quality"], "mean_thickness_mm": mean}


def write_parcels(out: Output) -> None:
    out.put(out.assignment.extras["parcels"]())
    rows = _write_table(out, out.assignment.extras["parcel_table"]())
    out.summary["parcels"] = [row for row in rows if row["label"] not in NAMES]


def write_parcellation(out: Output) -> None:
    out.put(out.assignment.extras["parcellation"]())
    out.summary["parcellation"] = _write_table(out, out.assignment.extras["parcellation_table"]())


def _template() -> Image:
    """An empty image on the template's grid."""
    from fcmseg.brain.template.mni152 import GRID

    return Image(
        data=np.broadcast_to(np.uint8(0), (*GRID.shape, 1)),
        kind="scan",
        format="nifti",
        affine=GRID.affine,
        geometry=NiftiGeometry(fields=placement(GRID.affine, "mni")),
    )


def _write_table(out: Output, table: dict[str, Array]) -> list[dict[str, Any]]:
    """Write columns as TSV, and return the rows as JSON holds them."""
    columns = ([_rounded(value) for value in column.tolist()] for column in table.values())
    rows = list(zip(*columns, strict=True))
    lines = [(out.naming.label_column, *list(table)[1:]), *rows]
    cells = (("n/a" if cell is None else str(cell) for cell in line) for line in lines)
    out.path(".tsv").write_text("".join("\t".join(line) + "\n" for line in cells), newline="\n")
    return [dict(zip(table, row, strict=True)) for row in rows]


def _rounded(value: Any) -> Any:
    return value if not isinstance(value, float) else None if math.isnan(value) else round(value, 3)
