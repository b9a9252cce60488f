"""The sizes and choices that every network of a run is built from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coterie.nets.layers import ANYONE, MLP, Owners
from coterie.spec import EnvSpec, Group


@dataclass(frozen=True)
class Blueprint:
    spec: EnvSpec
    rng: np.random.Generator
    hidden: Sequence[int]
    share: bool = False  # like agents share weights
    normalise: bool = False  # RMS-normalise hidden layers
    last_bound: float = 0.0
    memory: int = 0  # the GRU's size; 0 for none
    image_encoder: str = "patches"

    def owners(self, group: Group) -> Owners:
        if group.size == 1 or (self.share and self.spec.interchangeable):
            return ANYONE
        return Owners(identities=group.size) if self.share else Owners(weights=group.size)

    def mlp(self, inputs: int, outputs: int, owners: Owners, activation: str = "relu") -> MLP:
        return MLP(
            (inputs, *self.hidden, outputs),
            self.rng,
            owners,
            last_bound=self.last_bound,
            normalise=self.normalise,
            activation=activation,
        )
