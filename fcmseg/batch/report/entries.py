"""What the table and the report keep of each result in a folder."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fcmseg.base.errors import InputError
from fcmseg.base.fingerprints import fingerprint
from fcmseg.base.settings.flags import with_flags
from fcmseg.base.settings.presets import PRESETS
from fcmseg.base.summary import (
    SUMMARY_NAME,
    Summary,
    checksum,
    class_figures,
    read_summary,
    size_key,
)
from fcmseg.batch.naming import is_summary
from fcmseg.load.names import is_zarr_name
from fcmseg.segmentation.migration import migrate

# Every other key of a summary holds figures, and becomes columns.
_NO_FIGURES = {
    *("format_version", "version", "input", "options", "image", "parameters", "model", "classes"),
    *("between_share", "validity", "objective", "n_iter", "converged", "quality", "notes"),
    *("objects", "files", "checksum"),
}
_PICTURES = ("preview.json", "overview.png")  # The better first.


@dataclass(frozen=True, slots=True)
class ClassEntry:
    name: str
    share: float
    color: str | None
    size: float | None  # With `share`, as the terminal shows them.
    label_share: float
    soft_size: float | None
    label_size: float | None


@dataclass(frozen=True, slots=True)
class Entry:
    """One row. An input that failed has no classes, unless an earlier result of it is there.

    Attributes
    ----------
    failure, absence
        Why the last attempt failed, and why the input no longer belongs to the study.
    model, is_applied
        The model's fingerprint, and whether it was fitted to other inputs or to all.
    size_key, unit
        The summary's key for the classes' sizes, and their unit.
    has_fractions
        Whether the classes' sizes add up partial volumes, and not labels.
    quality, details
        Figures and categories of the whole, and figures of parts, such as a brain's structures.
    faults
        What is wrong with this result, whatever the others are like.
    picture
        The file that shows it, relative to the study's folder, and that file's fingerprint.
    """

    name: str
    input: str = ""
    failure: str = ""
    absence: str = ""
    is_nested: bool = False
    version: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    model: str = ""
    is_applied: bool = False
    classes: tuple[ClassEntry, ...] = ()
    size_key: str | None = None
    unit: str = ""
    has_fractions: bool = False
    quality: Mapping[str, float | str] = field(default_factory=dict)
    details: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    picture: tuple[Path, str] | None = None
    checksum: str | None = None
    is_normalized: bool = False  # Whether it has maps in MNI space.

    @property
    def status(self) -> str:
        if self.absence:
            return "missing"
        return "done" if not self.failure else "outdated" if self.classes else "failed"


def natural(name: str) -> tuple[list[Any], str]:
    """A sorting key under which scan2 comes before scan10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def result_name(out: Path, summary: Path) -> str:
    """Its folder's path within `out` or, where results share a folder, its files' prefix."""
    if summary.name == SUMMARY_NAME:
        return summary.parent.relative_to(out).as_posix()
    return summary.name.removesuffix(f"_{SUMMARY_NAME}")


def read_entries(out: Path, *, deep: bool) -> Iterator[Entry]:
    """The results in the folders of `out` and, if `deep`, in all below those."""
    for root, folders, files in os.walk(out):
        folder = Path(root)
        searched = deep or folder == out
        folders[:] = [name for name in folders if searched and not _is_opaque(folder / name)]
        for name in files if folder != out else ():
            if is_summary(folder / name) and (entry := read_entry(out, folder / name)):
                yield entry


def _is_opaque(folder: Path) -> bool:
    hidden = folder.name.startswith(".") or is_zarr_name(folder)
    return hidden and not os.path.exists(folder / SUMMARY_NAME)  # noqa: PTH110 (never raises)


def read_entry(out: Path, path: Path) -> Entry | None:
    """None where there is no summary, or one of another program."""
    name = result_name(out, path)
    try:
        return _entry(name, read_summary(path), path.parent, out)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        cause = "cannot be read; check its permissions"
    except (InputError, LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError):
        with suppress(OSError):
            if (content := path.read_bytes()) and b'"format_version"' not in content:
                return None
        cause = "is damaged or from a newer fcmseg; segment the input again with --overwrite"
    return Entry(name, failure=f"its {path.name} {cause}")


def _entry(name: str, summary: Summary, folder: Path, out: Path) -> Entry:
    records = summary["classes"]
    key = size_key(summary)
    length = summary["image"]["unit"]
    units = {"volume_ml": "ml", "volume": f"{length}³", "area": f"{length}²", None: ""}
    present = [file for file in summary["files"] if (folder / Path(file).name).exists()]
    pictures = [
        (folder.relative_to(out) / Path(file).name, str(summary["files"][file]))
        for ending in _PICTURES
        for file in present
        if file.endswith(ending)
    ]
    faults = {
        "its summary was edited": summary.get("checksum") != checksum(summary),
        "some of its files are missing": len(present) < len(summary["files"]),
        "the fit did not converge": not summary["converged"],
    }
    model, further = migrate(summary["model"], summary["format_version"]), _further_figures(summary)
    parameters = {**PRESETS[summary["parameters"]["preset"]].defaults, **summary["parameters"]}
    parameters |= {"space": model["space"]["name"], "method": model["method"], "m": model["m"]}
    return Entry(
        name,
        str(summary["input"]["name"] or ""),
        is_nested=folder.parent != out,
        version=str(summary["version"]),
        settings={name: str(value) for name, value in parameters.items() if value},
        model=fingerprint([json.dumps(model["centers"]).encode()]),
        is_applied="model" in summary["input"] or "shared" in summary["options"],
        classes=tuple(map(partial(_class_entry, key), records, class_figures(summary))),
        size_key=key,
        unit=units[key],
        has_fractions=bool(key) and PRESETS[parameters["preset"]].gives_fractions,
        quality=_quality(summary) | {key: further[key] for key in further if key in summary},
        details={key: figure for key, figure in further.items() if key not in summary},
        notes=tuple(with_flags(str(note)) for note in summary["notes"]),
        faults=tuple(fault for fault, is_present in faults.items() if is_present),
        picture=pictures[0] if pictures else None,
        checksum=checksum(summary),
        is_normalized=any("mni" in file.lower() for file in summary["files"]),
    )


def _class_entry(
    key: str | None, record: Mapping[str, Any], shown: tuple[float, float | None]
) -> ClassEntry:
    color = record.get("color")
    return ClassEntry(
        str(record["name"]),
        _finite(shown[0]),
        color if re.fullmatch(r"#[0-9a-fA-F]{6}", color or "") else None,
        _finite(shown[1]) if key else None,
        _finite(record["share"]),
        _finite(record[key]) if key else None,
        _finite(record[f"label_{key}"]) if key else None,
    )


def _quality(summary: Summary) -> dict[str, float | str]:
    stated = {
        "between_share": summary["between_share"],
        "partition_coefficient": summary["validity"].get("partition_coefficient"),
        "objects": summary.get("objects"),
        **summary.get("quality", {}),
    }
    return dict(pair for key, value in stated.items() for pair in _flattened(key, value))


def _further_figures(summary: Summary) -> dict[str, float]:
    keys = (key for key in summary if key not in _NO_FIGURES)
    pairs = (pair for key in keys for pair in _flattened(key, summary[key]))
    return {column: figure for column, figure in pairs if not isinstance(figure, str)}


def _flattened(column: str, value: Any) -> Iterator[tuple[str, float | str]]:
    """The values within `value`, each under the keys and names that lead to it."""
    if isinstance(value, dict):
        for key in (key for key in value if key not in ("label", "name")):
            yield from _flattened(column if key == "count" else f"{column}_{key}", value[key])
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            if isinstance(item, dict) and "name" in item:
                yield from _flattened(f"{column}_{item['name']}", item)
            elif not isinstance(item, dict | list):
                yield from _flattened(f"{column}_{number}" if len(value) > 1 else column, item)
    elif value is not None:
        yield column, str(value) if isinstance(value, str | bool) else _finite(value)


def _finite(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)
