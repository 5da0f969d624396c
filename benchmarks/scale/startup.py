"""The first run of a job, which compiles into an empty cache, and the run after it.

With `FCMSEG_RELEASED` set to a checkout of 0.2.0, that release's first run is timed as well.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Bench, Cost, Row, command_cost, duration, floor_row

TITLE = "The first run"
HERE = Path(__file__).parents[2]


def cost(bench: Bench, checkout: Path | str, arguments: list[object], *, cold: bool) -> Cost:
    cache, out = bench.scratch / "cache", bench.scratch / "out"
    for folder in [out, *[cache] * cold]:
        shutil.rmtree(folder, ignore_errors=True)
    # With -P, the working folder does not hide the checkout.
    command = [sys.executable, "-P", "-m", "fcmseg", *arguments, "-o", out, "--quiet"]
    environment = {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(checkout)}
    return command_cost(command, 1, environment=environment)


def measure(bench: Bench) -> Iterator[Row]:
    photo = bench.photos()[0]
    jobs: dict[str, list[object]] = {
        "A photo": [photo],
        "A head": [bench.data / "mri" / "colin27_t1_head.nii.gz"],
        "`quantize`": ["quantize", photo],
    }
    for case, arguments in jobs.items():
        first, second = (cost(bench, HERE, arguments, cold=cold) for cold in (True, False))
        following = f"the next run {duration(second.seconds)}"
        yield Row(case, duration(first.seconds), following, f"{first.megabytes:.0f} MB")
        if released := os.environ.get("FCMSEG_RELEASED"):
            theirs = cost(bench, released, arguments, cold=True).seconds
            yield floor_row("The same", first.seconds, "0.2.0", theirs, 0.6)
