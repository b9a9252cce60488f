"""The sizes and parts that a run's networks are built from."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from coterie.nets.layers import MLP, SHARED, ParameterSharing
from coterie.nets.per_agent import FeatureNetwork
from coterie.spec import EnvSpec, Group


@dataclass(frozen=True)
class NetworkConfig:
    spec: EnvSpec
    rng: np.random.Generator  # for initial weights
    hidden: tuple[int, ...]  # widths
    torso: type[FeatureNetwork]
    encoder: type[FeatureNetwork]
    image_encoder: type[FeatureNetwork]
    share: bool = False  # agents of one group share weights
    layer_norm: bool = False
    activation: str = "relu"
    last_layer_init: float = 0.0
    memory_size: int = 0  # 0: no memory
    mixer: str = "sum"  # for a factored critic
    mixer_width: int = 64

    def key(self) -> PRNGKeyArray:
        """A fresh JAX key, for layers such as those of `eqx.nn`."""
        return jax.random.key(self.rng.integers(2**31))

    def sharing(self, group: Group) -> ParameterSharing:
        if group.size == 1 or (self.share and self.spec.interchangeable):
            return SHARED
        if self.share:
            return ParameterSharing(agent_ids=group.size)
        return ParameterSharing(weight_sets=group.size)

    def mlp(self, inputs: int, outputs: int, sharing: ParameterSharing = SHARED) -> MLP:
        """An MLP with these hidden layers."""
        return MLP(
            (inputs, *self.hidden, outputs),
            self.rng,
            sharing,
            last_bound=self.last_layer_init,
            normalise=self.layer_norm,
            activation=self.activation,
        )
