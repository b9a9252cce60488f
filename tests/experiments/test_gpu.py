"""How a local sweep divides a GPU, with a stand-in for the device."""

import os
import subprocess
import sys
from unittest.mock import Mock

import pytest
from jaxlib.xla_client import generate_pjrt_gpu_plugin_options

from coterie._internal import jax_settings
from coterie.experiments.sweep import local
from coterie.experiments.sweep.job import Job

GB = 10**9


@pytest.mark.parametrize(
    ("replay", "held", "allowed", "count", "fraction"),
    [
        (0.1, 0, None, 8, 0.75 / 8),
        (4, 0, None, 3, 0.25),  # each needs 10 of the 30 GB
        (20, 0, None, 1, 0.75),
        (0.5, 30, None, 2, 0.75 * 0.25 / 2),  # the caller's JAX has taken its share already
        (4, 0, 0.5, 2, 0.25),
    ],
)
def test_workers_divide_a_gpu_of_40_gb(
    monkeypatch, idle_workers, replay, held, allowed, count, fraction
):
    stats = {"bytes_limit": (allowed or 0.75) * 40 * GB, "pool_bytes": held * GB}
    monkeypatch.setattr(jax_settings, "device", lambda: Mock(memory_stats=lambda: stats))
    monkeypatch.setattr(local.machine, "usable_cores", lambda: 8)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", str(allowed or ""))
    point = Mock(memory_bytes=1, disk_bytes=1, replay_bytes=replay * GB, mappable=False)
    list(local.run_locally([Job(f"{'./' * n}.", point) for n in range(9)], None, lambda: False))
    assert len(idle_workers) == count
    for name, value in idle_workers[0].items():
        monkeypatch.setenv(name, value)
    options = generate_pjrt_gpu_plugin_options()  # as JAX would start in that worker
    assert options["memory_fraction"] == pytest.approx(fraction, rel=1e-3)
    assert options["preallocate"] is False


@pytest.mark.slow
@pytest.mark.parametrize("call", ["sweep('nowhere'", "reproduce('thesis', only='nothing'"])
def test_the_sweeps_own_process_takes_no_share_and_leaves_no_variable(call, tmp_path):
    script = f"""
import contextlib, os, coterie
from jaxlib import xla_client

def start(*args, make=xla_client.make_cpu_client, **options):
    print(xla_client.generate_pjrt_gpu_plugin_options().get("preallocate", True))
    return make(*args, **options)

xla_client.make_cpu_client = start
with contextlib.suppress(coterie.InputError):
    coterie.{call}, out="out")
print([name for name in os.environ if name.startswith("XLA_")])
"""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("XLA_")}
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables)
    assert said.split() == [b"False", b"[]"]
