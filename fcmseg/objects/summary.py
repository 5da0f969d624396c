"""The entry `objects` of a summary."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from fcmseg.objects.parts import Part
from fcmseg.objects.tiles import Finder
from fcmseg.segmentation.assignment import Assignment

_MILLIMETERS = {"nm": 1e-6, "µm": 1e-3, "mm": 1.0, "m": 1e3}
_CUT_NOTE = "objects that reach far into other tiles were cut at the tiles' borders, into {} parts"


@dataclass(frozen=True)
class Totals:
    """How many objects, elements of tissue, and cut objects some tiles hold."""

    count: int = 0
    tissue: float = 0
    cut: int = 0

    @classmethod
    def of(cls, parts: Iterable[Part]) -> "Totals":
        return sum((cls(part.objects.count, part.tissue, part.cut) for part in parts), cls())

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.count + other.count, self.tissue + other.tissue, self.cut + other.cut)


def with_totals(assignment: Assignment, finder: Finder, totals: Totals) -> Assignment:
    """The assignment with what was counted, and how, among its details."""
    assert assignment.objects
    label, spacing = assignment.objects.label, finder.grid.spacing
    entry: dict[str, Any] = {
        "label": label,
        "name": assignment.model.class_names[label - 1],
        "count": totals.count,
        "diameter": finder.diameter,
        "unit": unit_of(assignment),
    }
    if finder.signal:
        entry["signal"] = finder.signal.name
    if millimeters := assignment.image.spacing and _MILLIMETERS.get(assignment.image.unit or ""):
        size, power = totals.tissue * float((spacing * millimeters).prod()), len(spacing)
        entry[f"tissue_mm{power}"] = size
        entry[f"per_mm{power}"] = totals.count / size if size else None
    notes = [_CUT_NOTE.format(totals.cut)] * bool(totals.cut)
    return replace(
        assignment,
        details={**assignment.details, "objects": entry},
        notes=(*assignment.notes, *notes),
    )


def unit_of(assignment: Assignment) -> str:
    return assignment.image.unit or ("n/a" if assignment.image.spacing else "pixel")
