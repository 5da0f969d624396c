"""Summaries as each format version wrote them. They are never regenerated: users hold the same."""

import json
from pathlib import Path

import pytest

import fcmseg
from fcmseg.base.summary import FORMAT_VERSION, checksum, read_summary

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("stored/*/*.json")), ids=lambda path: path.stem)
def test_a_stored_summary_opens_and_its_model_gives_its_classes(path):
    stored = read_summary(path)
    assert stored["checksum"] == checksum(stored)
    again = fcmseg.segment(HERE.parent / "data" / stored["input"]["name"], model=path).summary
    assert again["model"]["centers"] == stored["model"]["centers"]
    for then, now in zip(stored["classes"], again["classes"], strict=True):
        assert (now["name"], now["share"]) == (then["name"], pytest.approx(then["share"], abs=2e-3))


def test_a_summary_from_a_later_release_is_refused(here):
    Path("later.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(ValueError, match="upgrade"):
        fcmseg.load_model("later.json")
