"""A folder of results as a whole: its table, its report, and the failures that they name.

A hidden ledger holds the fingerprints of the table and the report, which tell them from a user's
files, and the failures, which leave no result to read. Jobs take turns at it under a lock.
"""

import json
import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fcmseg.base.errors import InputError, OutputError
from fcmseg.base.fingerprints import fingerprint, fingerprint_files
from fcmseg.base.summary import encode_summary
from fcmseg.batch.naming import LEDGER_NAME, REPORT_NAME, TABLE_NAME, absolute
from fcmseg.batch.report.entries import Entry, natural, read_entries, read_entry, result_name
from fcmseg.batch.report.page import write_page
from fcmseg.batch.report.seal import seal, sealed
from fcmseg.batch.report.table import write_table
from fcmseg.batch.report.unusual import find_unusual
from fcmseg.batch.segmenting import SegmentTask
from fcmseg.write.staging import commit_folder, explained, locked, stage, tidy

Ledger = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Tally:
    results: int
    unusual: int
    failed: int


def record_failures(out: Path, messages: Mapping[SegmentTask, str], *searched: Path) -> None:
    """Note why each task failed, or "" that it did not, beside what other jobs have noted.

    `searched` are folders in which the job found further inputs, whose paths must not be noted.
    """
    if not (any(messages.values()) or (out / LEDGER_NAME).exists()):
        return
    folders = {_hashed(folder): folder for folder in {task.path.parent for task in messages}}
    with _editing(out) as (ledger, _):
        failures = ledger["failures"]
        for name, failure in list(failures.items()):
            folder = folders.get(failure["folder"])
            if folder and not os.path.lexists(folder / failure["input"]):
                del failures[name]  # The user has taken that input out of the study.
        for task, message in messages.items():
            failures.pop(name := result_name(out, task.summary_path), None)
            if message:
                earlier = read_entry(out, task.summary_path)
                failures[name] = {
                    "input": task.path.name,
                    "folder": _hashed(task.path.parent) if os.path.lexists(task.path) else None,
                    "message": _without_folders(message, task, searched),
                    "earlier": earlier and earlier.checksum,
                }


def publish(
    out: Path,
    *,
    deep: bool,
    overwrite: bool,
    inputs: Container[Path] = (),
    expected: Mapping[str, str] | None = None,
) -> Tally:
    """Write the table and the report on all results in `out`, whoever made them.

    Parameters
    ----------
    deep
        Also look below the folders of `out`.
    overwrite
        Replace a table or report of fcmseg's that was edited. No other file is ever replaced.
    expected
        Input names by result name. Those without a result are listed as failed.
    """
    with _editing(out) as (ledger, staged):
        entries = _with_failures(read_entries(out, deep=deep), ledger["failures"], expected or {})
        if not entries:
            raise InputError(f"{out} holds no results; name the folder that was given as -o")
        unusual = find_unusual(entries)
        written, report = ledger["files"], out / REPORT_NAME
        for name, untouched in sealed(report).items():
            if name not in written or _content(out / name) == untouched:
                written[name] = untouched
        write_table(staged / TABLE_NAME, entries, unusual)
        write_page(staged / REPORT_NAME, entries, unusual, out)
        seal(staged / REPORT_NAME, staged / TABLE_NAME)
        refusals = [
            _offer(staged / name, out / name, written, overwrite, inputs)
            for name in (TABLE_NAME, REPORT_NAME)
        ]
    if any(refusals):
        raise OutputError("; ".join(filter(None, refusals)))
    results = sum(bool(entry.classes) for entry in entries)
    return Tally(results, len(unusual), sum(bool(entry.failure) for entry in entries))


def _with_failures(
    results: Iterator[Entry], failures: Mapping[str, Any], expected: Mapping[str, str]
) -> list[Entry]:
    entries = {entry.name: entry for entry in results}
    for name, failure in failures.items():
        entry = entries.get(name, Entry(name, failure["input"]))
        if entry.checksum == failure["earlier"]:  # Else a later job has succeeded.
            entries[name] = replace(entry, failure=failure["message"])
    for name, scan in expected.items():
        entries.setdefault(name, Entry(name, scan, f"{scan}: it has not been segmented yet"))
    return [entries[name] for name in sorted(entries, key=natural)]


def _offer(
    new: Path, old: Path, written: dict[str, str], overwrite: bool, inputs: Container[Path]
) -> str:
    """Leave `new` staged only if it must and may replace `old`. Returns why it may not."""
    content, found = fingerprint_files(new), _content(old)
    refusal = ""
    if os.path.lexists(old) and found != content:
        if old in inputs:
            refusal = f"{old} is an input of this run, and stays: rename it, or choose another -o"
        elif not found or old.name not in written:
            refusal = f"{old} is not fcmseg's file, and stays: move it, then run fcmseg report"
        elif found != written[old.name] and not overwrite:
            refusal = f"{old} was edited, and stays: rename it, or use --overwrite"
    if not refusal:
        written[old.name] = content
    if refusal or found == content:
        new.unlink()
    return refusal


def _content(file: Path) -> str | None:
    return fingerprint_files(file) if file.is_file() else None


@contextmanager
def _editing(out: Path) -> Iterator[tuple[Ledger, Path]]:
    """The ledger to change and a folder to fill, which are then committed together."""
    with explained(out):
        tidy(out)
        with stage(out) as staged, locked(out):
            ledger = _read_ledger(out)
            before = _encoded(ledger)
            yield ledger, staged
            if (after := _encoded(ledger)) != before or any(staged.iterdir()):
                (staged / LEDGER_NAME).write_bytes(after)
                commit_folder(staged, out, (), LEDGER_NAME)


def _read_ledger(out: Path) -> Ledger:
    """An empty one where it is damaged, or the user has cleared the folder of what shows."""
    try:
        stored = json.loads((out / LEDGER_NAME).read_bytes())
        ledger = {"files": dict(stored["files"]), "failures": dict(stored["failures"])}
        if not ledger["files"] or any((out / name).exists() for name in ledger["files"]):
            return ledger
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        pass
    return {"files": {}, "failures": {}}


def _encoded(ledger: Ledger) -> bytes:
    return encode_summary({key: dict(sorted(part.items())) for key, part in ledger.items()})


def _hashed(folder: Path) -> str:
    return fingerprint([os.fsencode(os.path.realpath(folder))])


def _without_folders(message: str, task: SegmentTask, searched: Sequence[Path]) -> str:
    """The message with files by name alone: a report gets passed on, and paths name people."""
    paths = [*task.sources.paths(), task.folder, *(folder / "file" for folder in searched)]
    forms = {form for path in paths for form in (path, absolute(path), path.resolve())}
    folders = {os.path.join(folder, "") for form in forms for folder in form.parents}  # noqa: PTH118
    folders |= {repr(folder)[1:-1] for folder in folders}  # As libraries quote them.
    known = "|".join(map(re.escape, sorted(folders - {"/"}, key=len, reverse=True)))
    return re.sub(rf"(?<![\w./])(?:{known}|/(?:[^\s/]+/)*)(?=\S)", "", message)
