import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

OUT = Path("fcmseg-out")
RUN = "from fcmseg.cli.main import run; run()"


def test_a_picture_needs_nothing_else(python_process, small_photo):
    result = python_process(RUN, small_photo, "--c", 2)
    assert result.returncode == 0
    assert "fcmseg-out/photo" in result.stdout
    assert result.stdout.count("#") == 2
    assert {file.name for file in (OUT / "photo").iterdir()} == {
        *("labels.png", "soft_1.png", "soft_2.png", "between.png", "highlight.jpg"),
        *("quantized.png", "overview.png", "preview.json", "summary.json"),
    }


@pytest.mark.parametrize(
    "words", [["--help"], ["segment", "--help"], ["quantize", "-h"], ["--version"]]
)
def test_help_imports_neither_numpy_nor_numba(python_process, words):
    result = python_process("import sys; sys.modules.update(numpy=None, numba=None);" + RUN, *words)
    assert (result.returncode, "fcmseg" in result.stdout) == (0, True)


def test_json_is_the_summary_and_all_that_is_on_stdout(fcmseg_command, small_photo):
    for _ in ("done", "skipped"):
        result = fcmseg_command("segment", small_photo, "--json", "--name", "cup")
        assert json.loads(result.stdout) == json.loads((OUT / "cup" / "summary.json").read_text())


@pytest.mark.slow
def test_a_reader_that_leaves_early_does_not_end_the_work(small_photo):
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([sys.executable, "-c", RUN, small_photo], stdout=writer, check=True)
    assert (OUT / "photo" / "summary.json").exists()


def test_a_bad_input_fails_alone(fcmseg_command, small_photo):
    Path("cut.png").write_bytes(small_photo.read_bytes()[:5000])
    Path("empty").mkdir()
    result = fcmseg_command("cut.png", "absent.jpg", small_photo, "empty", "--quiet")
    assert (result.exit_code, result.stdout) == (1, "")
    named = sorted(line.split(": ")[1] for line in result.stderr.splitlines())
    assert named == ["absent.jpg", "cut.png", "empty"]
    assert [path.name for path in OUT.iterdir() if path.is_dir() and path.name[0] != "."] == [
        "photo"
    ]


@pytest.mark.parametrize(
    "words",
    [
        ["--c", "0"],
        ["--c", "9-2"],
        ["--m", "nan"],
        ["--save", "lables"],
        ["--max-memory", "512"],
        ["--name", "../up"],
        ["--smooth", "--no-smooth"],
        ["--method", "gmm", "--m", "2"],
    ],
)
def test_wrong_usage_is_exit_2(fcmseg_command, small_photo, words):
    result = fcmseg_command(small_photo, *words)
    assert (result.exit_code, "Error:" in result.stderr, OUT.exists()) == (2, True, False)


def test_smooth_does_not_swallow_the_input(fcmseg_command, small_photo):
    for words, strength in [(["--smooth"], True), (["--smooth", "0.5"], 0.5)]:
        summary = json.loads(fcmseg_command(*words, small_photo, "--json").stdout)
        assert summary["options"]["smooth"] == strength


def test_choosing_c_reports_every_candidate(fcmseg_command, small_scan):
    result = fcmseg_command(small_scan, "--preset", "plain", "--c", "2-6", "--json")
    summary = json.loads(result.stdout)
    assert len(summary["classes"]) == 3
    assert [row["c"] for row in summary["choice"]] == [2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model.pop("centers"),
        lambda model: model["centers"].pop(),
        lambda model: model["centers"][0].__setitem__(0, "x"),
        lambda model: model["centers"][0].__setitem__(0, float("nan")),
        lambda model: model.update(m=0.3),
        lambda model: model.update(method="gk"),
        lambda model: model.update(preset=None),
        lambda model: model.update(space=[]),
        lambda model: model.update(settings={"colour": 1}),
        lambda model: model.update(class_names=["a\n", "b"]),
        lambda model: model.update(spreads=[-1, 1]),
    ],
)
def test_a_damaged_model_gets_a_clear_error(fcmseg_command, small_photo, damage):
    summary = json.loads(fcmseg_command(small_photo, "--c", 2, "--json").stdout)
    damage(summary["model"])
    Path("model.json").write_text(json.dumps(summary))
    result = fcmseg_command(small_photo, "--model", "model.json", "--name", "again")
    assert result.exit_code == 1
    assert "model.json: its model is damaged" in result.stderr


@pytest.mark.slow
def test_without_a_cache_folder_it_compiles_says_so_and_shows_a_bar(small_photo):
    """As in a read-only install with no home: numba can find no place for its cache."""
    script = "from numba.core import caching; caching.CacheImpl._locator_classes = [];" + RUN
    terminal, attached = pty.openpty()
    os.set_blocking(terminal, False)
    subprocess.run(["stty", "rows", "24", "cols", "80"], stdin=attached, check=True)
    subprocess.run([sys.executable, "-c", script, small_photo], stderr=attached, check=True)
    shown = os.read(terminal, 1 << 16).decode(errors="replace")
    assert "compiling" in shown
    assert "%|" in shown
    assert (OUT / "photo" / "summary.json").exists()


def test_the_table_gives_counted_sizes_where_soft_values_are_memberships(
    fcmseg_command, small_scan
):
    table = fcmseg_command(small_scan, "--preset", "plain", "--m", 5).stdout
    assert [line.split()[2] for line in table.splitlines()[1:4]] == ["2", "4", "6"]


@pytest.mark.slow
def test_no_kernel_is_compiled_twice_for_a_photo(python_process, small_photo):
    script = """
import sys, fcmseg
fcmseg.segment("photo.png").save("out")
kernels = {id(value): value for name, module in list(sys.modules.items()) if "fcmseg." in name
           for value in vars(module).values() if hasattr(value, "py_func")}
print(max(len(kernel.signatures) for kernel in kernels.values()))
"""
    assert python_process(script).stdout == "1\n"


@pytest.mark.slow
def test_ctrl_c_while_a_kernel_loads_waits_for_it_and_then_stops(python_process, small_photo):
    script = """
import signal, time, fcmseg.base.jit, fcmseg.results.result_maps
signal.signal(signal.SIGINT, signal.default_int_handler)
load = fcmseg.base.jit.quick_cache._Cache.load_overload
def interrupted(*args):
    fcmseg.base.jit.quick_cache._Cache.load_overload = load
    signal.raise_signal(signal.SIGINT)
    print("loaded")
    return load(*args)
fcmseg.base.jit.quick_cache._Cache.load_overload = interrupted
fcmseg.results.result_maps.ResultMaps.save = lambda *args: [time.sleep(0.01) for _ in range(6000)]
"""
    result = python_process(script + RUN, small_photo)
    assert (result.returncode, result.stdout) == (130, "loaded\n")
    assert "interrupted" in result.stderr
