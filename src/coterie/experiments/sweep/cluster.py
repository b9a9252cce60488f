"""Running a sweep's jobs as tasks on a Ray cluster whose nodes share the sweep's folder."""

import contextlib
import importlib.util
import logging
import os
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from coterie.errors import InputError
from coterie.experiments.analysis.discovery import is_run
from coterie.experiments.sweep.job import POLL_SECONDS, Failure, FinishedJobs, Job
from coterie.runs.folder import Run

NO_USAGE_STATS = {"RAY_USAGE_STATS_ENABLED": "0"}
RETRIES = 5  # of a run whose worker or node is lost; an error in the run itself is not retried
CONNECT_SECONDS = 5
UNLOCK_SECONDS = 60  # for a cancelled worker to save its run and release its lock


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a cluster. A connection that the caller has made already is used, and left open."""
    if importlib.util.find_spec("ray") is None:
        raise InputError("--ray needs Ray: install the extra `ray`.")
    os.environ.update(NO_USAGE_STATS)
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        if address not in ("auto", "local"):  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition("://")[2].rpartition(":")
            if not (host and port.isdigit() and int(port) < 2**16):
                raise InputError(f"--ray {address}: give HOST:PORT, or auto on a cluster's node.")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at '{address}' ({error.strerror or error}). Start one with "
            "`ray start --head --disable-usage-stats`, and give the address that it prints."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def run_on_ray(
    jobs: Sequence[Job], workers: int | None, asked_to_stop: Callable[[], bool]
) -> FinishedJobs:
    """Train each job as a Ray task, with up to `workers` submitted at a time."""
    import ray

    def outcome(future: ray.ObjectRef) -> Failure | None:
        try:
            return ray.get(future)
        except ray.exceptions.RayError as error:
            return Failure(f"Ray gave up on it: {type(error).__name__}.", str(error))

    runtime_env = {"env_vars": NO_USAGE_STATS}
    task = ray.remote(num_cpus=1, max_retries=RETRIES, runtime_env=runtime_env)(_train_on_node)
    # A task that asked for more than any node has would wait for ever.
    largest = max(node["Resources"].get("memory", 0) for node in ray.nodes() if node["Alive"])
    queue, busy = deque(jobs), dict[ray.ObjectRef, Job]()
    try:
        while (queue or busy) and not asked_to_stop():
            while queue and len(busy) < (workers or len(jobs)):
                job = queue.popleft()
                memory = int(min(job.point.memory_bytes, largest or job.point.memory_bytes))
                busy[task.options(memory=memory).remote(job, Path.cwd())] = job
            ready, _ = ray.wait(list(busy), timeout=POLL_SECONDS)
            yield [(busy.pop(future), outcome(future)) for future in ready]
    finally:
        for future in busy:
            ray.cancel(future)  # it arrives as Ctrl-C, so the run saves itself
    for job in busy.values():
        _wait_for_unlock(job.run)


def _train_on_node(job: Job, working_directory: Path) -> Failure | None:
    if not is_run(job.run.path):
        return Failure(
            f"The node {socket.gethostname()} cannot see the run's folder. Put --out on storage "
            "that every node mounts at the same path."
        )
    _wait_for_unlock(job.run)
    with contextlib.chdir(working_directory if working_directory.is_dir() else Path.cwd()):
        return job.train()


def _wait_for_unlock(run: Run) -> None:
    deadline = time.monotonic() + UNLOCK_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(InputError), run.locked():
            return
        time.sleep(POLL_SECONDS)
