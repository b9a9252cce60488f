"""What this process may use of the machine."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def cores() -> list[int]:
    """The ids of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    count = len(cores())
    with suppress(OSError, ValueError):  # a container may have a quota below its affinity
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def free_memory() -> int:
    """Bytes available, within a container's limit if there is one."""
    limit = CGROUP_MEMORY_LIMIT.read_text().strip() if CGROUP_MEMORY_LIMIT.is_file() else "max"
    available = psutil.virtual_memory().available
    return min(available, int(limit)) if limit.isdigit() else available
