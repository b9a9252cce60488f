"""Every algorithm on every kind of environment, and the installed package on every Python."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from mpe2 import simple_speaker_listener_v4
from tiny_worlds import SMALL

import coterie
from coterie.config.presets import PRESETS

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
CONTINUOUS = {"comix", "covdn", "comix-naf", "covdn-naf", "comix-amortised"}
DISCRETE, PARTS = {"qmix", "vdn", "iql"}, {"maddpg-decomposed", "maddpg-parts"}
KINDS = {
    "world": ("reference", CONTINUOUS | DISCRETE),
    "robot": ("hopper-3x1", DISCRETE | PARTS | {"maddpg-shared"}),
    "pettingzoo": (simple_speaker_listener_v4.parallel_env, CONTINUOUS | PARTS | {"maddpg-shared"}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algo", PRESETS)
def test_it_trains_resumes_evaluates_and_loads_or_says_why_not(algo, kind, tmp_path):
    source, refused = KINDS[kind]
    on_policy = PRESETS[algo].learner == "on-policy"
    settings = SMALL | ({"run.steps_per_update": 128} if on_policy else {"run.learning_starts": 64})
    request = {"algo": algo, "steps": 200, "settings": settings, "out": tmp_path, "progress": False}
    if algo in refused:
        with pytest.raises(coterie.InputError, match=f"{algo} needs .* Try "):
            coterie.train(source, **request)
        return
    run = coterie.resume(coterie.train(source, **request), steps=400, env=source, progress=False)
    assert 0 < run.metrics[0]["updates"] < run.metrics[1]["updates"]
    assert coterie.evaluate(run, episodes=8, env=source)["episodes"] == 8
    env = coterie.parallel_env(source) if isinstance(source, str) else source()
    actions = coterie.load(run)(env.reset(seed=0)[0])
    assert all(env.action_space(agent).contains(actions[agent]) for agent in env.agents)


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.parametrize("python", ["3.14", "3.15"])
def test_it_installs_outside_the_checkout_and_trains(python, origin, tmp_path):
    if not shutil.which("uv"):
        pytest.skip("needs uv, to find each Python")

    def call(*command):
        clean = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
        return subprocess.run(command, cwd=tmp_path, env=clean, check=True, capture_output=True)

    call("uv", "venv", "--python", python)
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        call("uv", "build", "--wheel", "--out-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    call("uv", "pip", "install", package)
    shutil.copy(ROOT / "examples" / "own_environment.py", tmp_path / "my_env.py")
    (tmp_path / "mine.toml").write_text('environment = "my_env:make"')
    command = tmp_path / ".venv" / "bin" / "coterie"
    assert b"success" in call(command, "train", "reference", "--steps", "3200").stdout
    if origin == "wheel":
        call(command, "train", "--config", "mine.toml", "--steps", "160", "--out", "mine")
        call(command, "resume", "mine", "--steps", "320")
        assert b"return_mean" in call(command, "eval", "mine", "--episodes", "2").stdout
