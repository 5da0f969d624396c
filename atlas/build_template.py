"""Compute the MNI template's tissue maps and parcels.

    python atlas/build_template.py FOLDER [-o FILE]

FOLDER holds the stripped templates `mni2009c_asym_t1.nii.gz` and `mni2009a_sym_t1.nii.gz`, and
`cerebra.nii.gz` with `cerebra.tsv`. Both templates are segmented like any scan. CerebrA was drawn
on the symmetric one, so it is carried to the asymmetric one by a registration of the two.
"""

import argparse
import csv
from dataclasses import asdict
from pathlib import Path

import nibabel
import numpy as np
from numpy.linalg import inv
from scipy import ndimage

import fcmseg
from fcmseg.base.image import Array
from fcmseg.brain.morphometry.measures import Morphometry
from fcmseg.brain.morphometry.normalization import atlas_affine, tissue_channels
from fcmseg.brain.registration.demons import Stage, register
from fcmseg.brain.template.mni152 import FILE, GRID, REGISTRATION_GRID, Grid, Template

# Both templates average the same people, so they can be matched more closely than two heads.
STAGES = (
    Stage(4, 30, fluid_sigma=1.5, diffusion_sigma=0.5),
    Stage(2, 40, fluid_sigma=1.5, diffusion_sigma=0.5, min_gradient=0.1),
    Stage(1, 10, fluid_sigma=2.0, diffusion_sigma=0.7, min_gradient=0.1),
)


def segmented(path: Path) -> Morphometry:
    return fcmseg.segment(path).result_maps.assignment.extras["morphometry"]()


def channels_on(grid: Grid, brain: Morphometry) -> Array:
    tissues = brain.tissues
    affine = inv(grid.affine) @ tissues.to_world
    return tissue_channels(tissues, brain.structures(), affine, grid)[0]


def nearest_parcels(folder: Path) -> Array:
    """For each voxel of `GRID`, the number of CerebrA's nearest cortical parcel, less 2000."""
    with (folder / "cerebra.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    table = np.zeros(len(rows) + 1, np.uint8)
    for row in rows:
        table[int(row["label"])] = max(int(row["mindboggle mapping"]) - 2000, 0)
    cerebra = nibabel.load(folder / "cerebra.nii.gz")
    assert cerebra.shape == GRID.shape and np.allclose(cerebra.affine, GRID.affine)
    parcels = table[np.rint(cerebra.get_fdata()).astype(int)]
    nearest = ndimage.distance_transform_edt(parcels == 0, None, False, return_indices=True)
    return parcels[tuple(nearest)]


def build(folder: Path) -> Template:
    asymmetric = segmented(folder / "mni2009c_asym_t1.nii.gz")
    symmetric = segmented(folder / "mni2009a_sym_t1.nii.gz")
    places = register(channels_on(GRID, asymmetric), channels_on(GRID, symmetric), STAGES)
    places += np.indices(GRID.shape, np.float32)
    return Template(
        channels=np.rint(255 * channels_on(REGISTRATION_GRID, asymmetric).clip(0, 1)).astype("u1"),
        parcels=ndimage.map_coordinates(nearest_parcels(folder), places, order=0, mode="nearest"),
        from_atlas=asymmetric.tissues.to_world @ inv(atlas_affine(asymmetric.tissues)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--out", type=Path, default=FILE)
    arguments = parser.parse_args()
    np.savez_compressed(arguments.out, **asdict(build(arguments.folder)))


if __name__ == "__main__":
    main()
