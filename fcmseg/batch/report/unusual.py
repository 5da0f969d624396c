"""Which results stand out from the others, and why."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from fcmseg.batch.report.entries import Entry

_FEWEST = 4  # Results needed to say what is usual.
_LIMIT = 3.5  # Robust standard deviations: Iglewicz and Hoaglin's limit for the modified z-score.
_MAD_TO_SIGMA = 1.4826
_LEAST_SHARE_SPREAD, _LEAST_RELATIVE_SPREAD = 0.005, 0.02  # Smaller differences do not matter.
_MAJORITY = 0.75
_MOST_REASONS = 4


@dataclass(frozen=True, slots=True)
class Figure:
    """`unit` is "%" for a fraction of one."""

    label: str
    value: float
    unit: str = ""

    @classmethod
    def of(cls, key: str, value: float) -> "Figure":
        """One of an entry's `quality` figures."""
        label, _, ending = key.replace("_", " ").rpartition(" ")
        if ending in ("ml", "percent"):
            return cls(label, value, "ml") if ending == "ml" else cls(label, value / 100, "%")
        return cls(f"{label} {ending}".strip(), value, "%" if ending == "share" else "")

    def __str__(self) -> str:
        return self.worded(self.value)

    def worded(self, value: float) -> str:
        if self.unit == "%":
            return f"{value:.1%}"
        digits = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return f"{digits} {self.unit}".strip()


@dataclass(frozen=True, order=True, slots=True)
class Reason:
    """`weight` is 1 at the limit of the usual."""

    weight: float
    text: str


def figures(entry: Entry) -> Iterator[Figure]:
    for one in entry.classes:
        name = f"class {one.name}" if one.name.isdigit() else one.name
        yield Figure(f"{name} share", one.share, "%")
        if one.size is not None:
            yield Figure(f"{name} {_size_word(entry)}", one.size, entry.unit)
    if entry.size_key:
        total = sum(one.size or 0 for one in entry.classes)
        yield Figure(f"total {_size_word(entry)}", total, entry.unit)
    for key, value in entry.quality.items():
        if not isinstance(value, str):
            yield Figure.of(key, value)


def _size_word(entry: Entry) -> str:
    return "area" if entry.size_key == "area" else "volume"


def comparable(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Groups whose figures mean the same, the largest first."""
    groups = defaultdict(list)
    for entry in entries:
        if entry.classes:
            names = tuple(one.name for one in entry.classes)
            groups[entry.settings.get("preset"), names, entry.unit].append(entry)
    return sorted(groups.values(), key=len, reverse=True)


def by_label(group: Sequence[Entry]) -> dict[str, dict[str, Figure]]:
    """For each figure's label, the figure of each result by name."""
    columns: dict[str, dict[str, Figure]] = defaultdict(dict)
    for entry in group:
        for figure in figures(entry):
            columns[figure.label][entry.name] = figure
    return columns


def find_unusual(entries: Sequence[Entry]) -> dict[str, list[Reason]]:
    """The weightiest reasons for each unusual result, by name."""
    results = [entry for entry in entries if entry.classes]
    found = [(entry.name, Reason(2, fault)) for entry in results for fault in entry.faults]
    found += _minorities(results, lambda entry: dict(entry.settings))
    for group in comparable(results):
        found += _minorities(group, _findings)
        for column in by_label(group).values():
            found += _outliers(column)
    reasons = defaultdict(list)
    for name, reason in sorted(found, key=lambda pair: pair[1], reverse=True):
        reasons[name].append(reason)
    return {name: own[:_MOST_REASONS] for name, own in reasons.items()}


def _outliers(column: dict[str, Figure]) -> Iterator[tuple[str, Reason]]:
    """By the median and the median absolute deviation, which the outliers cannot pull along."""
    if len(column) < _FEWEST:
        return
    middle = median(figure.value for figure in column.values())
    spread = _MAD_TO_SIGMA * median(abs(figure.value - middle) for figure in column.values())
    spread *= 1 + 8 / len(column)  # From a few values, it often comes out far too small.
    for name, figure in column.items():
        is_share = figure.unit == "%"
        scale = abs(middle) or abs(figure.value) or 1
        least = _LEAST_SHARE_SPREAD if is_share else _LEAST_RELATIVE_SPREAD * scale
        if (weight := abs(figure.value - middle) / max(spread, least) / _LIMIT) > 1:
            side = "high" if figure.value > middle else "low"
            usual = figure.worded(middle)
            yield name, Reason(weight, f"{figure.label} is {side}: {figure}, median {usual}")


def _findings(entry: Entry) -> dict[str, str]:
    return {key: value for key, value in entry.quality.items() if isinstance(value, str)}


def _minorities(
    group: Sequence[Entry], facts: Callable[[Entry], dict[str, str]]
) -> Iterator[tuple[str, Reason]]:
    """Those that differ in what nearly all others agree on, such as the contrast."""
    stated = {entry.name: facts(entry) for entry in group} if len(group) >= _FEWEST else {}
    for key in {key for own in stated.values() for key in own}:
        values = {name: own.get(key, "none") for name, own in stated.items()}
        usual, count = Counter(values.values()).most_common(1)[0]
        for name, value in values.items():
            if value != usual and count >= _MAJORITY * len(values):
                yield name, Reason(2, f"{key.replace('_', ' ')} is {value}, for most {usual}")
