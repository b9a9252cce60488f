import json
import os
import shlex
import subprocess
import sys

import pytest

import coterie
from coterie import cli
from coterie._internal.console import format_number
from coterie.cli.arguments import parse_assignments
from coterie.config.resolve import resolve
from coterie.training.collectors import Collector

MISTAKES = {
    "train": "Name an environment",
    "trian reference": "train",
    "train referense": "Did you mean 'reference'",
    "train reference --algo madpg": "Did you mean 'maddpg'",
    "train reference --recipe papre": "Did you mean 'paper'",
    "train reference --curriculum lexcon": "Did you mean 'lexicon'",
    "train spread --curriculum roles": "does not apply",
    "train reference --sed 1": "--seed",
    "train reference --seed one": "one",
    "train reference --seed -1": "seed = -1",
    "train reference --steps 0": "steps = 0",
    "train reference --set learner.gama=0.9": "Did you mean 'learner.gamma'",
    "train reference --set gamma=0.9": "Did you mean 'learner.gamma'",
    "train reference --set run.gamma=0.9": "Did you mean 'learner.gamma'",
    "train reference --set agents=3": "env.agents",
    "train reference --set env.landmark=2": "Did you mean 'env.landmarks'",
    "train reference --set learner.gamma": "KEY=VALUE",
    "train reference --set learner.gamma=1.5": "learner.gamma = 1.5: input should be less than",
    "train reference --set learner.gamma=nan": "learner.gamma = nan",
    "train reference --set learner.hidden=[64,": "not valid TOML",
    "train reference --set learner.hidden=[0]": "learner.hidden = [0]",
    "train reference --set run.envs=true": "run.envs = True",
    "train reference --set env.agents=9": "env.agents = 9",
    "train reference --set learner.cem_samples=8": "learner.cem_samples does not apply",
    "train reference --set learner.mixer=sum": "needs a factored critic",
    "train reference --set run.workers=2": "needs a PettingZoo or Gymnasium",
    "train reference --algo mappo --set run.replay_size=9": "run.replay_size does not apply",
    "train spread --algo comix --set learner.mixer=monotnic": "'monotonic'",
    "train reference --algo comix": "agent agent_0 makes a discrete choice. Try maddpg",
    "train spread --algo qmix": "agent agent_0 has continuous ones. Try comix",
    "train speaker-listener --algo maddpg-shared": "speaker and listener differ. Try maddpg",
    "train spread --algo maddpg-decomposed": "reward that comes in parts",
    "train reference --set run.replay_size=2_000_000_000": "is free. Lower run.replay_size",
    "train reference --set learner.batch_size=2_000_000_000": "learner.batch_size",
    "train reference --config nowhere.toml": "Cannot read 'nowhere.toml'",
    "train reference --init nowhere": "nowhere",
    "train nowhere.py:make": "There is no file 'nowhere.py'",
    "train hopper-3x1 --set 'env.partition=[[\"knee\"]]'": "knee",
    "eval nowhere": "'nowhere' is not a run",
    "resume .": "it has no config.toml",
    "eval RUN --episodes 0": "episodes = 0",
    "eval RUN --messages loud": "mute",
    "eval RUN --set learner.gamma=1": "cannot change a trained run",
    "eval RUN --set env.landmarks=4": "Agent agent_0 was trained with observation space",
    "watch RUN --out film.mp4": "must end in .gif",
    "train reference --out RUN": "already holds a run",
    "train reference --out RUN/config.toml": "Choose another --out",
}


@pytest.mark.parametrize(("command", "message"), MISTAKES.items())
def test_a_mistake_is_named_before_any_work(
    command, message, small_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Collector, "__init__", lambda *_: pytest.fail("it went on to compile"))
    before = small_run.metrics, small_run.config
    assert cli.run(shlex.split(command.replace("RUN", shlex.quote(str(small_run))))) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, os.listdir()) == ("", [])
    assert (small_run.metrics, small_run.config) == before


def test_a_set_value_is_toml_or_a_bare_word():
    given = ["a=1", " b = [1, 2]", "c=torus", "d=False", 'e="1"', "f=x=y", "g=1e-3"]
    assert parse_assignments(given) == {
        "a": 1, "b": [1, 2], "c": "torus", "d": False, "e": "1", "f": "x=y", "g": 0.001
    }  # fmt: skip


def test_numbers_are_written_one_way():
    values = [0.95, -12.345, 9486.2, 0.0031, 0.0, 250_000, None, "text"]
    expected = ["0.950", "-12.35", "9,486", "3.1e-03", "0.000", "250,000", "undefined", "text"]
    assert [format_number(value) for value in values] == expected


def test_each_run_gets_a_new_folder_and_ends_with_the_next_command(
    small_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert cli.run(["train", "--config", f"{small_run}/config.toml"]) == 0
    printed = capsys.readouterr()
    assert len(os.listdir("runs")) == 2
    assert f"coterie watch runs/{max(os.listdir('runs'))}" in printed.out
    assert "success" in printed.out
    assert "1,600/1,600 steps" in printed.err


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("eval RUN --episodes 8", "episodes return_mean return_std agent_returns success distance"),
        ("language RUN --with RUN --episodes 8", "agents messages cross_play"),
        ("list", "environments algorithms"),
        ("check spread", "agents algorithms breaches"),
    ],
)
def test_results_print_as_json_alone_and_as_text(command, keys, small_run, capsys):
    words = [str(small_run) if word == "RUN" else word for word in command.split()]
    assert cli.run([*words, "--json"]) == 0
    assert set(keys.split()) <= set(json.loads(capsys.readouterr().out))
    assert cli.run(words) == 0
    assert len(capsys.readouterr().out.splitlines()) > 4


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"], ["list"]])
def test_help_and_list_answer_without_importing_jax(words):
    code = (
        f"import sys, coterie.cli as c; assert c.run({words}) == 0; assert 'jax' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "train" in done.stdout or "reference" in done.stdout


def test_the_list_gives_the_defaults_that_training_takes():
    for name, listed in coterie.listing()["environments"].items():
        taken = resolve(name, {}, {})[0].top
        assert (listed["algo"], listed["steps"]) == (taken.algo, taken.steps), name
