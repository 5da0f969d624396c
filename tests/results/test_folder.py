"""Nothing is lost: what a rerun does with what it finds, and what faults leave behind."""

import errno
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fcmseg

OUT = Path("fcmseg-out")
RESULT = OUT / "photo"


@pytest.fixture
def earlier(fcmseg_command, small_photo, contents_of):
    assert fcmseg_command(small_photo, "--c", 4).exit_code == 0
    return contents_of(OUT)


def assert_whole(folder, c, beside=()):
    summary = json.loads((folder / "summary.json").read_text())
    assert len(summary["classes"]) == c
    assert {file.name for file in folder.iterdir()} == {*summary["files"], "summary.json", *beside}
    assert np.asarray(Image.open(folder / "labels.png")).max() == c


def test_the_same_result_is_skipped(fcmseg_command, earlier):
    written = (RESULT / "labels.png").stat().st_mtime_ns
    result = fcmseg_command("photo.png", "--c", 4, "--threads", 1)
    assert (result.exit_code, "skipped" in result.stderr) == (0, True)
    assert (RESULT / "labels.png").stat().st_mtime_ns == written


def test_a_deleted_map_is_made_again(fcmseg_command, earlier, contents_of):
    (RESULT / "soft_2.png").unlink()
    assert fcmseg_command("photo.png", "--c", 4).exit_code == 0
    assert contents_of(OUT) == earlier


def test_other_options_replace_it_and_keep_the_users_files(fcmseg_command, earlier):
    (RESULT / "notes.txt").write_text("mine")
    assert fcmseg_command("photo.png", "--c", 2).exit_code == 0
    assert_whole(RESULT, 2, beside=["notes.txt"])


def edit_summary():
    summary = json.loads((RESULT / "summary.json").read_text())
    (RESULT / "summary.json").write_text(json.dumps({**summary, "comment": "checked"}))


@pytest.mark.parametrize(
    "change",
    [
        lambda: Image.open("photo.png").rotate(90).save("photo.png"),
        lambda: Image.open(RESULT / "labels.png").rotate(90).save(RESULT / "labels.png"),
        edit_summary,
        lambda: (RESULT / "summary.json").write_text("{"),
    ],
    ids=["other content", "edited map", "edited summary", "damaged summary"],
)
def test_other_content_and_edits_need_overwrite(fcmseg_command, earlier, contents_of, change):
    change()
    before = contents_of(OUT)
    result = fcmseg_command("photo.png", "--c", 4)
    assert result.exit_code == 1
    assert "--name" in result.stderr and "--overwrite" in result.stderr
    assert contents_of(OUT) == before
    assert fcmseg_command("photo.png", "--c", 4, "--overwrite").exit_code == 0
    assert_whole(RESULT, 4)


def test_a_users_file_with_a_maps_name_is_kept(fcmseg_command, earlier):
    (RESULT / "soft_5.png").write_text("mine")
    result = fcmseg_command("photo.png", "--c", 5, "--overwrite")
    assert (result.exit_code, "soft_5.png" in result.stderr) == (1, True)
    assert (RESULT / "soft_5.png").read_text() == "mine"


def test_an_input_of_this_run_is_kept(fcmseg_command, earlier):
    replaced = fcmseg_command("photo.png", "--mask", RESULT / "between.png", "--overwrite")
    assert (replaced.exit_code, "input of this run" in replaced.stderr) == (1, True)
    words = "--mask", RESULT / "between.png", "--save", "labels", "--overwrite"
    assert fcmseg_command("photo.png", *words).exit_code == 0
    assert (RESULT / "between.png").read_bytes() == earlier["photo/between.png"]


def test_a_summary_cannot_name_files_elsewhere(fcmseg_command, earlier):
    summary = json.loads((RESULT / "summary.json").read_text())
    Path("thesis.txt").write_text("mine")
    summary["files"]["../../thesis.txt"] = "0"
    (RESULT / "summary.json").write_text(json.dumps(summary))
    assert fcmseg_command("photo.png", "--overwrite").exit_code == 0
    assert Path("thesis.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 1, "no space left"),
        (OSError(errno.EROFS, os.strerror(errno.EROFS)), 1, "read-only"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_fault_while_writing_leaves_the_earlier_result(
    fcmseg_command, earlier, contents_of, monkeypatch, fault, status, words
):
    def failing(path, pixels):
        path.write_bytes(b"cut short")
        if path.name == "soft_2.png":
            raise fault

    monkeypatch.setattr("fcmseg.write.maps.write_png", failing)
    for name in ("photo", "new"):
        result = fcmseg_command("photo.png", "--c", 3, "--name", name)
        assert (result.exit_code, result.stderr.count("\n"), words in result.stderr) == (
            status,
            1,
            True,
        )
    assert contents_of(OUT) == earlier
    assert [path.name for path in OUT.rglob("*") if path.is_dir()] == ["photo"]


KILLED_AT = """
import os, pathlib, signal, sys
method, name = sys.argv.pop(1), sys.argv.pop(1)
real = getattr(pathlib.Path, method)
def dying(path, *args, **named):
    if path.name == name and (method != "open" or args == ("wb",)):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(path, *args, **named)
setattr(pathlib.Path, method, dying)
from fcmseg.cli.main import run
run()
"""


def test_killed_while_writing_it_leaves_the_earlier_result(python_process, fcmseg_command, earlier):
    killed = python_process(KILLED_AT, "open", "soft_2.png", "photo.png", "--c", 3)
    assert killed.returncode == -signal.SIGKILL
    assert all((OUT / name).read_bytes() == content for name, content in earlier.items())
    assert "skipped" in fcmseg_command("photo.png", "--c", 4).stderr
    assert_whole(RESULT, 4)


def test_killed_while_committing_the_next_run_completes_it(python_process, fcmseg_command, earlier):
    killed = python_process(KILLED_AT, "replace", "soft_2.png", "photo.png", "--c", 3)
    assert killed.returncode == -signal.SIGKILL
    assert not (RESULT / "summary.json").exists()
    assert "skipped" in fcmseg_command("photo.png", "--c", 3).stderr
    assert_whole(RESULT, 3)


def test_runs_into_one_folder_leave_one_whole_result(small_photo):
    def save(c):
        fcmseg.segment(small_photo, c=c).save(RESULT)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(save, [2, 3, 4, 5, 6, 7] * 3))
    assert_whole(RESULT, np.asarray(Image.open(RESULT / "labels.png")).max())
    assert [path.name for path in OUT.iterdir()] == ["photo"]


def test_a_switch_that_is_on_differs_from_the_number_one(fcmseg_command, small_photo):
    assert fcmseg_command(small_photo, "--bias").exit_code == 0
    assert "already done" not in fcmseg_command(small_photo, "--bias", 1).stderr
