"""Which results stand out from the others, and why."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from fcmseg.batch.report.entries import Entry
from fcmseg.batch.report.figures import FEWEST, Figure, comparable

_LIMIT = 3.5  # Robust standard deviations: Iglewicz and Hoaglin's limit for the modified z-score.
_MAD_TO_SIGMA = 1.4826
_LEAST_SHARE_SPREAD, _LEAST_RELATIVE_SPREAD = 0.005, 0.02  # Smaller differences do not matter.
_MAJORITY = 0.75
_MOST_REASONS = 4
_LEAST_TISSUE_SHARE = 0.1
_HUMAN_BRAIN_ML = 100, 2500  # From a baby born early to beyond the largest skulls.


@dataclass(frozen=True, order=True, slots=True)
class Reason:
    """`weight` is 1 at the limit of the usual."""

    weight: float
    text: str


def find_unusual(entries: Sequence[Entry]) -> dict[str, list[Reason]]:
    """The weightiest reasons for each unusual result, by name. Only current results count."""
    results = [entry for entry in entries if entry.status == "done"]
    named = [(entry.name, Reason(2, fault)) for entry in results for fault in entry.faults]
    named += [(entry.name, Reason(100, why)) for entry in results for why in _unlike_a_brain(entry)]
    named += _minorities(results, lambda entry: dict(entry.settings))
    for group in comparable(results):
        named += _minorities(group.entries, _categorical)
        columns = [*filter(group.is_compared, group.columns.values())]
        are_parts = [next(iter(column.values())).about == "part" for column in columns]
        # The largest of k normal deviates grows as √(2 ln k): among many parts, one always strays.
        limits = _LIMIT, math.sqrt(_LIMIT**2 + 2 * math.log(sum(are_parts) or 1))
        for column, is_part in zip(columns, are_parts, strict=True):
            named += _outliers(column, limits[is_part])
    reasons = defaultdict(list)
    for name, reason in sorted(named, key=lambda pair: pair[1], reverse=True):
        reasons[name].append(reason)
    return {name: own[:_MOST_REASONS] for name, own in reasons.items()}


def _unlike_a_brain(entry: Entry) -> Iterator[str]:
    """What is wrong with a brain whatever the others are like, and if there are no others."""
    tissues = [one for one in entry.classes if one.name in ("GM", "WM")]
    for one in tissues:
        if one.share < _LEAST_TISSUE_SHARE:
            size = "" if one.size is None else f" ({Figure('', one.size, entry.unit)})"
            yield f"{one.name} is only {one.share:.1%} of the brain{size}"
    if tissues and entry.unit == "ml" and "no_atlas" not in entry.settings:
        total = Figure("", sum(one.size or 0 for one in entry.classes), "ml")
        if not _HUMAN_BRAIN_ML[0] <= total.value <= _HUMAN_BRAIN_ML[1]:
            yield f"{total} is not the size of a whole human brain"


def _outliers(column: dict[str, Figure], limit: float) -> Iterator[tuple[str, Reason]]:
    """By the median and the median absolute deviation, which the outliers cannot pull along."""
    middle = median(figure.value for figure in column.values())
    spread = _MAD_TO_SIGMA * median(abs(figure.value - middle) for figure in column.values())
    spread *= 1 + 8 / len(column)  # From a few values, it often comes out far too small.
    for name, figure in column.items():
        is_share = figure.unit == "%"
        scale = abs(middle) or abs(figure.value) or 1
        least = _LEAST_SHARE_SPREAD if is_share else _LEAST_RELATIVE_SPREAD * scale
        if (weight := abs(figure.value - middle) / max(spread, least) / limit) > 1:
            side = "high" if figure.value > middle else "low"
            usual = figure.worded(middle)
            yield name, Reason(weight, f"{figure.label} is {side}: {figure}, median {usual}")


def _categorical(entry: Entry) -> dict[str, str]:
    """Without the objects' signal, which is among the settings."""
    words = {key: value for key, value in entry.quality.items() if isinstance(value, str)}
    return {key: value for key, value in words.items() if key != "objects_signal"}


def _minorities(
    group: Sequence[Entry], facts: Callable[[Entry], dict[str, str]]
) -> Iterator[tuple[str, Reason]]:
    """Those that differ in what nearly all others agree on, such as the contrast."""
    stated = {entry.name: facts(entry) for entry in group} if len(group) >= FEWEST else {}
    for key in {key for own in stated.values() for key in own}:
        values = {name: own.get(key, "none") for name, own in stated.items()}
        usual, count = Counter(values.values()).most_common(1)[0]
        for name, value in values.items():
            if value != usual and count >= _MAJORITY * len(values):
                yield name, Reason(2, f"{key.replace('_', ' ')} is {value}, for most {usual}")
