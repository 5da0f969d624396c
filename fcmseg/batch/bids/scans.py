"""What is read from a BIDS dataset: scans, the same visit's other contrasts, and masks."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from fcmseg.base.errors import InputError
from fcmseg.batch.bids.entities import entities_of, space_of, suffix_of

# By suffix, in the order in which they lead a visit. PD is the older spelling.
CONTRASTS = {"T1w": "t1", "UNIT1": "t1", "T2w": "t2", "FLAIR": "flair", "PDw": "pd", "PD": "pd"}


@dataclass(frozen=True)
class Scan:
    """The scan on whose grid a result lies, and its further channels."""

    path: Path
    channels: tuple[Path, ...]


def find_scans(dataset: Path, labels: Collection[str], *, channels: bool = True) -> list[Scan]:
    """For each visit of these participants, or of all: every scan of its leading contrast."""
    if not dataset.is_dir():
        raise InputError(f"{dataset}: there is no such folder; name the dataset's top folder")
    visits: dict[object, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in _anatomical(dataset, "sub-*", CONTRASTS):
        if entities_of(file).get("part", "mag") == "mag":
            visits[file.parent, space_of(file)][suffix_of(file)].append(file)
    if not visits:
        raise InputError(
            f"{dataset} holds no sub-*/[ses-*/]anat/ with a T1w, T2w, FLAIR or PDw scan; "
            "name the dataset's top folder"
        )
    scans = []
    for visit in visits.values():
        first, *others = (suffix for suffix in CONTRASTS if suffix in visit)
        further = [visit[one] for one in others if channels and CONTRASTS[one] != CONTRASTS[first]]
        scans += [
            Scan(path, tuple(_closest(path, some) for some in further)) for path in visit[first]
        ]
    return [scan for scan in scans if not labels or participant(dataset, scan.path) in labels]


def _closest(scan: Path, others: list[Path]) -> Path:
    """The one without a contrast agent that shares most entities, or the first of such."""
    own = entities_of(scan).items()

    def distance(other: Path) -> tuple[bool, int, int]:
        theirs = entities_of(other)
        return "ce" in theirs, -len(theirs.items() & own), len(theirs)

    return min(others, key=distance)


def participant(dataset: Path, scan: Path) -> str:
    return scan.relative_to(dataset).parts[0].removeprefix("sub-")


def participants(dataset: Path) -> set[str]:
    return {participant(dataset, folder) for folder in dataset.glob("sub-*") if folder.is_dir()}


def find_mask(root: Path, scan: Path) -> Path | None:
    return _find(root, scan, lambda name: name.lower() == "brain")


def find_lesions(root: Path, scan: Path) -> Path | None:
    return _find(
        root, scan, lambda name: name == "L" or name.lower().endswith(("lesion", "lesions"))
    )


def _find(root: Path, scan: Path, is_wanted: Callable[[str], bool]) -> Path | None:
    """The mask in the scan's space that shares most of its entities and has no other."""
    own = entities_of(scan)
    ranked: dict[int, list[Path]] = defaultdict(list)
    for mask in _anatomical(root, f"sub-{own.get('sub')}", ("mask", "roi")):
        theirs = entities_of(mask)
        names = theirs.pop("desc", ""), theirs.pop("label", "")
        in_place = space_of(mask) == space_of(scan)
        in_place |= theirs.pop("space", None) == suffix_of(scan) and not space_of(scan)
        if any(map(is_wanted, names)) and in_place and theirs.items() <= own.items():
            ranked[len(theirs)].append(mask)
    best = ranked[max(ranked)] if ranked else []
    if len(best) > 1:
        raise InputError(f"{best[0].name} and {best[1].name} both fit it; keep only one")
    return best[0] if best else None


def _anatomical(root: Path, subject: str, suffixes: Collection[str]) -> Iterator[Path]:
    # Listed, not globbed: a glob may pass over a link whose content has not been fetched.
    for folder in sorted([*root.glob(f"{subject}/anat"), *root.glob(f"{subject}/ses-*/anat")]):
        for file in sorted(folder.iterdir()):
            if re.fullmatch(r"sub-.+\.nii(\.gz)?", file.name) and suffix_of(file) in suffixes:
                yield file
