"""A BIDS dataset's T1-weighted scans, their brain masks, and the names of their derivatives."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from fcmseg.base.errors import InputError, OptionError, OutputError
from fcmseg.base.summary import SUMMARY_NAME, encode_summary
from fcmseg.base.version import __version__
from fcmseg.batch.naming import REPORT_NAME, TABLE_NAME
from fcmseg.load.names import stem
from fcmseg.write.staging import write_file

Entities = dict[str, str]

INDICES = {"GM": 1, "WM": 2, "CSF": 3}  # The standard's, unlike those of the ordinary output.
_TISSUES = {"GM": "Gray Matter", "WM": "White Matter", "CSF": "Cerebrospinal Fluid"}
LOOKUP_TABLE = "index\tname\tabbreviation\n" + "".join(
    f"{index}\t{_TISSUES[name]}\t{name}\n" for name, index in INDICES.items()
)
_DESCRIPTION = "dataset_description.json"
_BIDS_VERSION = "1.10.0"
_NOT_IN_THE_STANDARD = (f"*_{SUMMARY_NAME}", "*_overview.png", TABLE_NAME, REPORT_NAME)
_LATE_ENTITIES = ("seg", "scale", "res", "den", "label", "desc")  # In the standard's order.
_OWN_SPACE = (None, "orig", "T1w")


def entities_of(path: Path) -> Entities:
    return dict(re.findall(r"(?:^|_)([a-z]+)-([^_]+)(?=_)", stem(path)))


def file_name(entities: Entities, ending: str) -> str:
    late = {key: place for place, key in enumerate(_LATE_ENTITIES)}
    keys = sorted(entities, key=lambda key: late.get(key, -1))
    return "_".join([*(f"{key}-{entities[key]}" for key in keys), ending])


def _anatomical(root: Path, subject: str, suffix: str) -> Iterator[Path]:
    # Listed, not globbed: a glob may pass over a link whose content has not been fetched.
    for folder in sorted([*root.glob(f"{subject}/anat"), *root.glob(f"{subject}/ses-*/anat")]):
        for file in sorted(folder.iterdir()):
            if re.fullmatch(rf"sub-.+_{suffix}\.nii(\.gz)?", file.name):
                yield file


def find_scans(dataset: Path, labels: Collection[str]) -> list[Path]:
    """The magnitude T1w images of these participants, or of all."""
    if not dataset.is_dir():
        raise InputError(f"{dataset}: there is no such folder; name the dataset's top folder")
    scans = list(_anatomical(dataset, "sub-*", "T1w"))
    scans = [scan for scan in scans if entities_of(scan).get("part", "mag") == "mag"]
    if not scans:
        raise InputError(
            f"{dataset} holds no sub-*/[ses-*/]anat/*_T1w.nii[.gz]; name the dataset's top folder"
        )
    return [scan for scan in scans if not labels or participant(dataset, scan) in labels]


def participant(dataset: Path, scan: Path) -> str:
    return scan.relative_to(dataset).parts[0].removeprefix("sub-")


def kept_entities(scans: Sequence[Path]) -> list[Entities]:
    """Each scan's entities. `desc` hides a dseg from sMRIPrep, so it stays only where it must."""
    whole = [entities_of(scan) for scan in scans]
    for name, count in Counter(map(stem, scans)).items():
        if count > 1:
            raise InputError(f"the dataset holds {name} twice; keep only one of them")
    short = [{key: value for key, value in own.items() if key != "desc"} for own in whole]
    counts = Counter(file_name(own, "") for own in short)
    return [s if counts[file_name(s, "")] == 1 else w for s, w in zip(short, whole, strict=True)]


def find_mask(root: Path, scan: Path) -> Path | None:
    """The brain mask in the scan's space that shares most of its entities and has no other."""
    own = entities_of(scan)
    ranked: dict[int, list[Path]] = {}
    for mask in _anatomical(root, f"sub-{own.get('sub')}", "mask"):
        theirs = entities_of(mask)
        is_brain = "brain" in (theirs.pop("desc", "").lower(), theirs.pop("label", "").lower())
        spaces = {theirs.pop("space", None), own.get("space")}
        in_place = len(spaces) == 1 or spaces <= {*_OWN_SPACE}
        if is_brain and in_place and theirs.items() <= own.items():
            ranked.setdefault(len(theirs), []).append(mask)
    best = ranked[max(ranked)] if ranked else []
    if len(best) > 1:
        raise InputError(f"{best[0].name} and {best[1].name} both fit it; keep only one")
    return best[0] if best else None


def check_destination(dataset: Path, out: Path) -> None:
    """Raise unless `out` is free for fcmseg's derivatives."""
    source, target = dataset.resolve(), out.resolve()
    inside = target.relative_to(source).parts if target.is_relative_to(source) else None
    if inside == () or (inside and inside[0].startswith("sub-")):
        raise OptionError(
            f"OUT_DIR must be apart from the scans, such as {dataset}/derivatives/fcmseg"
        )
    if (out / _DESCRIPTION).exists():
        try:
            makers = json.loads((out / _DESCRIPTION).read_bytes())["GeneratedBy"]
            is_ours = any(maker["Name"] == "fcmseg" for maker in makers)
        except (ValueError, LookupError, TypeError):
            is_ours = False
        if not is_ours:
            raise OutputError(f"{out} holds another dataset; choose a new folder as OUT_DIR")


def describe_dataset(out: Path) -> None:
    """Write the dataset's own files where they are missing. Users add authors and a license."""
    description = {
        "Name": "fcmseg tissue segmentations",
        "BIDSVersion": _BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "fcmseg", "Version": __version__}],
    }
    for name, content in {
        _DESCRIPTION: encode_summary(description),
        "dseg.tsv": LOOKUP_TABLE.encode(),
        ".bidsignore": "".join(f"{line}\n" for line in _NOT_IN_THE_STANDARD).encode(),
    }.items():
        if not (out / name).exists():
            write_file(out / name, content, overwrite=False)
