"""Auxiliary losses, which are added to the policy's own under any learner."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp

from coterie._internal.registry import Registry
from coterie.learners.features import BatchFeatures
from coterie.learners.replay import Batch
from coterie.nets.config import NetworkConfig
from coterie.nets.distributions import AgentValues
from coterie.nets.encoders.observations import ConcatEncoder
from coterie.nets.policy import PolicyNetwork


class ExtraLoss(eqx.Module):
    """Its gradient reaches the policy's networks, and any weights of its own."""

    metric: ClassVar[str] = "extra_loss"  # its name in a run's metrics
    reads_facts: ClassVar[bool] = True  # if not, replay need not store them

    def __init__(self, networks: Sequence[PolicyNetwork], config: NetworkConfig) -> None:
        """It builds any layers of its own. `networks` are there to give their sizes."""

    @abstractmethod
    def __call__(
        self, networks: Sequence[PolicyNetwork], features: BatchFeatures, batch: Batch
    ) -> AgentValues:
        """It returns a loss for each agent and example, shaped like `batch.reward`."""


class FactRegression(ExtraLoss):
    """Regresses the leading features, which are an image's, on the true positions that it shows."""

    metric = "fact_loss"

    count: int = eqx.field(static=True)

    def __init__(self, networks: Sequence[PolicyNetwork], config: NetworkConfig) -> None:
        encoder, vector = networks[0].extractor.encoder, config.spec.groups[0].vector_size
        # The built-in encoder ends with the vector as it is, which has no weights to train.
        trained = encoder.size - vector if isinstance(encoder, ConcatEncoder) else encoder.size
        self.count = min(config.spec.visible_facts, trained)

    def __call__(
        self, networks: Sequence[PolicyNetwork], features: BatchFeatures, batch: Batch
    ) -> AgentValues:
        guesses = jnp.concatenate([group[..., : self.count] for group in features.now])
        return jnp.mean((guesses - batch.view.facts[..., : self.count]) ** 2, axis=-1)


class NextFactRegression(FactRegression):
    """The same on a transition's second view, for actors that are trained on that one."""

    def __call__(
        self, networks: Sequence[PolicyNetwork], features: BatchFeatures, batch: Batch
    ) -> AgentValues:
        shifted = features._replace(now=features.next), batch._replace(view=batch.next_view)
        return super().__call__(networks, *shifted)


EXTRA_LOSSES = Registry[ExtraLoss]("extra loss", ExtraLoss, {})
