"""The maps that derive from a brain's tissues. Each is made, and its code loaded, on demand."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from fcmseg.base.image import Array, Image
from fcmseg.base.lazy import Once
from fcmseg.base.settings.presets import MAX_THICKNESS_VOXEL_MM
from fcmseg.brain.preprocessing.crop import Selection
from fcmseg.brain.tissue_maps import TissueMaps
from fcmseg.brain.tissues.fractions import Fractions
from fcmseg.spatial.masked import MaskedVolume

Makers = dict[str, Callable[[], Any]]

_IN_MNI = ("mni_corrected", "mni_csf", "mni_gm", "mni_wm", "to_mni", "from_mni")


def on_grid(selection: Selection, makers: Makers) -> Makers:
    """Makers of maps on the scan's grid, from those of rows of the box."""
    return {name: partial(_on_grid, selection, make) for name, make in makers.items()}


def derived_maps(
    tissues: TissueMaps, selection: Selection, atlas: Image | None, corrected: Callable[[], Array]
) -> Makers:
    """For each map's or table's name, the function that makes it.

    `atlas` holds the user's regions, and `corrected` makes the rows of the corrected scan.
    "morphometry" gives the object behind all but lesions and structures.
    """
    structures, has_thickness = Once(partial(_structures, tissues)), _resolves_cortex(tissues.image)
    morphometry = Once(partial(_morphometry, tissues, structures, corrected, atlas, has_thickness))
    maps, others = ["parcels", "template_fit"], [*_IN_MNI, "parcel_table"]
    if has_thickness:
        maps, others = [*maps, "thickness"], [*others, "mean_thickness"]
    if atlas is not None:
        maps, others = [*maps, "parcellation"], [*others, "parcellation_table"]
    by_row = _methods(morphometry, maps)
    by_row["lesions"], by_row["structures"] = tissues.lesions, structures
    return on_grid(selection, by_row) | _methods(morphometry, others) | {"morphometry": morphometry}


def derived_maps_without_atlas(
    image: Image, selection: Selection, spacing: tuple[float, ...], fractions: Fractions
) -> Makers:
    """Only thickness needs no atlas. All gray matter then counts as cortex."""
    if not _resolves_cortex(image):
        return {}
    layer = Once(partial(_gray_layer, fractions, selection.packing, spacing))
    return on_grid(selection, _methods(layer, ["thickness"])) | _methods(layer, ["mean_thickness"])


def _resolves_cortex(image: Image) -> bool:
    is_volume = len(image.shape) == 3 and min(image.shape) > 1 and image.unit == "mm"
    return is_volume and math.hypot(*image.spacing or [math.inf]) <= MAX_THICKNESS_VOXEL_MM


def _on_grid(selection: Selection, make: Callable[[], Array]) -> MaskedVolume:
    return selection.volume(make())


def _structures(tissues: TissueMaps) -> Array:
    from fcmseg.brain.anatomy.structures import label_structures

    return label_structures(tissues)


def _morphometry(*parts: Any) -> object:
    from fcmseg.brain.morphometry.measures import Morphometry

    return Morphometry(*parts)


def _gray_layer(*parts: Any) -> object:
    from fcmseg.brain.morphometry.cortex import find_gray_layer
    from fcmseg.brain.morphometry.measures import Thickness

    return Thickness(partial(find_gray_layer, *parts))


def _methods(owner: Callable[[], object], names: list[str]) -> Makers:
    return {name: partial(_make, owner, name) for name in names}


def _make(owner: Callable[[], object], name: str) -> Any:
    return getattr(owner(), name)()
