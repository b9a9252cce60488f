"""The limits of containers and shells, read from files like the kernel's."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from coterie import InputError
from coterie._internal import machine

GB = 10**9
UNLIMITED = 9223372036854771712  # as version 1 writes it


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Has 64 cores and 100 GB free. Takes the process's groups, the mounts, and their files."""
    monkeypatch.setattr(machine, "PROC", tmp_path)
    monkeypatch.setattr(machine, "cores", lambda: [*range(64)])
    monkeypatch.setattr(
        machine.psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB)
    )
    monkeypatch.delenv(machine.CORES, raising=False)

    def limits(groups, mounts, files):
        lines = (
            f"32 23 0:29 {root} {tmp_path / name} rw shared:4 - {kind} cgroup rw\n"
            for name, (kind, root) in mounts.items()
        )
        for name, text in (files | {"cgroup": groups, "mountinfo": "".join(lines)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        return machine.usable_cores(), machine.free_memory() / GB

    return limits


def memory(group, limit, used, cached=0, name="max"):
    return {
        f"{group}/memory.{name}": limit,
        f"{group}/memory.current": used,
        f"{group}/memory.stat": f"anon 5\ninactive_file {cached // 2}\nactive_file {cached // 2}\n",
    }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"v2/job/step/cpu.max": "max 100000", **memory("v2/job/step", "max", GB)}, (64, 100)),
        ({"v2/cpu.max": "150000 100000", **memory("v2", 8 * GB, 3 * GB)}, (2, 5)),
        ({"v2/job/cpu.max": "400000 100000", "v2/job/step/cpu.max": "800000 100000"}, (4, 100)),
        (memory("v2/job", 8 * GB, 7 * GB, 2 * GB) | memory("v2/job/step", 6 * GB, GB), (64, 3)),
        (memory("v2/job/step", 4 * GB, 5 * GB, name="high"), (64, 0)),
        ({"v2/other/cpu.max": "100000 100000"}, (64, 100)),
    ],
)
def test_the_tightest_of_nested_groups_holds(host, files, expected):
    assert host("0::/job/step\n", {"v2": ("cgroup2", "/")}, files) == expected


@pytest.mark.parametrize(("root", "group"), [("/", "docker/a1/job"), ("/docker/a1", "job")])
@pytest.mark.parametrize(
    ("quota", "limit", "expected"), [(300_000, 8 * GB, (3, 6)), (-1, UNLIMITED, (64, 100))]
)
def test_version_1_is_read_from_outside_and_inside(host, root, group, quota, limit, expected):
    groups = "5:pids:/elsewhere\n4:memory:/docker/a1/job\n2:cpu,cpuacct:/docker/a1/job\n0::/\n"
    files = {
        f"cpu/{group}/cpu.cfs_quota_us": quota,
        f"cpu/{group}/cpu.cfs_period_us": 100_000,
        f"memory/{group}/memory.limit_in_bytes": limit,
        f"memory/{group}/memory.usage_in_bytes": 3 * GB,
        f"memory/{group}/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}\n",
    }
    assert host(groups, dict.fromkeys(["cpu", "memory"], ("cgroup", root)), files) == expected


def test_a_system_without_groups_is_limited_by_a_share_alone(host, monkeypatch):
    assert (machine.usable_cores(), machine.free_memory()) == (64, 100 * GB)
    monkeypatch.setenv("COTERIE_CORES", "3")
    assert machine.usable_cores() == 3
    monkeypatch.setenv("COTERIE_CORES", "0")
    with pytest.raises(InputError, match="COTERIE_CORES=0"):
        machine.usable_cores()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_what_is_left_of_a_ulimit_is_free(kind):
    script = f"""
import resource
from coterie._internal import machine
machine.free_system_memory = lambda: {100 * GB}
resource.setrlimit(resource.{kind}, ({4 * GB}, {4 * GB}))
assert {3.5 * GB} < machine.free_memory() < {4 * GB}
taken = bytes({GB})
assert {2.5 * GB} < machine.free_memory() < {3 * GB}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
