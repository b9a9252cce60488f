"""What DDPG and SAC share: critics learn Q from replay, and actors maximise it."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from pydantic import Field

from coterie.learners.base import Loss
from coterie.learners.features import BatchFeatures, critic_inputs, distributions, policy_features
from coterie.learners.off_policy import OffPolicyLearner, OffPolicySettings, TDInputs
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import Count, NonNegative, Proportion, first_agent, unused_unless
from coterie.learners.state import LearnerState
from coterie.losses import dpg_loss, masked_mean, pessimistic_value
from coterie.nets.actor import Actor
from coterie.nets.critics.base import Critic, CriticNetwork, valid_heads
from coterie.nets.critics.joint import BranchCritic
from coterie.nets.critics.local import FactoredCritic
from coterie.nets.critics.registry import CRITICS
from coterie.nets.distributions import Action, ActionDistribution, AgentValues
from coterie.nets.normalisation import CriticValues
from coterie.spec import EnvSpec


class ActorCriticSettings(OffPolicySettings):
    critic: Annotated[str, CRITICS.validator()] = "agent"
    """`own`, `agent`, `team`, `branch`, `part`, `factored` or `file.py:Class`."""
    others: Literal["replay", "current"] = "replay"
    """Where the other agents' actions come from in an actor's gradient."""
    twins: Annotated[int, Field(ge=1, le=10)] = 1
    """Critics trained side by side (an ensemble)."""
    pessimism: Proportion = 1.0
    """The target is the twins' minimum at 1 (clipped double Q), and their mean at 0."""
    actor_every: Count = 1
    """Critic updates for each actor update (policy delay)."""
    target_actor: bool = False
    """Next actions come from a slowly moving copy of the actor, not from the actor."""
    raw_penalty: NonNegative = 1e-3
    """Penalty on the squared pre-activations of moves."""
    logit_penalty: NonNegative = 1e-3
    """Penalty on the squared logits of choices, which keeps every symbol in use."""
    action_penalty: NonNegative = 0.0
    """Penalty on the actor's squared moves."""
    actor_at: Literal["now", "next"] = "now"
    """Train the actor on a sample's o, or on its o′, whose features the TD target needs anyway."""

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        critic = CRITICS.resolve(self.critic)
        fixes_others = critic.holds_others_fixed and not critic.team_reward
        return {
            **super().unused(spec),
            **unused_unless(
                issubclass(critic, FactoredCritic), "a factored critic", "mixer mixer_width"
            ),
            **unused_unless(fixes_others, "a joint critic per agent or branch", "others"),
            **unused_unless(
                not fixes_others or self.others == "current", "current actions", "actor_at"
            ),
            **unused_unless(self.twins > 1, "learner.twins above 1", "pessimism"),
            **unused_unless(
                first_agent(spec, discrete=False),
                "continuous actions",
                "raw_penalty action_penalty",
            ),
            **unused_unless(first_agent(spec, discrete=True), "discrete actions", "logit_penalty"),
        }

    def incompatibility(self, spec: EnvSpec) -> str | None:
        critic = CRITICS.resolve(self.critic)
        if issubclass(critic, FactoredCritic) and self.mixer == "none":
            return "needs a mixer, but learner.mixer = 'none'"
        return critic.incompatibility(spec)


class ActorCritic[SettingsType: ActorCriticSettings](OffPolicyLearner[SettingsType]):
    """`state.critic.params` holds the twin critics, which may be just one."""

    kind = "actor-critic"
    Settings = ActorCriticSettings
    metrics: ClassVar[tuple[str, ...]] = ("critic_loss", "actor_loss", "saturation")

    @abstractmethod
    def target(self, state: Any, batch: Batch, td: TDInputs, key: PRNGKeyArray) -> CriticValues:
        """It returns the TD target y, on which the critics are regressed."""

    squashed = False  # whether the actors' noise goes inside their tanh

    @abstractmethod
    def actor_loss(
        self, state: Any, features: BatchFeatures, batch: Batch, key: PRNGKeyArray
    ) -> Loss:
        """It returns what the actors minimise, and the metrics to report."""

    def __init__(self, spec: EnvSpec, settings: SettingsType) -> None:
        super().__init__(spec, settings)
        self.at_next = settings.actor_at == "next"

    @property
    def initial_std(self) -> float:
        """Where the actors' learned standard deviation starts, or 0 if they learn none."""
        return 0.0

    @cached_property
    def critic_class(self) -> type[Critic]:
        return CRITICS.resolve(self.settings.critic)

    def policy_networks(self, rng: np.random.Generator) -> tuple[Actor, ...]:
        config, per_branch = self.network_config(rng), issubclass(self.critic_class, BranchCritic)
        return tuple(
            Actor(
                group,
                config,
                per_branch=per_branch,
                initial_std=self.initial_std,
                squashed=self.squashed,
            )
            for group in self.spec.groups
        )

    def init(self, rng: np.random.Generator) -> LearnerState:
        s, config = self.settings, self.network_config(rng, for_critic=True)
        actors = self.optimiser.init(self.policy_networks(rng), target=s.target_actor)
        config = replace(config, mixer=s.mixer, mixer_width=s.mixer_width)
        twins = tuple(
            CriticNetwork(self.critic_class, config, normalise_values=s.normalise_values)
            for _ in range(s.twins)
        )
        critics = self.optimiser.init(twins, target=True)
        return self.initial_state(actors, critics, twins[0].head_count, rng)

    def update[StateType: LearnerState](
        self, state: StateType, experience: Experience, steps: Array, key: PRNGKeyArray
    ) -> StateType:
        keys, delay = jax.random.split(key, 3), self.settings.actor_every
        state, batch = self.sample(state, experience, keys[0])
        state = self.train_critics(state, batch, steps, keys[1])
        train_actors = partial(self.train_actors, batch=batch, steps=steps, key=keys[2])
        if delay == 1:
            return self.update_targets(train_actors(state))
        due = state.updates % delay == 0
        return self.update_targets(jax.lax.cond(due, train_actors, lambda same: same, state))

    def train_critics[StateType: LearnerState](
        self, state: StateType, batch: Batch, steps: Array, key: PRNGKeyArray
    ) -> StateType:
        critic = state.critic.params[0].callable_critic
        reward = critic.rewards(batch.reward, batch.parts, batch.view.alive)
        state, td = self.td_inputs(state, batch, reward, critic.aggregate)
        target = self.target(state, batch, td, key)

        def critic_loss(twins: Sequence[CriticNetwork]) -> Array:
            each = [q.loss(critic_inputs(q, batch, batch.actions), target, td.valid) for q in twins]
            return jnp.stack(each).mean()

        loss, gradient = jax.value_and_grad(critic_loss)(state.critic.params)
        return state.replace(
            critic=self.optimiser.step(state.critic, gradient, self.settings.critic_lr, steps),
            metrics=state.metrics | {"critic_loss": loss},
        )

    def train_actors[StateType: LearnerState](
        self, state: StateType, batch: Batch, steps: Array, key: PRNGKeyArray
    ) -> StateType:
        loss = partial(self.actor_loss, batch=batch, key=key)
        return self.train_policy(state, batch, loss, steps, policy=self.settings.actor_lr)

    def target_actors(self, state: LearnerState) -> Sequence[Actor]:
        return state.policy.target if self.settings.target_actor else state.policy.params

    def next_distributions(self, state: LearnerState, batch: Batch) -> list[ActionDistribution]:
        """μ′(o′)."""
        actors = self.target_actors(state)
        return distributions(actors, policy_features(actors, batch).next, batch.next_view)

    def next_q(self, state: LearnerState, batch: Batch, actions: Sequence[Action]) -> CriticValues:
        """Q′(s′, a′), from the target critics."""
        joint = self.zero_absent(actions, batch.next_view.alive)
        twins = [q(critic_inputs(q, batch, joint, at_next=True)) for q in state.critic.target]
        return pessimistic_value(jnp.stack(twins), self.settings.pessimism)

    def actor_distributions(
        self, state: LearnerState, features: BatchFeatures, batch: Batch
    ) -> list[ActionDistribution]:
        """μ(o), on the view that actors are trained on."""
        chosen = features.next if self.at_next else features.now
        return distributions(state.policy.params, chosen, self.policy_view(batch))

    def regularised_dpg_loss(
        self,
        state: LearnerState,
        batch: Batch,
        dists: Sequence[ActionDistribution],
        actions: Sequence[Action],
    ) -> Loss:
        """−Q of actions sampled from `dists`, plus the penalties against saturation."""
        alive, critic = self.policy_view(batch).alive, state.critic.params[0]
        joint = self.zero_absent(actions, alive)
        others = batch.actions if self.settings.others == "replay" else jax.lax.stop_gradient(joint)
        q = critic.for_actors(critic_inputs(critic, batch, joint, at_next=self.at_next), others)
        loss = dpg_loss(q, valid_heads(critic.callable_critic.aggregate, alive))
        penalty = jnp.concatenate([*map(self._penalty, dists, actions, strict=True)])
        saturation = jnp.stack([dist.saturation() for dist in dists]).mean()
        return loss + masked_mean(penalty, alive), {"actor_loss": loss, "saturation": saturation}

    def _penalty(self, dist: ActionDistribution, action: Action) -> AgentValues:
        s = self.settings
        weights = np.where(dist.continuous, s.raw_penalty, s.logit_penalty)
        penalty = (dist.outputs**2 * weights).mean(-1)
        if s.action_penalty:
            penalty += s.action_penalty * (action**2 * dist.continuous).mean(-1)
        return penalty
