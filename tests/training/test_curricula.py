import numpy as np
import pytest
from tiny_worlds import SMALL_REPLAY, timeless, weights

import coterie
from coterie.config.resolve import resolve
from coterie.envs.base import Step
from coterie.training.curriculum import Curriculum

STAGES = """
[[stages]]
env = { goal_choices = 1 }
steps = 800

[[stages]]
env = { goal_choices = 2, scripted_speakers = 2 }
steps = 800
"""


def curriculum(**flags):
    return Curriculum.of(*resolve("reference", {}, flags), "reference")


@pytest.mark.parametrize(
    ("name", "dial", "values"),
    [
        ("landmarks", "goal_choices", [1, 2, 3]),
        ("roles", "active_speakers", [1, 2]),
        ("lexicon", "scripted_speakers", [2, 1, 0]),
    ],
)
def test_the_thesis_curricula_end_on_the_full_task(name, dial, values):
    assert curriculum(curriculum=name).values[dial].tolist() == values


@pytest.mark.parametrize(("share", "stage"), [(0.49, 0), (0.5, 1)])
def test_a_stage_ends_on_success_in_training_episodes(share, stage):
    plan = curriculum(stages=[{"env": {"goal_choices": 1}, "success": 0.5}])
    step = Step(None, None, np.ones(200, bool), None, {}, {"success": np.full(200, share)})
    once = plan.update(plan.init(), step)
    assert once.stage == 0  # too few episodes to judge
    assert plan.update(once, step).stage == stage


def test_stages_show_in_the_log_survive_a_resume_and_leave_evaluation_alone(tmp_path):
    (tmp_path / "stages.toml").write_text(STAGES)
    settings = SMALL_REPLAY | {"run.eval_episodes": 40}
    common = {"curriculum": tmp_path / "stages.toml", "settings": settings, "progress": False}
    straight = coterie.train("reference", steps=2000, out=tmp_path / "a", **common)
    assert [record["stage"] for record in straight.metrics] == [0, 1, 1, 2, 2]
    early = straight.metrics[0]["language"]["agent_0"]
    assert np.sum(early["sampled"]["matrix"], 1).round().tolist() == [1, 0, 0]
    assert np.sum(early["matrix"], 1).round().tolist() == [1, 1, 1]

    halted = coterie.train("reference", steps=1200, out=tmp_path / "b", **common)
    (tmp_path / "stages.toml").unlink()
    coterie.resume(halted, steps=2000, progress=False)
    assert (weights(halted), timeless(halted)) == (weights(straight), timeless(straight))


@pytest.mark.parametrize(
    ("stage", "complaint"),
    [
        ({"env": {"landmarks": 2}, "steps": 5}, "cannot change during a run"),
        ({"env": {"goal_choices": 1}}, "rule for moving on"),
        ({"env": {"goal_choices": 9}, "steps": 5}, "exceeds"),
        ({"env": {}, "step": 5}, r"stages\[0\].steps"),
    ],
)
def test_a_faulty_stage_is_refused(stage, complaint):
    with pytest.raises(coterie.InputError, match=complaint):
        curriculum(stages=[stage])
