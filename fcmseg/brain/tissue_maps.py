"""What the tissue model hands to the measures that derive from it."""

from dataclasses import dataclass

import numpy as np

from fcmseg.base.image import Array, Image, Mask
from fcmseg.brain.atlas.classes import Groups
from fcmseg.brain.atlas.likelihood import priors_at
from fcmseg.brain.preprocessing.crop import Crop
from fcmseg.brain.registration.alignment import Registration
from fcmseg.brain.tissues.fractions import Fractions
from fcmseg.spatial.masked import Packing


@dataclass(frozen=True, kw_only=True, eq=False)
class TissueMaps:
    """A segmented brain. Its maps are read-only rows, one for each voxel that has a label.

    They lie in a box that holds the scan's own voxels, with the axes flipped and permuted.

    Attributes
    ----------
    image
        The first scan.
    crop
        The box.
    packing
        Where the rows lie in it.
    fractions
        Partial-volume fractions of CSF, GM and WM. Lesions count as WM.
    intracranial
        In the box, the intracranial mask that the model found, which a given mask may differ from.
    excluded
        In the box, the voxels that the user excluded, if any.
    lesion_rows, lesion_shares
        The rows that hold lesions, and the fraction of each that is lesion.
    channels
        Registered, denoised and bias-corrected intensities, `(channels, rows)`, about 1 in the
        brain.
    means, deviations
        Of pure CSF, GM and WM in `channels`, `(3, channels)`.
    noise
        Each channel's standard deviation before denoising, in the same unit.
    registration
        The map to the head atlas. Use it through the methods of this class.
    """

    image: Image
    crop: Crop
    packing: Packing
    fractions: Fractions
    intracranial: Mask
    excluded: Mask | None
    lesion_rows: Array
    lesion_shares: Array
    channels: Array
    means: Array
    deviations: Array
    noise: Array
    registration: Registration

    @property
    def spacing(self) -> tuple[float, ...]:
        """The voxel size along each axis of the box, in mm."""
        return self.crop.spacing

    @property
    def to_world(self) -> Array:
        """The 4×4 matrix from an index in the box to the scan's world coordinates."""
        return self.image.to_world @ self.crop.to_voxels()

    @property
    def to_atlas(self) -> Array:
        """The 4×4 matrix from an index in the box to the atlas: the warp's affine part."""
        affine, start = self.registration.warp.affine, [a[0] for a in self.registration.axes]
        linear, shift = affine[:, :3], affine[:, 3] + affine[:, :3] @ start
        return np.vstack([np.column_stack([linear * self.spacing, shift]), [0, 0, 0, 1]])

    @property
    def scale(self) -> float:
        """The atlas's millimeters to one of the scan's: above 1 for a small head."""
        return self.registration.warp.scale

    @property
    def is_mirrored(self) -> bool:
        """Whether the atlas's positive x is the subject's left, as the header tells."""
        return bool(np.linalg.det(self.registration.from_world(self.image)) < 0)

    def lesions(self) -> Array:
        """The fraction of each voxel that is lesion, as float32."""
        shares = np.zeros(self.packing.rows, np.float32)
        shares[self.lesion_rows] = self.lesion_shares
        return shares

    def atlas_coordinates(self, part: tuple[slice, ...] = (slice(None),) * 3) -> Array:
        """Where the voxels `box[part]` lie in the head atlas, `(3, *part)` in mm.

        The atlas is symmetric about x = 0, with y to the front and z up. The warp resolves 9 mm.
        """
        return self.registration.warp.at(self.registration.axes_of(part))

    def atlas_prior(self, groups: Groups, part: tuple[slice, ...] = (slice(None),) * 3) -> Array:
        """The head atlas's probability of each group of classes, `(groups, *part)`."""
        level = self.registration.atlas.fine
        return priors_at(level, self.atlas_coordinates(part), level.priors(groups))
