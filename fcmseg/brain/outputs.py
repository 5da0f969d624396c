"""The maps that a brain's result offers beside its classes. Each is made when it is asked for."""

from functools import partial

import numpy as np

from fcmseg.base.image import Array, Scene
from fcmseg.base.parallel import map_blocks
from fcmseg.brain.anatomy.lesions import Lesions
from fcmseg.brain.maps import Makers, derived_maps, derived_maps_without_atlas, on_grid
from fcmseg.brain.preprocessing.cleaning import CleanScan
from fcmseg.brain.preprocessing.crop import Selection
from fcmseg.brain.quality.outline import RIM_MM, draw_outline
from fcmseg.brain.result import Brain
from fcmseg.brain.tissue_maps import TissueMaps
from fcmseg.brain.tissues.fractions import Fractions


def further_maps(
    scene: Scene,
    brain: Brain,
    rows: Selection,
    fractions: Fractions | None,
    lesions: Lesions | None,
) -> Makers:
    """For each map's name, the function that makes it."""
    scan, crop = brain.scan, brain.crop
    corrected = partial(_corrected, brain)
    maps = on_grid(rows, {"bias": partial(_gains, scan), "corrected": corrected})
    if brain.registration is None:
        if fractions is not None:
            maps |= derived_maps_without_atlas(scene.image, rows, crop.spacing, fractions)
        return maps
    rim_mm = RIM_MM / brain.registration.warp.scale
    maps["check"] = partial(draw_outline, scene.image, brain.stored[0], rows.layout.inside, rim_mm)
    if fractions is None or lesions is None:
        return maps
    assert brain.signals and brain.intracranial is not None
    tissues = TissueMaps(
        image=scene.image,
        crop=crop,
        packing=rows.packing,
        fractions=fractions,
        intracranial=brain.intracranial,
        excluded=None if scene.exclude is None else crop.view(scene.exclude),
        lesion_rows=lesions.rows,
        lesion_shares=lesions.shares,
        channels=scan.rows,
        means=brain.signals.means,
        deviations=brain.signals.deviations,
        noise=scan.noise,
        registration=brain.registration,
    )
    return maps | derived_maps(tissues, rows, scene.parcellation, corrected)


def _gains(scan: CleanScan) -> Array:
    gains = np.empty_like(scan.rows)
    for row, bias in zip(gains, scan.biases, strict=True):
        scan.region.packing.pack(bias.in_planes, out=row)
    return gains


def _corrected(brain: Brain) -> Array:
    scan, packing = brain.scan, brain.scan.region.packing
    corrected = _gains(scan)

    def correct(planes: slice) -> None:
        rows = packing.span(planes)
        stored = [
            brain.crop.view(volume)[planes][packing.inside[planes]] for volume in brain.stored
        ]
        stored += [values[rows] for values in brain.resampled]
        for gains, values, scale in zip(corrected[:, rows], stored, scan.scales, strict=True):
            zero = np.float32(scale.zero)
            gains[:] = (values.astype(np.float32) - zero) / gains + zero

    map_blocks(correct, packing.thin_slabs())
    return corrected
