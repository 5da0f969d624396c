"""The figures of a result, and the results among which they mean the same."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from fcmseg.batch.report.entries import Entry

FEWEST = 4  # Results needed to say what is usual.


@dataclass(frozen=True, slots=True)
class Figure:
    """`unit` is "%" for a fraction of one. A figure is `about` a class, the whole, or a part.

    `key` heads its column in results.tsv.
    """

    label: str
    value: float
    unit: str = ""
    about: Literal["class", "whole", "part"] = "whole"
    key: str = ""

    @classmethod
    def of(cls, key: str, value: float, about: Literal["whole", "part"] = "whole") -> "Figure":
        """From a summary's key, whose ending tells the unit."""
        label, _, ending = key.replace("_", " ").rpartition(" ")
        if ending in ("ml", "mm"):
            return cls(label, value, ending, about, key)
        if ending == "percent":
            return cls(label, value / 100, "%", about, key)
        return cls(f"{label} {ending}".strip(), value, "%" * (ending == "share"), about, key)

    def __str__(self) -> str:
        return self.worded(self.value)

    def worded(self, value: float) -> str:
        if self.unit == "%":
            return f"{value:.1%}"
        digits = f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
        return f"{digits} {self.unit}".strip()


Column = dict[str, Figure]  # By result name.


def class_title(name: str) -> str:
    return f"class {name}" if name.isdigit() else name


def figures(entry: Entry) -> Iterator[Figure]:
    """Each has the name and the value of a column of results.tsv."""
    key, size = entry.size_key, "area" if entry.size_key == "area" else "volume"
    # Only fractions of an element add up to a true size. Otherwise, labels are counted.
    sizes = (size, key) if entry.has_fractions else (f"label {size}", f"label_{key}")
    shares = (f"{size} share", f"{size}_share") if entry.has_fractions else ("share", "share")
    for one in entry.classes if key else ():
        label = f"{class_title(one.name)} {sizes[0]}"
        yield Figure(label, one.size or 0, entry.unit, "class", f"{sizes[1]}_{one.name}")
    for one in entry.classes:
        label = f"{class_title(one.name)} {shares[0]}"
        yield Figure(label, one.share, "%", "class", f"{shares[1]}_{one.name}")
    if key and f"total_{key}" not in entry.quality:
        total = sum(one.size or 0 for one in entry.classes)
        yield Figure(f"total {size}", total, entry.unit, key=f"total_{key}")
    for key, value in entry.quality.items():
        if not isinstance(value, str):
            yield Figure.of(key, value)
    for key, value in entry.details.items():
        yield Figure.of(key, value, "part")


@dataclass(frozen=True)
class Group:
    """Results of one preset, with the same class names and unit.

    They `share_classes` if those are named, or come from one model. Otherwise class 2 is only the
    second darkest of whatever each input holds.
    """

    entries: list[Entry]
    share_classes: bool

    @cached_property
    def columns(self) -> dict[str, Column]:
        """By the figures' labels."""
        columns: dict[str, Column] = defaultdict(dict)
        for entry in self.entries:
            for figure in figures(entry):
                columns[figure.label][entry.name] = figure
        return columns

    def means_the_same(self, column: Column) -> bool:
        return self.share_classes or next(iter(column.values())).about != "class"

    def is_compared(self, column: Column) -> bool:
        return len(column) >= FEWEST and self.means_the_same(column)


def comparable(entries: Sequence[Entry]) -> list[Group]:
    """The groups of the current results, the largest first."""
    results = [entry for entry in entries if entry.status == "done"]
    applied = {entry.model for entry in results if entry.is_applied}
    groups = defaultdict(list)
    for entry in results:
        names = tuple(one.name for one in entry.classes)
        is_named = not all(map(str.isdigit, names))
        meaning = "named" if is_named else entry.model if entry.model in applied else None
        groups[entry.settings.get("preset"), names, entry.unit, meaning].append(entry)
    every = [Group(members, key[-1] is not None) for key, members in groups.items()]
    return sorted(every, key=lambda group: len(group.entries), reverse=True)


def compared_names(entries: Sequence[Entry]) -> set[str]:
    """The results that have enough others of their kind to be called usual or unusual."""
    groups = (group.entries for group in comparable(entries))
    return {entry.name for members in groups if len(members) >= FEWEST for entry in members}
