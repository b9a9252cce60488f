"""A team with a channel, together and with each agent apart, in Python and as ONNX."""

import json

import numpy as np
import onnxruntime
import pytest
from channel.talkers import Mixed
from PIL import Image
from tiny_worlds import EXAMPLES, SMALL, weights

import coterie
from coterie import cli

SETTINGS = SMALL | {
    "channel": {"symbols": 6, "length": 2, "drop": 0.2, "noise": 0.1, "cost": 1.0},
    "channel.links": {"left": ["scout", "right"], "right": ["scout"]},
    "learner": {"memory": "gru", "memory_size": 4, "sequence_length": 4, "actor_lr": 0.01},
    "run": {"steps_per_update": 64, "workers": 1, "eval_every": 10**6},
}
OWN_TORSO = {"learner.torso": f"{EXAMPLES}/own_torso.py:Torso"}


@pytest.fixture(scope="module", params=[{}, pytest.param(OWN_TORSO, marks=pytest.mark.slow)])
def run(request, tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("mixed"), SETTINGS | request.param
    return coterie.train(Mixed, algo="mappo", steps=128, settings=settings, out=out, progress=False)


def episodes(count):
    """Observations, and whether an episode starts."""
    env = Mixed()
    for seed in range(count):
        observations = env.reset(seed)[0]
        while env.agents:
            yield {agent: observations[agent] for agent in env.agents}, env.time == 0
            observations = env.step({"left": [0]})[0]


def test_an_action_depends_only_on_own_observations_and_the_symbols_heard(run):
    team, apart, deaf = (coterie.load(run, actions="greedy") for _ in range(3))
    said, matters = set(), False
    for observations, starts in episodes(8):
        for policy in (team, apart, deaf) * starts:
            policy.reset()
        together, messages = team(observations), {}
        for agent, own in observations.items():
            messages |= apart.speak({agent: own})
        for agent, own in observations.items():
            unheard = {"right": (5, 5)} if agent != "left" else {"left": (5, 5)}
            alone = apart({agent: own}, messages=messages | unheard)[agent]
            np.testing.assert_array_equal(alone, together[agent])
        matters |= (deaf(observations, messages={})["left"] != together["left"]).any()
        assert messages["left"] is None  # nobody hears it
        said |= {*messages.values()}
    assert matters and len(said) > 3
    assert all(len(x) == 2 and set(x) <= {*range(6)} for x in said - {None})


def test_onnx_agents_speak_and_act_as_in_python(run, tmp_path):
    files, policy = (
        coterie.export(run, out=tmp_path, actions="greedy"),
        coterie.load(run, actions="greedy"),
    )
    assert [*files] == ["scout", "left", "right", "scout.speak", "right.speak"]
    models = {name: onnxruntime.InferenceSession(path) for name, path in files.items()}
    senders = json.loads(models["left"].get_modelmeta().custom_metadata_map["senders"])

    def inputs(agent, seen):
        fields = seen.items() if agent == "scout" else [("", seen)]
        own = {f"observation.{key}".rstrip("."): value[None] for key, value in fields}
        return own | {"memory": memory[agent]}

    for observations, starts in episodes(3):
        if starts:
            policy.reset()
            sizes = {x: [i for i in models[x].get_inputs() if i.name == "memory"] for x in senders}
            memory = {x: np.zeros((1, port.shape[1]), np.float32) for x, (port,) in sizes.items()}
        messages, expected = np.full((1, 3, 2), -1, np.int32), policy.speak(observations)
        for agent in observations.keys() - {"left"}:
            (sent,) = models[f"{agent}.speak"].run(["message"], inputs(agent, observations[agent]))
            assert tuple(sent[0]) == (expected[agent] or (-1, -1))
            messages[:, senders.index(agent)] = sent
        for agent, wanted in policy(observations).items():
            given = inputs(agent, observations[agent]) | {"messages": messages}
            action, memory[agent] = models[agent].run(["action", "next_memory"], given)
            np.testing.assert_allclose(action[0], wanted, atol=1e-5)


def test_a_wrong_message_is_refused_by_name(run, small_run):
    policy, (observations, _) = coterie.load(run), next(episodes(1))
    for message in [(1,), (1, 2, 3), (0, 6), (-1, 0), (0.5, 1), "AB", 3]:
        with pytest.raises(coterie.InputError, match=r"agent 'scout'.*2 whole numbers from 0 to 5"):
            policy(observations, messages={"scout": message})
    with pytest.raises(coterie.InputError, match=r"'scouts'.*'scout'"):
        policy(observations, messages={"scouts": (0, 0)})
    with pytest.raises(coterie.InputError, match=r"trained with channel\.symbols"):
        coterie.load(small_run).speak({})


def test_evaluation_applies_the_losses_that_it_is_told(run):
    def score(**options):
        return coterie.evaluate(run, episodes=8, actions="greedy", **options)["return_mean"]

    assert score(settings={"channel.drop": 1}) == score(messages="mute") != score()
    with pytest.raises(coterie.InputError, match=r"channel\.symbols cannot change"):
        score(settings={"channel.symbols": 2})


def test_it_is_reported_and_watched(run, capsys):
    assert cli.run(["language", str(run), "--episodes", "8", "--with", str(run)]) == 0
    assert "cross-play" in capsys.readouterr().out
    report = coterie.language(run, episodes=8)
    assert [*report["agents"]] == ["scout", "right"]
    assert "scout" not in report["agents"]["right"]["listeners"]
    assert [[*step] for step in report["transcript"]] == [["scout", "right"]] * 3 + [["scout"]] * 2
    with Image.open(coterie.watch(run, seconds=1)) as film:
        assert film.n_frames == 5 and film.width > 400


@pytest.mark.slow
def test_a_lossy_run_resumes_exactly(tmp_path):
    settings = SMALL | {"channel.symbols": 4, "channel.drop": 0.3, "run.learning_starts": 64}
    whole, half = (
        coterie.train("spread", steps=n, settings=settings, out=tmp_path / str(n), progress=False)
        for n in (800, 400)
    )
    assert weights(coterie.resume(half, steps=800, progress=False)) == weights(whole)
