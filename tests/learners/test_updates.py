"""Whole losses, against the papers' formulas worked out in plain NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tiny_worlds import box

from coterie.learners.kinds import build_learner
from coterie.learners.optimiser import Optimiser
from coterie.learners.replay import Batch
from coterie.learners.settings import ActorCriticSettings, QSettings
from coterie.spec import EnvSpec, Group, View

SPEC = EnvSpec((Group(("a", "b"), box(3), box(2)),))
KEY = jax.random.key(0)
PLAIN = {"hidden": (5,), "layer_norm": False, "last_layer_init": 0.0, "gamma": 0.9}
rng = np.random.default_rng(0)
SEEN, NEXT = rng.normal(size=(2, 2, 4, 3)).astype("float32")
TAKEN, REWARD = rng.uniform(-1, 1, (2, 4, 2)).astype("float32"), rng.normal(size=(2, 4))
GOES_ON = np.array([[1, 1, 0, 1], [1, 1, 0, 0]], bool)
BATCH = Batch(
    View.of(SEEN, alive=np.ones((2, 4), bool)),
    (TAKEN,),
    jnp.asarray(REWARD),
    View.of(NEXT, alive=GOES_ON),
    jnp.full(4, 0.9),
    np.zeros(4, bool),
)


def forward(net, x, agent=None):
    for depth, layer in enumerate(net.layers):
        weight, bias = np.asarray(layer.weight), np.asarray(layer.bias)
        weight, bias = (
            (weight[agent] if weight.ndim == 3 else weight),
            (bias[agent] if bias.ndim == 2 else bias),
        )
        x = (np.maximum(x, 0) if depth else x) @ weight + bias
    return x


def start(settings):
    learner = build_learner(SPEC, settings)
    state = learner.init(np.random.default_rng(1))
    other = learner.init(np.random.default_rng(2))  # so that using the wrong copy shows
    policy = state.policy._replace(target=other.policy.target)
    return learner, state._replace(
        policy=policy, critic=state.critic._replace(target=other.critic.net)
    )


def moves(actors, seen):
    return [np.tanh(forward(actors[0].trunks[0], seen[i], i)) for i in (0, 1)]


def q(critic, seen, actions, agent):
    return forward(critic.net, np.concatenate([*seen, *actions], axis=1), agent)[:, 0]


def test_maddpg_critic_loss_is_thesis_equation_4_3():
    learner, state = start(ActorCriticSettings(**PLAIN, target_actor=True))
    following = [m * GOES_ON[i, :, None] for i, m in enumerate(moves(state.policy.target, NEXT))]
    errors = [
        REWARD[i]
        + 0.9 * GOES_ON[i] * q(state.critic.target[0], NEXT, following, i)
        - q(state.critic.net[0], SEEN, TAKEN, i)
        for i in (0, 1)
    ]
    found = jax.jit(learner.train_critics)(state, BATCH, 0.0, KEY).losses["critic_loss"]
    assert found == pytest.approx(np.mean(np.square(errors)), rel=1e-5)


@pytest.mark.parametrize("others", ["replay", "current"])
def test_maddpg_actor_loss_is_thesis_equation_4_5(others):
    settings = ActorCriticSettings(**PLAIN, others=others, raw_penalty=0.0, action_penalty=0.1)
    learner, state = start(settings)
    own = moves(state.policy.net, SEEN)
    joint = [[own[0], TAKEN[1]], [TAKEN[0], own[1]]] if others == "replay" else [own, own]
    expected = -np.mean([q(state.critic.net[0], SEEN, joint[i], i) for i in (0, 1)])
    found, _ = jax.jit(learner.actor_loss)(state.policy.net, state, BATCH, KEY)
    assert found == pytest.approx(expected + 0.1 * np.mean(np.square(own)), rel=1e-5)


def test_covdn_naf_target_is_the_sum_of_the_living_agents_best_values():
    settings = QSettings(**PLAIN, maximiser="naf", mixer="sum", double_q=False)
    learner, state = start(settings)
    net = state.policy.target[0].net
    first, last = (jax.tree.map(np.asarray, layer) for layer in net.layers)
    hidden = np.tanh(NEXT @ first.weight + first.bias[:, None])
    best = (hidden @ last.weight + last.bias[:, None])[..., 0]
    found = jax.jit(learner.next_value)(state, BATCH, KEY)
    np.testing.assert_allclose(found[0], (best * GOES_ON).sum(0), atol=1e-6)


def test_targets_move_by_tau_and_only_when_due():
    learner, state = start(ActorCriticSettings(**PLAIN, tau=0.25, target_every=2))
    net, old = (critics[0].net.layers[0].bias for critics in state.critic[:2])
    once = jax.jit(learner.advance)(state)
    twice = jax.jit(learner.advance)(once)
    np.testing.assert_array_equal(once.critic.target[0].net.layers[0].bias, old)
    np.testing.assert_allclose(
        twice.critic.target[0].net.layers[0].bias, 0.25 * net + 0.75 * old, atol=1e-7
    )


def test_adam_step_with_clipping_and_a_decayed_rate():
    # The gradient (3, 4) is clipped to (0.3, 0.4). Adam's first step is g / (|g| + eps).
    optimiser = Optimiser(ActorCriticSettings(grad_clip=0.5, adam_eps=0.1, lr_decay_steps=100))
    trained = optimiser.start(np.zeros(2, np.float32), target=False)
    moved = optimiser.step(trained, jnp.array([3.0, 4.0]), 0.1, jnp.array(50.0)).net
    np.testing.assert_allclose(moved, -0.1 * 0.55 * np.array([0.75, 0.8]), rtol=1e-4)


def test_exploration_halves_towards_its_floor():
    learner, _ = start(ActorCriticSettings(explore_half_life=100, explore_floor=0.2))
    assert [learner.decay(steps) for steps in (0, 100, 200)] == pytest.approx([1, 0.6, 0.4])
