"""Coterie leaves the user's JAX alone, and its settings leave Coterie's results alone."""

import contextlib
import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest
from jax._src.config import config_states
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from tiny_worlds import SMALL_REPLAY, timeless, weights

import coterie
from coterie._internal import compilation_cache, jax_settings
from coterie._internal.jax_settings import own_settings

UNUSUAL = {
    "jax_enable_x64": True,
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_default_prng_impl": "rbg",
    "jax_threefry_partitionable": False,
    "jax_default_matmul_precision": "bfloat16",
    "jax_debug_key_reuse": True,
    "jax_transfer_guard_host_to_device": "disallow",
}


def user_settings(settings):
    return jax_settings.applied({config_states[name]: value for name, value in settings.items()})


def python(script, *arguments, **variables):
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    subprocess.run(command, env=environment | {"PYTHONPATH": path} | variables, check=True)


def compile_something(number=1):
    jax.jit(lambda x: x * number + 0.125)(np.float32(1))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Coterie's cache folder, empty, in a process whose user has set up no cache."""
    monkeypatch.setattr(compilation_cache.platformdirs, "user_cache_path", lambda _: tmp_path)
    unset = {
        "jax_compilation_cache_dir": None,
        "jax_compilation_cache_max_size": -1,
        "jax_persistent_cache_min_compile_time_secs": 1.0,
    }
    reset_cache()
    with user_settings(unset):
        yield tmp_path / "compiled"
    reset_cache()


def entries(folder):
    return sorted(folder.glob("*-cache"))


def test_our_programs_are_cached_and_the_users_are_not(cache):
    before = jax.config.values
    with own_settings():
        compile_something(1)
    assert jax.config.values == before
    with user_settings({"jax_persistent_cache_min_compile_time_secs": 0.0}):
        compile_something(2)
    assert len(entries(cache)) == 1


@pytest.mark.parametrize(
    ("setting", "value", "kept"),
    [
        ("jax_compilation_cache_dir", "mine", 1),
        ("jax_compilation_cache_dir", "", 0),
        ("jax_enable_compilation_cache", False, 0),
        ("jax_persistent_cache_min_compile_time_secs", 600.0, 0),
    ],
)
def test_the_users_own_cache_settings_hold(setting, value, kept, cache, tmp_path):
    with contextlib.chdir(tmp_path), user_settings({setting: value}), own_settings():
        compile_something()
    assert (len(entries(tmp_path / "mine")), entries(cache)) == (kept, [])


def test_the_cache_heals_after_a_write_that_failed_half_way(cache, recwarn):
    cache.mkdir()
    (cache / "jit_cut-0123-cache").write_bytes(b"the disk filled before its -atime was written")
    for _ in range(2):
        with own_settings():
            compile_something()
    assert len(entries(cache)) == 2
    assert not recwarn.list


def test_a_callback_has_the_users_settings_and_the_run_has_not(small_run, tmp_path):
    seen = []
    with user_settings(UNUSUAL):
        before = jax.config.values
        run = coterie.train(
            config=small_run.path / "config.toml",
            out=tmp_path,
            callback=lambda _: seen.append(jax.device_put(np.ones(1))),
            progress=False,
        )
        assert jax.config.values == before
    assert [(x.dtype, x.device) for x in seen] == [(np.float64, jax.devices()[0])] * 4
    assert (weights(run), timeless(run)) == (weights(small_run), timeless(small_run))


def test_a_loaded_policy_plays_the_same_episode_under_any_settings(small_run):
    def play():
        policy, env = coterie.load(small_run), coterie.parallel_env("reference")
        observations, _ = env.reset(seed=3)
        for _ in range(3):
            observations, rewards, *_ = env.step(policy(observations))
        return {agent: x.tobytes() for agent, x in observations.items()}, rewards

    with user_settings(UNUSUAL):
        unusual = play()
    assert unusual == play()


def test_a_public_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(coterie.train)) is coterie.train


@pytest.mark.slow
def test_importing_and_training_change_nothing(tmp_path):
    script = f"""
        import os, sys, jax
        from jax._src import compilation_cache, xla_bridge
        def state():
            return jax.config.values, dict(os.environ), compilation_cache._cache, sys.stdout
        before = state()
        from coterie import *
        assert state() == before and not xla_bridge.backends_are_initialized()
        run = train("reference", steps=160, settings={SMALL_REPLAY}, out=sys.argv[1])
        evaluate(run, episodes=8)
        assert state() == before
    """
    python(script, tmp_path)


@pytest.mark.slow
def test_x64_from_the_environment_changes_no_result(small_run, tmp_path):
    script = """
        import pickle, sys, coterie
        from pathlib import Path
        out = Path(sys.argv[2])
        run = coterie.train(config=sys.argv[1], steps=800, out=out / "run")
        coterie.resume(run, steps=1600)
        coterie.export(run, out=out / "onnx")
        (out / "scores").write_bytes(pickle.dumps(coterie.evaluate(run, episodes=8)))
    """
    python(script, small_run.path / "config.toml", tmp_path, JAX_ENABLE_X64="1")
    assert weights(tmp_path / "run") == weights(small_run)
    assert pickle.loads((tmp_path / "scores").read_bytes()) == coterie.evaluate(
        small_run, episodes=8
    )
    for path in coterie.export(small_run, out=tmp_path / "plain").values():
        assert path.read_bytes() == (tmp_path / "onnx" / path.name).read_bytes()


@pytest.mark.slow
def test_a_policy_loads_and_acts_without_opening_a_gpu(small_run):
    script = """
        import sys, jax, coterie
        from jax._src import xla_bridge
        opened = []
        def gpu():
            opened.append(xla_bridge.make_cpu_client())
            return opened[0]
        xla_bridge.register_backend_factory("stand_in", gpu, priority=1000)
        before = jax.config.values
        policy = coterie.load(sys.argv[1])
        policy({a: policy.spec.group_of(a).observation_space.sample() for a in policy.agents})
        assert not opened and jax.config.values == before
        jax.config.update("jax_num_cpu_devices", 2)  # which JAX refuses once it has started
        assert jax.devices() == opened[0].devices()
    """
    python(script, small_run.path)
