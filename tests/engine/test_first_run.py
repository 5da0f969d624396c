import os

import pytest

from fcmseg.base.cores import usable_cores

FIT = """
import sys, fcmseg
from fcmseg.engine.kernels.fused import PASSES
sys.executable = sys.argv[1] or sys.executable
centers = fcmseg.cluster([0, 1, 2, 10, 11, 12], c=2, m=1).centers
print(centers.ravel().tolist(), sum(PASSES["plain"].stats.cache_hits.values()))
"""


@pytest.mark.slow
@pytest.mark.skipif(usable_cores() < 2, reason="a second process needs a second core")
@pytest.mark.parametrize(("executable", "loaded"), [("", 1), ("python-is-gone", 0)])
def test_a_second_process_compiles_the_pass_if_it_can(here, python_process, executable, loaded):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(here / "cache")}
    said = python_process(FIT, executable, env=environment)
    assert (said.stdout.strip(), said.stderr) == (f"[1.0, 11.0] {loaded}", "")
