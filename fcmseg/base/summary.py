"""summary.json: its format, and the fingerprints that tell what a result was made from.

Needs neither NumPy nor numba, so that finished work is recognized quickly.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import xxhash

from fcmseg.base.errors import InputError

FORMAT_VERSION = 1
SUMMARY_NAME = "summary.json"
_READ_BYTES = 1 << 20

Summary = dict[str, Any]


def fingerprint(parts: Iterable[Any]) -> str:
    """A 128-bit hash of buffers. It tells contents apart; it does not resist forgery."""
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def fingerprint_files(*paths: Path) -> str:
    def parts() -> Iterable[bytes]:
        for path in paths:
            with path.open("rb") as file:
                while part := file.read(_READ_BYTES):
                    yield part

    return fingerprint(parts())


def checksum(summary: Mapping[str, Any]) -> str:
    """Covers what the summary says, however an editor has laid it out."""
    stated = {key: value for key, value in summary.items() if key != "checksum"}
    return fingerprint([json.dumps(stated, sort_keys=True).encode()])


def encode_summary(summary: Mapping[str, Any]) -> bytes:
    return json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n"


def read_summary(path: Path) -> Summary:
    """Read a summary of this or any earlier format."""
    try:
        summary = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: this is not valid JSON ({error})") from error
    version = summary.get("format_version") if isinstance(summary, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: this is not a summary.json that fcmseg wrote")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: its format, {version}, is newer than this fcmseg: upgrade")
    return summary


def class_size(summary: Mapping[str, Any], record: Mapping[str, Any]) -> str:
    """A class's volume or area in words, or "" where the input has no physical size."""
    # Summed memberships overstate small classes. Only tissue fractions add up to a true size.
    prefix = "" if summary["parameters"]["preset"] == "brain" else "label_"
    unit = summary["image"]["unit"]
    for key, words in (("volume_ml", "ml"), ("volume", f"{unit}^3"), ("area", f"{unit}^2")):
        if key in record:
            return f"{_digits(record[prefix + key])} {words}"
    return ""


def _digits(size: float) -> str:
    return f"{size:,.1f}" if size >= 10 else f"{size:.3g}"
