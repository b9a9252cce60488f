"""What an evaluation records, and which policy is kept as the best."""

import json

import numpy as np
import pytest
from own.teams import random_team
from tiny_worlds import SMALL_REPLAY, Roles, box

import coterie
from coterie import Group, cli
from coterie.runs.records import OWN_KEYS, Record, add_metrics, caveats
from coterie.runs.saved_policy import SavedPolicy
from coterie.training.logger import Logger


def test_a_lucky_short_evaluation_does_not_stay_the_best(tmp_path):
    run, team = coterie.Run(tmp_path), random_team(Group(("a",), box(1), box(1)))
    true_score = {1: -9.0, 2: 1.0, 3: 2.0, 4: 1.5, 5: 2.0}

    def best_after(step, score, episodes, trained=True):
        logger = Logger(run, tensorboard=False)  # a new one each time, as after a resume
        saved = team._replace(step=step, score=score, score_basis=str(episodes), trained=trained)
        logger.log(Record(step=step), saved, logger.is_best(saved, lambda x: true_score[x.step]))
        return SavedPolicy.read(tmp_path / "best.safetensors").step

    assert best_after(1, 99.0, 1, trained=False) == 1
    assert best_after(2, 7.0, 1) == 2  # any trained policy replaces an untrained one
    assert best_after(3, 2.0, 32) == 3  # the earlier one scores only 1 on these episodes
    assert best_after(4, 1.5, 32) == 3
    assert best_after(5, 2.0, 32) == 5  # a tie goes to the later


@pytest.mark.slow
def test_an_environments_metrics_are_kept_apart_whatever_their_names(tmp_path):
    names = sorted({*OWN_KEYS, "env_step"})

    class Boastful(Roles):
        def measure(self, state):
            return {name: 1000.0 + index for index, name in enumerate(names)}

    run = coterie.train(Boastful(), steps=400, settings=SMALL_REPLAY, out=tmp_path, progress=False)
    (record,) = run.metrics
    theirs = {key: value for key, value in record.scalars().items() if value >= 1000}
    assert sorted(theirs.values()) == [1000.0 + index for index in range(len(names))]
    assert all(key.startswith("env_") for key in theirs)
    assert theirs["env_step"] == 1000 + names.index("env_step")
    assert record["train_return"] < 0 and caveats(record, run.config) == []


def test_a_metric_that_is_added_never_replaces_one():
    merged = add_metrics({"a": 1}, {"a": 2, "x_a": 3, "b": 4}, "x_", reserved={"b"})
    assert merged == {"a": 1, "x_x_a": 2, "x_a": 3, "x_b": 4}


def test_a_records_numbers_go_straight_to_a_tracker(small_run):
    numbers = small_run.metrics[-1].scalars()
    assert {type(value) for value in numbers.values()} == {float}
    assert {"return_mean", "agent_returns/agent_0", "language/agent_1/consistency"} <= {*numbers}
    side = {"agents": ["a:1"], "return_mean": 2, "return_against_random": None}
    assert Record(sides=[side], loss=np.nan).scalars() == {"sides/a_1/return_mean": 2.0}


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"cut": 1200, "eval_cut": 0.5}, "cut at run.max_episode_steps: 1,200 in training, 50% in"),
        ({"diverged": 3}, "their simulation diverged: 3 in training."),
        ({"updates": 0}, "never updated"),
    ],
)
def test_what_qualifies_a_result_is_in_the_last_lines(changes, told, own_copy, capfd):
    (own_copy.path / "metrics.jsonl").write_text(json.dumps(own_copy.last_record | changes))
    assert cli.run(["resume", str(own_copy)]) == 0
    assert told in capfd.readouterr().out


@pytest.mark.slow
def test_so_is_a_curriculum_that_never_left_its_first_stage(tmp_path, capfd):
    flags = [f"--set={key}={value}" for key, value in SMALL_REPLAY.items()]
    flags += ["--curriculum=lexicon", "--steps=400", f"--out={tmp_path}"]
    assert cli.run(["train", "reference", *flags]) == 0
    assert "The curriculum ended in stage 0" in capfd.readouterr().out
