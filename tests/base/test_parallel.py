import threading

import pytest

from fcmseg.base.parallel import limits, map_blocks


def test_nested_work_keeps_its_order():
    with limits(threads=4):
        table = map_blocks(lambda i: map_blocks(lambda j: (i, j), range(20)), range(20))
    assert table == [[(i, j) for j in range(20)] for i in range(20)]


def test_an_error_on_any_thread_reaches_the_caller():
    caller, both = threading.get_ident(), threading.Barrier(2, timeout=30)

    def fail_elsewhere(item):
        both.wait()
        if threading.get_ident() != caller:
            raise KeyError(item)

    with limits(threads=2), pytest.raises(KeyError):
        map_blocks(fail_elsewhere, range(2))


def test_work_too_large_for_the_budget_runs_one_at_a_time():
    with limits(threads=4, max_memory=100):
        used = map_blocks(lambda _: threading.get_ident(), range(1000), bytes_each=40)
    assert set(used) == {threading.get_ident()}
