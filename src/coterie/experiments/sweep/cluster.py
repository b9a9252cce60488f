"""Running a sweep's jobs as tasks on a Ray cluster whose nodes share the sweep's folder."""

import contextlib
import importlib.util
import logging
import os
import pickle
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from coterie._internal import machine
from coterie._internal.version import __version__
from coterie.errors import InputError
from coterie.experiments.analysis.discovery import is_run
from coterie.experiments.sweep import gpu
from coterie.experiments.sweep.job import POLL_SECONDS, Failure, FinishedJobs, Job
from coterie.runs.folder import Run

NO_USAGE_STATS = {"RAY_USAGE_STATS_ENABLED": "0"}
RETRIES = 5  # of a run whose worker or node is lost, or killed for memory
CONNECT_SECONDS = 5
UNLOCK_SECONDS = 60  # for a cancelled worker to save its run and release its lock


@contextlib.contextmanager
def connected(address: str, gpus: float | None = None) -> Iterator[None]:
    """Join a cluster. A connection that the caller has made already is used, and left open."""
    if importlib.util.find_spec("ray") is None:
        raise InputError("--ray needs Ray: install the extra `ray`.")
    os.environ.update(NO_USAGE_STATS)
    import ray

    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            _join(address)
            stack.callback(ray.shutdown)
        if gpus and not _most_on_a_node("GPU"):
            raise InputError(f"gpus = {gpus}, but no node of the cluster has a GPU. Leave it out.")
        yield


def _join(address: str) -> None:
    import ray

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
    except RuntimeError as error:
        if "Version mismatch" not in str(error):  # Ray has no class for it
            raise
        raise InputError(f"{str(error).strip()}\nUse the cluster's Ray and Python here.") from None


def run_on_ray(
    jobs: Sequence[Job],
    workers: int | None,
    asked_to_stop: Callable[[], bool],
    gpus: float | None = None,
) -> FinishedJobs:
    """Train each job as a Ray task, with up to `workers` submitted at a time."""
    import ray

    # Ray only counts what a task asks for. These keep the task to it.
    variables = NO_USAGE_STATS | machine.core_share(1)
    variables |= gpu.memory_share(gpu.JAX_FRACTION * gpus) if gpus else gpu.HIDDEN
    # Retries are counted here, as Ray would retry a task that it killed for memory without end.
    task = ray.remote(
        num_cpus=1, num_gpus=gpus or 0, max_retries=0, runtime_env={"env_vars": variables}
    )(_task())
    # A task that asked for more than any node has would wait for ever.
    largest = _most_on_a_node("memory")
    queue, busy, losses = deque(jobs), dict[ray.ObjectRef, Job](), Counter[Job]()

    def collect(future: ray.ObjectRef) -> Iterator[tuple[Job, Failure | None]]:
        job = busy.pop(future)
        try:
            failure = ray.get(future)
        except (ray.exceptions.RayTaskError, ray.exceptions.TaskCancelledError) as error:
            failure = Failure(f"Its task ended with {type(error).__name__}.", str(error))
        except ray.exceptions.RayError as error:
            losses[job] += 1
            if losses[job] <= RETRIES:
                queue.append(job)
                return
            cause = f"Ray lost it {losses[job]} times, last with {type(error).__name__}."
            failure = Failure(cause, str(error))
        yield job, Failure(failure) if isinstance(failure, str) else failure

    waiting = True
    try:
        while (queue or busy) and not asked_to_stop():
            while queue and len(busy) < (workers or len(jobs)):
                job = queue.popleft()
                memory = int(min(job.point.memory_bytes, largest or job.point.memory_bytes))
                busy[task.options(memory=memory).remote(pickle.dumps(job), str(Path.cwd()))] = job
            ready, _ = ray.wait(list(busy), timeout=POLL_SECONDS)
            yield [ended for future in ready for ended in collect(future)]
    except KeyboardInterrupt:  # the second one, which does not wait
        waiting = False
        raise
    finally:  # also on an error here, since leaving the cluster kills the tasks
        for future in busy:
            ray.cancel(future)  # it arrives as Ctrl-C, so the run saves itself
        for job in busy.values() if waiting else ():
            _wait_for_unlock(job.run)


def _most_on_a_node(resource: str) -> float:
    import ray

    return max(node["Resources"].get(resource, 0) for node in ray.nodes() if node["Alive"])


def _task() -> Callable[[bytes, str], Failure | str | None]:
    """A function that Ray sends whole, so that it runs whichever Coterie a node has, or none."""
    ours, module = __version__, __name__

    def train(job: bytes, working_directory: str) -> Any:
        theirs = (
            importlib.util.find_spec("coterie") and importlib.import_module("coterie").__version__
        )
        if theirs != ours:
            found = f"Coterie {theirs}" if theirs else "no Coterie"
            return (
                f"The node {socket.gethostname()} has {found}, and this sweep has {ours}. "
                "Install the same version on every node."
            )
        on_node = importlib.import_module(module)._train_on_node
        return on_node(pickle.loads(job), Path(working_directory))

    return train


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
