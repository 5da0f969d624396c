"""Every `sh` and `python` block of the manual runs. Each page starts in a folder of its own."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from fcmseg.base.settings.options import OPTIONS
from fcmseg.base.settings.presets import PRESETS
from fcmseg.results.catalog import CHOICES

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RUN_BY_CI_ITSELF = re.compile(r"^pip install .*?(&& pytest|&& |$)", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    names = {"__name__": "example"}
    for language, code in BLOCK.findall(page.read_text()):
        if "deep" in code and not find_spec("transformers"):
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        script = RUN_BY_CI_ITSELF.sub("", code)
        ran = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True)
        assert ran.returncode == 0, f"{code}\n{ran.stderr.decode()}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_tables_list_every_preset_option_and_map():
    text = (ROOT / "docs" / "segmenting.md").read_text()
    listed = re.findall(r"`([\w-]+)", " ".join(re.findall(r"^\|([^|]*)", text, re.MULTILINE)))
    flags = ["--" + name.replace("_", "-") for name in OPTIONS]
    assert {*PRESETS, *flags, *CHOICES} <= set(listed)
