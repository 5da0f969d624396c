import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

NAMES = ["Zoë", 'a "b" #1', "o'clock", "脑"]


@pytest.fixture
def table(batch, picture):
    Path("bad.png").touch()
    batch(*(picture(f"{name}.png", 5) for name in NAMES), "bad.png")
    return Path("out/results.tsv")


def test_it_tells_excel_its_encoding_and_pandas_reads_it_plainly(table):
    assert table.read_bytes().startswith(b"\xef\xbb\xbfname\t")
    frame = pd.read_csv(table, sep="\t", index_col="name")
    assert frame["share_1"].dropna().to_dict() == dict.fromkeys(NAMES, 0.25)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_reads_it_plainly(table):
    script = f"t <- read.delim('{table}'); cat(t$name, sum(t$share_1, na.rm=TRUE), sep='\\n')"
    locale = {**os.environ, "LC_ALL": "C.UTF-8"}
    printed = subprocess.check_output(["Rscript", "-e", script], env=locale, encoding="utf-8")
    assert sorted(printed.splitlines()) == sorted([*NAMES, "bad", "1"])


def test_names_stay_text(batch, picture, table_rows):
    names = ["=1+1 <b>x", "-2\t+3\n@x", "a #?%20;=1", os.fsdecode(b"caf\xe9")]
    assert batch(*(picture(f"in/{name}.png") for name in names)).exit_code == 0
    rows = table_rows()
    assert rows.keys() == {"'=1+1 <b>x", r"'-2\t+3\n@x", "a #?%20;'=1", r"caf\udce9"}
    assert rows["'=1+1 <b>x"]["input"] == "'=1+1 <b>x.png"
    assert Path("out/results.tsv").read_text().count("\n") == 5
