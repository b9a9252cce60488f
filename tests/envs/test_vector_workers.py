"""Host environments, stepped in worker processes."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import traceback
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
import toy_envs as toys

from coterie._internal import plugins
from coterie._internal.processes import WorkerDied, WorkerProcess
from coterie.envs.adapters.pettingzoo import PettingZooEnvironment
from coterie.envs.vector import pool
from coterie.envs.vector.arrays import arrays_in
from coterie.envs.vector.env_copy import AgentWriter, EnvCopy
from coterie.envs.vector.host import HostEnvironment
from coterie.envs.vector.shard import CopyFactory
from coterie.errors import RunError
from coterie.spec import EnvSpec, Group


def record(environment, workers, steps=30):
    """Every array that five copies return, in order."""
    rng = np.random.default_rng(0)
    with environment.vector_env(5, 7) as vector_env:
        assert len(vector_env.worker_pids) == workers
        results = [view := vector_env.reset(3)]
        for _ in range(steps):
            results.append(vector_env.step(environment.spec.random_actions(view, rng)))
            view = results[-1].view
    return np.concatenate(arrays_in(tuple(results)), axis=None)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Everything(toys.Masked):
    """Masks, a state, infos, global randomness, prints, and an agent that leaves early."""

    def is_present(self, agent):
        return agent == "agent_0" or self.time < self.tag % 9 + 1

    def reward(self, agent):
        print("paying", agent)
        return toys.GlobalRandom.observe(self, agent).sum()

    def info(self, agent):
        return {"ticks": self.time}

    layout = 0


def speaker_listener():
    from mpe2 import simple_speaker_listener_v4

    return simple_speaker_listener_v4.parallel_env()


@pytest.mark.parametrize(
    ("factory", "infos", "workers"), [(Everything, ["ticks"], 2), (speaker_listener, [], 1)]
)
def test_workers_give_the_same_results_and_keep_off_stdout(factory, infos, workers, capfd):
    here, there = (
        record(PettingZooEnvironment(factory, infos=infos, workers=n), n) for n in (0, workers)
    )
    np.testing.assert_array_equal(here, there)
    assert capfd.readouterr().out == ""


class CartPoleCopy(EnvCopy):
    """The least that an adapter for another library needs."""

    def __init__(self, spec, *args):
        super().__init__(*args)
        self.env = gymnasium.make("CartPole-v1")
        self.writers = {"cart": AgentWriter(spec, "cart", self.row.view)}

    def reset_env(self, seed):
        self.active = ["cart"]
        self.writers["cart"].write(self.env.reset(seed=seed)[0], None)

    def step_env(self, actions):
        observation, self.row.reward[0], terminated, *_ = self.env.step(actions[0])
        self.writers["cart"].write(observation, None)
        if terminated:
            self.active = []
            self.writers["cart"].clear()


def test_an_adapter_for_another_library_gets_workers_and_resets():
    env = gymnasium.make("CartPole-v1")
    spec = EnvSpec((Group(("cart",), env.observation_space, env.action_space),))
    factory = CopyFactory(partial(CartPoleCopy, spec), spec, infos=())
    here, there = (record(HostEnvironment(factory, 1e-5, n), n) for n in (0, 1))
    np.testing.assert_array_equal(here, there)
    with HostEnvironment(factory, 1e-5, 0).vector_env(1, 100) as vector_env:
        vector_env.reset(0)
        steps = [vector_env.step((np.float32([[[0, 1]]]),)) for _ in range(15)]
    (fall,) = (step for step in steps if step.done[0])
    assert fall.view.alive.all() and not fall.next_view.alive.any()


def test_vector_envs_share_workers_until_the_last_closes(tmp_path):
    (tmp_path / "my_env.py").write_text("import toy_envs\nclass Mine(toy_envs.Clock): pass")
    environment = PettingZooEnvironment(plugins.load(f"{tmp_path}/my_env.py:Mine"), workers=1)
    with environment.vector_env(2, 10) as training:
        actions = environment.spec.random_actions(training.reset(0), np.random.default_rng(0))
        training.step(actions)
        with environment.vector_env(4, 10) as evaluation:
            evaluation.reset(1)
            (worker,) = evaluation.worker_pids
        assert training.worker_pids == [worker]
        assert training.step(actions).view.state[:, 1].tolist() == [2, 2]
    assert is_gone(worker)


def test_a_factory_that_cannot_be_pickled_runs_here():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="all copies run here.*lock"):
        record(PettingZooEnvironment(lambda: lock and toys.Clock(), workers=1), workers=0, steps=1)


def test_an_environment_changed_since_its_import_runs_here(monkeypatch):
    monkeypatch.setattr(toys.Clock, "reward", lambda *_: 42.0)
    with pytest.warns(UserWarning, match="plays differently"):
        record(PettingZooEnvironment(toys.Clock, workers=1), workers=0, steps=1)


def fail_in_a_worker(failure):
    factory = partial(toys.Failing, failure, at=5, safe_pid=os.getpid())
    record(PettingZooEnvironment(factory, workers=1), workers=1)


def test_an_exception_in_a_worker_keeps_its_type_and_traceback():
    def fail():
        raise KeyError("no such crate")

    with pytest.raises(KeyError, match="no such crate") as caught:
        fail_in_a_worker(fail)
    assert "in fail\n" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (partial(os._exit, 3), "exited with status 3"),
        (partial(signal.raise_signal, signal.SIGKILL), "killed by SIGKILL"),
    ],
)
def test_a_worker_that_dies_ends_the_run_with_its_cause(failure, cause):
    with pytest.raises(RunError, match=cause):
        fail_in_a_worker(failure)


def test_any_module_can_be_a_worker_that_uses_its_channels_own_pickling(tmp_path, monkeypatch):
    (tmp_path / "doubler.py").write_text(
        "from coterie._internal.processes import attach\n"
        "channel = attach()\n"
        "channel.send(2 * channel.recv())\n"
        "raise SystemExit(channel.recv())\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    worker = WorkerProcess("doubler")
    worker.send([21])
    assert worker.receive() == [21, 21]
    worker.send(3)
    with pytest.raises(WorkerDied, match="exited with status 3"):
        worker.receive()


def test_a_script_without_a_main_guard_survives_ctrl_c_and_leaves_no_orphan(tmp_path):
    script = """
        import os, sys, time
        import toy_envs
        from coterie.envs.adapters.pettingzoo import PettingZooEnvironment

        def hang():
            print("stuck with JAX" if "jax" in sys.modules else "stuck")
            time.sleep(60)

        pid = os.getpid()
        environment = PettingZooEnvironment(lambda: toy_envs.Failing(hang, 5, pid), workers=1)
        vector_env = environment.vector_env(2, 100)
        vector_env.reset(0)
        try:
            print(*vector_env.worker_pids, flush=True)
            time.sleep(60)
        except KeyboardInterrupt:
            while True:
                vector_env.step(environment.spec.zero_actions(2))
    """
    preamble = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    (tmp_path / "script.py").write_text(preamble + textwrap.dedent(script))
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as parent:
        try:
            worker = int(parent.stdout.readline())
            os.killpg(parent.pid, signal.SIGINT)  # as a terminal does
            assert parent.stderr.readline() == "stuck\n"
        finally:
            parent.kill()
    deadline = time.monotonic() + 10
    while not is_gone(worker):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("cores", "copies", "step_seconds", "workers"),
    [(2, 16, 1e-4, 1), (2, 16, 5e-6, 0), (1, 16, 1.0, 0), (8, 1, 1.0, 0), (64, 4, 1e-2, 3)],
)
def test_workers_are_used_only_where_they_pay(monkeypatch, cores, copies, step_seconds, workers):
    monkeypatch.setattr(pool, "usable_cores", lambda: cores)
    assert pool.best_worker_count(copies, step_seconds) == workers
