"""A run with a user's own parts is a run like any other, whose policy needs none of their code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from tiny_worlds import (
    EXAMPLES,
    SMALL,
    SMALL_REPLAY,
    LateRoles,
    Roles,
    final_return,
    timeless,
    weights,
)

import coterie

OWN = Path(__file__).with_name("own_parts.py")
PARTS = {"torso": "StockTorso", "encoder": "AttentionEncoder", "optimiser": "Adagrad"}
PARTS |= {"critic": "CategoricalCritic"}


def train(out, steps, file, env="speaker-listener", **more):
    settings = SMALL_REPLAY | {f"learner.{key}": f"{file}:{name}" for key, name in PARTS.items()}
    settings["learner.extra_loss"] = f"{file.with_name('own_loss.py')}:Loss"
    return coterie.train(env, steps=steps, settings=settings, out=out, progress=False, **more)


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(EXAMPLES / "own_loss.py", folder)
    file = Path(shutil.copy(OWN, folder))
    return train(folder / "run", 800, file), file


def test_it_resumes_exactly_and_records_each_parts_code(own_run, tmp_path):
    straight, file = own_run
    halves = coterie.resume(train(tmp_path, 400, file), steps=800, progress=False)
    assert (weights(halves), timeless(halves)) == (weights(straight), timeless(straight))
    assert set(straight.status["code"]) == {*PARTS, "extra_loss"}


def test_an_optimiser_starts_from_its_own_state(own_run):
    first = load_file(min((own_run[0].path / "checkpoint").glob("state-*")))
    sums = [array for name, array in first.items() if "sum_of_squares" in name]
    assert sums and all((array == 0.25).all() for array in sums)


def test_it_starts_another_run(own_run, tmp_path):
    run, file = own_run
    assert weights(train(tmp_path, 8, file, init=run)) == weights(run)


def test_its_policy_acts_evaluates_and_exports_with_the_file_gone(own_run, tmp_path):
    run, file = own_run
    hidden = file.rename(file.with_suffix(".gone"))
    script = (
        "import coterie, json, sys\n"
        "from coterie.evaluation import api\n"
        "scores = api.evaluate(sys.argv[1], episodes=8, seed=2**63)\n"
        "coterie.load(sys.argv[1])({'speaker': [1, 0, 0]})\n"
        "coterie.export(sys.argv[1], out=sys.argv[2])\n"
        "assert not [name for name in sys.modules if name.startswith('own_')]\n"
        "print(json.dumps(scores))\n"
    )
    try:
        printed = subprocess.check_output([sys.executable, "-c", script, run, tmp_path])
    finally:
        hidden.rename(file)
    # These are the episodes of the run's last evaluation, which the user's own classes played.
    assert json.loads(printed)["return_mean"] == pytest.approx(
        run.metrics[-1]["return_mean"], rel=1e-4
    )
    assert {path.name for path in tmp_path.iterdir()} == {"speaker.onnx", "listener.onnx"}


@pytest.mark.slow
def test_a_sweep_keeps_it_apart_from_its_baseline_and_from_its_edited_self(tmp_path):
    file = Path(shutil.copy(EXAMPLES / "own_torso.py", tmp_path))
    (config := tmp_path / "sweep.toml").write_text(
        '[sweep.grid]\n"learner.torso" = ["mlp", "own_torso.py:Torso"]'
    )
    request = {"config": config, "steps": 56, "seeds": 1, "workers": 1, "settings": SMALL_REPLAY}
    first = coterie.sweep("reference", out=tmp_path / "runs", **request)
    file.write_text(file.read_text().replace("gelu", "silu"))
    second = coterie.sweep("reference", out=tmp_path / "runs", **request)
    assert first[0] == second[0] and first[1] != second[1]
    (task,) = coterie.report(tmp_path / "runs", page=False)["environments"]
    assert [len(method["runs"]) for method in task["methods"]] == [1, 1, 1]


@pytest.mark.slow
def test_an_image_encoders_statistics_follow_the_batches(tmp_path):
    settings = {"env.image_size": 16, "learner.image_encoder": f"{OWN}:PoolingEncoder"}
    request = {"algo": "ddpg", "steps": 160, "settings": SMALL_REPLAY | settings}
    run = coterie.train("reference-3d", out=tmp_path, progress=False, **request)
    state = load_file(max((tmp_path / "checkpoint").glob("state-*")))
    means = [
        x for name, x in state.items() if name.endswith("network/mean") and "opt_state" not in name
    ]
    assert len(means) == 3  # the actor's, the critic's and its target's
    assert all(x.shape == (2, 8) and x.all() and (x[0] != x[1]).all() for x in means)
    assert coterie.evaluate(run, episodes=2)["episodes"] == 2


@pytest.mark.slow
def test_a_critic_with_a_loss_of_its_own_learns(tmp_path):
    critic = {"learner.critic": f"{OWN}:CategoricalCritic"}
    assert final_return(LateRoles(), "maddpg", tmp_path, 48_000, **critic) > -0.03


@pytest.mark.slow
def test_an_extra_loss_reaches_the_torso_by_its_weight(tmp_path):
    def policy(name, **settings):
        out = tmp_path / name
        return weights(coterie.train(Roles(), steps=160, settings=SMALL_REPLAY | settings, out=out))

    loss = {"learner.extra_loss": f"{EXAMPLES}/own_loss.py:Loss"}
    off = policy("off", **loss, **{"learner.extra_loss_weight": 0})
    assert policy("on", **loss) != off == policy("plain")


@pytest.mark.slow
def test_classes_and_presets_may_be_given_as_objects(tmp_path):
    from parts.own_parts import Counting

    class Squares(coterie.Torso):
        def __init__(self, inputs, config):
            pass

        def __call__(self, x):
            return x**2

    preset = coterie.Preset.named("mappo").vary(learner=Counting, torso=Squares)
    settings = SMALL | {"run.steps_per_update": 64, "learner.normalise_observations": False}
    run = coterie.train(Roles(), algo=preset, steps=64, settings=settings, out=tmp_path / "run")
    last = coterie.resume(run, steps=128, env=Roles()).metrics[-1]
    assert last["doubled"] == pytest.approx(2 * last["entropy"])
    assert set(run.status["code"]) >= {"algorithm", "learner", "torso"}
    policy = coterie.load(run)
    np.testing.assert_equal(policy({"follower": [0.5]}), policy({"follower": [-0.5]}))
    with pytest.raises(coterie.InputError, match="torso is defined in a script or a notebook"):
        coterie.sweep("spread", settings={"learner.torso": Squares}, out=tmp_path / "sweep")


@pytest.mark.slow
def test_a_script_that_is_run_again_resumes_its_run_unless_its_part_was_edited(tmp_path):
    script = (
        "import coterie, pathlib\n"
        "class Mine(coterie.Torso):\n"
        "    def __init__(self, inputs, config): pass\n"
        "    def __call__(self, x): return 2 * x\n"
        "if pathlib.Path('run').exists(): coterie.resume('run', steps=64)\n"
        "else: coterie.train('spread', steps=32, settings={'learner.torso': Mine}, out='run')\n"
    )

    def run(text):
        return subprocess.run(
            [sys.executable, "-c", text], cwd=tmp_path, capture_output=True, text=True
        )

    assert run(script).returncode == 0
    assert "does not have it unchanged" in run(script.replace("2 * x", "3 * x")).stderr
    assert run(script).returncode == 0
    assert coterie.Run(tmp_path / "run").metrics[-1]["step"] == 64
