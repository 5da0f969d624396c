"""How many cores this process may keep busy."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(math.ceil(min(cores or 1, _quota())), 1)


@cache
def _quota() -> float:
    """The least processor quota, in cores, of a container or job and of the groups above it."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    quotas = [math.inf]
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(group.lstrip("/"))
        for folder in (_CGROUPS / controllers / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # No quota is "max", or -1 in the first version.
                quota, period = " ".join((folder / name).read_text() for name in files).split()
                quotas.append(int(quota) / int(period) if int(quota) > 0 else math.inf)
    return min(quotas)
