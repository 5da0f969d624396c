"""Whether the atlas has found a brain whose tissues can be told apart. Anything else is refused."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fcmseg.base.errors import InputError, MaskNeededError
from fcmseg.base.geometry import NiftiGeometry
from fcmseg.base.image import Array, Image, Mask
from fcmseg.brain.atlas.classes import GRAY
from fcmseg.brain.parameters import LIMITS, PARAMETERS
from fcmseg.brain.registration.alignment import Registration
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.signals import GM, WM
from fcmseg.spatial.morphology import dilate
from fcmseg.spatial.tiles import bounding_box

_ALTERNATIVES = (
    "For an animal, a specimen or a few slices, use `no_atlas=True` with `contrast`; for what is "
    'no brain, `preset="plain"`'
)


def check_not_ct(scan: Array) -> None:
    """Refuse Hounsfield units, also plus 1024: soft tissue near 0, with air and bright bone."""
    values = scan[::3, ::3, ::3].astype(np.float32)
    if not len(values := values[np.isfinite(values)]):
        return
    units = values - (1024 if values.min() >= 0 else 0)
    body = units[units > -500]
    is_soft, is_bone = np.abs(body - 20) < 60, body > 300
    if (
        len(body) < 0.95 * len(units)
        and is_soft.sum() > len(body) / 2 > 0
        and is_bone.mean() > 0.05
    ):
        raise _ct("its values are Hounsfield units, and bone is bright")


def check_not_windowed_ct(scan: Array, brain: Brain) -> None:
    """Refuse a CT that was cut to a display window: the atlas takes its white skull for cortex."""
    assert brain.signals
    if brain.signals.means[GM, 0] > LIMITS.gm_over_wm * brain.signals.means[WM, 0]:
        values = scan[::3, ::3, ::3]
        if np.mean(values[values > np.nanmin(values)] == np.nanmax(values)) > LIMITS.saturated:
            raise _ct("its skull is as bright as its values go")


def _ct(sign: str) -> InputError:
    return InputError(
        f"it is a CT scan ({sign}), and the brain preset is for MRI: use "
        '`preset="plain"` for unnamed classes'
    )


def check_not_probabilities(scan: Array) -> None:
    """Refuse a map of one tissue, whose zeros the fit would take for the outside of a brain."""
    values = scan[::3, ::3, ::3]
    if not (values.min() >= 0 and abs(float(values.max()) - 1) < 0.01):
        return
    is_enclosed = np.ones(values.shape, bool)
    for axis in range(values.ndim):
        likely_so_far = (values > 0.5).cumsum(axis)
        is_enclosed &= (likely_so_far > 0) & (likely_so_far < likely_so_far.take([-1], axis))
    within = values[is_enclosed]
    absent, likely, mixed = map(
        np.count_nonzero, (within < 0.02, within > 0.5, np.abs(within - 0.5) < 0.4)
    )
    if min(absent, likely) > LIMITS.map_ends * len(within) and mixed < len(within) / 2:
        raise InputError(
            "it is a map of one tissue's probability, and no scan: give the scan that it was made "
            'from, or use `preset="plain"` for unnamed classes'
        )


def check_depth(inside: Mask, spacing: Sequence[float]) -> None:
    planes = [
        np.count_nonzero(inside.any(axis=tuple(set(range(inside.ndim)) - {axis})))
        for axis in range(inside.ndim)
    ]
    sides = np.multiply(planes, spacing)
    if len(planes) != 3 or min(planes) < 3 or min(sides) < LIMITS.depth * max(sides):
        raise InputError(f"it shows too thin a part of a head to fit the atlas. {_ALTERNATIVES}")


def check_fit(image: Image, brain: Brain, information: float) -> dict[str, Any]:
    """Refuse a misfit, or return the figures of the fit."""
    assert brain.registration and brain.signals and brain.intracranial is not None
    registration, grid, means = brain.registration, brain.scan.region.grid, brain.signals.means
    if not (within := brain.intracranial[grid.points]).any():
        raise _no_brain("none is in view")
    jacobian = registration.warp.jacobian(registration.axes_of(grid.indices))
    logs = np.log(jacobian[grid.inside][within].clip(0.01))
    strain, scale = float(np.median(np.abs(logs - np.median(logs)))), registration.warp.scale
    in_view = within.sum() * math.prod(grid.spacing) * scale**3 / 1000
    least = LIMITS.information + PARAMETERS.widening_penalty * registration.widening
    least += LIMITS.information_per_strain * max(strain - LIMITS.usual_strain, 0)
    if information < least:
        cause = (
            f"its signal does not follow the atlas's tissues (fit {information:.2f}, under "
            f"{least:.2f})"
        )
    elif strain > LIMITS.strain:
        cause = "the atlas fits it only when bent out of any brain's shape"
    elif _folding(brain, within) < LIMITS.folding:
        cause = "where the cortex should be, it has smooth layers and no folds"
    elif in_view < LIMITS.in_view_ml:
        cause = "too little of one is in view"
    elif means[WM, 0] > LIMITS.wm_over_gm * means[GM, 0]:
        cause = "its gray matter would give next to no signal"
    elif image.unit == "mm" and not LIMITS.scales[0] < scale < LIMITS.scales[1]:
        cause = (
            f"by the voxel sizes in its header it would be {1 / scale:.2g} times as long as an "
            "adult's"
        )
    else:
        return {"atlas_fit": information, "atlas_strain": strain}
    raise _no_brain(cause)


def check_contrast(brain: Brain) -> None:
    """Refuse a scan in which no channel tells GM from WM: its volumes would be the atlas's."""
    assert brain.signals
    if (contrast := brain.signals.gm_wm_contrast().max()) < LIMITS.gm_wm_contrast:
        raise InputError(
            f"it has too little contrast between gray and white matter ({contrast:.1%}, under "
            f"{LIMITS.gm_wm_contrast:.0%}) to tell them apart: use another scan of the head, "
            "alone or as `channels`"
        )


def _no_brain(cause: str) -> MaskNeededError:
    return MaskNeededError(f"no human brain was found in it: {cause}. {_ALTERNATIVES}")


def _folding(brain: Brain, within: Mask) -> float:
    """The share of the cortex's squared gradient that runs along the skull: 2/3 if isotropic."""
    assert brain.registration
    registration, grid = brain.registration, brain.scan.region.grid
    gray = registration.priors(registration.atlas.fine, [GRAY], grid)[0]
    mask = grid.scatter(within)
    deep = ~dilate(~mask, 2) & grid.scatter(gray > 0.25)
    if min(mask.shape) < 2 or np.count_nonzero(deep) < 300:
        return 2 / 3
    gradients, normals = (
        np.array(np.gradient(field, *grid.spacing))[:, deep]
        for field in (
            grid.scatter(brain.scan.samples[:, 0]),
            grid.local_mean(mask, 12 / registration.warp.scale),
        )
    )
    across = np.square((gradients * normals).sum(axis=0)).sum()
    whole = np.square(gradients).sum(axis=0) @ np.square(normals).sum(axis=0)
    return float(1 - across / (whole + 1e-30))


def orientation_notes(image: Image, registration: Registration) -> list[str]:
    """Anatomy shows front and top, but only a header can tell the sides apart."""
    rotation = registration.from_world(image)
    agrees = all(rotation.diagonal()[1:] > 0.5 * np.linalg.norm(rotation, axis=1)[1:])
    is_stated = not isinstance(image.geometry, NiftiGeometry) or image.geometry.has_orientation
    if agrees and is_stated and image.affine is not None:
        return []
    return ["its orientation is missing or wrong, so the structures' left and right may be swapped"]


def intracranial_volume(inside: Mask, shown: Mask, spacing: Sequence[float]) -> float | None:
    """The volume in ml, unless the scan's edge or a blank cuts more than the spinal canal."""
    box, cut = tuple(slice(max(s.start - 1, 0), s.stop + 1) for s in bounding_box(inside)), 0.0
    inside, shown = inside[box], shown[box]
    for axis, step in enumerate(spacing):
        lines, known = np.moveaxis(inside, axis, 0), np.moveaxis(shown, axis, 0)
        faces = np.count_nonzero(lines[[0, -1]]) + np.count_nonzero(lines[1:] > known[:-1])
        cut += (faces + np.count_nonzero(lines[:-1] > known[1:])) * math.prod(spacing) / step
    volume = int(np.count_nonzero(inside)) * math.prod(spacing)
    return volume / 1000 if cut < LIMITS.cut_area * volume ** (2 / 3) else None
