"""Spatial normalization: the invertible warp between a scan and MNI152NLin2009cAsym.

An affine map comes from the fit of the head atlas. Diffeomorphic demons then match maps of the
scan's tissues with the template's, so that the scan's contrast does not matter. Modulation follows
Good et al. [1]_.

References
----------
.. [1] Good CD, Johnsrude IS, Ashburner J, Henson RNA, Friston KJ, Frackowiak RSJ (2001). A
       voxel-based morphometric study of ageing in 465 normal adult human brains. NeuroImage 14(1),
       21-36.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.linalg import inv

from fcmseg.base.blas import one_blas_thread
from fcmseg.base.image import Array, Mask
from fcmseg.base.parallel import blocks
from fcmseg.brain.atlas.classes import GRAY, WHITE
from fcmseg.brain.morphometry.compartments import DEEP_GRAY, HINDBRAIN, VENTRICLES, mask_of
from fcmseg.brain.morphometry.parameters import PARAMETERS
from fcmseg.brain.registration.demons import register, unfold
from fcmseg.brain.registration.field import invert, jacobian_determinant, resample, sample
from fcmseg.brain.registration.sampling import downsampled
from fcmseg.brain.template.mni152 import GRID, REGISTRATION_GRID, Grid, load_template
from fcmseg.brain.tissue_maps import TissueMaps
from fcmseg.brain.tissues.signals import CSF, GM, WM
from fcmseg.spatial.masked import Packing, overlapping_slabs

_FROM_GRID = inv(REGISTRATION_GRID.affine) @ GRID.affine
_SLAB = 1 << 20  # Voxels that are made at a time.
_ATLAS_STEP_MM = 4  # The head atlas is smooth, so it is read on a coarse lattice.
# Each channel of the template sums some tissues, within these structures or outside them.
_CHANNELS = (
    ([GM], (*VENTRICLES, *DEEP_GRAY, *HINDBRAIN), False),
    ([WM], DEEP_GRAY, False),
    ([CSF, GM], VENTRICLES, True),
    ([GM, WM], DEEP_GRAY, True),
    ([GM, WM], HINDBRAIN, True),
)


@dataclass(frozen=True, eq=False)
class Warp:
    """The map between the box around a scan's brain and MNI space.

    Attributes
    ----------
    affine
        The 4×4 matrix from an index in the box to one in `REGISTRATION_GRID`.
    forward
        The displacement on that grid which follows the affine, and leads to the template.
    inverse
        Its inverse.
    """

    affine: Array
    forward: Array
    inverse: Array

    def to_template(self, voxels: Array, affine: Array) -> Array:
        """The indices, in an MNI image with this affine, of `(3, n)` indices in the box."""
        positions = _apply(self.affine, voxels)
        positions += sample(self.forward, positions)
        return _apply(inv(affine) @ REGISTRATION_GRID.affine, positions)

    def normalize(self, rows: Array, packing: Packing, *, modulate: bool = False) -> Array:
        """A map of the box on `GRID`, in Fortran order.

        With `modulate`, a voxel is scaled by the number of the box's voxels that it stands for.
        """
        out = np.zeros(GRID.shape, np.float32, "F")
        for slab in overlapping_slabs(packing.shape, 1):  # Their shares add up.
            source = packing.unpack(rows, slab.whole)
            source[: slab.inner.start] = source[slab.inner.stop :] = 0
            shifted = replace(self, affine=self.affine @ _shift([slab.whole.start, 0, 0]))
            shifted._add(source, packing.inside[slab.whole], modulate, out)
        return out

    def _add(self, source: Array, inside: Mask, modulate: bool, out: Array) -> None:
        to_box = inv(self.affine)
        vectors = _apply(to_box, self.inverse, translate=False)
        for part, corner in _slabs(self._extent(inside)):
            # A voxel more on each side, for the Jacobian's differences.
            matrix, shape = _FROM_GRID @ corner @ _shift(-1), np.add(out[part].T.shape, 2).tolist()
            offsets = resample(vectors, matrix, shape)
            values = resample(source[None], to_box @ matrix, shape, offsets, fill=0)[0]
            if modulate:
                values *= np.abs(jacobian_determinant(offsets, to_box @ matrix))
            out[part].T[...] += values[1:-1, 1:-1, 1:-1]

    def field_to_scan(self, to_world: Array) -> "Field":
        """On `GRID`, the way to the matching point of the scan. `to_world` places the box."""
        to_scan = to_world @ inv(self.affine)
        vectors = _apply(to_scan, self.inverse, translate=False)
        return Field(GRID.shape, to_scan @ _FROM_GRID - GRID.affine, vectors, _FROM_GRID)

    def field_to_template(self, shape: Sequence[int], to_box: Array, to_world: Array) -> "Field":
        """On the scan's grid, the way to the matching point of the template."""
        from_grid, to_mm = self.affine @ to_box, REGISTRATION_GRID.affine
        vectors = _apply(to_mm, self.forward, translate=False)
        return Field(tuple(shape), to_mm @ from_grid - to_world, vectors, from_grid)

    def _extent(self, inside: Mask) -> list[slice]:
        """The part of `GRID` that a mask of the box reaches, found from a voxel every 2 mm."""
        sizes = np.linalg.norm(self.affine[:3, :3], axis=0)
        steps = np.rint(1 / sizes).clip(1).astype(int)
        some = np.argwhere(inside[:: steps[0], :: steps[1], :: steps[2]]) * steps
        if not some.size:
            return [slice(0, size) for size in GRID.shape]
        places = self.to_template(some.T, GRID.affine)
        margin = 3 * REGISTRATION_GRID.spacing * np.max(sizes * steps)
        ends = np.clip([places.min(axis=1) - margin, places.max(axis=1) + margin], 0, GRID.shape)
        return [slice(*pair) for pair in ends.T.astype(int).tolist()]


@dataclass(frozen=True, eq=False)
class Field:
    """A displacement field in mm, affine included, that is made a slab at a time.

    Attributes
    ----------
    shape
        Its grid's.
    linear
        The matrix from an index to the affine part.
    vectors, to_vectors
        The rest on a grid of its own, and the matrix from an index to one in that grid.
    """

    shape: tuple[int, ...]
    linear: Array
    vectors: Array
    to_vectors: Array

    def slabs(self) -> Iterator[Array]:
        """Its values in the order of a NIfTI file: by component, and then with x fastest."""
        for axis in range(3):
            for part, corner in _slabs([slice(0, size) for size in self.shape]):
                shape = [side.stop - side.start for side in part[::-1]]
                slab = resample(self.vectors[axis : axis + 1], self.to_vectors @ corner, shape)[0]
                z, y, x, shift = (self.linear @ corner)[axis].tolist()
                i, j, k = (np.arange(size, dtype=np.float32) for size in shape)
                slab += y * j[:, None] + x * k
                slab += (z * i + shift)[:, None, None]
                # Steps of 1/64 mm lose nothing that the warp resolves, and compress to a third.
                slab *= 64
                yield np.divide(np.rint(slab, out=slab), 64, out=slab)

    def in_axes(self, matrix: Array) -> "Field":
        """The same field, with its components along other axes."""
        vectors = _apply(matrix, self.vectors, translate=False)
        return replace(self, linear=matrix @ self.linear, vectors=vectors)

    def whole(self) -> Array:
        """Its values, shaped `(*shape, 3)`."""
        return np.concatenate(list(self.slabs())).reshape(3, *self.shape[::-1]).T


@one_blas_thread()
def find_warp(tissues: TissueMaps, structures: Array) -> Warp:
    """Register a segmented brain to the template.

    Parameters
    ----------
    tissues
        The brain. Its lesions, its excluded voxels and what it does not cover exert no force.
    structures
        FreeSurfer's numbers for its rows.

    Returns
    -------
    warp
    """
    template = load_template()
    affine = inv(REGISTRATION_GRID.affine) @ template.from_atlas @ atlas_affine(tissues)
    scan, weights = tissue_channels(tissues, structures, affine, REGISTRATION_GRID)
    weights *= _covered(tissues, affine)
    gains = np.array(PARAMETERS.channel_weights, np.float32)[:, None, None, None]
    forward = register(gains * scan, gains / 255 * template.channels, PARAMETERS.stages, weights)
    return Warp(affine, forward, unfold(invert(forward)))


def atlas_affine(tissues: TissueMaps) -> Array:
    """The affine map from the box to the head atlas that is nearest to their warp in the brain."""
    part, lattice = _lattice(tissues)
    brain = tissues.intracranial[part]
    voxels = lattice @ np.vstack([np.nonzero(brain), np.ones(brain.sum())])
    places = np.vstack([tissues.atlas_coordinates(part)[:, brain], voxels[3]])
    places[0] *= -1 if tissues.is_mirrored else 1
    return np.linalg.solve(voxels @ voxels.T, voxels @ places.T).T


def tissue_channels(
    tissues: TissueMaps, structures: Array, affine: Array, grid: Grid
) -> tuple[Array, Array]:
    """A brain's `Template.channels` on a grid, and the weight of its trusted voxels there.

    `affine` leads from an index in the box to one in the grid.
    """
    steps = np.linalg.norm(affine[:3, :3], axis=0) * grid.spacing
    sigmas = PARAMETERS.antialiasing_mm * grid.spacing / REGISTRATION_GRID.spacing / steps
    on_grid = partial(downsampled, sigma=sigmas, to_box=inv(affine), shape=grid.shape)
    lesions = tissues.lesions()

    def trusted(channel: tuple[list[int], Sequence[str], bool], rows: slice) -> Array:
        some, names, is_within = channel
        shares = tissues.fractions.at(rows)[some].sum(axis=0)
        return shares * (mask_of(structures[rows], names) == is_within) * (1 - lesions[rows])

    maps = np.stack([on_grid(partial(trusted, one), tissues.packing) for one in _CHANNELS])
    weights = 1 - on_grid(lesions.__getitem__, tissues.packing)
    if tissues.excluded is not None:
        excluded = Packing(np.ascontiguousarray(tissues.excluded))
        weights -= on_grid(np.ones(excluded.rows, bool).__getitem__, excluded)
    return maps / np.maximum(weights, np.float32(1e-3)), weights.clip(0)


def _covered(tissues: TissueMaps, affine: Array) -> Array:
    """On the registration's grid, 0 where brain is expected but was not scanned or segmented."""
    part, lattice = _lattice(tissues)
    expected = tissues.atlas_prior([(*GRAY, *WHITE)], part)[0] > PARAMETERS.missing_prior
    # Beyond a face of the box, whatever touches that face is missing.
    missing = np.pad(expected | tissues.packing.inside[part], 1, mode="edge")
    missing[1:-1, 1:-1, 1:-1] = expected > tissues.packing.inside[part]
    return resample(~missing[None], _shift(1) @ inv(affine @ lattice), REGISTRATION_GRID.shape)[0]


def _lattice(tissues: TissueMaps) -> tuple[tuple[slice, ...], Array]:
    """A subsample of the box, and the matrix from an index in it to one in the box."""
    steps = [max(round(_ATLAS_STEP_MM / tissues.scale / size), 1) for size in tissues.spacing]
    return tuple(slice(None, None, step) for step in steps), np.diag([*steps, 1.0])


def _slabs(extent: Sequence[slice]) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """Slabs across the last axis, each with the matrix from its reversed indices to the grid's."""
    x, y, z = extent
    planes = _SLAB // max((x.stop - x.start) * (y.stop - y.start), 1) + 1
    for some in blocks(z.stop - z.start, planes):
        part = x, y, slice(z.start + some.start, z.start + some.stop)
        yield part, _shift([side.start for side in part])[:, [2, 1, 0, 3]]


def _shift(offset: float | Sequence[float]) -> Array:
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix


def _apply(matrix: Array, points: Array, *, translate: bool = True) -> Array:
    """Map points shaped `(3, ...)`, or vectors if not `translate`. No BLAS threads are woken."""
    matrix = matrix.astype(np.float32)
    mapped = np.einsum("ij,j...->i...", matrix[:3, :3], points.astype(np.float32, copy=False))
    if translate:
        mapped.T[...] += matrix[:3, 3]
    return mapped
