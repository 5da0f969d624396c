KERNEL = """
from fcmseg.base.jit import kernel

@kernel
def double(x):
    return 2 * x
"""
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


def test_without_numbas_private_names_kernels_still_run_and_are_cached(here, python_process):
    (here / "doubling.py").write_text(KERNEL)
    said = [python_process(WITHOUT_THE_PRIVATE_NAME).stdout.strip() for _ in range(2)]
    assert said == ["None 42 0", "None 42 1"]
