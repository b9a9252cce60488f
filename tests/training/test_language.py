"""The language figures, on scripted teams for which they are known."""

import numpy as np
import pytest

from coterie.communication.lexicon import describe, mutual_information
from coterie.envs import registry
from coterie.evaluation import language as linguistics
from coterie.evaluation.evaluator import Evaluator

IDENTITY, SHIFTED = np.eye(3, dtype="float32"), np.roll(np.eye(3, dtype="float32"), 1, axis=1)


@pytest.fixture(scope="module")
def trial():
    return Evaluator(registry.make("speaker-listener", {}), 500, 25)


def team(speak=lambda goal, time: goal, understand=lambda heard, time: heard):
    def cast():
        clock = iter(range(100))

        def act(view):
            time, (goal, seen) = next(clock), (o.vector[:, 0] for o in view.observations)
            offset = np.einsum(
                "cl,clx->cx", understand(seen[:, 8:], time), seen[:, 2:8].reshape(-1, 3, 2)
            )
            move = np.clip(4 * offset - seen[:, :2], -1, 1)
            return speak(goal, time)[:, None].astype("float32"), move[:, None].astype("float32")

        return act

    return cast


def study(trial, cast):
    report = linguistics.study(trial, cast, 0)
    success = {name: found["success"] for name, found in report["messages"].items()}
    return report["agents"]["speaker"], success, " ".join(report["findings"])


def test_a_perfect_language(trial):
    figures, success, findings = study(trial, team())
    assert figures["matrix"] == IDENTITY.tolist()
    assert (figures["determinant"], figures["consistency"], findings) == (1, 1, "")
    assert figures["mutual_information"] == pytest.approx(np.log2(3), abs=0.01)
    assert figures["influence"] > 1
    assert success == pytest.approx({"normal": 1, "mute": 0, "shuffle": 1 / 3}, abs=0.07)


def test_a_constant_speaker(trial):
    figures, success, findings = study(trial, team(lambda goal, time: IDENTITY[[0] * len(goal)]))
    assert (figures["determinant"], figures["consistency"]) == (0, 1)
    assert figures["mutual_information"] == pytest.approx(0, abs=1e-6)
    assert "speaker is constant" in findings
    assert success["normal"] == success["shuffle"] == pytest.approx(1 / 3, abs=0.07)


def test_a_random_speaker(trial):
    def babble(goal, time):
        return IDENTITY[np.random.default_rng(time).integers(3, size=len(goal))]

    figures, _, findings = study(trial, team(babble))
    found = [figures[name] for name in ("determinant", "consistency", "mutual_information")]
    assert found == pytest.approx([0, 1 / 3, 0], abs=0.02)
    assert "tells nothing" in findings


def test_a_fluent_speaker_who_is_ignored(trial):
    figures, success, findings = study(trial, team(understand=lambda heard, _: 0 * heard + 1 / 3))
    assert (figures["determinant"], figures["influence"]) == (1, 0)
    assert "Nobody listens to speaker" in findings
    assert success["normal"] == success["mute"] == success["shuffle"]


def test_a_code_that_changes_each_step_has_no_determinant_but_full_information(trial):
    cast = team(lambda goal, t: np.roll(goal, t, 1), lambda heard, t: np.roll(heard, 1 - t, 1))
    figures, success, _ = study(trial, cast)
    assert figures["determinant"] == pytest.approx(0, abs=0.01)
    assert figures["mutual_information"] == pytest.approx(np.log2(3), abs=0.01)
    assert success["normal"] > 0.99


def test_two_codes_fail_together_until_relabelled(trial):
    foreign = team(lambda goal, _: goal @ SHIFTED, lambda heard, _: heard @ SHIFTED.T)
    found = linguistics.cross_play(trial, [team(), foreign], 0)
    assert found["as_trained"]["success"] < 0.06
    assert found["relabelled"]["success"] > 0.99


def test_figures_by_hand():
    figures = describe(np.array([[3, 1], [0, 2]]))
    assert figures == {"matrix": [[0.75, 0.25], [0, 1]], "determinant": 0.75, "consistency": 0.875}
    assert describe(np.ones((2, 3)))["determinant"] is None
    assert mutual_information(np.array([[2.0, 0], [1, 1]])) == pytest.approx(0.8113 - 0.5, abs=1e-4)
