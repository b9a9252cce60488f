"""Policies that are distributions: scored both ways, and used in the way that they record."""

import json

import jax
import numpy as np
import onnxruntime
import pytest
from evaluation.games import Doors
from gymnasium import spaces
from own.teams import random_team, save_team

import coterie
from coterie import cli
from coterie.nets.distributions import ActionDistribution
from coterie.nets.policy import sample_noise
from coterie.runs.graph_policy import GraphPolicy, trace_policy
from coterie.spec import EnvSpec, Group

SEES = spaces.Box(-1, 1, (3,))
BOTH = Group(("a", "b"), SEES, spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Discrete(3)]))
SEEN = {"a": np.float32([0.1, 0.2, 0.3]), "b": np.float32([0.1, 0.2, 0.3])}
PPO = {"learner.hidden": [8], "learner.batch_size": 48, "run.steps_per_update": 48}
PPO |= {"run.envs": 4, "run.workers": 1, "run.eval_episodes": 32}


@pytest.mark.parametrize("squashed", [False, True])
def test_samples_follow_the_distribution_and_its_mask(squashed):
    outputs, mask = np.float32([0.5, np.log(3), 0, 9]), np.array([True, True, True, False])
    (noise,) = sample_noise(EnvSpec((BOTH,)), 20_000, np.random.default_rng(0))
    outputs = np.broadcast_to(outputs, noise.shape)
    dist = ActionDistribution(BOTH.branches, outputs, mask, np.full(4, np.log(0.1), np.float32))
    actions = np.asarray(jax.jit(lambda x: dist.with_noise(x, squashed=squashed))(noise))
    np.testing.assert_allclose(actions[..., 1:].mean((0, 1)), [0.75, 0.25, 0], atol=0.01)
    moves = np.arctanh(actions[..., 0]) if squashed else actions[..., 0]
    mean = 0.5 if squashed else np.tanh(0.5)
    np.testing.assert_allclose([moves.mean(), moves.std()], [mean, 0.1], atol=0.003)


def test_a_policy_that_only_works_sampled_is_sampled_everywhere(tmp_path, capfd):
    run = coterie.train(Doors, algo="mappo", steps=480, settings=PPO, out=tmp_path / "run")
    last = run.metrics[-1]
    assert last["return_mean"] == last["sampled_return"] > 0.9 > 0.7 > last["greedy_return"]

    def evaluated(*flags):
        assert cli.run(["eval", str(run), "--json", *flags]) == 0
        return json.loads(capfd.readouterr().out)

    sampled, greedy = evaluated(), evaluated("--actions=greedy")
    assert (sampled["actions"], greedy["actions"]) == ("sampled", "greedy")
    assert sampled["return_mean"] > 0.9 and greedy["return_mean"] == pytest.approx(0.5, abs=0.12)
    assert sampled["return_sum"] == pytest.approx(2 * sampled["return_mean"])
    assert evaluated() == sampled
    assert coterie.load(run).actions == coterie.load(run, best=True).actions == "sampled"
    for command in (["watch", str(run), "--seconds=1"], ["export", str(run), f"--out={tmp_path}"]):
        assert cli.run(command) == 0
        assert "Its actions are sampled" in capfd.readouterr().out
    assert cli.run(["resume", str(run)]) == 0
    assert "Its actions are sampled: greedy return 0." in capfd.readouterr().out


def test_load_takes_the_way_and_a_seed(tmp_path):
    path = save_team(tmp_path, BOTH, kind="on-policy")

    def moves(**options):
        policy = coterie.load(path, **options)
        return [float(policy(SEEN)["a"][0][0]) for _ in range(9)]

    assert len(set(moves())) == 1
    assert moves(actions="sampled", seed=3) == moves(actions="sampled", seed=3)
    assert moves(actions="sampled") != moves(actions="sampled")
    with pytest.raises(coterie.InputError, match="greedy"):
        coterie.load(path, actions="gready")
    with pytest.raises(coterie.InputError, match="seed = -1"):
        coterie.load(path, seed=-1)


@pytest.mark.parametrize("kind", ["actor-critic", "q-learning"])
def test_a_deterministic_policy_is_not_passed_off_as_sampled(kind, tmp_path):
    path = save_team(tmp_path, Group(("a",), SEES, SEES), kind=kind)
    with pytest.raises(coterie.InputError, match="this one is deterministic"):
        coterie.load(path, actions="sampled")


def test_a_policy_saved_as_graphs_samples_as_the_original():
    saved = random_team(BOTH, exploration="entropy")
    graphs = GraphPolicy.of(trace_policy(saved.policy, saved.spec), saved.arrays())
    inputs = (BOTH.zeros(9),), (None,), sample_noise(saved.spec, 9, np.random.default_rng(0))
    expected, found = jax.jit(lambda *both: [x.act(*inputs)[0] for x in both])(saved.policy, graphs)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.ptp(found[0][:, 0, 0]) > 0.1


@pytest.mark.parametrize("settings", [{"kind": "on-policy"}, {"exploration": "entropy"}])
def test_exported_agents_sample_as_loaded_ones_and_apart_from_each_other(settings, tmp_path):
    path, count = save_team(tmp_path, BOTH, last_layer_init=0.2, **settings), 4000
    policy, moves = coterie.load(path, actions="sampled", seed=0), []
    loaded = [policy(SEEN) for _ in range(count)]
    for agent, file in coterie.export(path, out=tmp_path, actions="sampled").items():
        session = onnxruntime.InferenceSession(file)
        move, choice = session.run(None, {"observation": np.tile(SEEN[agent], (count, 1))})
        wanted_move, wanted_choice = zip(*(actions[agent] for actions in loaded), strict=True)
        for statistic in (np.mean, np.std):
            assert statistic(move) == pytest.approx(statistic(wanted_move), abs=0.04)
        np.testing.assert_allclose(np.bincount(choice), np.bincount(wanted_choice), atol=160)
        moves.append(move[:, 0])
    assert abs(np.corrcoef(moves)[0, 1]) < 0.06
