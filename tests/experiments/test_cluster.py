"""What a sweep asks of Ray, with a stand-in for the module."""

import os
import socket
import subprocess
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest.mock import Mock, patch

import cloudpickle
import pytest
from jaxlib.xla_client import generate_pjrt_gpu_plugin_options

import coterie
from coterie import InputError, RunError, cli
from coterie._internal import machine
from coterie.envs.vector.pool import best_worker_count
from coterie.experiments.sweep import cluster
from coterie.experiments.sweep.job import Job
from coterie.experiments.sweep.progress import SweepProgress


class RayError(Exception):
    pass


ERRORS = {
    name: type(name, (RayError,), {})
    for name in ("RayTaskError", "TaskCancelledError", "OutOfMemoryError", "WorkerCrashedError")
}


class Ray:
    """One node, which runs a task here as its result is fetched, unless `mishaps` has another."""

    __spec__ = ModuleSpec("ray", None)
    exceptions, ObjectRef = SimpleNamespace(RayError=RayError, **ERRORS), object

    def __init__(self):
        self.resources, self.mishaps, self.submitted = {"memory": 10**10, "GPU": 1}, [], []
        self.calls = Mock()
        self.init, self.cancel = self.calls.init, self.calls.cancel
        self.shutdown = self.calls.shutdown

    def is_initialized(self):
        return False

    def nodes(self):
        return [{"Alive": True, "Resources": self.resources}]

    def remote(self, **asked):
        def decorate(function):
            def submit(*arguments):
                self.submitted.append(asked)
                return Mock(call=(function, arguments), variables=asked["runtime_env"]["env_vars"])

            return Mock(options=lambda memory: Mock(remote=submit))

        return decorate

    def wait(self, futures, timeout):
        return futures[:1], futures[1:]

    def get(self, future):
        if self.mishaps:
            raise ERRORS[self.mishaps.pop(0)]("as Ray words it")
        function, arguments = future.call
        with patch.dict(os.environ, future.variables):
            return function(*arguments)


@pytest.fixture
def ray(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", stand_in := Ray())
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")  # so that it is put back
    monkeypatch.setattr(Job, "train", lambda job: job.run.set_status("finished"))
    return stand_in


@pytest.fixture
def sweep(ray, tmp_path):
    defaults = {"seeds": 1, "steps": 100, "ray": "auto", "out": tmp_path / "out"}
    return lambda **options: coterie.sweep("speaker-listener", **defaults | options)


@pytest.mark.parametrize("gpus", [None, 0.2])
def test_a_task_keeps_to_its_core_and_its_part_of_a_gpu(ray, sweep, monkeypatch, gpus):
    seen = {}

    def look(job):
        seen.update(os.environ, **generate_pjrt_gpu_plugin_options())
        seen.update(cores=machine.usable_cores(), workers=best_worker_count(16, 1.0))

    monkeypatch.setattr(Job, "train", look)
    monkeypatch.setattr(machine, "cores", lambda: [*range(64)])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    sweep(gpus=gpus)
    (asked,) = ray.submitted
    assert (asked["num_cpus"], asked["num_gpus"]) == (1, gpus or 0)
    assert (seen["cores"], seen["workers"], seen["PJRT_NPROC"]) == (1, 0, "1")
    assert seen["CUDA_VISIBLE_DEVICES"] == ("0" if gpus else "")
    assert seen.get("memory_fraction") == (0.15 if gpus else None)


def test_the_command_asks_for_a_fraction_of_a_gpu(ray, tmp_path):
    words = "sweep speaker-listener --seeds 1 --ray auto --gpus 0.5 --out"
    assert cli.run([*words.split(), str(tmp_path)]) == 0
    assert [asked["num_gpus"] for asked in ray.submitted] == [0.5]


def test_lost_workers_and_memory_kills_share_five_retries(ray, sweep):
    five = ["WorkerCrashedError"] * 2 + ["OutOfMemoryError"] * 3
    ray.mishaps = [*five, "OutOfMemoryError"]
    with pytest.raises(RunError, match="6 times, last with OutOfMemoryError"):
        sweep()
    # At any other number, Ray retries memory kills by itself, without end.
    assert [asked["max_retries"] for asked in ray.submitted] == [0] * 6
    ray.mishaps = five
    assert sweep()[0].status["state"] == "finished"


def test_an_error_in_the_task_is_not_retried(ray, sweep):
    ray.mishaps = ["RayTaskError"]
    with pytest.raises(RunError, match="RayTaskError"):
        sweep()
    assert len(ray.submitted) == 1


def test_runs_are_saved_before_an_error_here_leaves_the_cluster(ray, sweep, monkeypatch):
    monkeypatch.setattr(SweepProgress, "update", Mock(side_effect=BrokenPipeError))
    monkeypatch.setattr(cluster, "_wait_for_unlock", ray.calls.wait_for_unlock)
    with pytest.raises(BrokenPipeError):
        sweep(seeds=2)
    assert [call[0] for call in ray.calls.mock_calls][-3:] == [
        "cancel",
        "wait_for_unlock",
        "shutdown",
    ]


def test_a_cluster_that_cannot_serve_is_refused_with_nothing_written(ray, sweep, tmp_path):
    with pytest.raises(InputError, match="HOST:PORT"):
        sweep(ray="nonsense")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Ray cluster answers"):
            sweep(ray=f"127.0.0.1:{ours.getsockname()[1]}")
    with pytest.raises(InputError, match=r"from 0\.01 to 1"):
        sweep(gpus=2)
    del ray.resources["GPU"]
    with pytest.raises(InputError, match="no node of the cluster has a GPU"):
        sweep(gpus=0.5)
    ray.init.side_effect = RuntimeError(
        "Version mismatch: The cluster was started with:\n    Ray: 2.50.0\n    Python: 3.12.1\n"
    )
    with pytest.raises(InputError, match=r"(?s)Ray: 2\.50\.0.*Use the cluster's"):
        sweep()
    assert not (tmp_path / "out").exists()


def test_a_node_with_another_coterie_says_so(sweep, monkeypatch, tmp_path):
    monkeypatch.setattr(coterie, "__version__", "0.0.1")
    with pytest.raises(RunError, match=r"has Coterie 0\.0\.1, and this sweep has"):
        sweep()


def test_a_node_with_no_coterie_says_so():
    script = "import pickle, sys; sys.modules['coterie'] = None\n"
    script += "print(pickle.load(sys.stdin.buffer)(b'', '.'))"
    task = cloudpickle.dumps(cluster._task())  # as Ray sends it
    assert b"has no Coterie" in subprocess.check_output([sys.executable, "-c", script], input=task)
