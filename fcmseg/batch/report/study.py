"""A folder of results as a whole: its table, its report, and the failures that they name."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fcmseg.base.errors import InputError, OutputError
from fcmseg.base.fingerprints import fingerprint, fingerprint_files
from fcmseg.base.settings.flags import with_flags
from fcmseg.base.version import __version__
from fcmseg.batch.manifest import GONE, Manifest
from fcmseg.batch.naming import REPORT_NAME, STATE_NAME, TABLE_NAME, absolute, as_text
from fcmseg.batch.report.checksum import append_checksums, read_checksums
from fcmseg.batch.report.entries import Entry, natural, read_entries, read_entry, result_name
from fcmseg.batch.report.figures import compared_names
from fcmseg.batch.report.page import page_parts, write_page
from fcmseg.batch.report.table import BYTE_ORDER_MARK, table_lines
from fcmseg.batch.report.unusual import find_unusual
from fcmseg.batch.segmenting import SegmentTask
from fcmseg.batch.state import State, editing

_PUBLISHED = TABLE_NAME, REPORT_NAME


@dataclass(frozen=True)
class Tally:
    """`results` are the current ones, of which some had enough others to be `compared` with."""

    results: int
    compared: int
    unusual: int
    failed: int
    missing: int


def record_failures(
    out: Path,
    messages: Mapping[SegmentTask, str],
    *searched: Path,
    manifest: Manifest | None = None,
) -> None:
    """Note why each task failed, or "" that it did not, beside what other jobs have noted.

    `searched` are folders in which the job found further inputs, whose paths must not be noted.
    """
    if not (manifest or any(messages.values()) or (out / STATE_NAME).exists()):
        return
    with editing(out) as (state, _):
        for task, message in messages.items():
            state.failures.pop(name := result_name(out, task.summary_path), None)
            if message:
                earlier = read_entry(out, task.summary_path)
                state.failures[name] = {
                    "input": as_text(task.input_name),
                    "message": as_text(task.redacted(_without_folders(message, task, searched))),
                    "earlier": earlier and earlier.checksum,
                }
        if manifest:
            manifest.enter(state, messages)
        for name, record in list(state.inputs.items()):
            if "missing" in record and not (out / name).exists():
                state.failures.pop(name, None)  # Nothing is left of it.
                del state.inputs[name]


def publish(
    out: Path,
    *,
    deep: bool,
    overwrite: bool,
    inputs: Container[Path] = (),
    expected: Mapping[str, str] | None = None,
    is_complete: bool = False,
) -> Tally:
    """Write the table and the report on all results in `out`, whoever made them.

    Parameters
    ----------
    deep
        Also look below the folders of `out`, as is done anyway once results were found there.
    overwrite
        Replace a table or report of fcmseg's that was edited. No other file is ever replaced.
    expected
        Input names by result name. Those without a result are listed as failed.
    is_complete
        Whether all inputs are `expected`, so that those of other results are missing.
    """
    with editing(out) as (state, staged):
        on_disk = read_entries(out, deep=deep or state.report.get("nested", False))
        entries = _with_history(on_disk, state, expected or {})
        if is_complete:
            entries = [one if one.name in (expected or ()) else _left(one) for one in entries]
            entries = [entry for entry in entries if entry.classes or not entry.absence]
        state.report["nested"] = any(entry.is_nested for entry in entries)
        if not entries:
            raise InputError(f"{out} holds no results; name the folder that was given as -o")
        unusual = find_unusual(entries)
        title = "Results" if state.report.get("untitled") else as_text(out.resolve().name)
        # From where the study began, so that it may move. Too short to give the path away.
        study_id = state.report.setdefault("id", fingerprint([bytes(out.resolve())])[:5])
        made_from = [__version__, title, study_id, *page_parts().values(), *entries]
        digest, refusals = fingerprint(ascii(part).encode() for part in made_from), []
        if digest != state.report.get("made from") or not _are_untouched(out, state):
            _adopt_copied(out, state)
            lines = table_lines(entries, unusual)
            (staged / TABLE_NAME).write_bytes((BYTE_ORDER_MARK + "\n".join([*lines, ""])).encode())
            write_page(staged / REPORT_NAME, title, study_id, entries, unusual, lines, out)
            append_checksums(staged / REPORT_NAME, staged / TABLE_NAME)
            for name in _PUBLISHED:
                refusals.append(_offer(staged / name, out / name, state.files, overwrite, inputs))
            state.report["made from"] = None if any(refusals) else digest
    if any(refusals):
        raise OutputError("; ".join(filter(None, refusals)))
    counts = Counter(entry.status for entry in entries)
    failed = counts["failed"] + counts["outdated"]
    compared = len(compared_names(entries))
    return Tally(counts["done"], compared, len(unusual), failed, counts["missing"])


def _are_untouched(out: Path, state: State) -> bool:
    return all(_content(out / name) == state.files.get(name, "") for name in _PUBLISHED)


def _adopt_copied(out: Path, state: State) -> None:
    """Know a table and a report for fcmseg's own that were copied here without their state."""
    for name, untouched in read_checksums(out / REPORT_NAME).items():
        if name not in state.files or _content(out / name) == untouched:
            state.files[name] = untouched


def _left(entry: Entry, absence: str = GONE) -> Entry:
    return replace(entry, failure="", absence=absence)


def _with_history(
    results: Iterator[Entry], state: State, expected: Mapping[str, str]
) -> list[Entry]:
    entries = {entry.name: entry for entry in results}
    for name, failure in state.failures.items():
        entry = entries.get(name, Entry(name, failure["input"]))
        if entry.checksum == failure["earlier"]:  # Else a later job has succeeded.
            entries[name] = replace(entry, failure=with_flags(failure["message"]))
    for name, record in state.inputs.items():
        if "missing" in record and name in entries:
            entries[name] = _left(entries[name], record["missing"])
    for name, scan in expected.items():
        entries.setdefault(name, Entry(name, scan, f"{scan}: it has not been segmented yet"))
    return [entries[name] for name in sorted(entries, key=natural)]


def _offer(
    new: Path, old: Path, written: dict[str, str], overwrite: bool, inputs: Container[Path]
) -> str:
    """Leave `new` staged only if it must and may replace `old`. Returns why it may not."""
    content, earlier_content = fingerprint_files(new), _content(old)
    refusal = ""
    if os.path.lexists(old) and earlier_content != content:
        if old in inputs:
            refusal = f"{old} is an input of this run, and stays: rename it, or choose another -o"
        elif not earlier_content or old.name not in written:
            refusal = f"{old} is not fcmseg's file, and stays: move it, then run fcmseg report"
        elif earlier_content != written[old.name] and not overwrite:
            refusal = f"{old} was edited, and stays: rename it, or use `overwrite`"
    if not refusal:
        written[old.name] = content
    if refusal or earlier_content == content:
        new.unlink()
    return refusal


def _content(file: Path) -> str | None:
    return fingerprint_files(file) if file.is_file() else None


def _without_folders(message: str, task: SegmentTask, searched: Sequence[Path]) -> str:
    """The message with files by name alone: a report gets passed on, and paths name people."""
    paths = [*task.sources.paths(), task.folder, *(folder / "file" for folder in searched)]
    forms = {form for path in paths for form in (path, absolute(path), path.resolve())}
    folders = {os.path.join(folder, "") for form in forms for folder in form.parents}  # noqa: PTH118
    folders |= {repr(folder)[1:-1] for folder in folders}  # As libraries quote them.
    known = "|".join(map(re.escape, sorted(folders - {"/"}, key=len, reverse=True)))
    return re.sub(rf"(?<![\w./])(?:{known}|/(?:[^\s/]+/)*)(?=\S)", "", message)
