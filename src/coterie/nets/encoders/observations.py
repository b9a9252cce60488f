"""Encoders of a whole observation."""

from abc import abstractmethod
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie._internal.registry import Registry
from coterie.nets.config import NetworkConfig
from coterie.nets.encoders.images import ConvEncoder, PatchEncoder
from coterie.nets.layers import SHARED, ParameterSharing
from coterie.nets.per_agent import FeatureNetwork, PerAgent
from coterie.spec import Group, Observation


class Encoder(FeatureNetwork):
    """Written for one agent and one observation. Coterie maps it, and adds any memory."""

    @abstractmethod
    def __init__(self, group: Group, config: NetworkConfig) -> None:
        """It builds the layers, for the observations of this group's agents."""

    @abstractmethod
    def __call__(self, observation: Observation) -> Float[Array, " features"]:
        """It returns the observation's features: one vector, of any length."""


class ConcatEncoder(Encoder):
    """Each image's features, then the vector. With no images, it has no weights."""

    batched = True

    image_encoders: tuple[PatchEncoder | ConvEncoder | PerAgent, ...]
    size: int = eqx.field(static=True)

    def __init__(
        self, group: Group, config: NetworkConfig, sharing: ParameterSharing = SHARED
    ) -> None:
        self.image_encoders = tuple(
            config.image_encoder.for_group(shape, np.zeros(shape, np.float32), config, sharing)
            for shape in group.image_shapes
        )
        self.size = sum(encoder.size for encoder in self.image_encoders) + group.vector_size

    def __call__(self, observation: Observation) -> Float[Array, "... features"]:
        images = zip(self.image_encoders, observation.images, strict=True)
        return jnp.concatenate([*(encode(x) for encode, x in images), observation.vector], axis=-1)

    def update_statistics(self, batch: Observation) -> Self:
        images = zip(self.image_encoders, batch.images, strict=True)
        updated = tuple(encoder.update_statistics(x) for encoder, x in images)
        return eqx.tree_at(lambda net: net.image_encoders, self, updated) if updated else self


ENCODERS = Registry[Encoder]("encoder", Encoder, {"concatenate": ConcatEncoder})
