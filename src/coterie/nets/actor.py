"""The actor of one group of agents."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from coterie.nets.config import NetworkConfig
from coterie.nets.distributions import Action, ActionDistribution, ActionMask
from coterie.nets.encoders.extractor import FeatureExtractor, Features
from coterie.nets.policy import PolicyNetwork
from coterie.nets.torsos import FeedForward
from coterie.spec import Branch, Group

LOG_STD_RANGE = (-5.0, 1.0)


class Actor(PolicyNetwork):
    """From features to a distribution of actions.

    With an `initial_std` it also learns the standard deviation of its moves, starting there.
    If `squashed`, that noise goes inside the tanh, as in SAC.
    """

    extractor: FeatureExtractor
    nets: tuple[FeedForward, ...]  # one for the whole action, or one for each branch
    branches: tuple[Branch, ...] = eqx.field(static=True)
    initial_std: float = eqx.field(static=True)
    squashed: bool = eqx.field(static=True)

    def __init__(
        self,
        group: Group,
        config: NetworkConfig,
        *,
        per_branch: bool = False,
        initial_std: float = 0.0,
        squashed: bool = False,
    ) -> None:
        self.extractor = FeatureExtractor(group, config)
        self.branches, self.initial_std, self.squashed = group.branches, initial_std, squashed
        widths = [b.size * b.count for b in group.branches] if per_branch else [group.action_size]
        inputs, sharing = self.extractor.size, config.sharing(group)
        self.nets = tuple(
            FeedForward(inputs, 2 * width if initial_std else width, config, sharing)
            for width in widths
        )

    def __call__(self, features: Features, mask: ActionMask) -> ActionDistribution:
        outputs = [net(features) for net in self.nets]
        if not self.initial_std:
            return ActionDistribution(self.branches, jnp.concatenate(outputs, axis=-1), mask)
        halves = zip(*(jnp.split(output, 2, axis=-1) for output in outputs), strict=True)
        means, unbounded = (jnp.concatenate(half, axis=-1) for half in halves)
        # A tanh keeps the log in its range, offset so that an output of 0 gives `initial_std`.
        # Dividing by 3, half the range, gives the tanh a slope of at most 1.
        low, high = LOG_STD_RANGE
        offset = np.arctanh(2 * (np.log(self.initial_std) - low) / (high - low) - 1)
        log_std = low + (high - low) * (jnp.tanh(unbounded / 3 + float(offset)) + 1) / 2
        return ActionDistribution(self.branches, means, mask, log_std)

    def greedy(self, features: Features, mask: ActionMask) -> Action:
        return self(features, mask).mode()

    @property
    def can_sample(self) -> bool:
        return bool(self.initial_std) or any(branch.discrete for branch in self.branches)

    def sampled(self, features: Features, mask: ActionMask, noise: Action) -> Action:
        return self(features, mask).with_noise(noise, squashed=self.squashed)

    def hidden(self, features: Features, action: Action) -> Array:
        return jnp.concatenate([net.hidden(features) for net in self.nets], axis=-1)

    @property
    def hidden_size(self) -> int:
        return sum(net.torso.size for net in self.nets)
