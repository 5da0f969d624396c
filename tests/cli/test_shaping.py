import json
from pathlib import Path

import pytest


def test_the_feature_options_reach_the_model(fcmseg_command, small_photo):
    words = ["--features", "xy:0.3,color,texture", "--bands", "1-2", "--standardize"]
    run = fcmseg_command(small_photo, *words, "--min-size", 8, "--json")
    settings = {"features": "color,texture,xy:0.3", "bands": [1, 2], "standardize": True}
    assert json.loads(run.stdout)["model"]["settings"] == {**settings, "min_size": 8}
    assert "skip" in fcmseg_command(small_photo, *words, "--min-size", 8).stderr.lower()
    fcmseg_command(small_photo, "--model", "fcmseg-out/photo", "--name", "again")
    first, again = (Path("fcmseg-out", name, "labels.png") for name in ("photo", "again"))
    assert first.read_bytes() == again.read_bytes()


@pytest.mark.parametrize(("words", "strength"), [([], True), (["2"], 2), (["5e-1"], 0.5)])
def test_smooth_takes_a_number_but_no_input(fcmseg_command, small_photo, words, strength):
    run = fcmseg_command("--smooth", *words, small_photo, "--json")
    assert json.loads(run.stdout)["parameters"]["smooth"] == strength


def test_a_folder_named_like_a_number_is_not_swallowed(fcmseg_command, small_photo):
    Path("2024").mkdir()
    run = fcmseg_command(small_photo, "--smooth", "2024")
    assert run.exit_code == 2 and "./2024" in run.stderr
