"""Further scans of the same head: registered, resampled, and trusted as far as they agree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fcmseg.base.image import Array, Image, Mask, Scene
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.brain.atlas.anatomy import load_atlas
from fcmseg.brain.atlas.pose import find_pose
from fcmseg.brain.coverage import blank_part, without_ripples
from fcmseg.brain.found import Brain
from fcmseg.brain.glance import glance
from fcmseg.brain.guide import CSF, WM, Guide, GuidedClasses, pure_signals
from fcmseg.brain.rigid import Volume, register
from fcmseg.brain.scan import Cleaning, CleanScan
from fcmseg.brain.signal import Scale, background_of, unwrapped
from fcmseg.brain.tissues import Tissues, unmix_with_atlas
from fcmseg.spatial.regions import flooded, grown

_STILL_MM = 0.3  # Less motion is within the fit's own error, and not worth the blur of resampling.
_LEAST_INFORMATION, _LEAST_COVER = 0.06, 0.05
_BLOCK = 1 << 17


@dataclass(frozen=True, eq=False)
class _Channel:
    scan: CleanScan
    tissues: Tissues
    record: dict[str, Any]


def with_channels(brain: Brain, scene: Scene, cleaning: Cleaning) -> Brain:
    """The brain that was found in the first channel, with all the others."""
    further = list(_further(scene))
    if not further:
        return brain
    assert brain.tissues and brain.cavity
    fractions = unmix_with_atlas(brain.scan, brain.tissues, brain.cavity, None, cleaning.smoothing)
    add = partial(_channel, brain, scene.image, fractions, cleaning)
    channels = map_blocks(add, further, bytes_each=3 * fractions.nbytes)
    tissues = [brain.tissues, *(channel.tissues for channel in channels)]
    records = [{"channel": number, **one.record} for number, one in enumerate(channels, 2)]
    notes = [_note(one["channel"], one["coverage"]) for one in records if one["coverage"] < 0.95]
    scan = brain.scan.joined([channel.scan for channel in channels])
    scan = replace(
        scan, region=replace(scan.region, inside=_without_bone(brain, channels, fractions))
    )
    peaks = np.hstack([one.peaks for one in tissues])
    deviations = np.hstack([one.deviations for one in tissues])
    return replace(
        brain,
        scan=scan,
        tissues=Tissues(peaks, deviations * np.sqrt(_repeats(scan, fractions))),
        notes=brain.notes + notes,
        details={"registration": records},
    )


def _further(scene: Scene) -> Iterator[Image]:
    for image in (scene.image, *scene.channels):
        for index in range(image is scene.image, image.channels):
            yield replace(image, data=image.data[..., index : index + 1])


def _without_bone(brain: Brain, channels: list[_Channel], fractions: Array) -> Mask:
    """Bone and fluid are both dark on a T1, so bright fluid draws a better outline."""
    assert brain.cavity
    region, inside = brain.scan.region, brain.scan.region.inside
    if not brain.cavity.is_outline:
        return inside
    for channel in channels:
        csf, gm, wm = channel.tissues.peaks[:, 0]
        if csf > gm:
            dark = (fractions[CSF] > 0.5) & (channel.scan.planes[0] < min(gm, wm))
            inside = inside > flooded(dark | ~inside, ~region.inside)
    return inside


def _repeats(scan: CleanScan, fractions: Array) -> Array:
    """How many channels say what each one does. Those that err alike must share their say."""
    white = (scan.region.grid.take(fractions)[:, WM] > 0.5) * scan.levelness + 1e-9
    spread = np.cov(scan.samples.T, aweights=white) + 1e-12 * np.eye(len(scan.planes))
    return (np.square(spread) / np.outer(spread.diagonal(), spread.diagonal())).sum(axis=1)


def _note(number: int, coverage: float) -> str:
    if not coverage:
        return f"channel {number} is blank or cannot be laid on the first scan, and was left out"
    return f"channel {number} misses {1 - coverage:.0%} of the brain, where the others decide"


def _channel(
    brain: Brain, first: Image, fractions: Array, cleaning: Cleaning, image: Image
) -> _Channel:
    region, scan = brain.scan.region, unwrapped(image.data[..., 0])
    background = background_of(scan)
    if image.valid is not None:
        scan = np.where(image.valid, scan, background)
    if scan.min() == scan.max() or not (laid := _resampled(brain, first, image, scan, background)):
        return _silent(brain.scan)
    values, record = laid
    shown = np.isfinite(values)
    values[~shown] = background
    covered = without_ripples(values, shown > blank_part(values, background), background)
    # Beside a blank, a resampled voxel is partly blank too.
    covered = (region.inside & covered) > grown((shown & region.inside) > covered, (1, 1, 1))
    coverage = float(np.count_nonzero(covered) / np.count_nonzero(region.inside))
    if coverage < _LEAST_COVER:
        return _silent(brain.scan)

    grid, known = region.grid, covered[region.grid.points]
    shares = grid.take(fractions).T
    guide = Guide(shares, np.square(shares[CSF]))
    own = replace(region, inside=covered, say=region.say * known)
    clean = cleaning.apply([values], [background], own, GuidedClasses(guide))
    samples, level = clean.samples[:, 0], clean.levelness * (brain.scan.levelness > 0)
    peaks, deviations = pure_signals(samples, level, guide, steps=12)
    # Thick slices and resampling blur the edges. How far that strays from the first channel's
    # fractions counts as noise, so that a poor channel has little say.
    squares = np.square(samples - peaks @ shares)[level > 0]
    deviations = np.maximum(deviations, np.sqrt(squares.mean()))
    gaps = region.inside > covered
    clean.planes[0][gaps] = peaks @ fractions[:, gaps]
    return _Channel(
        clean, Tissues(peaks[:, None], deviations[:, None]), record | {"coverage": coverage}
    )


def _silent(first: CleanScan) -> _Channel:
    """A channel that says nothing. It keeps its place, so that maps and models keep their shape."""
    zeros = np.zeros(first.planes.shape, np.float32)
    scan = replace(
        first,
        planes=zeros,
        values=list(zeros),
        gains=list(zeros + 1),
        scales=[Scale(0, 1, 1, True)],
        noise=np.ones(1),
    )
    return _Channel(scan, Tissues(np.zeros((3, 1)), np.ones((3, 1))), {"coverage": 0.0})


def _resampled(
    brain: Brain, first: Image, image: Image, scan: Array, background: float
) -> tuple[Array, dict[str, Any]] | None:
    """The channel at the voxels of the brain's box, NaN beyond its own, and how it was moved."""
    assert brain.cavity
    region, zoom = brain.scan.region, brain.cavity.fit.head.warp.zoom
    # Both scans get axes in mm: the box's, and the channel's own in the order of its memory.
    spacing, steps = np.array(region.spacing), np.array(image.spacing or (1.0,) * 3)[::-1]
    fixed = Volume(brain.scan.planes[0], spacing, np.zeros(3))
    moving = Volume(np.ascontiguousarray(scan.T, np.float32), steps, np.zeros(3))
    fixed_to_world = first.to_world @ brain.crop.to_voxels() @ np.diag([*1 / spacing, 1])
    moving_to_world = image.to_world[:, [2, 1, 0, 3]] @ np.diag([*1 / steps, 1])
    stated = np.linalg.solve(moving_to_world, fixed_to_world)

    points = (np.array(region.grid.points) * spacing[:, None])[:, region.say > 0]
    starts = [stated, _by_the_atlas(brain, moving, background, stated, points.mean(axis=1))]
    found, information = register(fixed, moving, points, starts, zoom)
    if information < _LEAST_INFORMATION:
        return None
    shifts = np.linalg.norm((found - stated)[:3, :3] @ points + (found - stated)[:3, 3:], axis=0)
    if shifts.mean() * zoom < _STILL_MM:
        found, shifts = stated, np.zeros(1)

    values = np.empty(region.inside.shape, np.float32)
    x, y, z = (
        np.outer(found[:3, a] * spacing[a], np.arange(values.shape[a])).astype(np.float32)
        for a in range(3)
    )
    plane = (
        y[:, None, :, None] + z[:, None, None] + found[:3, 3, None, None, None].astype(np.float32)
    )

    def fill(slab: slice) -> None:
        values[slab].ravel()[:] = moving.at((x[:, slab, None, None] + plane).reshape(3, -1))

    map_blocks(fill, blocks(len(values), max(_BLOCK // values[0].size, 1)))
    to_first = fixed_to_world @ np.linalg.inv(moving_to_world @ found)
    return values, {"to_first": to_first.round(6).tolist(), "motion_mm": float(shifts.mean())}


def _by_the_atlas(
    brain: Brain, moving: Volume, background: float, stated: Array, center: Array
) -> Array:
    """A start that needs no header but for its handedness: both scans' poses in the atlas."""
    assert brain.cavity
    head = brain.cavity.fit.head
    sample, solid = glance(
        moving.values, moving.values != background, None, moving.spacing.tolist(), background
    )
    pose, own = find_pose(load_atlas(), sample, solid), head.warp.affine
    own[:, 3] += own[:, :3] @ [axis[0] for axis in head.axes]
    if np.linalg.det(pose[:, :3] @ stated[:3, :3] @ own[:, :3]) < 0:
        pose[0] *= -1
    linear = np.linalg.solve(pose[:, :3], own[:, :3])
    left, _, right = np.linalg.svd(linear @ np.linalg.inv(stated[:3, :3]))
    start = np.eye(4)
    start[:3, :3] = left @ right @ stated[:3, :3]
    landed = linear @ center + np.linalg.solve(pose[:, :3], own[:, 3] - pose[:, 3])
    start[:3, 3] = landed - start[:3, :3] @ center
    return start
