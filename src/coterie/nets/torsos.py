"""Torsos: the hidden layers of actors and utilities, between the encoder and the output layer."""

from abc import abstractmethod
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie._internal.registry import Registry
from coterie.nets.config import NetworkConfig
from coterie.nets.layers import MLP, SHARED, Linear, ParameterSharing
from coterie.nets.per_agent import FeatureNetwork, PerAgent, agent_row, select_agent


class Torso(FeatureNetwork):
    """Written for one agent and one example. Coterie maps it, and adds the output layer."""

    @abstractmethod
    def __init__(self, inputs: int, config: NetworkConfig) -> None:
        """It builds the layers, for vectors of `inputs` numbers."""

    @abstractmethod
    def __call__(self, x: Float[Array, " inputs"]) -> Float[Array, " features"]:
        """It returns the last hidden layer: one vector, of any length."""


class MLPTorso(Torso):
    batched = True

    mlp: MLP
    size: int = eqx.field(static=True)

    def __init__(
        self, inputs: int, config: NetworkConfig, sharing: ParameterSharing = SHARED
    ) -> None:
        sizes, self.size = (inputs, *config.hidden), config.hidden[-1]
        self.mlp = MLP(
            sizes, config.rng, sharing, normalise=config.layer_norm, activation=config.activation
        )

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... size"]:
        return self.mlp.after_first_layer(self.mlp.layers[0](x), activate_last=True)


TORSOS = Registry[Torso]("torso", Torso, {"mlp": MLPTorso})


class FeedForward(eqx.Module):
    """A torso and a linear output layer, for a group of agents."""

    torso: MLPTorso | PerAgent
    head: Linear
    # An input for each agent that shares a user's torso. It starts one-hot, and is trained.
    identity: Float[Array, "agents size"] | None

    def __init__(
        self, inputs: int, outputs: int, config: NetworkConfig, sharing: ParameterSharing
    ) -> None:
        ids = 0 if config.torso.batched else sharing.agent_ids
        self.identity = jnp.asarray(np.eye(ids, dtype=np.float32)) if ids else None
        example = np.zeros(inputs + ids, np.float32)
        self.torso = config.torso.for_group(len(example), example, config, sharing)
        self.head = Linear(
            self.torso.size, outputs, config.rng, sharing.without_identity, config.last_layer_init
        )

    def __call__(self, x: Float[Array, "agents ... inputs"]) -> Float[Array, "agents ... outputs"]:
        return self.head(self.hidden(x))

    def hidden(self, x: Float[Array, "agents ... inputs"]) -> Float[Array, "agents ... size"]:
        if self.identity is not None:
            identity = jnp.expand_dims(self.identity, range(1, x.ndim - 1))
            identity = jnp.broadcast_to(identity, (*x.shape[:-1], identity.shape[-1]))
            x = jnp.concatenate([x, identity], axis=-1)
        return self.torso(x)

    def for_agent(self, index: int) -> Self:
        own = eqx.tree_at(
            lambda net: (net.torso, net.head), self, select_agent((self.torso, self.head), index)
        )
        if self.identity is None:
            return own
        return eqx.tree_at(lambda net: net.identity, own, agent_row(self.identity, index))
