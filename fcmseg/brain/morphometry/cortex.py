"""The cerebral cortex of a segmented brain, as columns with a thickness."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array, Mask
from fcmseg.brain.morphometry.columns import Columns, find_columns
from fcmseg.brain.morphometry.compartments import DEEP_GRAY, HINDBRAIN, VENTRICLES, mask_of
from fcmseg.brain.morphometry.parameters import PARAMETERS
from fcmseg.brain.morphometry.thickness import cortical_thickness
from fcmseg.brain.tissue_maps import TissueMaps
from fcmseg.spatial.filters import gaussian
from fcmseg.spatial.masked import Packing, overlapping_slabs
from fcmseg.spatial.tiles import bounding_box

_MARGIN = 3  # Voxels around the cortex, so that the kernels need no bounds checks.
_UNDER = (*VENTRICLES, *DEEP_GRAY, "ventral diencephalon")


@dataclass(frozen=True, eq=False)
class Cortex:
    """The voxels of a cortex.

    Attributes
    ----------
    voxels
        Which of the brain's rows they are.
    columns
        For each, a number that it shares with the rest of its column.
    thickness
        For each, its column's thickness in mm. 0 for an island that lies on no white matter.
    is_base
        Whether it is its column's innermost voxel. A mean over these is one over the white surface.
    """

    voxels: Mask
    columns: Array
    thickness: Array
    is_base: Mask

    def mean_thickness(self, regions: Array, count: int) -> Array:
        """For regions 0 to `count - 1`, given each voxel's region. NaN where one has no column."""
        own = regions[self.is_base]
        sums, sizes = (np.bincount(own, w, count) for w in (self.thickness[self.is_base], None))
        return np.divide(sums, sizes, out=np.full(count, np.nan), where=sizes > 0)


def find_cortex(tissues: TissueMaps, structures: Array) -> Cortex:
    """Measure the cerebral cortex of a segmented brain.

    Parameters
    ----------
    tissues
        The brain.
    structures
        FreeSurfer's numbers for its rows.

    Returns
    -------
    cortex
        All the voxels that `structures` calls cerebral cortex.
    """
    cortex = mask_of(structures, ["cerebral cortex"])

    def sides(rows: slice) -> tuple[Array, Array]:
        outside, _, white = tissues.fractions.at(rows)
        under, beyond = (mask_of(structures[rows], one) for one in (_UNDER, HINDBRAIN))
        white[under], outside[under], white[beyond], outside[beyond] = 1, 0, 0, 1
        if unmixed := _unmixed(tissues, tissues.channels[:, rows][:, cortex[rows]]):
            outside[cortex[rows]], white[cortex[rows]] = unmixed
        return white, outside

    return _by_slabs(cortex, sides, tissues.packing, tissues.spacing)


def find_gray_layer(
    fractions: Iterable[Array], packing: Packing, spacing: Sequence[float]
) -> Cortex:
    """Measure all gray matter as cortex.

    Parameters
    ----------
    fractions
        Of CSF, GM and WM, a row each.
    packing, spacing
        Where the rows lie, and the voxel size along each axis, in mm.

    Returns
    -------
    cortex
        The voxels in which GM has the largest fraction.
    """
    csf, gm, wm = fractions
    cortex = (gm > csf) & (gm >= wm)
    return _by_slabs(cortex, lambda rows: (wm[rows], csf[rows]), packing, spacing)


def _by_slabs(
    cortex: Mask,
    sides: Callable[[slice], tuple[Array, Array]],
    packing: Packing,
    spacing: Sequence[float],
) -> Cortex:
    """`sides` gives the fractions of some rows that lie under the cortex, and beyond it."""
    count = np.count_nonzero(cortex)
    whole = Cortex(cortex, *(np.empty(count, kind) for kind in (np.int32, np.float32, bool)))
    for slab in overlapping_slabs(packing.shape, round(PARAMETERS.halo_mm / spacing[0])):
        rows, core = packing.span(slab.whole), packing.span(slab.core)
        part, own = Packing(packing.inside[slab.whole]), packing.unpack(cortex, slab.whole)
        white, outside = (_framed(part.unpack(side), own) for side in sides(rows))
        outside[~_framed(part.inside, own)] = 1
        columns, thickness, is_base = _measured(white, outside, _framed(own, own), spacing)
        first, start, stop = (
            int(np.count_nonzero(cortex[:end])) for end in (rows.start, core.start, core.stop)
        )
        inner = slice(start - first, stop - first)
        whole.columns[start:stop] = first + columns[inner]
        whole.thickness[start:stop], whole.is_base[start:stop] = thickness[inner], is_base[inner]
    return whole


def _framed(volume: Array, cortex: Mask) -> Array:
    """A copy of the box around the cortex, with a margin, which is 0 beyond the volume."""
    box = bounding_box(cortex) if cortex.any() else (slice(0, 1),) * 3
    wanted = np.array([(side.start - _MARGIN, side.stop + _MARGIN) for side in box])
    held = wanted.clip(0, np.array(volume.shape)[:, None])
    return np.pad(volume[tuple(slice(*ends) for ends in held)], np.abs(wanted - held))


def _measured(
    white: Array, outside: Array, cortex: Mask, spacing: Sequence[float]
) -> tuple[Array, Array, Mask]:
    """The last three fields of a `Cortex`. A column's number is its base's place in the cortex."""
    amount, sigmas = PARAMETERS.sharpening, PARAMETERS.sharpening_mm / np.array(spacing)
    white -= amount / (1 + amount) * gaussian(white, sigmas, truncate=2.5)
    white *= 1 + amount
    columns = find_columns(white, cortex & (white <= 0.5) & (outside < 0.5), spacing)
    thickness = _smoothed(cortical_thickness(columns, outside), columns)

    # The cortex's voxels that are mostly WM or CSF join the column of a neighbor.
    voxels, bases = np.flatnonzero(cortex), np.full(cortex.size, -1, np.int32)
    bases[columns.voxels], steps = columns.bases, (*columns.strides, *-columns.strides)
    for _ in range(_MARGIN):
        left = voxels[bases[voxels] < 0]
        bases[left] = np.max([bases[left + step] for step in steps], 0)
    bases, rows = bases[voxels], columns.rows.ravel()[voxels]
    places = np.append(np.flatnonzero(rows >= 0), 0)
    return (
        np.where(bases < 0, np.arange(len(bases)), places[bases]),
        np.append(thickness, np.float32(0))[bases],
        (rows >= 0) & (rows == bases),
    )


def _smoothed(thickness: Array, columns: Columns) -> Array:
    """Each base's thickness averaged with those around it on the white surface, and 0 elsewhere."""
    rows = np.flatnonzero(columns.bases == np.arange(len(thickness)))
    bases, volume = columns.voxels[rows], np.zeros(columns.rows.shape, np.float32)

    def summed(values: Array | float) -> Array:
        volume.ravel()[bases] = values
        return gaussian(volume, PARAMETERS.smoothing_mm / columns.spacing, truncate=2.5).take(bases)

    smoothed = np.zeros_like(thickness)
    smoothed[rows] = summed(thickness[rows]) / summed(1)
    return smoothed


def _unmixed(tissues: TissueMaps, signals: Array) -> tuple[Array, Array] | None:
    """The cortex's CSF and WM fractions by its signal alone, if GM's lies between theirs.

    The tissue model's priors smooth away the thin gyral WM and narrow sulci that thickness needs.
    """
    csf, gm, wm = tissues.means / tissues.deviations[1]
    if np.dot(csf - gm, wm - gm) >= 0:
        return None
    offsets = signals / tissues.deviations[1, :, None] - gm[:, None]
    to_csf, to_wm = (
        np.einsum("i,ij->j", way / np.dot(way, way), offsets).clip(0, 1)
        for way in (csf - gm, wm - gm)
    )
    return to_csf, to_wm
