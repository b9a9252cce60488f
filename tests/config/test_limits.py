"""Numbers of the wrong kind, and values nested without end."""

import inspect
import re

import numpy as np
import pytest

import coterie
from coterie import cli
from coterie.cli.arguments import parse_assignments
from coterie.config.files import read_config
from coterie.config.keys import MAX_DEPTH, flatten
from coterie.config.resolve import resolve
from coterie.training.trainer import Trainer

REQUIRED = {"run": ["nowhere"], "name": ["thesis"], "envs": ["reference"], "env": ["reference"]}


def numeric_flags():
    for command in cli.COMMANDS:
        first, *rest = inspect.signature(command).parameters.values()
        start = [command.__name__.strip("_"), *REQUIRED.get(first.name, [])]
        start += [f"--{p.name}=nowhere" for p in rest if p.default is p.empty]
        for parameter in rest:
            if kind := re.search(r"\b(int|float)\b", str(parameter.annotation)):
                for value in ["nan", "inf", "true", *(["1.5"] if kind[1] == "int" else [])]:
                    yield start, parameter.name, value


def test_every_numeric_flag_refuses_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cases = list(numeric_flags())
    assert len(cases) > 40
    for start, name, value in cases:
        assert cli.run([*start, f"--{name}", value]) == 2
        assert re.search(rf"{name}\b.*{value}|{value}.*{name}", capsys.readouterr().err)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seed", True),
        ("seed", 1.5),
        ("run.eval_episodes", True),
        ("run.replay_size", 1000.5),
        ("run.checkpoint_seconds", False),
        ("run.checkpoint_seconds", float("inf")),
        ("learner.hidden", [64, True]),
        ("learner.hidden", [np.True_]),
        ("learner.hidden", [64.5]),
        ("learner.gamma", True),
        ("env.message_drop", True),
    ],
)
def test_a_setting_refuses_by_name(key, value):
    with pytest.raises(coterie.InputError, match=re.escape(f"{key} = {value!r}")):
        resolve("reference", {}, {key: value})


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        ("evaluate", "episodes", True),
        ("evaluate", "seed", 0.5),
        ("watch", "seconds", True),
        ("resume", "steps", float("nan")),
        ("language", "episodes", 2.5),
    ],
)
def test_a_keyword_refuses_by_name(function, name, value):
    with pytest.raises(coterie.InputError, match=f"{name} = {value}"):
        getattr(coterie, function)("nowhere", **{name: value})


def test_whole_numbers_may_be_written_in_any_way(monkeypatch):
    def stop(_, config, *__):
        seen.append((config.top.steps, config.top.seed, config.learner.hidden))
        raise coterie.RunError

    seen, largest = [], 2**63 - 1
    monkeypatch.setattr(Trainer, "__init__", stop)
    for steps in ("2e6", "2_000_000", "2000000.0"):
        flags = [f"--steps={steps}", f"--seed={largest}", "--set=learner.hidden=[1e1]"]
        cli.run(["train", "reference", *flags])
    with pytest.raises(coterie.RunError):
        settings = {"learner.hidden": [np.int32(10)]}
        coterie.train("reference", steps=np.int32(2e6), seed=np.int64(largest), settings=settings)
    assert seen == [(2_000_000, largest, (10,))] * 4


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize("value", [nested(MAX_DEPTH + 1), nested(2000), "{" + "a." * 2000 + "a=1}"])
def test_a_value_nested_too_deeply_is_refused(value):
    with pytest.raises(coterie.InputError, match=r"env\.map is nested too deeply"):
        flatten(parse_assignments([f"env.map={value}"]))


def test_so_is_a_table_in_a_file_and_a_list_that_holds_itself(tmp_path):
    (path := tmp_path / "deep.toml").write_text("[env" + ".a" * 2000 + "]")
    with pytest.raises(coterie.InputError, match="more than 32 deep"):
        read_config(path)
    (endless := []).append(endless)
    with pytest.raises(coterie.InputError, match="nested too deeply"):
        coterie.train("reference", settings={"env.map": endless})
    assert flatten(parse_assignments([f"env.map={nested(MAX_DEPTH)}"]))
