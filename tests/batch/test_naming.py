import itertools
import os
from pathlib import Path

import pytest

from fcmseg.batch.naming import distinct_names, find_inputs, name_fault


def touch(*names):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.touch()


def found(*given, out="out"):
    return [path.as_posix() for path in find_inputs(map(Path, given), Path(out))]


@pytest.mark.parametrize(
    "expected",
    [
        {"a/x.png": "x", "a/y.v2.NII.GZ": "y.v2"},
        {"s/1/anat/t1.nii": "1_anat_t1", "s/2/anat/t1.nii": "2_anat_t1", "s/3/t2.nii": "t2"},
        {"s/a/1/x.png": "1_x", "s/b/2/x.png": "2_x"},
        {"x.png": "x", "a/x.png": "a_x"},
        {"x.png": "x_png", "x.jpg": "x_jpg"},
        {"a/x.png": "a_x_png", "a/x.jpg": "a_x_jpg", "b/x.png": "b_x"},
        {"X.png": "X_png", "x.png": "x_png_2"},
        {"a/\u00e9.png": "a_\u00e9", "b/e\u0301.png": "b_e\u0301"},
        {"a/x.png": "a_x_2", "b/x.png": "b_x", "c/a_x.png": "a_x"},
        {"report.html.png": "report.html_png", "Results.TSV.jpg": "Results.TSV_jpg"},
        {".fcmseg-staging.png": ".fcmseg-staging_png"},
    ],
)
def test_names_differ_in_any_order(here, expected):
    for paths in itertools.permutations(expected):
        assert dict(zip(paths, distinct_names([*map(Path, paths)]), strict=True)) == expected


def test_names_avoid_those_that_are_taken_and_stay_short_enough():
    assert distinct_names([Path("x.png")], taken=["X"]) == ["x_png"]
    long = [Path(first, "é" * 100, "é" * 100, "x.png") for first in "ab"]
    names = distinct_names(long)
    assert len(set(names)) == 2
    assert all(len(name.encode()) < 250 for name in names)


@pytest.mark.parametrize("name", ["..", "a/b", "a\\b", " ", "a\nb", "Report.html", "results.tsv"])
def test_unfit_names(name):
    assert name_fault(name)


def test_a_folder_gives_its_images_once(here):
    touch("d/b.png", "d/a.JPG", "d/s/p.hdr", "d/s/p.img", "d/notes.txt", "d/v.zarr/0/c.png")
    touch("d/._b.png", "d/.git/c.png", "d/__MACOSX/b.png")
    expected = ["d/a.JPG", "d/b.png", "d/s/p.hdr", "d/v.zarr"]
    assert found("d", "d/b.png", "d/s/p.img", "d/v.zarr", here / "d") == expected


def test_linked_folders_are_followed_but_not_in_circles(here):
    touch("store/a.png", "d/real/b.png", "beside.png")
    for link, target in {"linked": "../store", "same": "real", "loop": ".", "up": ".."}.items():
        Path("d", link).symlink_to(target)
    assert found("d") == ["d/linked/a.png", "d/real/b.png"]


def test_results_are_no_inputs_but_the_users_files_beside_them_are(batch, picture):
    picture("out/a.png"), picture("out/a/mine.png", 5)
    for _ in range(2):
        assert batch("out").exit_code == 0
        assert found("out") == ["out/a/mine.png", "out/a.png"]
    picture("b.png")
    assert found(".") == ["b.png"]


def test_a_mask_among_the_images_is_no_input(batch, picture, table_rows):
    picture("d/a.png"), picture("d/b.png")
    assert batch("d", "--mask", picture("d/mask.png", 5, (0, 250))).exit_code == 0
    assert list(table_rows()) == ["a", "b"]


def test_an_unreadable_folder_fails_alone(batch, picture, table_rows, monkeypatch):
    picture("d/a.png"), picture("d/locked/b.png"), picture("d/z.png")
    listing = Path.iterdir

    def iterdir(folder):  # Permissions would not stop root.
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied", str(folder))
        return listing(folder)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    result = batch("d")
    assert result.exit_code == 1
    assert "d/locked: permission denied" in result.stderr
    assert [row["status"] for row in table_rows().values()] == ["done", "failed", "done"]


def test_a_result_cannot_take_the_reports_name(batch, picture, table_rows):
    assert batch(picture("report.html.png"), picture("results.tsv.png")).exit_code == 0
    assert list(table_rows()) == ["report.html_png", "results.tsv_png"]
    assert batch("report.html.png", "--name", "report.html").exit_code == 2


@pytest.mark.parametrize("words", [[], ["--shared"]])
def test_a_named_pipe_holds_nothing_up(batch, picture, table_rows, words):
    picture("d/a.png"), picture("d/b.png")
    os.mkfifo("d/pipe.png"), os.mkfifo("d/summary.json")
    assert batch("d", *words).exit_code == 0
    assert list(table_rows()) == ["a", "b"]
    result = batch("d/a.png", "d/b.png", "d/pipe.png", *words)
    assert (result.exit_code, "d/pipe.png: this is a pipe" in result.stderr) == (1, True)
