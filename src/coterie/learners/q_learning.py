"""COMIX, QMIX and their relatives: each agent maximises its utility, and a mixer joins them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from pydantic import Field, model_validator

from coterie.learners.base import Loss
from coterie.learners.features import BatchFeatures, policy_features
from coterie.learners.off_policy import OffPolicyLearner, OffPolicySettings, TDInputs
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import Positive, first_agent, unused_unless
from coterie.learners.state import LearnerState
from coterie.losses import masked_mean, td_loss, td_target, team_mean
from coterie.nets.critics.base import global_state, global_state_size
from coterie.nets.distributions import Action, ActionDistribution, ActionMask, AgentValues
from coterie.nets.encoders.extractor import Features
from coterie.nets.mixers import Mixer, build_mixer, mix
from coterie.nets.normalisation import CriticValues, PopArt
from coterie.nets.q_networks import (
    AmortisedQNetwork,
    CEMQNetwork,
    DiscreteQNetwork,
    NAFQNetwork,
    QNetwork,
)
from coterie.spec import EnvSpec, Group, View

MAX_ACTIONS = 4096  # combinations of choices that a discrete utility will score
PROPOSAL_SHARE = 0.25  # of the batch: a proposal has only to keep up with its utility


class QSettings(OffPolicySettings):
    maximiser: Literal["cem", "naf", "amortised", "enumerate"] = "cem"
    """How the best action is found."""
    double_q: bool = True
    """The trained utilities choose the next action and the targets score it (double Q-learning)."""
    cem_samples: Annotated[int, Field(ge=2)] = 64
    """Actions scored in each round of the cross-entropy method."""
    cem_elites: Annotated[int, Field(ge=2)] = 6
    """The best of them, to which the next round is fitted."""
    cem_iterations: Annotated[int, Field(ge=1, le=16)] = 2
    """Rounds of the search."""
    proposal_samples: Annotated[int, Field(ge=2)] = 3
    """Actions scored, the proposal included."""
    proposal_spread: Positive = 0.2
    """Standard deviation of the others around the proposal."""

    @model_validator(mode="after")
    def _elites_are_samples(self) -> QSettings:
        if self.cem_elites > self.cem_samples:
            raise ValueError(
                f"learner.cem_elites = {self.cem_elites} exceeds "
                f"learner.cem_samples = {self.cem_samples}."
            )
        return self

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        cem, amortised = self.maximiser == "cem", self.maximiser == "amortised"
        proposal = "proposal_samples proposal_spread actor_lr actor_layer_norm"
        return {
            **super().unused(spec),
            **unused_unless(cem, "the cem maximiser", "cem_samples cem_elites cem_iterations"),
            **unused_unless(amortised, "an actor or the amortised maximiser", proposal),
        }

    def incompatibility(self, spec: EnvSpec) -> str | None:
        if self.maximiser != "enumerate":
            agent = first_agent(spec, discrete=True)
            return agent and f"needs continuous actions, but agent {agent} makes a discrete choice"
        if agent := first_agent(spec, discrete=False):
            return f"needs discrete actions, but agent {agent} has continuous ones"
        for group in spec.groups:
            if (count := math.prod(b.size**b.count for b in group.branches)) > MAX_ACTIONS:
                return (
                    f"scores up to {MAX_ACTIONS} actions, but agent {group.agents[0]} has {count}"
                )
        return None


class MixingNetwork(eqx.Module):
    """From the agents' utilities to the values that are trained: the team's, or each agent's."""

    mixer: Mixer | None
    popart: PopArt | None

    def __call__(
        self, values: AgentValues, view: View, features: Sequence[Features]
    ) -> CriticValues:
        if self.mixer is not None:
            values = mix(self.mixer, values * view.alive, global_state(view, features))
        return self.popart(values) if self.popart else values


class QLearner(OffPolicyLearner[QSettings]):
    """`state.policy` holds the utilities, and `state.critic` the `MixingNetwork`."""

    kind = "q-learning"
    Settings = QSettings
    metrics = ("critic_loss",)

    @property
    def team_reward(self) -> bool:
        return self.settings.mixer != "none"

    def policy_networks(self, rng: np.random.Generator) -> tuple[QNetwork, ...]:
        return tuple(self.q_network(group, rng) for group in self.spec.groups)

    def q_network(self, group: Group, rng: np.random.Generator) -> QNetwork:
        s, config = self.settings, self.network_config(rng, for_critic=True)
        match s.maximiser:
            case "cem":
                return CEMQNetwork(group, config, s.cem_iterations, s.cem_samples, s.cem_elites)
            case "amortised":
                proposal = (self.network_config(rng), s.proposal_samples, s.proposal_spread)
                return AmortisedQNetwork(group, config, *proposal)
            case "naf":
                return NAFQNetwork(group, replace(config, activation="tanh"))
            case "enumerate":
                return DiscreteQNetwork(group, config)

    def init(self, rng: np.random.Generator) -> LearnerState:
        s, utilities = self.settings, self.policy_networks(rng)
        mixer, heads = None, len(self.spec.agents)
        if self.team_reward:
            state_size = global_state_size(self.spec, [q.extractor for q in utilities])
            mixer, heads = build_mixer(s.mixer, s.mixer_width, heads, state_size, rng), 1
        mixing = MixingNetwork(mixer, PopArt.identity(heads) if s.normalise_values else None)
        policy, critic = (self.optimiser.init(net, target=True) for net in (utilities, mixing))
        return self.initial_state(policy, critic, heads, rng)

    def explore(
        self,
        network: QNetwork,
        features: Features,
        mask: ActionMask,
        steps: Array,
        key: PRNGKeyArray,
    ) -> Action:
        keys, branches = (
            jax.random.split(key, 3),
            self.spec.groups[network.extractor.group_index].branches,
        )
        action = network.argmax(features, mask, keys[0])
        around_best = ActionDistribution(branches, action, mask)
        if around_best.continuous.all():
            action += around_best.noise(
                keys[2], self.settings.noise * self.exploration_decay(steps)
            )
        return self.epsilon_greedy(action, around_best, steps, keys[1])

    def update(
        self, state: LearnerState, experience: Experience, steps: Array, key: PRNGKeyArray
    ) -> LearnerState:
        sample_key, search_key = jax.random.split(key)
        state, batch = self.sample(state, experience, sample_key)
        reward = self.aggregate(batch.reward, batch.view.alive)
        state, td = self.td_inputs(state, batch, reward, self.aggregate)
        target = td_target(td.reward, td.discount, self.next_q(state, batch, search_key))
        loss = partial(self.loss, batch=batch, td=td, target=target)
        rates = jax.tree.map_with_path(self._learning_rate, state.policy.params)
        critic_rate = self.settings.critic_lr
        state = self.train_policy(state, batch, loss, steps, policy=rates, critic=critic_rate)
        return self.update_targets(state)

    def aggregate(self, per_agent: AgentValues, alive: Array) -> CriticValues:
        return team_mean(per_agent, alive)[None] if self.team_reward else per_agent

    def next_q(self, state: LearnerState, batch: Batch, key: PRNGKeyArray) -> CriticValues:
        """Mix′(max Q′₁, …, max Q′ₙ, s′): the joint maximum, if the mixer is monotonic."""
        targets, view = state.policy.target, batch.next_view
        choosers = state.policy.params if self.settings.double_q else targets
        groups = zip(
            choosers, policy_features(choosers, batch).next, view.observations, strict=True
        )
        actions = [q.argmax(x, observation.mask, key) for q, x, observation in groups]
        features = policy_features(targets, batch).next
        return state.critic.target(_utilities(targets, features, actions), view, features)

    def loss(
        self,
        state: LearnerState,
        features: BatchFeatures,
        batch: Batch,
        td: TDInputs,
        target: Array,
    ) -> Loss:
        """The TD loss of the mixed utilities, plus that of any proposal."""
        utilities, now = state.policy.params, features.now
        q = state.critic.params(_utilities(utilities, now, batch.actions), batch.view, now)
        loss = td_loss(q, target, td.valid)
        rows = slice(math.ceil(batch.done.shape[-1] * PROPOSAL_SHARE))
        proposals = [u.proposal_loss(x[..., rows, :]) for u, x in zip(utilities, now, strict=True)]
        proposal_loss = masked_mean(jnp.concatenate(proposals), batch.view.alive[..., rows])
        return loss + proposal_loss, {"critic_loss": loss}

    def _learning_rate(self, path: tuple[Any, ...], _: Array) -> float:
        is_proposal = jax.tree_util.keystr(path[1:2]) == ".proposal"
        return self.settings.actor_lr if is_proposal else self.settings.critic_lr


def _utilities(
    networks: Sequence[QNetwork], features: Sequence[Features], actions: Sequence[Action]
) -> AgentValues:
    return jnp.concatenate([q.value(*x) for q, *x in zip(networks, features, actions, strict=True)])
