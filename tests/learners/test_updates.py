"""Whole losses and their gradients, against the papers' formulas worked out in plain NumPy.

The learners run plain gradient descent here, so a step shows its gradient. That is compared with
a finite difference of the formula, in float64, along a random direction.
"""

from dataclasses import replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnasium import spaces
from scipy import special, stats
from tiny_worlds import box

import coterie
from coterie.learners.ddpg import DDPG, DDPGSettings
from coterie.learners.features import critic_inputs, policy_features
from coterie.learners.off_policy import TDInputs
from coterie.learners.optimisers import Adam, AdamW
from coterie.learners.q_learning import QLearner, QSettings
from coterie.learners.replay import Batch
from coterie.learners.sac import SAC, SACSettings
from coterie.nets.critics.joint import AgentCritic
from coterie.nets.layers import Linear
from coterie.spec import EnvSpec, Group, View


class SGD(coterie.Optimiser):
    def transformation(self):
        return optax.sgd(1.0)


class PlainAgentCritic(AgentCritic):
    """As a user would write it, with no `for_actors` of its own."""

    for_actors = coterie.Critic.for_actors


# Each agent's first branch earns its own part of the reward, and its second the other's.
TEAM = Group(("a", "b"), box(3), spaces.Tuple([box(1), box(1)]))
SPEC = EnvSpec((TEAM,), credit=((0, 1), (1, 0)), facts_size=2)
KEY = jax.random.key(0)
PLAIN = {"hidden": (5,), "layer_norm": False, "last_layer_init": 0.0, "gamma": 0.9}
PLAIN |= {"optimiser": SGD, "actor_lr": 1.0, "critic_lr": 1.0}
rng = np.random.default_rng(0)
SEEN, NEXT = rng.normal(size=(2, 2, 4, 3)).astype("float32")
FACTS, NEXT_FACTS, TAKEN = rng.uniform(-1, 1, (3, 2, 4, 2)).astype("float32")
REWARD, PARTS = rng.normal(size=(2, 2, 4)).astype("float32")
EVERYONE, GOES_ON = np.ones((2, 4), bool), np.array([[1, 1, 0, 1], [1, 1, 0, 0]], bool)
NOW, LATER = (SEEN, FACTS, EVERYONE), (NEXT, NEXT_FACTS, GOES_ON)
BATCH = Batch(
    View.of(SEEN, alive=EVERYONE, facts=FACTS),
    (TAKEN,),
    REWARD,
    View.of(NEXT, alive=GOES_ON, facts=NEXT_FACTS),
    np.full(4, 0.9, "float32"),
    np.zeros(4, bool),
    PARTS,
)
KINDS = ["own", "agent", "team", "branch", "part", "factored"]


def start(learner_class, spec=SPEC, **settings):
    learner = learner_class(spec, learner_class.Settings(**PLAIN | settings))
    state = learner.init(np.random.default_rng(1))
    other = learner.init(np.random.default_rng(2))  # so that using the wrong copy shows
    policy = state.policy._replace(target=other.policy.target)
    return learner, state.replace(
        policy=policy, critic=state.critic._replace(target=other.critic.params)
    )


def forward(layers, x, row=None):
    for depth, layer in enumerate(layers):
        weight, bias = np.asarray(layer.weight, float), np.asarray(layer.bias, float)
        weight, bias = (
            weight[row] if weight.ndim == 3 else weight,
            bias[row] if bias.ndim == 2 else bias,
        )
        x = (np.maximum(x, 0) if depth else x) @ weight + bias
    return x


def outputs(actors, seen):
    def of(i):
        return np.hstack(
            [forward([*n.torso.mlp.layers, n.head], seen[i], i) for n in actors[0].nets]
        )

    return np.stack([of(0), of(1)])


def moves(actors, seen):
    return np.tanh(outputs(actors, seen))


def value(kind, network, index, situation, actions):
    """One of the critic's values."""
    (seen, facts, alive), critic = situation, network.critic
    state = np.hstack(seen)
    if kind in ("agent", "team", "branch"):
        return forward(critic.net.layers, np.hstack([state, *actions]), index)[:, 0]
    if kind == "part":
        earning = [actions[index][:, :1], actions[1 - index][:, 1:]]
        return forward(critic.net.layers, np.hstack([facts[index], *earning]))[:, 0]
    own = [
        forward(critic.nets[0].layers, np.hstack([seen[i], actions[i]]), i)[:, 0] for i in (0, 1)
    ]
    if kind == "own":
        return own[index]
    mixer = critic.mixer
    w1 = abs(forward(mixer.w1.layers, state)).reshape(4, 2, -1)
    inner = np.einsum("ab,baw->bw", np.array(own) * alive, w1) + forward([mixer.b1], state)
    elu = np.where(inner > 0, inner, np.expm1(inner))
    return (elu * abs(forward(mixer.w2.layers, state))).sum(1) + forward(mixer.v.layers, state)[
        :, 0
    ]


def rewards(kind):
    """For each of the critic's values: its reward, and whether its agent or team goes on."""
    if kind in ("team", "factored"):
        return [(REWARD.mean(0), GOES_ON.any(0))]
    earned = [0, 1, 1, 0] if kind == "branch" else [0, 1]
    return [((PARTS if kind in ("branch", "part") else REWARD)[i], GOES_ON[i]) for i in earned]


def assert_gradient(formula, before, after):
    """`after` is `before` less the gradient of `formula`."""
    draws = np.random.default_rng(3)
    direction = jax.tree.map(lambda x: draws.normal(size=x.shape), before)

    def moved(by):
        return jax.tree.map(lambda x, d: np.asarray(x, float) + by * d, before, direction)

    terms = jax.tree.map(
        lambda x, y, d: (np.asarray(x - y, float) * d).sum(), before, after, direction
    )
    expected = (formula(moved(1e-6)) - formula(moved(-1e-6))) / 2e-6
    assert abs(expected) > 1e-3
    assert sum(jax.tree.leaves(terms)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_each_critics_loss_and_gradient_are_thesis_equation_4_3(kind):
    learner, state = start(DDPG, critic=kind, target_actor=True, mixer_width=3)
    following = moves(state.policy.target, NEXT) * GOES_ON[..., None]
    targets = [
        reward + 0.9 * goes_on * value(kind, state.critic.target[0], i, LATER, following)
        for i, (reward, goes_on) in enumerate(rewards(kind))
    ]

    def loss(twins):
        return np.mean(
            [(y - value(kind, twins[0], i, NOW, TAKEN)) ** 2 for i, y in enumerate(targets)]
        )

    after = jax.jit(learner.train_critics)(state, BATCH, 0.0, KEY)
    assert after.metrics["critic_loss"] == pytest.approx(loss(state.critic.params), rel=1e-5)
    assert_gradient(loss, state.critic.params, after.critic.params)


@pytest.mark.parametrize(
    ("kind", "critic", "others"),
    [
        *((kind, kind, "replay") for kind in KINDS),
        *((kind, kind, "current") for kind in ("agent", "branch")),
        *(("agent", PlainAgentCritic, others) for others in ("replay", "current")),
    ],
)
def test_the_deterministic_policy_gradient_is_thesis_equation_4_5(kind, critic, others):
    penalties = {"raw_penalty": 0.2, "action_penalty": 0.1}
    learner, state = start(DDPG, critic=critic, others=others, mixer_width=3, **penalties)
    fixed = TAKEN if others == "replay" else moves(state.policy.params, SEEN)
    # Which (agent, channel) each value trains. The others' actions are held fixed.
    trains = {"agent": np.eye(2)[..., None], "branch": np.eye(4).reshape(4, 2, 2)}.get(kind)

    def q(own):
        actions = (
            [own] * len(rewards(kind))
            if trains is None
            else np.where(trains[:, :, None], own, fixed)
        )
        return np.mean(
            [value(kind, state.critic.params[0], i, NOW, a) for i, a in enumerate(actions)]
        )

    def loss(actors):
        own = moves(actors, SEEN)
        return -q(own) + 0.2 * np.mean(outputs(actors, SEEN) ** 2) + 0.1 * np.mean(own**2)

    after = jax.jit(learner.train_actors)(state, BATCH, 0.0, KEY)
    assert after.metrics["actor_loss"] == pytest.approx(
        -q(moves(state.policy.params, SEEN)), rel=1e-5
    )
    assert_gradient(loss, state.policy.params, after.policy.params)


def test_in_a_zero_sum_game_each_actor_still_follows_its_own_critic():
    learner, state = start(DDPG, others="current", raw_penalty=0.0)
    first, last = state.critic.params[0].critic.net.layers
    same, opposite = (
        jax.tree.map(lambda x, s=s: jnp.stack([x[0], s * x[0]]), layer)
        for s, layer in ((1, first), (-1, last))
    )
    state = eqx.tree_at(lambda s: s.critic.params[0].critic.net.layers, state, (same, opposite))
    after = jax.jit(learner.train_actors)(state, BATCH, 0.0, KEY)
    change = after.policy.params[0].nets[0].head.bias - state.policy.params[0].nets[0].head.bias
    assert (abs(change).max(1) > 1e-3).all()


class Spy(coterie.Critic):
    """Q is the largest size of any action, and so shows what reaches a critic."""

    team_reward = True

    def __init__(self, sizes, config):
        pass

    def __call__(self, inputs):
        return jnp.full((1, *inputs.alive.shape[1:]), abs(inputs.actions[0]).max())


def test_learned_noise_is_clipped_before_it_reaches_the_critic():
    learner, state = start(DDPG, critic=Spy, exploration="learned", noise=2.0)
    assert jax.jit(learner.train_actors)(state, BATCH, 0.0, KEY).metrics["actor_loss"] == -1


@pytest.mark.parametrize("credit", [((0, 1), (1, 0), (2, 0)), ((0, 0), (0, 1), (1, 2))])
def test_a_part_that_has_no_single_earner_is_refused(credit):
    spec = replace(SPEC, groups=(replace(TEAM, agents=("a", "b", "c")),), credit=credit)
    assert "earned by one agent in each action branch" in DDPGSettings(
        critic="part"
    ).incompatibility(spec)
    assert DDPGSettings(critic="branch").incompatibility(spec) is None


def test_the_part_critic_gets_the_actions_of_the_agents_that_credit_names():
    team = replace(TEAM, agents=("a", "b", "c"))
    spec = replace(SPEC, groups=(team,), credit=((0, 1), (1, 2), (2, 0)))
    critic = start(DDPG, spec, critic="part")[1].critic.params[0]
    view = View.of(np.zeros((3, 1, 3)), alive=np.ones((3, 1), bool), facts=np.zeros((3, 1, 2)))

    def values(actions):
        return critic(
            critic_inputs(critic, BATCH._replace(view=view, done=BATCH.done[:1]), [actions])
        )

    slopes = jax.jit(jax.jacobian(values))(jnp.zeros((3, 1, 2))).squeeze()  # part, agent, branch
    assert [tuple(abs(slopes[:, agent]).argmax(0)) for agent in range(3)] == list(spec.credit)


# SAC with two choices and no moves, so that its entropies are exact and not estimates.
CHOICES = EnvSpec(
    (Group(("a", "b"), box(3), spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])),)
)
CHOSEN = BATCH._replace(actions=(np.tile(np.float32([1, 0, 0, 1, 0]), (2, 4, 1)),))
ALPHAS = np.array([0.3, 0.7])


class Blind(coterie.Critic):
    """Q is a weight times the agent's first input, whatever the actions."""

    holds_others_fixed = False
    weight: jax.Array

    def __init__(self, sizes, config):
        self.weight = config.rng.normal(size=(1,))

    def __call__(self, inputs):
        return self.weight * inputs.features[0][..., 0]


def soft(**settings):
    learner, state = start(SAC, CHOICES, critic=Blind, twins=2, logit_penalty=0.0, **settings)
    temperatures = state.log_temperature._replace(params=[jnp.log(ALPHAS)])
    return learner, state.replace(log_temperature=temperatures)


def entropies(actors, seen):
    """Shaped (branches, agents, batch)."""
    logits = outputs(actors, seen)
    return np.stack(
        [
            stats.entropy(special.softmax(x, -1), axis=-1)
            for x in (logits[..., :2], logits[..., 2:5])
        ]
    )


def bonus(actors, seen):
    return np.tensordot(ALPHAS, entropies(actors, seen), 1)


@pytest.mark.parametrize("n_step", [1, 3])
def test_sacs_target_is_the_twins_minimum_plus_the_entropy_of_every_later_step(n_step):
    learner, state = soft(n_step=n_step)
    actors, discount, batch = state.policy.params, 0.9**n_step * GOES_ON, CHOSEN
    q = np.min([twin.critic.weight * NEXT[..., 0] for twin in state.critic.target], axis=0)
    expected = REWARD + discount * (q + bonus(actors, NEXT))
    if n_step == 3:  # the last two samples' episodes end sooner
        inner = rng.normal(size=(2, 2, 4, 3)).astype("float32")
        weights = np.float32([[0.9, 0.9, 0.9, 0], [0.81, 0.81, 0, 0]])
        batch = batch._replace(intermediate_views=View.of(inner), intermediate_discounts=weights)
        expected += sum(weights[k] * bonus(actors, inner[:, k]) for k in (0, 1))
    found = jax.jit(learner.target)(state, batch, TDInputs(REWARD, discount, EVERYONE), KEY)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_sacs_actor_gains_entropy_and_its_temperature_follows_the_target():
    learner, state = soft(choice_entropy=0.5)
    after = jax.jit(learner.train_actors)(state, CHOSEN, 0.0, KEY)
    assert_gradient(
        lambda actors: -bonus(actors, SEEN).mean(), state.policy.params, after.policy.params
    )
    excess = entropies(state.policy.params, SEEN).mean((1, 2)) - 0.5 * np.log([2, 3])
    np.testing.assert_allclose(after.log_temperature.params[0], np.log(ALPHAS) - excess, rtol=1e-5)


def test_sacs_actor_gradient_passes_through_the_squashed_sample():
    learner, state = start(SAC, critic="team", raw_penalty=0.0, temperature=0.3)
    key = jax.random.split(jax.random.split(jax.random.fold_in(KEY, 0))[0])[0]
    normal = np.asarray(jax.random.normal(key, (16,)), float).reshape(2, 4, 2)

    def loss(actors):
        mean, unbounded = np.split(outputs(actors, SEEN), 2, axis=-1)
        offset = np.arctanh((np.log(0.5) + 5) / 3 - 1)
        std = np.exp(-5 + 3 * (np.tanh(unbounded / 3 + offset) + 1))
        action = np.tanh(mean + std * normal)
        entropy = (stats.norm(scale=std).entropy() + np.log(1 - action**2)).sum(-1)
        return -value("team", state.critic.params[0], 0, NOW, action).mean() - 0.3 * entropy.mean()

    after = jax.jit(learner.train_actors)(state, BATCH, 0.0, KEY)
    assert_gradient(loss, state.policy.params, after.policy.params)


def test_covdn_naf_target_is_the_sum_of_the_living_agents_best_values():
    learner, state = start(QLearner, maximiser="naf", mixer="sum", double_q=False)
    net = state.policy.target[0].net
    first, last = (jax.tree.map(np.asarray, layer) for layer in (*net.torso.mlp.layers, net.head))
    hidden = np.tanh(NEXT @ first.weight + first.bias[:, None])
    best = (hidden @ last.weight + last.bias[:, None])[..., 0]
    found = jax.jit(learner.next_q)(state, BATCH, KEY)
    np.testing.assert_allclose(found[0], (best * GOES_ON).sum(0), atol=1e-6)


@pytest.mark.parametrize(
    ("learner_class", "settings"),
    [(DDPG, {"critic": "agent"}), (DDPG, {"critic": "factored"}), (QLearner, {"mixer": "none"})],
)
def test_predictions_in_true_units_stay_put_as_the_value_normaliser_moves(learner_class, settings):
    learner, state = start(learner_class, normalise_values=True, reward_scale=0.5, **settings)

    def true_values(state):
        def predict(critic, utilities):
            if learner_class is DDPG:
                return critic[0](critic_inputs(critic[0], BATCH, BATCH.actions))
            now = policy_features(utilities, BATCH).now
            return critic(utilities[0].value(now[0], TAKEN), BATCH.view, now)

        units = state.normalisers.values
        both = jnp.stack(
            [*map(predict, state.critic[:2], state.policy[:2], strict=True)]
        )  # and the targets
        return units.mean + units.std * both / 0.5

    @jax.jit
    def after(state, reward):
        reward = reward[: len(state.normalisers.values.mean)]
        state = learner.normalise_rewards(
            state, reward, jnp.full_like(reward, 0.9), jnp.ones_like(reward)
        )[0]
        return state, true_values(state)

    first, before = after(state, REWARD)
    second, now = after(first, 30 * PARTS + 20)
    assert (second.normalisers.values.std > 10 * first.normalisers.values.std).all()
    np.testing.assert_allclose(now, before, atol=1e-3)


def test_targets_move_by_tau_and_only_when_due():
    learner, state = start(DDPG, tau=0.25, target_every=2)
    once = jax.jit(learner.update_targets)(state)
    twice = jax.jit(learner.update_targets)(once.replace(updates=1))
    net, old, first, second = (
        twins[0].critic.net.layers[0].bias
        for twins in (*state.critic[:2], once.critic.target, twice.critic.target)
    )
    np.testing.assert_array_equal(first, old)
    np.testing.assert_allclose(second, 0.25 * net + 0.75 * old, atol=1e-7)


def test_adam_step_with_clipping_and_a_decayed_rate():
    # The gradient (3, 4) is clipped to (0.3, 0.4). Adam's first step is g / (|g| + eps).
    optimiser = Adam(QSettings(grad_clip=0.5, adam_eps=0.1, lr_decay_steps=100))
    state = optimiser.init(np.zeros(2, np.float32))
    moved = optimiser.step(state, jnp.array([3.0, 4.0]), 0.1, jnp.array(50.0)).params
    np.testing.assert_allclose(moved, -0.1 * 0.55 * np.array([0.75, 0.8]), rtol=1e-4)


@pytest.mark.parametrize(("optimiser", "weight"), [(Adam, 2 - 0.1), (AdamW, 2 - 0.1 * 0.25 * 2)])
def test_weight_decay_spares_biases_and_is_decoupled_in_adamw(optimiser, weight):
    layer = jax.tree.map(partial(jnp.full_like, fill_value=2), Linear(1, 1, rng))
    optimiser = optimiser(SACSettings(weight_decay=0.25))
    moved = optimiser.step(optimiser.init(layer), jax.tree.map(jnp.zeros_like, layer), 0.1, 0.0)
    assert (moved.params.weight.item(), moved.params.bias.item()) == pytest.approx(
        (weight, 2), rel=1e-5
    )


def test_exploration_halves_towards_its_floor():
    learner, _ = start(DDPG, explore_half_life=100, explore_floor=0.2)
    found = [learner.exploration_decay(steps) for steps in (0, 100, 200)]
    assert found == pytest.approx([1, 0.6, 0.4])
