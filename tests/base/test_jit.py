import pytest

KERNEL = """
from fcmseg.base.jit import kernel

@kernel
def double(x):
    return 2 * x
"""
ROUTINE = """
from fcmseg.base.jit import routine

@routine
def factor():
    return {}
"""
CALL = "from doubling import double; print(double(21), sum(double.stats.cache_hits.values()))"
WITHOUT_THE_PRIVATE_NAME = """
from numba.core.caching import Cache
hidden = Cache._load_overload
del Cache._load_overload
from fcmseg.base import jit
Cache._load_overload = hidden  # numba itself still needs it.
jit.start_runtime()
from doubling import double
print(jit.quick_cache, double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture(autouse=True)
def cache_beside_the_kernel(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)


@pytest.mark.slow
def test_without_numbas_private_names_kernels_still_run_and_are_cached(here, python_process):
    (here / "doubling.py").write_text(KERNEL)
    said = [python_process(WITHOUT_THE_PRIVATE_NAME).stdout.strip() for _ in range(2)]
    assert said == ["None 42 0", "None 42 1"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_heals_itself(here, python_process, suffix):
    (here / "doubling.py").write_text(KERNEL)
    python_process(CALL)
    (file,) = here.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert [python_process(CALL).stdout.strip() for _ in range(2)] == ["42 0", "42 1"]


@pytest.mark.slow
def test_an_edit_to_an_imported_routine_is_noticed(here, python_process):
    (here / "doubling.py").write_text(
        "from factor import factor" + KERNEL.replace("2 *", "factor() *")
    )
    said = []
    for value in (2, 30):
        (here / "factor.py").write_text(ROUTINE.format(value))
        said.append(python_process(CALL).stdout.strip())
    assert said == ["42 0", "630 0"]


READ_ONLY = """
import os, tempfile
from fcmseg.base import jit

# Permissions do not bind root, so the folders in WRITABLE stand for those that can be written.
allowed = lambda path: any(str(path).startswith(one) for one in os.environ["WRITABLE"].split())
access, temporary = os.access, tempfile.TemporaryFile
os.access = lambda path, mode: access(path, mode) and (mode != os.W_OK or allowed(path))
def attempt(dir):
    if not allowed(dir):
        raise PermissionError(dir)
    return temporary(dir=dir)
tempfile.TemporaryFile = attempt

from doubling import double
print(double(21), double(0.5), sum(double.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_a_read_only_installation_starts_warm(here, python_process, monkeypatch):
    (here / "doubling.py").write_text(KERNEL)
    python_process(CALL)  # Compiles for integers only.
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "home"))
    monkeypatch.setenv("WRITABLE", str(here / "home"))
    assert [python_process(READ_ONLY).stdout for _ in range(2)] == ["42 1.0 1\n", "42 1.0 2\n"]
    monkeypatch.setenv("WRITABLE", "")
    assert python_process(READ_ONLY).stdout == "42 1.0 1\n"
