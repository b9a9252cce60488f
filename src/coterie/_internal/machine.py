"""What this process may use of the machine."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from coterie.errors import InputError

PROC = Path("/proc/self")
CORES = "COTERIE_CORES"
# The numbers of threads of OpenMP, of three kinds of BLAS, and of XLA.
THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "PJRT_NPROC",
)
# By version of cgroups, 2 and then 1. "max", or a quota of -1, means that there is no limit.
CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def cores() -> list[int]:
    """The ids of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many cores to keep busy, within any container's quota and this process's share."""
    return min([len(cores()), *_cpu_quotas(), *_given_cores()])


def core_share(count: int) -> dict[str, str]:
    """The environment variables that keep a new process to `count` cores."""
    asked = {name: os.environ.get(name, "") for name in (CORES, *THREADS)}
    return {
        name: value if value.isdecimal() and 0 < int(value) < count else str(count)
        for name, value in asked.items()
    }


def free_memory() -> int:
    """The bytes that this process can still take."""
    return max(min([free_system_memory(), *_left_of_ulimits()]), 0)


def free_system_memory() -> int:
    """The bytes that this process and its workers can still take between them."""
    return max(min([psutil.virtual_memory().available, *_left_in_cgroups()]), 0)


def _given_cores() -> Iterator[int]:
    if given := os.environ.get(CORES):
        if not (given.isdecimal() and int(given)):
            raise InputError(f"{CORES}={given}: give a number of cores, such as 4, or unset it.")
        yield int(given)


def _cpu_quotas() -> Iterator[int]:
    for group in _cgroups("cpu"):
        for names in CPU_FILES:
            with suppress(OSError, ValueError):
                quota, period = map(int, _words(group, *names))
                if quota > 0:
                    yield math.ceil(quota / period)


def _left_in_cgroups() -> Iterator[int]:
    for group in _cgroups("memory"):
        for *names, prefix in MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit, used = map(int, _words(group, *names))
                words = _words(group, "memory.stat")
                stat = dict(zip(words[::2], words[1::2], strict=True))
                # Cached files count as used, but give way.
                cached = (stat.get(prefix + name, 0) for name in ("active_file", "inactive_file"))
                yield limit - used + sum(map(int, cached))


def _left_of_ulimits() -> Iterator[int]:
    """`ulimit -v` and `ulimit -d` hold for each process apart, and not on Windows or macOS."""
    if hasattr(process := psutil.Process(), "rlimit"):
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups, and of those around them, which bind it too."""
    paths = {}
    for line in _lines("cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines("mountinfo"):
        (root, mounted_at), kind = line.split()[3:5], line.partition(" - ")[2].split(" ")[0]
        if own := paths.get(kind):
            # A container sees only the part of the tree that is under `root`.
            inner = own.relative_to(root if own.is_relative_to(root) else own)
            yield from (Path(mounted_at, level) for level in (inner, *inner.parents))


def _lines(name: str) -> list[str]:
    with suppress(OSError):  # only Linux has these files
        return os.fsdecode((PROC / name).read_bytes()).splitlines()
    return []


def _words(group: Path, *names: str) -> list[str]:
    return [word for name in names for word in (group / name).read_text("ascii").split()]
