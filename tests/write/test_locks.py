"""Runs that share a folder, on file systems whose locks differ from this machine's."""

import errno
import fcntl
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fcmseg.write.locks import holding, locked
from fcmseg.write.staging import commit_folder, stage, tidy, write_file

ON_NFS = """
import fcntl, os, stat, sys, time
from pathlib import Path
flock = fcntl.flock
fcntl.flock = lambda fd, how: stat.S_ISDIR(os.fstat(fd).st_mode) or flock(fd, how)
from fcmseg.results.folder import ResultFolder

def fill(folder):
    for number in range(11):
        (folder / f"{number}.png").write_text(sys.argv[1])
        time.sleep(0.0005)
    return {"format_version": 1}

for number in range(20):
    for name in (f"{sys.argv[1]}{number}", f"both{number % 2}"):
        place = ResultFolder(Path("out", name), {"input": {}, "options": {sys.argv[1]: number}})
        place.finished() or place.write(fill)
"""


def without_locks(descriptor, how):
    raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))


@pytest.fixture(params=["local", "NFS", "no locks", "Windows"])
def file_system(request, monkeypatch, here):
    flock, unlink = fcntl.flock, Path.unlink

    def on_files_only(descriptor, how):
        stat.S_ISDIR(os.fstat(descriptor).st_mode) or flock(descriptor, how)

    def unless_lock(path, **how):
        if path.name.endswith("lock"):
            raise PermissionError(errno.EACCES, "The file is open")
        unlink(path, **how)

    monkeypatch.setattr(fcntl, "flock", without_locks if "no" in request.param else on_files_only)
    if request.param == "Windows":
        monkeypatch.setattr(Path, "unlink", unless_lock)
    return request.param


def test_holders_take_turns(file_system, here):
    counter = here / "counter"
    counter.write_text("0")

    def add_one(_):
        with locked(here):
            count = int(counter.read_text())
            time.sleep(0.0002)
            counter.write_text(str(count + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(120)))
    assert counter.read_text() == "120"
    assert file_system == "Windows" or [*here.iterdir()] == [counter]


def test_threads_lose_no_file(file_system):
    def write(number):
        write_file(Path(f"out/{number}.png"), bytes([number]), overwrite=False)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(60)))
    assert sorted(file.read_bytes()[0] for file in Path("out").glob("*.png")) == [*range(60)]


def test_what_a_killed_run_left_is_cleared_and_a_live_runs_is_not(file_system, here):
    dead, alive = (here / ".fcmseg-staging" / name for name in ("dead", "alive"))
    dead.mkdir(parents=True), alive.mkdir()
    with holding(alive.with_suffix(".lock")), stage(here) as own:
        tidy(here)
        assert (dead.exists(), alive.exists(), own.exists()) == (False, True, True)


def test_two_nodes_on_nfs_leave_whole_results_and_no_litter(here):
    nodes = [subprocess.Popen([sys.executable, "-c", ON_NFS, node]) for node in "ab"]
    assert [node.wait() for node in nodes] == [0, 0]
    folders = list(Path("out").iterdir())
    assert len(folders) == 42
    for folder in folders:
        assert len([*folder.iterdir()]) == 12
        assert len({file.read_text() for file in folder.glob("*.png")}) == 1


def test_a_lock_file_that_was_replaced_meanwhile_does_not_count(here, monkeypatch):
    """On NFS, a file that is removed while open lives on under another name."""
    flock, file, moves = fcntl.flock, here / "lock", [".nfs0001"]

    def overtaken(descriptor, how):
        if moves and os.fstat(descriptor).st_nlink:
            file.rename(moves.pop())
        flock(descriptor, how)

    monkeypatch.setattr(fcntl, "flock", overtaken)
    with holding(file), ThreadPoolExecutor(1) as pool:
        assert not moves
        assert not pool.submit(lambda: holding(file, wait=False).__enter__()).result()


def test_a_replacement_that_was_cut_short_is_completed(file_system, here, monkeypatch):
    (staged := here / ".fcmseg-staging" / "dead").mkdir(parents=True)
    for folder, content in ((here, "old"), (staged, "new")):
        (folder / "map").write_text(content), (folder / "summary").write_text(content)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda *_: sys.exit())
        commit_folder(staged, here, (), "summary")
    assert not (here / "summary").exists()
    tidy(here)
    assert [(here / name).read_text() for name in ("map", "summary")] == ["new", "new"]
