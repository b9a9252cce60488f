"""What the channel carries, and the settings that make one."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_worlds import box

import coterie
from coterie.config.channel import ChannelSettings
from coterie.config.resolve import resolve
from coterie.learners.ppo import PPO
from coterie.nets.communicator import OverChannel, dequantise, quantise
from coterie.spec import Channel, EnvSpec, Group, Observation

TEAM = EnvSpec((Group(tuple("abcd"), box(3), box(1)),))
PAIR = ((1,), (0,))


def channel_of(**settings):
    return ChannelSettings.parse({"symbols": 4, **settings}, "channel.").added_to(TEAM).channel


@pytest.mark.parametrize(
    ("links", "heard"),
    [
        ("all", ((1, 2, 3), (0, 2, 3), (0, 1, 3), (0, 1, 2))),
        (" Ring", ((1, 3), (0, 2), (1, 3), (0, 2))),
        ([["a", "b"], ["b", "d"]], ((1,), (0, 3), (), (1,))),
        ({"c": ["a", "d"]}, ((), (), (0, 3), ())),
    ],
)
def test_links(links, heard):
    assert channel_of(links=links).links == heard


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("spread", {"symbols": 4, "links": [["agent_0", "agent1"]]}, "'agent1'.*'agent_1'"),
        ("spread", {"symbols": 4, "links": {"bob": ["agent_1"]}}, "channel.links: 'bob'"),
        ("spread", {"symbols": 4, "links": ["agent_0", "agent_1"]}, "lists of agents"),
        ("spread", {"symbols": 4, "links": "star"}, "channel.links = 'star': give all, ring"),
        ("spread", {"symbols": 4, "links": [["agent_0"]]}, "no agent hears another"),
        ("spread", {"drop": 0.2}, "channel.drop needs a channel"),
        ("spread", {"symbols": 0}, "channel.symbols = 0"),
        ("spread", {"symbol": 4}, "Did you mean 'channel.symbols'"),
        ("gym/Pendulum-v1", {"symbols": 4}, "only agent 'agent_0'"),
    ],
)
def test_a_mistake_is_refused_by_name(env, settings, message):
    with pytest.raises(coterie.InputError, match=message):
        resolve(env, {}, {f"channel.{key}": value for key, value in settings.items()})


def test_a_silent_run_is_a_run_without_a_channel():
    silent, _ = resolve("spread", {}, {"channel.symbols": 1, "channel.length": 3})
    assert silent.to_toml() == resolve("spread", {}, {})[0].to_toml()


def test_losses_and_noise_have_the_stated_chances():
    channel, rng = Channel(5, 2, PAIR, drop=0.2, noise=0.4), np.random.default_rng(0)
    arrived = channel.transmit(np.full((100_000, 2), 3), rng.random((100_000, 3)))
    assert ((arrived == -1).any(1) == (arrived == -1).all(1)).all()
    shares = np.bincount(arrived.ravel() + 1) / arrived.size
    np.testing.assert_allclose(shares, [0.2, 0.08, 0.08, 0.08, 0.48, 0.08], atol=0.004)
    assert (channel.transmit(np.full((99, 2), -1), rng.random((99, 3))) == -1).all()


def test_silence_counts_among_the_bits():
    channel = Channel(4, 3, PAIR)
    assert [channel.bits_per_step(share) for share in (0, 0.5, 1)] == [0, 4, 6]


@pytest.mark.parametrize("symbols", [2, 7, 12, 256, 4096])
def test_every_symbol_has_a_point_of_its_own(symbols):
    channel, messages = Channel(symbols, 1, PAIR), np.arange(symbols)[:, None]
    again = jax.jit(lambda x: quantise(channel, dequantise(channel, x)[:, :-1]))(messages)
    np.testing.assert_array_equal(again, messages)


@pytest.fixture(scope="module")
def heard():
    """What four agents hear in training, and what they sent."""
    settings = {"symbols": 6, "length": 2, "links": "ring", "cost": 0.1, "drop": 0.5}
    spec = ChannelSettings.parse(settings).added_to(TEAM)
    policy = PPO(spec, PPO.Settings(hidden=(8,))).init(np.random.default_rng(0)).joint_policy

    def extract(seen, alive, interference):
        deliver = OverChannel(alive[:, None], interference[:, None])
        found = policy.extract_features([Observation(seen[None])], (None,), deliver)
        return found.features[0][:, 0, 3:], found.sent.messages[:, 0]

    return jax.jit(extract)


@given(st.integers(0, 10**6))
def test_in_training_only_symbols_cross(heard, seed):
    rng, arrives = np.random.default_rng(seed), np.full((4, 4), 0.7, np.float32)
    seen = rng.normal(size=(4, 3)).astype(np.float32)
    nudged = seen + np.float32([[0], [0.01], [0.01], [0.01]])
    (before, said), (after, now) = (heard(x, np.ones(4, bool), arrives) for x in (seen, nudged))
    assert (before[0] == after[0]).all() == (said == now)[1::2].all()


def test_the_gradient_reaches_only_senders_whose_message_arrived(heard):
    seen = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    slope = jax.jit(jax.grad(lambda *inputs: (heard(*inputs)[0][0] ** 2).sum()))

    def reached(alive, lost):
        interference = np.where(np.arange(4)[:, None] == lost, 0, np.full(4, 0.7, np.float32))
        return slope(seen, np.array(alive, bool), interference).any(1).tolist()

    assert reached([1, 1, 1, 1], lost=None) == [True, True, False, True]  # a does not hear c
    assert reached([1, 1, 1, 1], lost=1) == [True, False, False, True]
    assert reached([1, 1, 1, 0], lost=None) == [True, True, False, False]
