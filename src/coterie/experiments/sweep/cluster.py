"""Running a sweep's jobs as tasks on a Ray cluster whose nodes share the sweep's folder."""

import contextlib
import importlib.util
import logging
import os
import socket
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from coterie.errors import InputError
from coterie.experiments.analysis.discovery import is_run
from coterie.experiments.sweep.job import LOOK_SECONDS, Ended, Failure, Job
from coterie.runs.folder import Run

NO_REPORTING = {"RAY_USAGE_STATS_ENABLED": "0"}
RETRIES = 5  # of a run whose worker or node is lost; an error in the run itself is not retried
CONNECT_SECONDS = 5
RELEASE_SECONDS = 60  # for a worker that is on its way out to save its run and let go of it


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a cluster. A connection that the caller has made already is used, and left open."""
    if importlib.util.find_spec("ray") is None:
        raise InputError("--ray needs Ray: install the extra `ray`.")
    os.environ.update(NO_REPORTING)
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
) -> Generator[Ended, None, None]:
    """Train the jobs, and yield at least every LOOK_SECONDS until all have ended or stopped."""
    import ray

    environment = {"env_vars": NO_REPORTING}
    task = ray.remote(num_cpus=1, max_retries=RETRIES, runtime_env=environment)(_task)
    # A task that asked for more than any node has would wait for ever.
    largest = max(node["Resources"].get("memory", 0) for node in ray.nodes() if node["Alive"])
    queue, busy = deque(jobs), dict[Any, Job]()
    try:
        while (queue or busy) and not asked_to_stop():
            while queue and len(busy) < (workers or len(jobs)):
                job = queue.popleft()
                sized = task.options(memory=int(min(job.memory, largest or job.memory)))
                busy[sized.remote(job, Path.cwd())] = job
            ready, _ = ray.wait(list(busy), timeout=LOOK_SECONDS)
            yield [(busy.pop(reference), _outcome(reference)) for reference in ready]
    finally:
        for reference in busy:
            ray.cancel(reference)  # it arrives as Ctrl-C, so the run saves itself
    for job in busy.values():
        _await_release(job.run)


def _task(job: Job, home: Path) -> Failure | None:
    if not is_run(job.run.path):
        return Failure(
            f"The node {socket.gethostname()} cannot see the run's folder. Put --out on storage "
            "that every node mounts at the same path."
        )
    _await_release(job.run)
    with contextlib.chdir(home if home.is_dir() else Path.cwd()):
        return job.carry_out()


def _outcome(reference: Any) -> Failure | None:
    import ray

    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        return Failure(f"Ray gave up on it: {type(error).__name__}.", str(error))


def _await_release(run: Run) -> None:
    deadline = time.monotonic() + RELEASE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(InputError), run.locked():
            return
        time.sleep(LOOK_SECONDS)
