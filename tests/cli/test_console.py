import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "fcmseg", "--c", "2", "--save", "labels", "-o", "out"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("word", ["--json", "--help"])
def test_a_full_stdout_is_one_plain_error_and_the_work_is_done(small_photo, word):
    os.link(small_photo, "other.png")
    with Path("/dev/full").open("wb") as full:
        words = [*COMMAND, small_photo, "other.png", word]
        result = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    errors = [line for line in result.stderr.lower().splitlines() if "compiling" not in line]
    assert (result.returncode, len(errors)) == (1, 1)
    assert errors[0].endswith(": no space left on device")
    assert word == "--help" or Path("out/results.tsv").read_text().count("done") == 2


@pytest.mark.slow
def test_accented_names_under_an_ascii_locale(small_photo):
    small_photo.rename("café.png")
    Path("in.csv").write_text("name,scans\nJosé,café.png\n,café.png\nZoë,thé.png\n", "utf-8")
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    words = [*COMMAND, "--inputs", "in.csv"]
    result = subprocess.run(words, env=ascii_only, capture_output=True, encoding="utf-8")
    assert "café.png -> out/José/" in result.stdout
    assert "error: thé.png: no such file" in result.stderr
    table = Path("out/results.tsv").read_text("utf-8")
    rows = [line.split("\t")[:3] for line in table.splitlines()[1:]]
    assert rows == [
        ["café", "done", "café.png"],
        ["José", "done", "café.png"],
        ["Zoë", "failed", "thé.png"],
    ]
    assert subprocess.run(words, capture_output=True).stderr.count(b"skipped") == 2
    assert Path("out/results.tsv").read_text("utf-8") == table
