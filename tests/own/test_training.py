"""Training on users' environments: what is learned, and what is said when something is wrong."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import toy_envs
from gymnasium import spaces
from own import playgrounds
from own.playgrounds import Metronome, Still, TugOfWar
from PIL import Image

import coterie
from coterie import cli
from coterie._internal import plugins
from coterie.config.keys import flatten
from coterie.config.resolve import resolve
from coterie.runs.checkpoint import Checkpointer
from coterie.runs.saved_policy import SavedPolicy
from coterie.training import trainer
from coterie.training.loop import Loop

METRONOME = "own.playgrounds:Metronome"
EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = {
    "learner.hidden": [8],
    "learner.batch_size": 16,
    "learner.random_steps": 0,
    "run.envs": 2,
    "run.learning_starts": 20,
    "run.steps_per_update": 2,
    "run.replay_size": 1000,
    "run.eval_episodes": 2,
}
# Every run of the metronome has these settings, so that it is compiled once.
VALUES = TINY | {
    "algo": "iql",
    "learner.batch_size": 64,
    "learner.gamma": 0.9,
    "learner.tau": 0.2,
    "learner.critic_lr": 0.01,
    "learner.normalise_values": False,
    "run.workers": 1,
    "run.reward_offset": 0,
}


def train(env, out, steps, settings=VALUES, **more):
    return coterie.train(env, steps=steps, out=out, settings=settings, progress=False, **more)


def words(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A run on a user's own file that its callback stopped, and the records that it saw."""
    folder, seen = tmp_path_factory.mktemp("own"), []
    file = shutil.copy(playgrounds.__file__, folder / "my_env.py")

    def second_is_enough(record):
        seen.append(record)
        return len(seen) == 2

    settings = VALUES | {"run.eval_every": 40, "env.ending": "never", "run.max_episode_steps": 8}
    return train(
        f"{file}:Metronome", folder / "run", 200, settings, callback=second_is_enough
    ), seen


@pytest.mark.parametrize(("ending", "value"), [("time", 10), ("death", 1 / (1 - 0.9 * 0.8))])
def test_values_bootstrap_past_a_time_limit_but_not_past_a_termination(tmp_path, ending, value):
    run = train(Metronome, tmp_path, 2000, VALUES | {"env.ending": ending, "learner.n_step": 1})
    utility = SavedPolicy.load(run).policy.networks[0]
    # A constant observation is standardised to zero.
    np.testing.assert_allclose(utility.net(np.zeros((2, 2), np.float32)), value, rtol=0.1)


@pytest.mark.slow
def test_rivals_in_a_turn_based_game_each_follow_their_own_reward(tmp_path):
    run = train(
        TugOfWar, tmp_path, 1200, TINY | {"learner.actor_lr": 0.01, "run.workers": 1}, algo="maddpg"
    )
    pulls = coterie.load(run)({"east": [0.4], "west": [0.4]})
    assert pulls["east"] > 0.8 and pulls["west"] < -0.8  # their mean reward is always zero
    assert run.metrics[-1]["episode_length"] == 5


@pytest.mark.slow
def test_long_episodes_are_evaluated_less_unless_a_number_is_given(tmp_path, monkeypatch):
    asked, score = [], trainer.score_best_way
    monkeypatch.setattr(
        trainer, "score_best_way", lambda e, *a, **k: asked.append(e.episodes) or score(e, *a, **k)
    )
    settings = {key: value for key, value in VALUES.items() if key != "run.eval_episodes"}
    settings |= {"run.eval_every": 400, "env.ending": "never"}
    for length, more in [(4, {}), (100, {}), (100, {"run.eval_episodes": 3})]:
        changes = settings | more | {"run.max_episode_steps": length}
        train(METRONOME, tmp_path / str(len(asked)), 800, changes)
    assert asked == [4, 8, 1, 1, 3, 3]  # the last of a run counts all its training episodes


def test_a_callback_sees_each_evaluation_and_can_stop_the_run(stopped):
    run, seen = stopped
    assert [record["step"] for record in seen] == [40, 80]
    assert seen == run.metrics and run.status["state"] == "stopped"


def test_a_run_resumes_elsewhere_and_tells_of_cuts_and_changed_code(stopped, tmp_path, capfd):
    run = coterie.Run(shutil.copytree(stopped[0], tmp_path / "moved"))
    (edited := tmp_path / "my_env.py").write_text(Path(playgrounds.__file__).read_text() + "# new")
    assert cli.run(["resume", str(run), f"--env={edited}:Metronome"]) == 0
    told = capfd.readouterr().err
    assert "code of the environment has changed" in told and "run.max_episode_steps" in told
    assert [record["step"] for record in run.metrics] == [40, 80, 120, 160, 200]
    assert run.metrics[-1]["cut"] == 2 * (40 // 8 + 60 // 8)


def test_eval_shows_cuts_and_tells_of_changed_code_only_then(stopped, capfd):
    run = stopped[0]
    scores = coterie.evaluate(run, episodes=2)
    assert (scores["cut"], scores["return_mean"]) == (1, 8)
    assert "changed" not in capfd.readouterr().err
    with (run.path.parent / "my_env.py").open("a") as file:
        file.write("# edited\n")
    coterie.evaluate(run, episodes=2)
    assert "code of the environment has changed" in capfd.readouterr().err


def test_changed_spaces_are_refused_by_agent(stopped, tmp_path, capfd):
    run = stopped[0]
    assert cli.run(["eval", str(run), "--set=env.width=3"]) == 2
    assert "Agent right was trained with observation space" in capfd.readouterr().err
    with pytest.raises(coterie.InputError, match="Agent right"):
        coterie.resume(run, env=lambda ending: Metronome(ending, width=3))
    with pytest.raises(coterie.InputError, match="Agent right"):
        train(Metronome, tmp_path / "new", 100, VALUES | {"env.width": 3}, init=run)


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("reward", "reward is nan"),
        ("observation", "observation holds inf"),
        pytest.param("shape", "observation has shape (3,)", marks=pytest.mark.slow),
    ],
)
def test_a_bad_value_stops_the_run_and_spares_its_checkpoint(tmp_path, capfd, fault, told):
    settings = VALUES | {"env.fault": fault, "run.checkpoint_seconds": 0, "run.eval_every": 60}
    assert cli.run(["train", METRONOME, f"--out={tmp_path}", *words(settings)]) == 1
    message = capfd.readouterr().err
    assert "Agent 'right'" in message and "step 50" in message and told in message
    assert 60 <= SavedPolicy.load(tmp_path).step < 100
    mended = coterie.resume(tmp_path, steps=120, env=lambda fault: Metronome(), progress=False)
    assert mended.metrics[-1]["updates"] == (120 - 20) // 2


def test_check_describes_an_environment_and_lists_its_breaches(capfd):
    assert cli.run(["check", METRONOME, "--set=env.fault=bounds"]) == 0
    shown = " ".join(capfd.readouterr().out.split())
    for part in ("left, right", "Discrete(2)", "steps a second", "qmix", "Breach: right"):
        assert part in shown
    assert "comix" not in shown
    assert cli.run(["check", METRONOME, "--set=env.fault=reward"]) == 1


@pytest.mark.parametrize("command", ["check", "eval"])
def test_an_environment_that_prints_does_not_spoil_json(stopped, capfd, command):
    subject = [METRONOME] if command == "check" else [str(stopped[0]), "--episodes=2"]
    talk = {"env.fault": "talk", "run.max_episode_steps": 60}
    assert cli.run([command, *subject, *words(talk), "--json"]) == 0
    printed = capfd.readouterr()
    assert json.loads(printed.out)
    assert "tick" in printed.err and "tock" in printed.err


def test_the_users_own_errors_are_not_hidden(tmp_path):
    (tmp_path / "broken.py").write_text("import a_package_that_they_forgot")
    with pytest.raises(ModuleNotFoundError, match="a_package_that_they_forgot"):
        cli.run(["train", f"{tmp_path}/broken.py:make"])
    with pytest.raises(ZeroDivisionError, match="own mistake"):
        cli.run(["check", METRONOME, "--set=env.fault=crash"])


def test_an_unsupported_space_is_refused_by_agent_and_field(tmp_path):
    sees = {"poet": spaces.Dict(verse=spaces.Text(9))}
    with pytest.raises(coterie.InputError, match=r"'poet'.*\['verse'\]"):
        train(lambda: Still(sees, {"poet": spaces.Discrete(2)}), tmp_path / "run", 100)
    assert not (tmp_path / "run").exists()


def test_a_replay_beyond_memory_is_refused_with_its_size(tmp_path):
    sees, does = {"eye": spaces.Box(0, 255, (64, 64, 3), np.uint8)}, {"eye": spaces.Discrete(2)}
    with pytest.raises(coterie.InputError, match=r"24,600.0 GB of it for replay.*run.replay_size"):
        train(lambda: Still(sees, does), tmp_path / "run", 100, {"run.replay_size": 10**9})


@pytest.mark.slow
@pytest.mark.parametrize("share", [False, True])
def test_unequal_agents_get_actions_of_their_own_size(tmp_path, share):
    sees = {"arms": spaces.Box(-1, 1, (5,)), "legs": spaces.Box(-1, 1, (4,))}
    does = {"arms": spaces.Box(-0.4, 0.4, (9,)), "legs": spaces.Box(-0.4, 0.4, (8,))}
    run = train(lambda: Still(sees, does), tmp_path, 100, TINY | {"learner.share": share})
    actions = coterie.load(run)({agent: space.sample() for agent, space in sees.items()})
    assert {agent: action.shape for agent, action in actions.items()} == {
        "arms": (9,),
        "legs": (8,),
    }


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once_and_workers_change_nothing(tmp_path):
    script = (
        Path(playgrounds.__file__).read_text()
        + f"""
import coterie
print("started")
for workers in (1, 2):
    settings = {TINY!r} | {{"run.workers": workers}}
    run = coterie.train(TugOfWar, steps=100, settings=settings)
    print(coterie.evaluate(run, episodes=2, env=TugOfWar)["agent_returns"])
"""
    )
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-W", "error::UserWarning", "script.py"]
    started, alone, helped = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert started == "started" and alone == helped


@pytest.mark.slow
def test_nan_in_a_jax_world_is_named_by_agent_field_and_step(tmp_path):
    class Leaky(plugins.load(f"{EXAMPLES}/own_world.py:Harbour")):
        def reset(self, key):
            return super().reset(key)._replace(pulls=jnp.zeros(2))

        def step(self, state, actions, key):
            clock = state.pulls + 1
            state, rewards = super().step(state, actions, key)
            return state._replace(pulls=clock), rewards.at[1].add(jnp.log(6.5 - clock[0]))

    with pytest.raises(coterie.RunError, match=r"reward of agent tug_1 .* at step 14\b"):
        train(lambda: Leaky(2, 0.0), tmp_path, 100, TINY)
    assert SavedPolicy.read(tmp_path / "policy.safetensors").step < 14


@pytest.mark.slow
def test_the_example_world_is_learned_and_drawn(tmp_path):
    run = train(f"{EXAMPLES}/own_world.py:make", tmp_path, 40_000, {})
    assert run.metrics[-1]["success"] > 0.8
    with Image.open(coterie.watch(run, seconds=1)) as film:
        assert film.n_frames > 5


@pytest.mark.slow
def test_the_example_environment_is_learned_and_drawn(tmp_path):
    example = f"{EXAMPLES}/own_environment.py:make"
    assert coterie.check(example)["breaches"] == []
    run = train(example, tmp_path, 100_000, {"run.infos": ["deliveries"]})
    heard, shuffled = (coterie.evaluate(run, messages=m) for m in ("normal", "shuffle"))
    assert heard["deliveries"] > 3.5 > 1.5 * shuffled["deliveries"]
    with Image.open(coterie.watch(run, seconds=2)) as film:
        assert film.n_frames > 5


@pytest.mark.slow
def test_the_end_of_episodes_at_one_resume_is_still_known_after_the_next(tmp_path):
    settings = {"env.ending": "time", "run.envs": 1, "run.learning_starts": 10**6}
    settings["run.share_envs"] = False  # or each evaluation would end an episode too
    run = coterie.train(Metronome, steps=2, settings=settings, out=tmp_path, progress=False)
    coterie.resume(run, steps=3, progress=False)
    loop = Loop(*resolve(None, flatten(run.config), {}))
    storage = Checkpointer(tmp_path / "checkpoint", loop.buffer).load().storage
    assert loop.buffer.get(storage, np.arange(3), 0).done.tolist() == [False, True, False]


def test_long_episodes_are_not_cut_and_a_run_keeps_its_limit(tmp_path, monkeypatch):
    class PaidAtTheEnd(toy_envs.Constant):
        length = 1200

        def reward(self, agent):
            return float(self.time == self.length)

    run = train(PaidAtTheEnd, tmp_path, 8, TINY | {"run.eval_episodes": 1})
    assert (run.last_record["return_mean"], run.last_record["episode_length"]) == (1, 1200)
    monkeypatch.delattr("coterie.envs.base.Environment.episode_limit")
    assert resolve(PaidAtTheEnd, flatten(run.config), {})[0].run.max_episode_steps == 20_000
    assert resolve(PaidAtTheEnd, {}, {"run.max_episode_steps": 9})[0].run.max_episode_steps == 9
