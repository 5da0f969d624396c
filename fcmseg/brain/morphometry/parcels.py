"""Regions of an atlas in MNI space, brought to a scan and measured there."""

import math
from typing import Any

import numpy as np

from fcmseg.base.image import Array, Image, Mask
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.anatomy.freesurfer import NAMES, NUMBERS
from fcmseg.brain.morphometry.cortex import Cortex
from fcmseg.brain.morphometry.normalization import Warp
from fcmseg.brain.morphometry.parameters import PARAMETERS
from fcmseg.brain.template.mni152 import GRID, HEMISPHERES, PARCEL_NAMES, load_template
from fcmseg.brain.tissue_maps import TissueMaps
from fcmseg.spatial.masked import Packing, totals

Table = dict[str, Array]

_LEFT, _RIGHT = NUMBERS["cerebral cortex"]
_GROUPS_AT_ONCE = 1 << 20


def find_parcels(packing: Packing, structures: Array, cortex: Cortex, warp: Warp) -> Array:
    """Split the cortex into the parcels of the DKT protocol.

    Each column takes the parcel that most of its voxels fall in, so a parcel's border runs through
    the cortex's depth and never hops over a sulcus. The hemisphere is that of the structures.

    Parameters
    ----------
    packing, structures
        A brain's rows, and FreeSurfer's numbers for them.
    cortex, warp
        The same brain's cortex, and its warp to MNI space.

    Returns
    -------
    parcels
        The structures as uint16, with 1002 to 1035 and 2002 to 2035 for the cortex.
    """
    parcels = structures.astype(np.uint16)
    votes = look_up(load_template().parcels, GRID.affine, warp, packing, "edge", cortex.voxels)
    left, right = np.uint16(HEMISPHERES["lh"]), np.uint16(HEMISPHERES["rh"])
    sides = np.where(structures[cortex.voxels] == _RIGHT, right, left)
    parcels[cortex.voxels] = sides + _majority(cortex.columns, votes)
    return parcels


def parcel_table(tissues: TissueMaps, parcels: Array, cortex: Cortex, has_thickness: bool) -> Table:
    """The volume of each structure and parcel, and each parcel's mean thickness."""
    names = {n: name for n, name in NAMES.items() if n not in (_LEFT, _RIGHT)} | PARCEL_NAMES
    labels = np.array(sorted(names))
    counts = totals(parcels, labels[-1] + 1)
    thickness = cortex.mean_thickness(parcels[cortex.voxels], len(counts))
    return {
        "label": labels,
        "name": np.array([names[label] for label in labels]),
        "volume_ml": counts[labels] * _voxel_ml(tissues),
        "thickness_mm": thickness[labels] if has_thickness else np.full(len(labels), np.nan),
    }


def find_regions(
    atlas: Image, tissues: TissueMaps, structures: Array, cortex: Cortex, warp: Warp
) -> Array:
    """Bring a label image from MNI space to the scan.

    Each voxel takes the nearest label. In the cortex, a column then takes the commonest label among
    its voxels, so that a thin ribbon of labels fills the scan's cortex and stays on its own bank
    and in its own hemisphere.

    Parameters
    ----------
    atlas
        Whole numbers on any grid, with 0 for no region.
    tissues, structures, cortex, warp
        The brain, and what was derived from it.

    Returns
    -------
    regions
        The atlas's numbers for the rows.
    """
    regions = look_up(atlas.data[..., 0], atlas.to_world, warp, tissues.packing, "constant")
    numbers = np.union1d(regions[cortex.voxels], regions.dtype.type(0))
    votes = np.searchsorted(numbers, regions[cortex.voxels]).astype(np.int32)
    is_right = structures[cortex.voxels] == _RIGHT
    rightness = totals(votes, len(numbers), is_right) / totals(votes, len(numbers)).clip(1)
    is_left_only, is_right_only = np.array([1 - rightness, rightness]) > PARAMETERS.one_sided_share
    votes[np.where(is_right, is_left_only[votes], is_right_only[votes])] = 0
    regions[cortex.voxels] = numbers[_majority(2 * cortex.columns + is_right, votes)]
    return regions


def region_table(
    atlas: Image, tissues: TissueMaps, regions: Array, cortex: Cortex, has_thickness: bool
) -> Table:
    """For each of the atlas's regions: its volume, that of each tissue in it, and its thickness."""
    labels = np.unique(atlas.data[atlas.data > 0])
    count, size = len(labels) + 1, _voxel_ml(tissues)
    places = np.searchsorted(labels, regions, "right").astype(np.min_scalar_type(count))  # 0: none.
    csf, gm, wm = (totals(places, count, part)[1:] * size for part in tissues.fractions)
    thickness = cortex.mean_thickness(places[cortex.voxels], count)[1:]
    return {
        "label": labels,
        "name": np.array([f"region-{label}" for label in labels]),
        "volume_ml": totals(places, count)[1:] * size,
        "gm_ml": gm,
        "wm_ml": wm,
        "csf_ml": csf,
        "thickness_mm": thickness if has_thickness else np.full(len(labels), np.nan),
    }


def look_up(
    labels: Array,
    affine: Array,
    warp: Warp,
    packing: Packing,
    beyond: Any,
    only: Mask | None = None,
) -> Array:
    """The nearest label in an MNI image for all rows, or `only` some. `beyond` is a pad mode."""
    padded = np.pad(labels, 1, beyond)

    def in_slab(planes: slice) -> Array:
        inside = packing.inside[planes] if only is None else packing.unpack(only, planes)
        i, j, k = np.nonzero(inside)
        places = warp.to_template(np.array([i + planes.start, j, k]), affine)
        nearest = np.rint(places + 1).clip(0, np.array(padded.shape)[:, None] - 1)
        return padded[tuple(nearest.astype(np.intp))]

    return np.concatenate(map_blocks(in_slab, packing.thin_slabs()))


def _voxel_ml(tissues: TissueMaps) -> float:
    return math.prod(tissues.spacing) / 1000 if tissues.image.unit == "mm" else math.nan


def _majority(groups: Array, votes: Array) -> Array:
    """For each element, the commonest vote in its group. 0 abstains; the higher wins a tie."""
    span = int(votes.max(initial=0)) + 1
    best = np.zeros(groups.max(initial=0) + 1, np.min_scalar_type(span))
    for some in blocks(len(best), _GROUPS_AT_ONCE):
        own = (groups >= some.start) & (groups < some.stop) & (votes > 0)
        pairs = (groups[own] - some.start).astype(np.int64) * span + votes[own]
        pairs, counts = np.unique(pairs, return_counts=True)
        ranks = np.zeros(some.stop - some.start, np.int64)
        np.maximum.at(ranks, pairs // span, counts * span + pairs % span)
        best[some] = ranks % span
    return best[groups]
