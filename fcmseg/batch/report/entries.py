"""What the table and the report keep of each result in a folder."""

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
from fcmseg.base.options import SETTINGS
from fcmseg.base.presets import PRESETS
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

_SETTINGS = ("preset", "method", "c", "m", "margin", *SETTINGS)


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
    size_key, unit
        The summary's key for the classes' sizes, and their unit.
    quality
        Figures and findings about the whole.
    faults
        What is wrong with this result, whatever the others are like.
    overview
        Relative to the study's folder.
    """

    name: str
    input: str = ""
    failure: str = ""
    absence: str = ""
    is_nested: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    classes: tuple[ClassEntry, ...] = ()
    size_key: str | None = None
    unit: str = ""
    quality: Mapping[str, float | str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    overview: Path | None = None
    checksum: str | None = None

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
    overviews = [folder / Path(file).name for file in present if file.endswith("overview.png")]
    faults = {
        "its summary was edited": summary.get("checksum") != checksum(summary),
        "some of its files are missing": len(present) < len(summary["files"]),
        "the fit did not converge": not summary["converged"],
    }
    parameters = {**PRESETS[summary["parameters"]["preset"]].defaults, **summary["parameters"]}
    return Entry(
        name,
        str(summary["input"]["name"] or ""),
        is_nested=folder.parent != out,
        settings={name: str(parameters[name]) for name in _SETTINGS if parameters.get(name)},
        classes=tuple(map(partial(_class_entry, key), records, class_figures(summary))),
        size_key=key,
        unit=units[key],
        quality=dict(_quality(summary)),
        notes=tuple(map(str, summary["notes"])),
        faults=tuple(fault for fault, found in faults.items() if found),
        overview=overviews[0].relative_to(out) if overviews else None,
        checksum=checksum(summary),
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


def _quality(summary: Summary) -> Iterator[tuple[str, float | str]]:
    yield "between_share", _finite(summary["between_share"])
    stated = {"partition_coefficient": summary["validity"].get("partition_coefficient")}
    if "objects" in summary:
        yield "objects", summary["objects"]["count"]
    for key, value in {**stated, **summary.get("quality", {})}.items():
        values = value if isinstance(value, list) else [value]
        for number, one in enumerate(values, 1):
            if one is not None:
                is_figure = isinstance(one, int | float) and not isinstance(one, bool)
                figure = _finite(one) if is_figure else str(one)
                yield key if len(values) == 1 else f"{key}_{number}", figure


def _finite(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)
