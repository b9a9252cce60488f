"""The abstract learner, and the steps that every learner shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from coterie._internal.registry import hide_static, require_shape, restore_static
from coterie.errors import InputError
from coterie.learners.extra_losses import (
    EXTRA_LOSSES,
    ExtraLoss,
    FactRegression,
    NextFactRegression,
)
from coterie.learners.features import BatchFeatures, policy_features
from coterie.learners.optimisers import OPTIMISERS, LearningRate, TrainState
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import LearnerSettings
from coterie.learners.state import LearnerState, Metrics, Normalisers, map_networks
from coterie.losses import masked_mean
from coterie.nets.communicator import OverChannel
from coterie.nets.config import NetworkConfig
from coterie.nets.critics.base import Critic
from coterie.nets.distributions import Action, ActionMask
from coterie.nets.encoders.extractor import Features, swap_axes
from coterie.nets.encoders.images import IMAGE_ENCODERS
from coterie.nets.encoders.observations import ENCODERS
from coterie.nets.normalisation import (
    CriticValues,
    ObservationNormaliser,
    PopArt,
    RunningMeanVariance,
    ValueNormaliser,
    filled,
)
from coterie.nets.policy import JointPolicy, Memory, PolicyNetwork
from coterie.nets.torsos import TORSOS
from coterie.spec import Actions, EnvSpec, View

Loss = tuple[Float[Array, ""], Metrics]  # what to minimise, and what to report


class Learner[SettingsType: LearnerSettings](ABC):
    """An algorithm. It holds only settings: all that changes is in a `LearnerState`."""

    # actor-critic, q-learning or on-policy. An on-policy learner's `update` gets each new rollout
    # once, and the others' get the replay buffer. Each kind has its own tuning in the recipes.
    kind: ClassVar[str] = "actor-critic"
    Settings: ClassVar[type[LearnerSettings]] = LearnerSettings
    metrics: ClassVar[tuple[str, ...]] = ()  # the names that `update` reports
    at_next = False  # whether the policy is trained on `next_view`, and not on `view`

    def __init__(self, spec: EnvSpec, settings: SettingsType) -> None:
        self.spec, self.settings = spec, settings
        self.optimiser = OPTIMISERS.resolve(settings.optimiser)(settings)

    @abstractmethod
    def policy_networks(self, rng: np.random.Generator) -> tuple[PolicyNetwork, ...]:
        """It returns a new actor or utility for each group of agents."""

    @abstractmethod
    def init(self, rng: np.random.Generator) -> LearnerState:
        """It returns the state before any update, which `initial_state` puts together."""

    @abstractmethod
    def explore(
        self, network: Any, features: Features, mask: ActionMask, steps: Array, key: PRNGKeyArray
    ) -> Action:
        """It returns one group's action in training, after `steps` steps of the environment."""

    @abstractmethod
    def update(
        self, state: Any, experience: Experience, steps: Array, key: PRNGKeyArray
    ) -> LearnerState:
        """It returns the state after one update."""

    @cached_property
    def critic_class(self) -> type[Critic] | None:
        return None

    @property
    def stochastic(self) -> bool:
        """Whether it optimises the return of sampled actions, which greedy ones may not reach."""
        return self.kind == "on-policy"

    @property
    def team_reward(self) -> bool:
        """Whether it averages the agents' rewards into one."""
        return bool(self.critic_class and self.critic_class.team_reward)

    @property
    def reads_facts(self) -> bool:
        classes = [self.critic_class, *(loss for loss, _ in self.extra_losses)]
        return any(each.reads_facts for each in classes if each)

    @cached_property
    def extra_losses(self) -> list[tuple[type[ExtraLoss], float]]:
        """Each with its weight."""
        s = self.settings
        regression = NextFactRegression if self.at_next else FactRegression
        built_in = [(regression, s.fact_weight)] if s.fact_weight else []
        custom = [(EXTRA_LOSSES.resolve(s.extra_loss), s.extra_loss_weight)] if s.extra_loss else []
        return built_in + custom

    def network_config(
        self, rng: np.random.Generator, *, for_critic: bool = False
    ) -> NetworkConfig:
        """For the networks that give actions, or for those that give values."""
        s = self.settings
        return NetworkConfig(
            self.spec,
            rng,
            hidden=(for_critic and s.critic_hidden) or s.hidden,
            torso=TORSOS.resolve(s.torso),
            encoder=ENCODERS.resolve(s.encoder),
            image_encoder=IMAGE_ENCODERS.resolve(s.image_encoder),
            share=s.share,
            layer_norm=s.layer_norm if for_critic else s.actor_layer_norm,
            last_layer_init=s.last_layer_init,
            memory_size=s.effective_memory_size,
        )

    def initial_state(
        self, policy: TrainState, critic: TrainState, head_count: int, rng: np.random.Generator
    ) -> LearnerState:
        """`head_count` is how many values the critic gives for each example."""
        s, size, config = self.settings, self.spec.state_size, self.network_config(rng)
        extra = tuple(hide_static(build(policy.params, config)) for build, _ in self.extra_losses)
        scales_state = s.normalise_observations and size
        normalisers = Normalisers(
            self.observation_normalisers(),
            RunningMeanVariance.init(1, size, s.min_deviation) if scales_state else None,
            ValueNormaliser.init(head_count) if s.normalise_values else None,
        )
        metrics = {name: filled((), 0) for name in (*self.metrics, *(x.metric for x in extra))}
        updates = jax.device_put(np.int32(0))
        return LearnerState(
            policy, critic, self.optimiser.init(extra), normalisers, metrics, updates
        )

    def observation_normalisers(self) -> tuple[ObservationNormaliser, ...]:
        s = self.settings
        if not s.normalise_observations:
            return (ObservationNormaliser(),) * len(self.spec.groups)
        return tuple(
            ObservationNormaliser.init(g, s.share, s.min_deviation) for g in self.spec.groups
        )

    def act(
        self, policy: JointPolicy, view: View, memory: Memory, steps: Array, key: PRNGKeyArray
    ) -> tuple[Actions, Memory]:
        """Every agent's action in training, for all copies of the environment."""
        deliver = OverChannel(*swap_axes((view.alive, view.interference)))
        features, memory, _ = policy.extract_features(view.observations, memory, deliver)
        actions, masks = [], swap_axes([observation.mask for observation in view.observations])
        for g, (group, network) in enumerate(zip(self.spec.groups, policy.networks, strict=True)):
            action = self.explore(network, features[g], masks[g], steps, jax.random.fold_in(key, g))
            shape = (*features[g].shape[:-1], group.action_size)
            actions.append(require_shape(self, "explore", action, shape, "each agent's action"))
        return swap_axes((self.zero_absent(actions, view.alive.T), memory))

    def zero_absent(self, actions: Sequence[Action], alive: Bool[Array, "agents ..."]) -> Actions:
        """An agent that is not in the episode does nothing."""
        groups = zip(actions, self.spec.slices, strict=True)
        return tuple(action * alive[agents, ..., None] for action, agents in groups)

    def normalise[StateType: LearnerState](
        self, state: StateType, batch: Batch
    ) -> tuple[StateType, Batch]:
        """The state whose running statistics have seen a batch, and the batch normalised."""
        normalisers = state.normalisers.update_inputs(self.spec, self.policy_view(batch))
        batch = normalisers.normalise_inputs(batch)
        return state.replace(normalisers=normalisers).update_batch_statistics(batch), batch

    def policy_view(self, batch: Batch) -> View:
        """The view on which the policy is trained."""
        return batch.next_view if self.at_next else batch.view

    def train_policy[StateType: LearnerState](
        self,
        state: StateType,
        batch: Batch,
        loss: Callable[[StateType, BatchFeatures], Loss],
        steps: Array,
        **rates: LearningRate,
    ) -> StateType:
        """One gradient step on `loss(state, policy's features)`, plus any extra losses.

        `rates` names the state's `TrainState`s to train, as in `policy=1e-3, critic=1e-3`.
        """
        if batch.is_raw:
            raise InputError(
                f"{type(self).__name__} trains on a batch as replay stores it, but the policy acts "
                "on normalised inputs. First call: state, batch = self.normalise(state, batch)."
            )
        rates["extra_losses"] = self.settings.critic_lr
        trained: dict[str, TrainState] = {name: getattr(state, name) for name in rates}

        def total_loss(params: dict[str, Any]) -> Loss:
            candidate = state.replace(**{k: trained[k]._replace(params=params[k]) for k in params})
            networks, alive = params["policy"], batch.view.alive
            features = policy_features(networks, batch)
            value, metrics = loss(candidate, features)
            if sent := (features.next_sent if self.at_next else features.sent):
                value += masked_mean(sent.loss, self.policy_view(batch).alive)
            for extra, (_, weight) in zip(params["extra_losses"], self.extra_losses, strict=True):
                per_agent = restore_static(extra)(networks, features, batch)
                require_shape(extra, "__call__", per_agent, alive.shape, "a loss for each agent")
                metrics[extra.metric] = masked_mean(per_agent, alive)
                value += weight * metrics[extra.metric]
            return value, metrics

        params = {name: trained[name].params for name in rates}
        gradients, metrics = jax.grad(total_loss, has_aux=True)(params)
        stepped = {k: self.optimiser.step(trained[k], gradients[k], rates[k], steps) for k in rates}
        return state.replace(metrics=state.metrics | metrics, **stepped)

    def normalise_rewards[StateType: LearnerState](
        self, state: StateType, reward: CriticValues, discount: Array, valid: Array
    ) -> tuple[StateType, CriticValues, PopArt | None]:
        """Update the statistics of returns, rescale the critics to match, and scale the rewards.

        The `PopArt` that it also returns rescales any value that was computed before this call.
        """
        scale, old = self.settings.reward_scale, state.normalisers.values
        if old is None:
            return state, scale * reward, None
        new = old.update(reward, discount, valid)
        rescaling = old.rescaling_to(new, scale)
        state = state.replace(
            critic=map_networks(PopArt, lambda layer: layer.compose(rescaling), state.critic),
            normalisers=state.normalisers._replace(values=new),
        )
        return state, scale * new.normalise_reward(reward, discount), rescaling
