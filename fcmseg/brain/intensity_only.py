"""`no_atlas`: a stripped or masked brain of any species and shape, by intensity alone."""

import math
from collections.abc import Sequence

import numpy as np

from fcmseg.base.errors import InputError, MaskNeededError
from fcmseg.base.image import Array, Image, Mask, Scene
from fcmseg.base.settings.options import Options
from fcmseg.brain.parameters import LIMITS
from fcmseg.brain.preprocessing.cleaning import Cleaning, CleanScan, Region
from fcmseg.brain.preprocessing.coverage import blank_part, filled_part, without_ringing
from fcmseg.brain.preprocessing.crop import Crop
from fcmseg.brain.preprocessing.intensity import Scale, background_of, without_overflow
from fcmseg.brain.preprocessing.skull import has_skull
from fcmseg.brain.result import Brain
from fcmseg.brain.tissues.signals import TISSUES, Signals
from fcmseg.engine.fit import cluster
from fcmseg.segmentation.image_model import ImageModel
from fcmseg.spatial.bias import SAMPLES, FuzzyClassifier
from fcmseg.spatial.modes import clustering_weights, find_modes, nearest, robust_deviations
from fcmseg.spatial.samples import sample_grid
from fcmseg.spatial.tiles import bounding_box

# The ranks of CSF, GM and WM, from dark to light.
_RANKS = {"t1": [0, 1, 2], "t2": [2, 1, 0], "pd": [2, 1, 0], "flair": [0, 2, 1]}


def prepare_without_atlas(
    scene: Scene, options: Options, cleaning: Cleaning, stored: ImageModel | None
) -> Brain:
    image = scene.image
    spacing = image.spacing or (1.0,) * len(image.shape)
    channels = [without_overflow(channel) for channel in np.moveaxis(image.data, -1, 0)]
    backgrounds = [background_of(channel) for channel in channels]
    brain = filled_part(scene, channels[0])
    if scene.mask is None:
        brain = without_ringing(channels[0], brain, backgrounds[0])
        _check_stripped(image, channels[0], brain, spacing)
    if scene.exclude is not None:
        brain = brain > scene.exclude
    brain, notes = _within_channels(channels, backgrounds, brain)

    crop = Crop.around(brain, channels[0], spacing)
    inside = crop.take(brain)
    grid = sample_grid(inside, crop.spacing, SAMPLES)
    # What lies apart from the brain, such as a marker or an eye, gets no weight.
    support = grid.local_mean(grid.inside, max(np.multiply(inside.shape, crop.spacing)) / 12)
    support = support[grid.inside]
    region = Region(inside, crop.spacing, grid, support > 0.3 * np.median(support))
    scan = cleaning.apply(list(map(crop.view, channels)), backgrounds, region, FuzzyClassifier(3))
    contrast = options.contrast
    if stored and stored.class_names == TISSUES:
        contrast = contrast or Signals(stored.centers, stored.centers * 0).contrast()
    if contrast and options.c in (None, 3):
        return Brain(crop, channels, scan, _signals(scan, contrast, options.seed), notes=notes)
    if options.c in (None, 3):
        notes.append(
            "without the atlas, only `contrast` can name the tissues, so they are numbered"
        )
    return Brain(crop, channels, scan, None, notes=notes)


def _check_stripped(image: Image, scan: Array, brain: Mask, spacing: Sequence[float]) -> None:
    box = bounding_box(brain)
    values = scan[box].T[brain[box].T]
    zero = Scale.of(values[:: 1 + len(values) // 100_000], background_of(scan)).zero
    is_large = image.unit == "mm" and len(values) * math.prod(spacing) > 1000 * LIMITS.most_brain_ml
    if is_large or brain[box].mean() > 0.97 or has_skull(scan[box], zero, brain[box], spacing):
        raise MaskNeededError(
            "it seems to show air, skull or scalp, and `no_atlas=True` needs a stripped brain: "
            'give a brain `mask`, or use `preset="plain"` for unnamed classes'
        )


def _within_channels(
    channels: list[Array], backgrounds: list[float], brain: Mask
) -> tuple[Mask, list[str]]:
    """The part of the brain that every further channel covers, and notes."""
    notes = []
    for index in range(1, len(channels)):
        blank = brain & blank_part(channels[index], backgrounds[index])
        if (share := np.count_nonzero(blank) / np.count_nonzero(brain)) == 1:
            raise InputError(f"channel {index + 1} is blank throughout the brain: leave it out")
        if share:
            brain = brain > blank
            notes.append(f"{share:.1%} of the brain is blank in channel {index + 1}, and left out")
    return brain, notes


def _signals(scan: CleanScan, contrast: str, seed: int) -> Signals:
    """Cluster the samples, move the centers to the pure tissues, and name them by brightness."""
    samples, weights = scan.samples, scan.homogeneity
    fit = cluster(samples, 3, m=2, weights=clustering_weights(weights), tol=1e-4, seed=seed)
    means = find_modes(samples, weights, fit.centers)
    means = means[np.argsort(means[:, 0])[_RANKS[contrast]]]
    labels = nearest(samples, means)
    shares = np.bincount(labels, minlength=3) / len(labels)
    _, gm, wm = means[:, 0]
    if any(shares < LIMITS.least_shares) or wm < LIMITS.darkest_wm * gm:
        raise MaskNeededError(
            f"as {contrast}, it would be {shares[1]:.0%} GM and {shares[2]:.0%} WM, at "
            f"{wm / gm:.2f} times GM's signal, which no brain is: check `contrast`, give a "
            "tighter `mask`, or leave out `no_atlas`"
        )
    return Signals(means, robust_deviations(samples, weights, labels, means))
