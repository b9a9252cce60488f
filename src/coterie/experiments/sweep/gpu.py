"""Sharing a GPU's memory among the processes of a sweep. Left alone, each takes most of it."""

import os
from collections.abc import Sequence

from coterie._internal import jax_settings
from coterie.experiments.sweep.job import Job

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
FRACTION, OLD_FRACTION = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
JAX_FRACTION = 0.75  # JAX's default. The rest is for what CUDA takes in each process.
PROCESS_BYTES = 2 * 10**9  # for a run's networks and batches
HIDDEN = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}


def start_without_preallocating() -> None:
    """Start JAX in the sweep's own process, which only checks the runs."""
    unset = PREALLOCATE not in os.environ
    os.environ.setdefault(PREALLOCATE, "false")
    try:
        jax_settings.device()
    finally:
        if unset:
            del os.environ[PREALLOCATE]


def memory_share(fraction: float) -> dict[str, str]:
    """The environment variables that keep a new process to a fraction of a GPU's memory."""
    return {PREALLOCATE: "false", FRACTION: f"{fraction:.4g}", OLD_FRACTION: ""}  # not both


def divide(groups: Sequence[Sequence[Job]], wanted: int) -> tuple[int, dict[str, str]]:
    """How many workers, up to `wanted`, fit on this machine's GPU, and the variables for each."""
    stats = jax_settings.device().memory_stats()
    if not stats:
        return wanted, {}
    allowed = float(os.environ.get(FRACTION) or os.environ.get(OLD_FRACTION) or JAX_FRACTION)
    total = stats["bytes_limit"] / allowed
    # This process holds much of it if the caller used JAX before the sweep.
    spare = allowed * (total - stats.get("pool_bytes", 0))
    # Twice the replay, which is copied as seeds are stacked.
    needed = PROCESS_BYTES + 2 * max(len(jobs) * jobs[0].point.replay_bytes for jobs in groups)
    count = max(min(wanted, int(spare // needed)), 1)
    return count, memory_share(spare / total / count)
