"""What `segment` gives back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fcmseg.base.errors import OptionError
from fcmseg.base.image import Array, Mask
from fcmseg.base.lazy import cached
from fcmseg.base.parallel import limits
from fcmseg.base.summary import Summary
from fcmseg.results.catalog import MAPS, Naming, parse_maps
from fcmseg.results.folder import ResultFolder, with_maps
from fcmseg.write.staging import Inputs

if TYPE_CHECKING:
    from fcmseg.results.result_maps import ResultMaps
    from fcmseg.segmentation.image_model import ImageModel


class _InFolder(Naming):
    elsewhere = "another folder"


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """A segmented image. Each map is made on first use; those of a chunked image are lazy."""

    result_maps: "ResultMaps"
    origin: Mapping[str, Any]
    inputs: Inputs
    threads: int | None = None
    max_memory: int | None = None

    @property
    def model(self) -> "ImageModel":
        """The fitted model, with its centers in feature space. `segment` takes it as `model`."""
        return self.result_maps.assignment.model

    @property
    def centers(self) -> Array:
        """The class centers in the input's units, shape (c, channels)."""
        return self.result_maps.assignment.centers

    @cached
    def labels(self) -> Array:
        """Classes 1 to c, and 0 outside the mask."""
        return self._limited(self.result_maps.labels)

    @cached
    def between(self) -> Mask:
        """Where the two largest soft values differ by less than the margin."""
        return self._limited(self.result_maps.between)

    @cached
    def soft(self) -> Array:
        """float32 soft values with the classes last, and 0 outside the mask."""
        return self._limited(self.result_maps.soft)

    @cached
    def objects(self) -> Array:
        """With `objects=`, those of that class numbered from 1, and 0 elsewhere."""
        return self._limited(self.result_maps.objects)

    @cached
    def object_table(self) -> dict[str, Array]:
        """The columns of objects.tsv by name, as `pandas.DataFrame` takes them."""
        return self._limited(self.result_maps.object_table)

    @cached
    def outlines(self) -> dict[str, Any]:
        """The objects, or else the classes, as a GeoJSON feature collection."""
        return self._limited(self.result_maps.outlines)

    @cached
    def structures(self) -> Array:
        """A brain's structures in FreeSurfer's numbers, and 0 outside the mask."""
        return self._extra("structures")

    @cached
    def lesions(self) -> Array:
        """The share of each voxel that a lesion of the white matter fills."""
        return self._extra("lesions")

    @cached
    def thickness(self) -> Array:
        """The cortex's thickness in mm, and 0 elsewhere."""
        return self._extra("thickness")

    @cached
    def parcels(self) -> Array:
        """`structures`, with the cortex split into the 62 parcels of the DKT protocol."""
        return self._extra("parcels")

    @cached
    def parcel_table(self) -> dict[str, Array]:
        """The columns of parcels.tsv by name, as `pandas.DataFrame` takes them."""
        return self._extra("parcels", "parcel_table")

    @cached
    def parcellation(self) -> Array:
        """With `parcellation=`, that atlas's regions on the scan's grid."""
        return self._extra("parcellation")

    @cached
    def parcellation_table(self) -> dict[str, Array]:
        """The columns of parcellation.tsv by name."""
        return self._extra("parcellation", "parcellation_table")

    @cached
    def mni_corrected(self) -> Array:
        """The corrected brain on the 1 mm grid of MNI152NLin2009cAsym."""
        return self._extra("mni_corrected")

    @cached
    def mni_gm(self) -> Array:
        """Modulated GM on that grid: the scan's mm³ of GM in each voxel."""
        return self._extra("mni_gm")

    @cached
    def mni_wm(self) -> Array:
        """Modulated WM on that grid."""
        return self._extra("mni_wm")

    @cached
    def mni_csf(self) -> Array:
        """Modulated CSF on that grid."""
        return self._extra("mni_csf")

    @cached
    def to_mni(self) -> Array:
        """On that grid, the displacement to the scan in LPS mm, with the components last."""
        return self._extra("to_mni")

    @cached
    def from_mni(self) -> Array:
        """On the scan's grid, the displacement to MNI space, likewise."""
        return self._extra("from_mni")

    @cached
    def summary(self) -> Summary:
        """What summary.json holds. It lists no files until the result is saved."""
        return {**self._limited(self.result_maps.describe), **self.origin, "files": {}}

    def save(
        self,
        folder: str | PathLike[str],
        *,
        maps: str | Iterable[str] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the maps and summary.json into `folder`, whole or not at all.

        Parameters
        ----------
        maps
            Which to write, as for the command's `--save`.
        overwrite
            Replace a result of other content, or one that was edited.
        """
        chosen = parse_maps(maps)
        origin = with_maps(self.origin, chosen)
        place = ResultFolder(Path(folder), origin, overwrite, self.inputs, _InFolder())
        vars(self)["summary"] = self._limited(
            lambda: place.finished() or self.result_maps.save(place, chosen)
        )
        return place.path

    def _extra(self, name: str, part: str | None = None) -> Any:
        assignment = self.result_maps.assignment
        if lack := MAPS[name].lacks(assignment):
            raise OptionError(f"this result has no {name}: that map {lack}")
        made = self._limited(assignment.extras[part or name])
        return made if isinstance(made, dict) else np.asarray(made)

    def _limited(self, make: Callable[[], Any]) -> Any:
        with limits(self.threads, self.max_memory, is_cap=True), self.result_maps.hashing():
            if self.result_maps.check:
                self.result_maps.check()
            return make()

    def __reduce__(self) -> tuple[Any, ...]:
        from fcmseg.base.pickling import reduce_with_closures

        return reduce_with_closures(type(self), vars(self))

    def _repr_png_(self) -> bytes:
        return self._limited(self.result_maps.overview)

    def __repr__(self) -> str:
        shape, model = self.result_maps.assignment.image.shape, self.model
        return f"Segmentation(shape={shape}, preset={model.preset!r}, c={model.c}, m={model.m:g})"
