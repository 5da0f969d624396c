"""The parts of a BIDS file's name."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fcmseg.base.errors import InputError
from fcmseg.load.names import stem

Entities = dict[str, str]

_LATE_ENTITIES = ("seg", "scale", "res", "den", "label", "desc")  # In the standard's order.


def entities_of(path: Path) -> Entities:
    return dict(re.findall(r"(?:^|_)([a-z]+)-([^_]+)(?=_)", stem(path)))


def suffix_of(path: Path) -> str:
    return stem(path).rpartition("_")[2]


def space_of(path: Path) -> str | None:
    """None for the participant's own space, under any of its names."""
    space = entities_of(path).get("space")
    return None if space in ("orig", "T1w") else space


def file_name(entities: Entities, ending: str) -> str:
    late = {key: place for place, key in enumerate(_LATE_ENTITIES)}
    keys = sorted(entities, key=lambda key: late.get(key, -1))
    return "_".join([*(f"{key}-{entities[key]}" for key in keys), ending])


def kept_entities(scans: Sequence[Path]) -> list[Entities]:
    """Each scan's entities. `desc` hides a dseg from sMRIPrep, so it stays only where it must."""
    whole = [entities_of(scan) for scan in scans]
    for name, count in Counter(map(stem, scans)).items():
        if count > 1:
            raise InputError(f"the dataset holds {name} twice; keep only one of them")
    short = [{key: value for key, value in own.items() if key != "desc"} for own in whole]
    counts = Counter(file_name(own, "") for own in short)
    return [s if counts[file_name(s, "")] == 1 else w for s, w in zip(short, whole, strict=True)]
