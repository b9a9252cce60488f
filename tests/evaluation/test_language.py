"""The language metrics, on scripted teams for which they are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import coterie
from coterie.communication.lexicon import lexicon_metrics, mutual_information
from coterie.envs import registry
from coterie.evaluation.cross_play import cross_play
from coterie.evaluation.evaluator import Evaluator
from coterie.evaluation.language import language_report
from coterie.evaluation.players import scripted_player
from coterie.training.metrics import MetricSums

IDENTITY, SHIFTED = np.eye(3, dtype="float32"), np.roll(np.eye(3, dtype="float32"), 1, axis=1)


@pytest.fixture(scope="module")
def evaluator():
    return Evaluator(registry.make("speaker-listener", {}), 500, 25)


def team(speak=lambda goal, time: goal, understand=lambda heard, time: heard):
    def new_player(rng):
        clock = iter(range(100))

        def act(view):
            time, (goal, seen) = next(clock), (o.vector[:, 0] for o in view.observations)
            offset = np.einsum(
                "cl,clx->cx", understand(seen[:, 8:], time), seen[:, 2:8].reshape(-1, 3, 2)
            )
            move = np.clip(4 * offset - seen[:, :2], -1, 1)
            return speak(goal, time)[:, None].astype("float32"), move[:, None].astype("float32")

        return scripted_player(act)(rng)

    return new_player


def study(evaluator, new_player):
    report = language_report(evaluator, new_player, 0)
    success = {name: found["success"] for name, found in report["messages"].items()}
    return report["agents"]["speaker"], success, " ".join(report["findings"])


def test_a_perfect_language(evaluator):
    metrics, success, findings = study(evaluator, team())
    assert metrics["matrix"] == IDENTITY.tolist()
    assert (metrics["determinant"], metrics["consistency"], findings) == (1, 1, "")
    assert metrics["mutual_information"] == pytest.approx(np.log2(3), abs=0.01)
    assert metrics["influence"] > 1 and [*metrics["listeners"]] == ["listener"]
    assert [entry["meaning"] for entry in metrics["dictionary"]] == [
        f"goal is {colour}: 1" for colour in ("red", "green", "blue")
    ]
    assert success == pytest.approx({"normal": 1, "mute": 0, "shuffle": 1 / 3}, abs=0.07)


def test_a_constant_speaker(evaluator):
    metrics, success, findings = study(
        evaluator, team(lambda goal, time: IDENTITY[[0] * len(goal)])
    )
    assert (metrics["determinant"], metrics["consistency"]) == (0, 1)
    assert metrics["mutual_information"] == pytest.approx(0, abs=1e-6)
    assert "speaker is constant" in findings and "Messages do not help" in findings
    assert metrics["chance_consistency"] == 1
    assert success["normal"] == success["shuffle"] == pytest.approx(1 / 3, abs=0.07)


def test_a_random_speaker(evaluator):
    def babble(goal, time):
        return IDENTITY[np.random.default_rng(time).integers(3, size=len(goal))]

    metrics, _, findings = study(evaluator, team(babble))
    found = [metrics[name] for name in ("determinant", "consistency", "mutual_information")]
    assert found == pytest.approx([0, 1 / 3, 0], abs=0.02)
    assert "tells nothing" in findings and "Messages do not help" in findings
    assert metrics["information"] == {} and not any(x["meaning"] for x in metrics["dictionary"])


def test_a_fluent_speaker_who_is_ignored(evaluator):
    metrics, success, findings = study(
        evaluator, team(understand=lambda heard, _: 0 * heard + 1 / 3)
    )
    assert (metrics["determinant"], metrics["influence"]) == (1, 0)
    assert "Nobody listens to speaker" in findings
    assert success["normal"] == success["mute"] == success["shuffle"]


def test_a_code_that_changes_each_step_has_no_determinant_but_full_information(evaluator):
    new_player = team(
        lambda goal, t: np.roll(goal, t, 1), lambda heard, t: np.roll(heard, 1 - t, 1)
    )
    metrics, success, _ = study(evaluator, new_player)
    assert metrics["determinant"] == pytest.approx(0, abs=0.01)
    assert metrics["mutual_information"] == pytest.approx(np.log2(3), abs=0.01)
    assert success["normal"] > 0.99


def test_two_codes_fail_together_until_relabelled(evaluator):
    foreign = team(lambda goal, _: goal @ SHIFTED, lambda heard, _: heard @ SHIFTED.T)
    found = cross_play(evaluator, [team(), foreign], 0)
    assert found["as_trained"]["success"] < 0.06
    assert found["relabelled"]["success"] > 0.99


def test_in_cross_play_every_listener_hears_the_other_run():
    def ring(code):
        def act(view):
            seen = view.observations[0].vector  # it hears the agent before it last
            target = np.einsum(
                "cal,calx->cax", seen[..., -3:] @ code.T, seen[..., 2:8].reshape(-1, 4, 3, 2)
            )
            move = np.clip(4 * target - seen[..., :2], -1, 1)
            return (np.concatenate([move, seen[..., 8:11] @ code], -1),)

        return scripted_player(act)

    evaluator = Evaluator(registry.make("reference", {"agents": 4}), 100, 25)
    found = cross_play(evaluator, [ring(IDENTITY), ring(SHIFTED), ring(IDENTITY)], 0)
    success = [[cell["success"] for cell in row] for row in found["matrix"]]
    np.testing.assert_allclose(success, [[1, 0, 1], [0, 1, 0], [1, 0, 1]], atol=0.06)
    assert found["relabelled"]["success"] > 0.99


class Describing(coterie.World):
    """An agent sees two numbers from 0 to 3, and has two messages for them."""

    horizon = 2

    def __init__(self, action_space, speakers):
        groups = (coterie.Group(("a",), spaces.MultiDiscrete([4, 4]), action_space),)
        self.spec = coterie.EnvSpec(groups, speakers=speakers)

    def reset(self, key):
        return jax.random.randint(key, (2,), 0, 4)

    def step(self, state, actions, key):
        return state, jnp.zeros(1)

    def observe(self, state):
        goals = state if len(self.spec.speakers) == 2 else 4 * state[:1] + state[1:]
        return coterie.View.of(jax.nn.one_hot(state, 4).reshape(1, 8), goals=goals)


def report_on(world):
    echo = scripted_player(lambda view: (view.observations[0].vector,))
    return language_report(Evaluator(world, 500, 2), echo, 0)


def test_an_agent_with_two_messages_has_both_reported():
    speakers = tuple(coterie.Speaker("a", branch, tuple("wxyz")) for branch in (0, 1))
    report = report_on(Describing(spaces.Tuple([spaces.Discrete(4)] * 2), speakers))
    bits = {name: found["mutual_information"] for name, found in report["agents"].items()}
    assert bits == pytest.approx({"a (message 1)": 2, "a (message 2)": 2}, abs=0.03)


def test_a_speaker_on_a_multidiscrete_says_one_message_of_two_symbols():
    speakers = (coterie.Speaker("a", 0, tuple(map(str, range(16)))),)
    world = Describing(spaces.MultiDiscrete([4, 4]), speakers)
    (found,) = report_on(world)["agents"].values()
    assert found["mutual_information"] == pytest.approx(4, abs=0.05)
    assert (found["consistency"], found["determinant"]) == (1, None)
    words = {(x["position"], x["symbol"]): x["meaning"] for x in found["dictionary"]}
    assert (words[0, "C"], words[1, "A"]) == ("observation[0]: 2", "observation[1]: 0")
    sums = MetricSums.init(world.spec, 1, {})
    assert [table.shape for table in sums.recent["symbols"]] == [(16, 8)]


def test_figures_by_hand():
    metrics = lexicon_metrics(np.array([[3, 1], [0, 2]]))
    assert metrics == {
        "matrix": [[0.75, 0.25], [0, 1]],
        "determinant": 0.75,
        "consistency": 0.875,
        "constant": False,
    }
    assert lexicon_metrics(np.array([[0, 5], [0, 0], [0, 1]]))["constant"]  # one goal never came up
    assert lexicon_metrics(np.ones((2, 3)))["determinant"] is None
    assert mutual_information(np.array([[2.0, 0], [1, 1]])) == pytest.approx(0.8113 - 0.5, abs=1e-4)
