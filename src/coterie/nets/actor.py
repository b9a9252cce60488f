"""The actor of one group of agents."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from coterie.nets.blueprint import Blueprint
from coterie.nets.encoder import Encoder, Features
from coterie.nets.heads import Action, Heads
from coterie.nets.layers import MLP
from coterie.spec import Branch, Group, View

LOG_STD_RANGE = (-5.0, 1.0)


class Actor(eqx.Module):
    encoder: Encoder
    trunks: tuple[MLP, ...]  # one with a head per branch, or one for each branch
    branches: tuple[Branch, ...] = eqx.field(static=True)
    first_std: float = eqx.field(static=True)  # where a learned deviation starts; 0: none learned

    def __init__(
        self, group: Group, plan: Blueprint, *, per_branch: bool = False, first_std: float = 0.0
    ) -> None:
        self.encoder, self.branches, self.first_std = (
            Encoder(group, plan),
            group.branches,
            first_std,
        )
        widths = [b.size * b.count for b in group.branches] if per_branch else [group.action_size]
        self.trunks = tuple(
            plan.mlp(self.encoder.size, width * (2 if first_std else 1), plan.owners(group))
            for width in widths
        )

    def __call__(self, features: Features, mask: Any) -> Heads:
        outputs = [trunk(features) for trunk in self.trunks]
        if not self.first_std:
            return Heads(self.branches, jnp.concatenate(outputs, axis=-1), mask)
        halves = zip(*(jnp.split(output, 2, axis=-1) for output in outputs), strict=True)
        raw, spread = (jnp.concatenate(half, axis=-1) for half in halves)
        low, high = LOG_STD_RANGE
        start = np.arctanh(2 * (np.log(self.first_std) - low) / (high - low) - 1)
        log_std = low + (high - low) * (jnp.tanh(spread / 3 + float(start)) + 1) / 2
        return Heads(self.branches, raw, mask, log_std)

    def greedy(self, features: Features, mask: Any) -> Action:
        return self(features, mask).greedy()


def decide(actors: Sequence[Actor], features: Sequence[Features], view: View) -> list[Heads]:
    groups = zip(actors, features, view.observations, strict=True)
    return [actor(own, observation.mask) for actor, own, observation in groups]
