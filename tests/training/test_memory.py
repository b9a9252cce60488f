import os
import subprocess
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import pytest
from tiny_worlds import EXAMPLES, Recall

import coterie
from coterie._internal.tracing import peak_bytes
from coterie.config.resolve import resolve
from coterie.envs.registry import WORLDS
from coterie.training import memory
from coterie.training.loop import Loop

GB = 10**9
LARGE_BATCH = {"learner.batch_size": 262_144, "learner.hidden": [4096, 4096]}
OWN_TORSO = {"learner.torso": f"{EXAMPLES}/own_torso.py:Torso", "learner.hidden": [1024]}
RECURRENT = {"learner.memory": "gru"}


def require(monkeypatch, free, env, settings):
    monkeypatch.setattr(memory.machine, "free_memory", lambda: free)
    memory.require_memory(Loop(*resolve(env, {}, settings)))


def test_a_trace_counts_products_while_they_are_needed():
    def layers(x, weight):
        first = jnp.tanh(x @ weight)
        return ((first @ weight) @ weight).sum() + (x @ weight).sum()

    def with_a_skip(x, weight):
        first = jnp.tanh(x @ weight)
        return (first @ weight) @ weight + first

    shapes = [jax.ShapeDtypeStruct(shape, "float32") for shape in ((1000, 10), (10, 10))]
    found = [peak_bytes(jax.make_jaxpr(f)(*shapes)) for f in (layers, with_a_skip)]
    assert found == [2 * 40_000, 3 * 40_000]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("env", "settings", "named"),
    [
        ("reference", LARGE_BATCH, r"an update.*batch_size = 262144.*hidden = \[4096, 4096\]"),
        ("reference", {"run.eval_episodes": 10**9}, "Lower run.eval_episodes"),
        ("reference", {"algo": "mappo", "run.steps_per_update": 10**7}, "run.steps_per_update"),
        (Recall, {**RECURRENT, "learner.sequence_length": 10**8}, "sequence_length"),
        ("reference", {**RECURRENT, "learner.memory_size": 10**9}, "memory_size"),
        slow("spread", {"algo": "comix", "learner.cem_samples": 10**9}, "cem_samples"),
        slow("spread", {"algo": "comix-amortised", "learner.proposal_samples": 10**7}, "proposal"),
        slow("spread", {"learner.mixer_width": 10**6}, "mixer_width"),
        slow("reference", {"algo": "mappo", "learner.epochs": 10**8}, "epochs"),
        slow(
            Recall,
            {"algo": "maddpg", "run.envs": 65_536, "learner.hidden": [8192]},
            "acting.*run.envs",
        ),
        slow("reference-3d", {"recipe": "paper", "learner.batch_size": 4096}, "batch_size"),
        slow("reference", {"learner.batch_size": 2**18, **OWN_TORSO}, "batch_size"),
    ],
)
def test_what_cannot_fit_is_refused_by_name(env, settings, named, monkeypatch):
    with pytest.raises(coterie.InputError, match=named):
        require(monkeypatch, 2 * GB, env, settings)


def test_weights_are_counted_without_being_made(monkeypatch):
    tracemalloc.start()
    try:
        with pytest.raises(coterie.InputError, match=r"the weights.*Lower learner\.hidden"):
            require(monkeypatch, 2 * GB, "reference", {"learner.hidden": [8192] * 4})
        assert tracemalloc.get_traced_memory()[1] < 0.1 * GB
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_close_case_is_decided_by_what_xla_takes(monkeypatch):
    """XLA lays this update out in about 1.2 GB, of which the trace shows 0.75."""
    settings = {"learner.batch_size": 65_536, "learner.hidden": [256, 256]}
    require(monkeypatch, 2 * GB, "reference", settings)
    with pytest.raises(coterie.InputError, match="an update"):
        require(monkeypatch, GB, "reference", settings)


@pytest.mark.parametrize("env", [*WORLDS, "humanoid-9-8"])
def test_a_default_run_is_not_even_traced(env, monkeypatch):
    monkeypatch.setattr(memory, "_traced_needs", lambda *_: pytest.fail("it was traced"))
    require(monkeypatch, 8 * GB if "humanoid" in env else 2 * GB, env, {})


@pytest.mark.parametrize("allocate", [lambda: jnp.zeros(2**48), lambda: bytes(2**60)])
def test_running_out_all_the_same_is_said_plainly(allocate):
    with pytest.raises(coterie.RunError, match=r"Memory ran out .* learner\.batch_size"):
        coterie.train(lambda: allocate())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ulimit -v")
def test_the_command_refuses_under_a_limit_of_4_gb(tmp_path):
    settings = [f"--set={key}={value}" for key, value in LARGE_BATCH.items()]
    limited = ["sh", "-c", 'ulimit -v 4000000 && exec "$@"', "sh", sys.executable]
    command = [*limited, "-m", "coterie", "train", "reference", *settings]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, os.listdir(tmp_path)) == (2, [])
    assert done.stderr.startswith("Error: This run needs")
