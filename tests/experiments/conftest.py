import json
from concurrent.futures import Future

import numpy as np
import pytest
import tomli_w

from coterie.experiments.sweep import local


@pytest.fixture
def fabricate(tmp_path):
    """Writes a run whose return climbs in a line to `score`, with no training."""

    def write(name, score=1.0, *, seed=0, reached=1000, extra=None, status=None, **settings):
        folder = tmp_path / "runs" / name
        folder.mkdir(parents=True)
        config = {"environment": "mine.py:make", "algo": "maddpg", "seed": seed, "steps": 1000}
        (folder / "config.toml").write_text(tomli_w.dumps(config | settings))
        full_status = {"state": "finished", "error": None, "code": {}} | (status or {})
        (folder / "status.json").write_text(json.dumps(full_status))
        records = [
            {"step": step, "seconds": step / 100 + seed, "return_mean": score * step / 1000}
            | (extra(step) if extra else {})
            for step in np.arange(250, reached + 1, 250).tolist()
        ]
        (folder / "metrics.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
        return folder

    return write


@pytest.fixture
def idle_workers(monkeypatch):
    """Local workers finish at once, with no process. It lists the variables given to each."""
    given = []

    class Idle:
        def __init__(self, cores, variables):
            given.append(variables)

        def train(self, jobs):
            (outcome := Future()).set_result([None] * len(jobs))
            return outcome

        def kill(self):
            pass

    monkeypatch.setattr(local, "Worker", Idle)
    return given


@pytest.fixture
def cluster(monkeypatch):
    """Two Ray nodes of one core each, which talk to nothing but each other, on loopback."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # despite its name: use loopback
    ray = pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    # Even without a dashboard and usage reports, that server asks clouds' metadata services.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    nodes = Cluster()
    try:
        for _ in range(2):
            nodes.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()
