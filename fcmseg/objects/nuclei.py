"""The `nuclei` preset: find the nuclear signal, estimate the nuclei's size, and split them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.base.errors import OptionError
from fcmseg.base.image import Array, Image, Scene
from fcmseg.base.parallel import map_blocks
from fcmseg.base.progress import reached
from fcmseg.base.settings.options import Options
from fcmseg.engine.points import RowPoints
from fcmseg.features.space import FeatureSpace
from fcmseg.maps.layout import TableLayout
from fcmseg.objects.detection.contrast import Field
from fcmseg.objects.detection.estimation import Estimate, estimate, is_missing_tile
from fcmseg.objects.parts import joined
from fcmseg.objects.sampling import Grid, in_memory, sample_regions, sample_scene
from fcmseg.objects.signals import STAINS, Signal, possible_signals, some_pixels
from fcmseg.objects.summary import Totals, with_totals
from fcmseg.objects.tiles import LEVELS, Finder, membership
from fcmseg.segmentation.assignment import Assignment
from fcmseg.segmentation.image_model import ImageModel

LABEL = 2
_PREFERENCE = 1.6  # A less likely signal needs so many times the support of the likeliest.
_LEAD = 1 / 255  # Of a class's soft value over one half, where the objects overrule the level.
_COUNTED = 1 << 19  # Codes at a time.
_NO_EDGES = "it has no edges, as if it were noise or shading: only what stands far out counts"


@dataclass(frozen=True, eq=False)
class Nuclei:
    """What was estimated for an image. `centers` are its classes' mean values."""

    finder: Finder
    model: ImageModel
    centers: Array
    margin: float
    notes: tuple[str, ...]

    def assignment(self, image: Image, codes: Array) -> Assignment:
        """The two classes of a part of the image, whose rows are the codes of `Finder.find`."""
        levels, is_object = np.tile(LEVELS, 2), np.repeat([False, True], len(LEVELS))
        soft = membership(levels)
        soft = np.where(is_object, soft.clip(min=0.5 + _LEAD), soft.clip(max=0.5 - _LEAD))
        parts = 1 + codes.size // _COUNTED
        counts = np.sum(map_blocks(_count_codes, np.array_split(codes.ravel(), parts)), axis=0)
        low, high = self.model.centers[:, 0]
        return Assignment(
            image=image,
            layout=TableLayout(codes, counts),
            points=RowPoints.over((low + levels * (high - low))[:, None], counts, clusters=2),
            model=self.model,
            centers=self.centers,
            margin=self.margin,
            soft_rows=lambda rows: np.stack([1 - soft[rows], soft[rows]]),
            notes=self.notes,
        )


def segment_nuclei(scene: Scene, options: Options, stored: ImageModel | None) -> Assignment:
    """Find, split and measure the nuclei of an image in memory."""
    grid, read = Grid.of(scene.image), in_memory(scene)
    sample = sample_scene(grid, read, sample_regions(grid, read))
    nuclei = estimate_nuclei(grid, sample, options, stored)
    reached("splitting", 0.25)
    finder, shape = nuclei.finder, scene.image.shape
    parts, codes = finder.find(scene, tuple(slice(0, length) for length in shape), [0] * len(shape))
    assignment = replace(
        nuclei.assignment(scene.image, codes), objects=joined(finder.grid, parts, LABEL)
    )
    return with_totals(assignment, finder, Totals.of(parts))


def estimate_nuclei(
    grid: Grid, sample: Scene, options: Options, stored: ImageModel | None
) -> Nuclei:
    """Estimate the signal, the size and the levels of the nuclei from a sample of the image.

    Parameters
    ----------
    grid, sample
        The image's shape and spacing, and patches of it.
    options
        Resolved. They hold the signal of any stored model.
    stored
        A model whose levels replace those of this image.
    """
    if (options.c or 2, options.m or 2, options.method or "fcm") != (2, 2, "fcm"):
        raise OptionError(
            "the nuclei preset has two fuzzy classes: leave out `c`, `m` and `method`"
        )
    if options.objects and options.objects.casefold() not in (str(LABEL), "nuclei"):
        raise OptionError("the nuclei preset counts nuclei alone: leave out `objects`")
    sample = _without_missing_tiles(sample)
    names = [options.signal] if options.signal else possible_signals(sample)
    radius = grid.radius(options.diameter)

    def tried(name: str, radius: float | None = None) -> tuple[Signal, Estimate]:
        signal = Signal.named(name, sample)
        quantum = signal.is_emitted and sample.image.data.dtype.kind != "f"
        field = Field.of(signal.of(sample.image.data), signal.specimen(sample), quantum)
        return signal, estimate(field, grid.spacing, signal.parameters, radius)

    trials = map_blocks(lambda name: tried(name, radius if len(names) == 1 else None), names)
    supports = np.array([one.support * one.detector.has_edges for _, one in trials])
    supports[0] *= _PREFERENCE
    signal, best = trials[supports.argmax()]
    if radius and len(names) > 1:
        signal, best = tried(signal.name, radius)

    detector = best.detector
    if stored:
        low, high = stored.centers[:, 0].tolist()
        detector = replace(detector, offset=low, contrast=high - low, has_edges=True)
    finder = Finder(
        grid=grid,
        detector=detector,
        signal=signal,
        split=not options.no_split,
        expand=options.expand,
        white=signal.value_range if signal.name in STAINS else None,
    )
    model = ImageModel(
        centers=detector.offset + np.array([[0], [detector.contrast]]),
        spreads=np.zeros(2),
        method="fcm",
        m=2.0,
        objective=math.nan,
        converged=True,
        preset="nuclei",
        space=FeatureSpace(name="values", channels=1, dtype="float32"),
        class_names=("background", "nuclei"),
        settings={**options.settings(), "signal": signal.name},
    )
    notes = [f"{best.artifact} took no part in the estimate"] * bool(best.artifact)
    notes += [_NO_EDGES] * (not detector.has_edges)
    return Nuclei(finder, model, _mean_values(sample, signal), options.margin, tuple(notes))


def _without_missing_tiles(sample: Scene) -> Scene:
    """A mosaic holds zeros where nothing was imaged. They are neither background nor darkness."""
    channels = np.moveaxis(sample.image.data, -1, 0)
    zeros = np.logical_and.reduce([channel == 0 for channel in channels])
    if not (zeros.any() and is_missing_tile(zeros)):
        return sample
    rest = replace(sample, exclude=zeros)
    return (
        rest
        if rest.inside is not None and rest.inside.any() and np.ptp(some_pixels(rest))
        else sample
    )


def _count_codes(codes: Array) -> Array:
    return np.bincount(codes, minlength=2 * len(LEVELS) + 1)[1:].astype(float)


def _mean_values(sample: Scene, signal: Signal) -> Array:
    """The mean values of the half with the least signal, and of the fiftieth with the most."""
    pixels = some_pixels(sample)
    pixels = pixels[signal.of(pixels).argsort(kind="stable")].astype(float)
    halves = pixels[: len(pixels) // 2 + 1], pixels[-(len(pixels) // 50 + 1) :]
    return np.array([half.mean(axis=0) for half in halves])
