"""Fitting the pixel classifier.

Fuzzy c-means (Bezdek 1981) summarizes the whitened features of marked and unmarked pixels. A
multinomial logistic regression learns the classes from the memberships and the features. Strokes
lie in the middle of things, so one round of self-training lets it see their borders too.

References
----------
Bezdek (1981). Pattern Recognition with Fuzzy Objective Function Algorithms. Plenum Press.
Böhning (1992). Multinomial logistic regression algorithm. Annals of the Institute of Statistical
Mathematics 44(1), 197-200.
"""

from dataclasses import replace

import numpy as np

from fcmseg.base.image import Array
from fcmseg.engine.fit import cluster
from fcmseg.features.filter_bank import FilterBank
from fcmseg.segmentation.pixel_classifier import PixelClassifier
from fcmseg.strokes.parameters import PARAMETERS
from fcmseg.strokes.sampling import Labeled, PixelSet

_STEPS = 40
_ABSENT = -1e4  # The score of a class that no stroke marks.
_FLAT = 1e-3  # Of a plane's spread. A feature that varies less holds only rounding errors.
_NO_ERROR = 0.002  # So few samples cannot show a smaller error rate.
_COMPARED = 500  # Marked samples among which the nearest is sought.
_FEW = 20  # Self-labeled samples. Those of a class that has fewer count for less.


def fit_classifier(bank: FilterBank, samples: PixelSet, c: int, seed: int) -> PixelClassifier:
    """Fit a pixel classifier.

    Parameters
    ----------
    bank
        What made the features.
    samples
        Marked and unmarked pixels.
    c
        The number of classes. One that no sample has is never predicted.
    seed
        Seeds the start of fuzzy c-means.

    Returns
    -------
    classifier
        Its scores are calibrated log probabilities.
    """
    marked, unmarked = samples.marked, samples.unmarked
    classifier = unfitted_classifier(bank, samples, seed)
    present, classes = np.unique(marked.classes, return_inverse=True)
    labeled = Labeled(classifier.activations(marked.features), classes)
    others, zeros = (
        classifier.activations(unmarked),
        np.zeros((len(present), len(labeled.features))),
    )

    error = _color_error(bank, marked)
    penalty = _penalty(classifier, error)
    weights = logistic_regression(labeled, _balanced(classes), penalty, zeros, zeros)
    overlap = _balanced(classes)[_scores(weights, labeled.features).argmax(axis=0) != classes].sum()
    rare = float(np.interp(overlap, [0, PARAMETERS.overlap], PARAMETERS.rare))
    guesses = _scores(_with_priors(weights, others, rare), others).argmax(axis=0)
    weights = _self_trained(labeled, Labeled(others, guesses), penalty, weights, zeros)
    every = np.zeros((c, weights.shape[1]))
    every[:, -1], every[present] = _ABSENT, _with_priors(weights, others, rare)
    classifier = replace(classifier, weights=every)
    needed = min(error / PARAMETERS.noisy_error, 1)
    return replace(classifier, smoothing=needed * _smoothing(classifier, samples))


def corrected(classifier: PixelClassifier, samples: PixelSet) -> PixelClassifier:
    """Move a classifier toward further strokes, which may mark only some of its classes."""
    labeled = Labeled(classifier.activations(samples.marked.features), samples.marked.classes)
    others, weights = classifier.activations(samples.unmarked), classifier.weights
    guessed = Labeled(others, _scores(weights, others).argmax(axis=0))
    weights = _self_trained(labeled, guessed, _penalty(classifier, 1), weights, weights)
    return replace(classifier, weights=weights)


def cross_validate(classifier: PixelClassifier, samples: PixelSet) -> Array:
    """The confusion matrix on strokes that were left out: rows are true classes, and sum to one.

    The row of a class that has a single stroke is NaN.
    """
    (features, classes), c = samples.marked, len(classifier.weights)
    folds = np.full(len(classes), -1)
    for own in classes == np.unique(classes)[:, None]:
        numbers = np.unique(samples.strokes[own], return_inverse=True)[1]
        folds[own] = numbers % PARAMETERS.folds if numbers.any() else -1
    activations, confusion = classifier.activations(features), np.zeros((c, c))
    present, numbers = np.unique(classes, return_inverse=True)
    zeros = np.zeros((len(present), len(activations)))
    penalty = _penalty(classifier, _color_error(classifier.bank, samples.marked))
    for left_out in folds == np.unique(folds[folds >= 0])[:, None]:
        rest = Labeled(activations[:, ~left_out], numbers[~left_out])
        weights = logistic_regression(rest, _balanced(rest.classes), penalty, zeros, zeros)
        predicted = _scores(weights, activations[:, left_out]).argmax(axis=0)
        np.add.at(confusion, (classes[left_out], present[predicted]), 1)
    totals = confusion.sum(axis=1, keepdims=True)
    return confusion / np.where(totals > 0, totals, np.nan)


def _color_error(bank: FilterBank, marked: Labeled) -> float:
    """The balanced error rate on the strokes of a linear classifier of colors alone."""
    present, classes = np.unique(marked.classes, return_inverse=True)
    colors, weights = bank.planes_of(marked.features), _balanced(classes)
    colors -= np.average(colors, 1, weights)[:, None]
    colors /= np.sqrt(np.average(np.square(colors), 1, weights))[:, None] + _FLAT
    colors = np.vstack([colors, np.ones(len(classes))])
    zeros, penalty = np.zeros((len(present), len(colors))), 1e-4 * np.eye(len(colors))
    fitted = logistic_regression(Labeled(colors, classes), weights, penalty, zeros, zeros)
    return float(weights[_scores(fitted, colors).argmax(axis=0) != classes].sum())


def nearest_color_error(bank: FilterBank, marked: Labeled) -> float:
    """How often, class by class, the marked sample of the nearest color has another class."""
    some = slice(None, None, -(-len(marked.classes) // _COMPARED))
    colors, classes = bank.planes_of(marked.features[:, some]), marked.classes[some]
    gaps = sum(np.square(row[:, None] - row) for row in colors)
    nearest = np.argmin(gaps + np.diag(np.full(len(classes), np.inf)), axis=1)
    return float(_balanced(classes)[classes[nearest] != classes].sum())


def logistic_regression(
    samples: Labeled, weights: Array, penalty: Array, start: Array, prior: Array
) -> Array:
    """Minimize the weighted log loss plus `(w - prior) @ penalty @ (w - prior) / 2` for each class.

    Nesterov's steps are preconditioned by Böhning's bound on the Hessian. Returns coefficients
    shaped (c, features), like `start`.
    """
    X, weights = np.ascontiguousarray(samples.features, np.float32), weights.astype(np.float32)
    inverse = np.linalg.inv(np.einsum("fi,gi->fg", X * weights, X) / 2 + penalty)
    # Only differences between the classes count, which spares one class both long products.
    truth = samples.classes == np.arange(len(start) - 1)[:, None]
    scores, solution, ahead = np.zeros((len(start), len(weights)), np.float32), start, start
    for step in range(_STEPS):
        scores[:-1] = _scores(ahead[:-1] - ahead[-1], X)
        gradient = np.einsum("ji,fi->jf", (softmax(scores)[:-1] - truth) * weights, X)
        gradient = np.vstack([gradient, -gradient.sum(axis=0)])
        gradient = gradient + np.einsum("jf,fg->jg", ahead - prior, penalty)
        before, solution = solution, ahead - np.einsum("jf,fg->jg", gradient, inverse)
        ahead = solution + step / (step + 3) * (solution - before)
    return solution


def softmax(scores: Array) -> Array:
    """Probabilities along the first axis."""
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -50))  # Subnormal numbers are slow.
    odds /= odds.sum(axis=0)
    return odds


def unfitted_classifier(bank: FilterBank, samples: PixelSet, seed: int) -> PixelClassifier:
    """A classifier with its whitening and its centers, but one class and no weights."""
    marked, unmarked = samples.marked.features, samples.unmarked
    both = np.hstack([marked[:, :: -(-marked.shape[1] // PARAMETERS.unmarked)], unmarked])
    _, powers, _ = bank.kinds
    mean, deviation = both.mean(axis=1, dtype=float), both.std(axis=1, dtype=float) + _FLAT**powers
    standard = (both - mean[:, None]) / deviation[:, None]
    variances, axes = np.linalg.eigh(np.einsum("fi,gi->fg", standard, standard) / both.shape[1])
    floored = variances + PARAMETERS.least_variance
    whitening = (axes / np.sqrt(floored * max(np.sum(variances / floored), 1))).T
    whitened = np.einsum("gf,fi->ig", whitening, standard).astype(np.float32)
    planes = bank.planes_of(unmarked if unmarked.size else marked)
    centers = _centers(whitened, seed)
    classifier = PixelClassifier(
        bank=bank,
        mean=mean,
        whitening=whitening / deviation,
        centers=centers,
        weights=np.zeros((1, sum(centers.shape) + 1)),
        smoothing=0.0,
        plane_means=planes.mean(axis=1),
        plane_deviations=planes.std(axis=1),
        shares=np.empty(0),
        radius=0.0,
    )
    radius = PARAMETERS.far * np.quantile(classifier.nearest(both)[0], 0.99)
    return replace(classifier, shares=classifier.nearest(unmarked)[1], radius=float(radius))


def _centers(rows: Array, seed: int) -> Array:
    """A few steps of fuzzy c-means from distinct rows. The regression needs no better optimum."""
    distinct = np.unique(rows.sum(axis=1, dtype=float).round(3), return_index=True)[1]
    start = rows[np.random.default_rng(seed).permutation(distinct)[: PARAMETERS.centers]]
    return cluster(rows, init=start, m=PARAMETERS.m, max_iter=PARAMETERS.passes, tol=0).centers


def _penalty(classifier: PixelClassifier, color_error: float) -> Array:
    """A ridge penalty that spares the constant, and a pixel's own color as far as that is reliable.

    Where color alone tells the strokes apart it then decides, and borders stay sharp.
    """
    f, k = len(classifier.mean), len(classifier.centers)
    colors = classifier.bank.planes_of(np.linalg.inv(classifier.whitening))
    variances = np.diag([*[1 / PARAMETERS.ridge] * (f + k), 1e9])
    variances[:f, :f] += PARAMETERS.color_variance / (color_error + _NO_ERROR) * colors.T @ colors
    return np.linalg.inv(variances)


def _self_trained(
    marked: Labeled, guessed: Labeled, penalty: Array, start: Array, prior: Array
) -> Array:
    """Fit to the strokes and to the guesses, which count as much."""
    both = Labeled(*map(np.hstack, zip(marked, guessed, strict=True)))
    weights = np.append(_balanced(marked.classes), _balanced(guessed.classes, _FEW))
    return logistic_regression(both, weights, penalty, start, prior)


def _with_priors(weights: Array, unmarked: Array, rare: float) -> Array:
    """Lower the scores of classes below `rare` times an equal share, against false alarms.

    Shares are estimated from the predictions, twice over. Common classes keep equal priors: theirs
    would mostly move borders, which the strokes already place too far in.
    """
    scores, c, log_priors = _scores(weights, unmarked), len(weights), np.zeros(len(weights))
    for _ in range(2):
        counts = np.bincount((scores + log_priors[:, None]).argmax(axis=0), minlength=c) + 1
        log_priors = np.log(counts / counts.sum() * c / rare)
        log_priors = log_priors.clip(-PARAMETERS.most_log_prior, 0)
    return np.c_[weights[:, :-1], weights[:, -1] + log_priors]


def _smoothing(classifier: PixelClassifier, samples: PixelSet) -> float:
    """How much smoothing the thinnest class can take, by the margins on and beside its strokes."""
    c, pairs = len(classifier.weights), (samples.marked, samples.near)
    share = 1.0
    on, beside = (softmax(classifier.scores(features)) for features, _ in pairs)
    for j in np.unique(samples.near.classes):
        means = [
            s[:, own.classes == j].mean(axis=1) for s, own in zip((on, beside), pairs, strict=True)
        ]
        margin, smoothed = (mean[j] - mean[np.arange(c) != j].max() for mean in means)
        if smoothed < margin and margin > 0:
            share = min(share, (1 - PARAMETERS.kept_margin) * margin / (margin - smoothed))
    return float(share)


def _balanced(classes: Array, few: int = 0) -> Array:
    """Weights under which each class counts alike, and all together count one."""
    counts = np.bincount(classes)
    return 1 / ((counts[classes] + few) * np.count_nonzero(counts))


def _scores(weights: Array, activations: Array) -> Array:
    return np.einsum("jf,fi->ji", weights.astype(np.float32), activations)
