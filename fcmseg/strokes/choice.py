"""Whether strokes call for the pixel classifier or for regions.

Regions win where classes are whole things, which look alike in parts and are told by where the
strokes lie. Pixels win where a class is fine, occurs in many places, or differs only in texture.
"""

import itertools
from typing import NamedTuple

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.lazy import Once
from fcmseg.segmentation.pixel_classifier import PixelClassifier
from fcmseg.strokes.parameters import PARAMETERS
from fcmseg.strokes.sampling import Labeled, PixelSet
from fcmseg.strokes.training import cross_validate, nearest_color_error


class Choice(NamedTuple):
    classify: str
    reason: str


class _Pair(NamedTuple):
    accuracy: float
    first: int
    second: int


def choose(
    classifier: PixelClassifier,
    samples: PixelSet,
    by_regions: Array,
    marked_regions: Array,
    is_binned: bool,
) -> Choice:
    """Apply the first rule that holds.

    Parameters
    ----------
    classifier, samples
        The pixel classifier, and what it was fitted to.
    by_regions
        The class, from 0, that the regions give each unmarked sample.
    marked_regions
        For each class, in how many separate regions its strokes lie.
    is_binned
        Whether superpixels are made of cells larger than an element, and so miss fine things.
    """
    p, c = PARAMETERS, len(classifier.weights)
    by_pixels = classifier.scores(samples.unmarked).argmax(axis=0)
    color_error = nearest_color_error(classifier.bank, samples.marked)
    is_plain = color_error == 0 and not is_binned  # Then superpixels follow edges exactly.
    if _agreement(by_pixels, by_regions) >= (p.same_if_plain if is_plain else p.same_result):
        return Choice("regions", "both give nearly the same")

    confused = Once(lambda: _most_confused(cross_validate(classifier, samples)))  # It is slow.
    if len(np.unique(samples.marked.classes)) > 2 and confused().accuracy < p.confused:
        _, first, second = confused()
        joined = np.where(np.arange(c) == first, second, np.arange(c))
        if _agreement(joined[by_pixels], joined[by_regions]) >= p.same_but_for_pair:
            return Choice("regions", "two classes look alike")
    # A classifier that does no better than chance makes any class look thin.
    if _recalls(classifier, samples.around).min(initial=1) < p.thin and confused().accuracy >= 0.5:
        return Choice("pixels", "a class is thin or small")
    things = marked_regions.max() / p.many_things
    if things >= 2 or (things >= 1 and confused().accuracy >= p.unreliable):
        return Choice("pixels", "a class is marked in many places")
    error = 1 - _recalls(classifier, samples.marked).mean()
    if color_error - error > p.texture_gain:
        return Choice("pixels", "the classes differ in texture")
    return Choice("regions", "the strokes mark a few whole things")


def _agreement(first: Array, second: Array) -> float:
    """The lowest Dice coefficient of any class."""
    both = [(first == label, second == label) for label in np.union1d(first, second)]
    return min((2 * np.sum(a & b) / (a.sum() + b.sum()) for a, b in both), default=0.0)


def _most_confused(confusion: Array) -> _Pair:
    """The lowest accuracy between two classes, and those. An untested one counts as right."""
    confusion = np.where(np.isnan(confusion), np.eye(len(confusion)), confusion)
    right = confusion.diagonal()[:, None] / (confusion.diagonal()[:, None] + confusion + 1e-9)
    pairs = itertools.combinations(range(len(confusion)), 2)
    return min(_Pair((right[a, b] + right[b, a]) / 2, a, b) for a, b in pairs)


def _recalls(classifier: PixelClassifier, samples: Labeled) -> Array:
    is_right = classifier.scores(samples.features).argmax(axis=0) == samples.classes
    return np.array([is_right[samples.classes == j].mean() for j in np.unique(samples.classes)])
