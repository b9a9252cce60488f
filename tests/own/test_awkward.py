"""One environment with every awkward habit, from training to a loaded policy.

`Awkward.step` refuses an action that is out of its space, masked, or for an absent agent, so each
test that plays it checks those too.
"""

import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import tomli_w
from own.playgrounds import LATE, LATE_JOINS, MINER, MINER_LEAVES, MOVE, OPEN, SCOUT, Awkward
from PIL import Image

import coterie
from coterie import cli
from coterie._internal.compilation import random_key
from coterie.config.keys import flatten
from coterie.config.resolve import resolve
from coterie.learners.replay import Experience
from coterie.runs.checkpoint import Checkpointer
from coterie.runs.saved_policy import SavedPolicy
from coterie.training.loop import Loop

ROUNDS, WARM_UP = 800, 666


@pytest.fixture(scope="module")
def loop(awkward):
    return Loop(*resolve(None, flatten(awkward.run.config), {}))


@pytest.fixture(scope="module")
def storage(awkward, loop):
    return Checkpointer(awkward.run.path / "checkpoint", loop.buffer).load().storage


@pytest.fixture(scope="module")
def replay(loop, storage):
    """Every stored transition, shaped (rounds, copies, ...)."""
    rows = jax.jit(loop.buffer.get)(storage, np.arange(ROUNDS)[:, None], np.arange(3))
    return jax.device_get(rows)


def clocks(view):
    """Tag, agent and step, each shaped (rounds, copies, agents)."""
    return np.concatenate([seen.vector[..., :3] for seen in view.observations], 2).transpose(
        3, 0, 1, 2
    )


def actions_of(agent, copies, rounds=slice(None)):
    return [step[agent] for copy in copies for step in copy[rounds] if agent in step]


def test_warm_up_reaches_the_outer_tenths_of_each_range(awkward):
    moves = [action["move"] for action in actions_of(SCOUT, awkward.received, slice(WARM_UP))]
    shares = (np.array(moves) - MOVE.low) / (MOVE.high - MOVE.low)
    assert len(shares) == 3 * WARM_UP
    assert (shares.min(0) < 0.1).all() and (shares.max(0) > 0.9).all()


def test_noisy_moves_stop_at_their_bounds_and_are_stored_so(awkward, replay):
    moves = [action["move"] for action in actions_of(SCOUT, awkward.received, slice(700, None))]
    np.testing.assert_array_equal([np.min(moves, 0), np.max(moves, 0)], [MOVE.low, MOVE.high])
    assert abs(replay.actions[0]).max() == 1


def test_every_choice_is_made_and_counted_from_its_start(awkward):
    _, signs, pairs = zip(*actions_of(LATE, awkward.received), strict=True)
    assert set(actions_of(MINER, awkward.received)) == {1, 2, 3}
    assert set(signs) == {-1, 0, 1}
    assert [set(column) for column in np.transpose(pairs)] == [set(range(5)), set(range(10))]


def test_a_discrete_observation_is_counted_from_its_start(replay):
    present = replay.view.alive[..., 1]
    ticks = replay.view.observations[1].vector[:, :, 0, 3:][present]
    np.testing.assert_array_equal(ticks, np.eye(19)[clocks(replay.view)[2][present, 1].astype(int)])


def test_open_and_empty_ranges_train_with_finite_weights(awkward):
    moves = np.array([action[0] for action in actions_of(LATE, awkward.received)])
    assert moves.dtype == OPEN.dtype and np.isfinite(moves).all()
    assert (np.ptp(moves, axis=0) > 5).tolist() == [True, True, True, False]
    assert awkward.run.metrics[-1]["updates"] > 20
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(SavedPolicy.load(awkward.run).policy))


def test_nested_actions_keep_their_form_and_every_head_learns(awkward, loop):
    assert {type(action) for action in actions_of(SCOUT, awkward.received)} == {dict}
    assert {type(action) for action in actions_of(LATE, awkward.received)} == {tuple}
    teams = (loop.init().learner.joint_policy, SavedPolicy.load(awkward.run).policy)
    for index, group in enumerate(loop.spec.groups):
        first, last = (np.asarray(team.networks[index].nets[0].head.bias) for team in teams)
        assert all((first != last)[branch.columns].all() for branch in group.branches)


def test_each_stored_step_leads_to_the_next_though_arrays_are_reused(replay):
    stays = replay.view.alive & replay.next_view.alive
    (tag, _, step), (next_tag, _, next_step) = clocks(replay.view), clocks(replay.next_view)
    assert stays[replay.done].sum() > 500  # the last steps are among them
    np.testing.assert_array_equal(next_step[stays], step[stays] + 1)
    np.testing.assert_array_equal(next_tag[stays], tag[stays])


def test_all_fields_of_a_row_are_of_one_copy_agent_and_step(awkward, loop, replay):
    (tag, number, step), alive = clocks(replay.view), replay.view.alive
    assert (replay.done.any(1) != replay.done.all(1)).any()  # copies end at different times
    np.testing.assert_array_equal(number[alive], np.nonzero(alive)[2])
    np.testing.assert_allclose(replay.reward, alive * Awkward.reward(tag, number, step + 1), 1e-6)
    np.testing.assert_array_equal(replay.done, step[..., 0] + 1 == Awkward.length(tag[..., 0]))
    sent = [[step[SCOUT]["move"] for step in copy] for copy in awkward.received]
    stored = loop.spec.groups[0].action_codec.decode(replay.actions[0][:, :, 0])["move"]
    np.testing.assert_array_equal(stored, np.swapaxes(sent, 0, 1))


def test_episodes_go_on_while_agents_leave_and_join(replay):
    step = clocks(replay.view)[2][..., 0]
    assert step.max() == 9
    np.testing.assert_array_equal(replay.view.alive[..., 1], step < MINER_LEAVES)
    np.testing.assert_array_equal(replay.view.alive[..., 2], step >= LATE_JOINS)
    np.testing.assert_array_equal(replay.next_view.alive[..., 1], step + 1 < MINER_LEAVES)


@pytest.mark.slow
def test_an_absent_agent_adds_no_loss(loop, replay):
    learner = loop.init().learner

    @jax.jit
    def updated(reward):
        rows = replay._replace(reward=reward)
        storage, _ = jax.lax.scan(
            lambda storage, row: (loop.buffer.add(storage, *row), None),
            loop.buffer.empty(),
            (np.arange(ROUNDS), rows),
        )
        experience = Experience(loop.buffer, storage, ROUNDS)
        return loop.learner.update(learner, experience, 2400.0, random_key(0)).critic

    def changes(where):
        pair = (jax.tree.leaves(updated(replay.reward + bonus * where)) for bonus in (0, 100))
        return any((a != b).any() for a, b in zip(*pair, strict=True))

    assert changes(replay.view.alive)
    assert not changes(~replay.view.alive)


def test_images_are_stored_as_bytes_in_a_ring_of_fixed_size(storage):
    assert storage["uint8"].shape == (ROUNDS, 3, 2 * 36 * 48 * 3)


def test_named_infos_and_the_declared_language_reach_the_metrics(awkward):
    record = awkward.run.metrics[-1]
    assert record["deliveries"] == pytest.approx(2 * record["episode_length"])
    assert record["deliveries_final"] == 2
    assert np.shape(record["language"][SCOUT]["matrix"]) == (2, 4)


def test_the_language_report_shows_what_the_policy_says(awkward):
    Awkward.made.clear()
    report = coterie.language(awkward.run, episodes=3, env=lambda: Awkward(tag=5))["agents"][SCOUT]
    said = [action["say"] for action in actions_of(SCOUT, [play(coterie.load(awkward.run), 5)])]
    assert list(report["goals"]) == ["even", "odd"]
    np.testing.assert_allclose(report["matrix"][1], np.bincount(said, minlength=4) / len(said))


def test_eval_takes_a_variation(awkward, capfd):
    assert cli.run(["eval", str(awkward.run), "--episodes=3", "--set=env.tag=4", "--json"]) == 0
    scores = json.loads(capfd.readouterr().out)
    steps = {SCOUT: range(1, 11), MINER: range(1, 4), LATE: range(3, 11)}
    expected = {
        str(agent): sum(Awkward.reward(4, number, step) for step in steps[agent])
        for number, agent in enumerate(steps)
    }
    assert scores["agent_returns"] == pytest.approx(expected)
    assert (scores["episode_length"], scores["deliveries"]) == (10, 20)


def test_watch_takes_a_variation(awkward, tmp_path):
    gif = tmp_path / "shaded.gif"
    words = ["watch", str(awkward.run), f"--out={gif}", "--seconds=1", "--set=env.shade=200"]
    assert cli.run(words) == 0
    with Image.open(gif) as film:
        assert film.size == (30, 20) and film.n_frames >= 4
        assert film.convert("RGB").getpixel((0, 0))[0] == 200


def play(policy, tag):
    """What the environment receives from a loaded policy in one episode."""
    env = Awkward(tag)
    observations, infos = env.reset()
    while env.agents:
        observations, *_, infos = env.step(policy({a: observations[a] for a in env.agents}, infos))
    return env.received


def test_evaluation_is_the_loaded_policy_whatever_the_noise_and_seed(awkward, tmp_path):
    run = coterie.Run(shutil.copytree(awkward.run, tmp_path / "run"))
    saved, expected = SavedPolicy.load(run), play(coterie.load(run), tag=4)
    for seed, noise in enumerate([0.0, 5.0]):
        saved.architecture["settings"]["noise"] = noise
        saved.save(run.path / "policy.safetensors")
        config = run.config
        config["learner"]["noise"] = noise
        (run.path / "config.toml").write_text(tomli_w.dumps(config))
        coterie.evaluate(run, episodes=3, seed=seed, settings={"env.tag": 4})
        for found, wanted in zip(Awkward.made[-1].received, expected, strict=True):
            for agent in wanted:
                pair = (np.hstack(jax.tree.leaves(step[agent])) for step in (found, wanted))
                np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-5)


def test_init_takes_the_networks_and_masks_hold_against_huge_logits(awkward, tmp_path):
    start = coterie.Run(shutil.copytree(awkward.run, tmp_path / "start"))
    saved = SavedPolicy.load(start)
    huge = jax.tree.map(lambda weights: 1e4 * weights, saved.policy.networks)
    saved._replace(policy=saved.policy._replace(networks=huge)).save(
        start.path / "policy.safetensors"
    )
    words = [f"--config={start}/config.toml", f"--init={start}", f"--out={tmp_path}/next"]
    assert cli.run(["train", *words, "--steps=4002"]) == 0
    run = coterie.Run(tmp_path / "next")
    assert [record["step"] for record in run.metrics] == [2100, 4002]
    assert run.metrics[0]["updates"] == awkward.run.metrics[0]["updates"]
    for found, wanted in zip(
        *map(jax.tree.leaves, (SavedPolicy.load(run).policy.networks, huge)), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1)


def test_an_image_policy_loads_in_a_process_without_its_environment(awkward, tmp_path):
    shutil.copy(awkward.run.path / "policy.safetensors", tmp_path)
    script = f"""
import sys, coterie, numpy as np
image = np.random.default_rng(4).integers(0, 256, (36, 48, 3), np.uint8)
policy = coterie.load("policy.safetensors")
print(policy({{{SCOUT!r}: {{"clock": [4, 0, 0], "image": image}}}})[{SCOUT!r}]["move"].tolist())
assert not [name for name in sys.modules if name.startswith(("coterie.envs", "pettingzoo", "own"))]
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert json.loads(printed) == play(coterie.load(awkward.run), 4)[0][SCOUT]["move"].tolist()
