"""The presets: what each assumes, which options it takes, and where its recipe is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_ANY_PRESET = {"c", "m", "method", "preset", "smooth", "bias", "margin", "seed", "channel_axis"}
_VALUES = _ANY_PRESET | {"space", "features", "bands", "standardize", "min_size", "deep_model"}
_PARTS = _VALUES - {"method"}


@dataclass(frozen=True, kw_only=True)
class Preset:
    """
    Attributes
    ----------
    recipe
        The function from a scene, options and any stored model to an `Assignment`. `run.py`
        imports it when it is needed.
    title
        How it finds classes, in a caption's words, where that is more than its clustering method.
    default_for
        The kind of image that gets this preset unless another is asked for.
    c, space, defaults
        The usual number of classes and feature space, and the options that are on unless refused.
        A space of None is "lab" for a picture and "values" for anything else.
    accepts
        Its options, and the further inputs that only some presets read.
    fits_in_chunks, accepts_in_chunks
        The function from a `Volume`, options and any stored model to a chunked `Fit`, if there is
        one; and the options that look at neighbors and that it takes all the same.
    gives_fractions
        Whether soft values are shares of an element, whose sums are true sizes. Such centers are
        the signals of pure classes, which a fit to pooled inputs would miss.
    finds_objects
        Whether it gives objects unasked. Its model is then a few levels, which pooled rows lack.
    learns_in, learns_in_chunks
        Where classes have several centers: the module whose `training_set` and `fit_model` make one
        model of several inputs; and any function that gives the training set of a `Volume`.
    """

    recipe: str
    title: str | None = None
    default_for: str | None = None
    c: int
    space: str | None = "values"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    accepts: set[str]
    fits_in_chunks: str | None = None
    accepts_in_chunks: tuple[str, ...] = ()
    gives_fractions: bool = False
    finds_objects: bool = False
    learns_in: str | None = None
    learns_in_chunks: str | None = None


PRESETS = {
    "photo": Preset(
        recipe="fcmseg.segmentation.values:segment_values",
        default_for="picture",
        c=5,
        space="lab",
        accepts=_VALUES,
        fits_in_chunks="fcmseg.chunked.result_maps:fit_values",
        accepts_in_chunks=("objects",),
    ),
    "brain": Preset(
        recipe="fcmseg.brain.recipe:segment_brain",
        default_for="scan",
        c=3,
        defaults={"smooth": True, "bias": True},
        accepts=_ANY_PRESET | {"no_atlas", "contrast", "priors", "parcellation"},
        gives_fractions=True,
    ),
    "plain": Preset(
        recipe="fcmseg.segmentation.values:segment_values",
        default_for="array",
        c=3,
        accepts=_VALUES,
        fits_in_chunks="fcmseg.chunked.result_maps:fit_values",
        accepts_in_chunks=("objects",),
    ),
    "nuclei": Preset(
        recipe="fcmseg.objects.nuclei:segment_nuclei",
        title="finding and splitting nuclei",
        c=2,
        accepts=_ANY_PRESET - {"smooth", "bias"} | {"signal"},
        fits_in_chunks="fcmseg.chunked.objects:fit_nuclei",
        accepts_in_chunks=("objects",),
        finds_objects=True,
    ),
    "regions": Preset(
        recipe="fcmseg.regions.recipe:segment_regions",
        title="merging superpixels into regions",
        c=5,
        space=None,
        accepts=_PARTS,
        learns_in="fcmseg.regions.recipe",
    ),
    "strokes": Preset(
        recipe="fcmseg.strokes.recipe:segment_strokes",
        title="learning from strokes",
        c=5,
        space=None,
        accepts=_PARTS | {"strokes", "classify"},
        fits_in_chunks="fcmseg.chunked.strokes:fit_strokes",
        learns_in="fcmseg.strokes.recipe",
        learns_in_chunks="fcmseg.chunked.strokes:training_set",
    ),
}

# The longest diagonal of a voxel in which cortical thickness is measured. 1.5 mm cubes and 2 mm
# slices pass. Coarser voxels hide the gyri's WM, and add up to 0.5 mm, most of all in old brains.
MAX_THICKNESS_VOXEL_MM = 2.7
