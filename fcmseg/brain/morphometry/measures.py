"""A brain's morphometric maps and tables, from steps that each run at most once."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import inv

from fcmseg.base.image import Array, Image
from fcmseg.base.lazy import Once
from fcmseg.brain.morphometry.cortex import Cortex, find_cortex
from fcmseg.brain.morphometry.normalization import Field, find_warp
from fcmseg.brain.morphometry.parcels import (
    Table,
    find_parcels,
    find_regions,
    look_up,
    parcel_table,
    region_table,
)
from fcmseg.brain.morphometry.picture import draw_template_outline
from fcmseg.brain.template.mni152 import REGISTRATION_GRID, load_template
from fcmseg.brain.tissue_maps import TissueMaps
from fcmseg.write.nifti import itk_affine

_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])


class Thickness:
    """The thickness of the cortex that `find` gives."""

    def __init__(self, find: Callable[[], Cortex]) -> None:
        self.cortex = Once(find)

    def thickness(self) -> Array:
        cortex = self.cortex()
        rows = np.zeros(len(cortex.voxels), np.float32)
        rows[cortex.voxels] = cortex.thickness
        return rows

    def mean_thickness(self) -> float:
        cortex = self.cortex()
        return float(cortex.mean_thickness(np.zeros(len(cortex.columns), np.uint8), 1)[0])


class Morphometry(Thickness):
    """Each public method makes the table or map of its name. Maps of the scan are rows of its box.

    Parameters
    ----------
    tissues
        The segmented brain.
    structures, corrected
        Make the rows of its structures and of its corrected scan.
    atlas
        The user's regions in MNI space, if any.
    has_thickness
        Whether the tables state thickness.
    """

    def __init__(
        self,
        tissues: TissueMaps,
        structures: Callable[[], Array],
        corrected: Callable[[], Array],
        atlas: Image | None,
        has_thickness: bool,
    ) -> None:
        super().__init__(lambda: find_cortex(tissues, structures()))
        self.tissues, self.structures, self.corrected = tissues, structures, corrected
        self.has_thickness = has_thickness
        self.warp = warp = Once(lambda: find_warp(tissues, structures()))
        cortex = self.cortex  # No function here refers to self, so that it is freed at once.
        self._parcels = Once(lambda: find_parcels(tissues.packing, structures(), cortex(), warp()))
        if atlas is not None:
            self.atlas = atlas
            self._regions = Once(
                lambda: find_regions(atlas, tissues, structures(), cortex(), warp())
            )

    def parcels(self) -> Array:
        return self._parcels()

    def parcel_table(self) -> Table:
        return parcel_table(self.tissues, self._parcels(), self.cortex(), self.has_thickness)

    def parcellation(self) -> Array:
        return self._regions()

    def parcellation_table(self) -> Table:
        regions, cortex = self._regions(), self.cortex()
        return region_table(self.atlas, self.tissues, regions, cortex, self.has_thickness)

    def mni_corrected(self) -> Array:
        """With a last axis of channels if there are several."""
        warp = self.warp()
        volumes = [warp.normalize(rows, self.tissues.packing) for rows in self.corrected()]
        return volumes[0] if len(volumes) == 1 else np.stack([one.T for one in volumes]).T

    def mni_csf(self) -> Array:
        return self._modulated(0)

    def mni_gm(self) -> Array:
        return self._modulated(1)

    def mni_wm(self) -> Array:
        return self._modulated(2)

    def to_mni(self) -> Array:
        return self.field("to_mni").whole()

    def from_mni(self) -> Array:
        return self.field("from_mni").whole()

    def field(self, name: str) -> Field:
        """In ITK's convention, a field that resamples to a grid lies on that grid, in LPS mm."""
        image, to_voxels = self.tissues.image, self.tissues.crop.to_voxels()
        if name == "to_mni":
            field = self.warp().field_to_scan(itk_affine(image) @ to_voxels)
        else:
            field = self.warp().field_to_template(image.shape, inv(to_voxels), itk_affine(image))
        return field.in_axes(_RAS_TO_LPS)

    def template_fit(self) -> Array:
        """The template on the scan: its likeliest channel from 1, and 0 for none."""
        channels = load_template().channels
        labels = np.where(channels.sum(axis=0) > 127, channels.argmax(axis=0) + 1, 0).astype("u1")
        affine, packing = REGISTRATION_GRID.affine, self.tissues.packing
        return look_up(labels, affine, self.warp(), packing, "constant")

    def template_outline(self, width: int) -> Array:
        scan = self.warp().normalize(self.corrected()[0], self.tissues.packing)
        return draw_template_outline(scan, width)

    def _modulated(self, tissue: int) -> Array:
        """Each voxel holds the scan's volume of the tissue, in mm³."""
        rows, packing = self.tissues.fractions[tissue], self.tissues.packing
        volume = self.warp().normalize(rows, packing, modulate=True)
        volume *= np.float32(np.prod(self.tissues.spacing))
        return volume
