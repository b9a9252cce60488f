"""A Q-learner's utilities Qᵢ(oᵢ, aᵢ), each with its own way to find the best action."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import product
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from coterie.nets.blueprint import Blueprint
from coterie.nets.encoder import Encoder, Features
from coterie.nets.heads import ILLEGAL, Action, PerAgent, hard
from coterie.nets.layers import MLP, Linear
from coterie.spec import Branch, Group

SEARCHED_AT_ONCE = 8

Candidates = Float[Array, "agents ... candidates width"]
Scores = Float[Array, "agents ... candidates"]


class Utility(eqx.Module):
    encoder: eqx.AbstractVar[Encoder]

    @abstractmethod
    def value(self, features: Features, action: Action) -> PerAgent: ...

    @abstractmethod
    def best(self, features: Features, mask: Any, key: PRNGKeyArray | None) -> Action:
        """With no key a search uses fixed draws, so the same input gives the same action."""

    def greedy(self, features: Features, mask: Any) -> Action:
        return self.best(features, mask, None)

    def search_loss(self, features: Features) -> PerAgent:
        """For a maximiser that has weights of its own to train."""
        return jnp.zeros(features.shape[:-1])


class Scorer(eqx.Module):
    """An MLP on features and action. The features' share of its first layer is computed once."""

    net: MLP
    action: Linear

    def __init__(self, inputs: int, group: Group, plan: Blueprint) -> None:
        owners, width = plan.owners(group), group.action_size
        self.net = plan.mlp(inputs, 1, owners)
        bound = (inputs + width) ** -0.5
        self.action = Linear(width, plan.hidden[0], plan.rng, owners.anonymous, bound)

    def given(self, features: Features) -> Callable[[Candidates], Scores]:
        seen = self.net.layers[0](features)[..., None, :]
        return lambda actions: self.net.finish(seen + self.action(actions))[..., 0]

    def __call__(self, features: Features, action: Action) -> PerAgent:
        return self.net.finish(self.net.layers[0](features) + self.action(action))[..., 0]


def cross_entropy_method(
    score: Callable[[Candidates], Scores],
    draws: Float[Array, "iterations samples width"],
    elites: int,
    batch: tuple[int, ...],
) -> Action:
    """Refit a Gaussian to the best samples before the tanh; return the last round's best."""
    z = jnp.broadcast_to(draws[0], (*batch, *draws.shape[1:]))
    for normal in draws[1:]:
        _, top = jax.lax.top_k(score(jnp.tanh(z)), elites)
        elite = jnp.take_along_axis(z, top[..., None], axis=-2)
        z = elite.mean(-2, keepdims=True) + elite.std(-2, ddof=1, keepdims=True) * normal
    return best_of(score, jnp.tanh(z))


def best_of(score: Callable[[Candidates], Scores], candidates: Candidates) -> Action:
    return (hard(score(candidates))[..., None] * candidates).sum(-2)


def normal_draws(key: PRNGKeyArray | None, shape: tuple[int, ...]) -> Array:
    if key is None:  # RandomState's stream is frozen, so a saved policy keeps its actions
        return jnp.asarray(np.random.RandomState(0).standard_normal(shape), jnp.float32)
    return jax.random.normal(key, shape)


class Searched(Utility):
    """COMIX: the best action is searched for by the cross-entropy method."""

    encoder: Encoder
    scorer: Scorer
    draws: tuple[int, int, int] = eqx.field(static=True)
    elites: int = eqx.field(static=True)

    def __init__(
        self, group: Group, plan: Blueprint, iterations: int, samples: int, elites: int
    ) -> None:
        self.encoder = Encoder(group, plan)
        self.scorer = Scorer(self.encoder.size, group, plan)
        self.draws, self.elites = (iterations, samples, group.action_size), elites

    def value(self, features: Features, action: Action) -> PerAgent:
        return self.scorer(features, action)

    def best(self, features: Features, mask: Any, key: PRNGKeyArray | None) -> Action:
        draws = normal_draws(key, self.draws)

        def search(features: Features) -> Action:
            score = self.scorer.given(features)
            return cross_entropy_method(score, draws, self.elites, features.shape[:-1])

        if key is None or jax.default_backend() != "cpu":
            return search(features)
        # A training batch's candidates overflow a CPU's cache, so it goes a few samples at a time.
        samples = features.reshape(len(features), -1, 1, features.shape[-1]).swapaxes(0, 1)
        found = jax.lax.map(search, samples, batch_size=min(SEARCHED_AT_ONCE, len(samples)))
        return found.swapaxes(0, 1).reshape(*features.shape[:-1], -1)


class Proposed(Utility):
    """Amortised search: a network proposes an action, and the best of a few near it is taken."""

    encoder: Encoder
    scorer: Scorer
    proposal: MLP
    samples: int = eqx.field(static=True)
    spread: float = eqx.field(static=True)

    def __init__(
        self, group: Group, plan: Blueprint, proposer: Blueprint, samples: int, spread: float
    ) -> None:
        self.encoder = Encoder(group, plan)
        self.scorer = Scorer(self.encoder.size, group, plan)
        self.proposal = proposer.mlp(self.encoder.size, group.action_size, plan.owners(group))
        self.samples, self.spread = samples, spread

    def value(self, features: Features, action: Action) -> PerAgent:
        return self.scorer(features, action)

    def best(self, features: Features, mask: Any, key: PRNGKeyArray | None) -> Action:
        centre = jnp.tanh(self.proposal(features))[..., None, :]
        nudges = self.spread * normal_draws(key, (self.samples - 1, centre.shape[-1]))
        candidates = jnp.concatenate([centre, jnp.clip(centre + nudges, -1, 1)], axis=-2)
        return best_of(self.scorer.given(features), candidates)

    def search_loss(self, features: Features) -> PerAgent:
        """The proposal climbs the utility, which it leaves alone."""
        scorer, features = jax.lax.stop_gradient((self.scorer, features))
        raw = self.proposal(features)
        return -scorer(features, jnp.tanh(raw)) + 1e-3 * jnp.mean(raw**2, axis=-1)


class Quadratic(Utility):
    """NAF: Q = V − ½ (a − μ)ᵀ L Lᵀ (a − μ), whose maximum is at μ."""

    encoder: Encoder
    net: MLP
    width: int = eqx.field(static=True)

    def __init__(self, group: Group, plan: Blueprint) -> None:
        self.encoder, self.width = Encoder(group, plan), group.action_size
        outputs = 1 + self.width + self.width**2
        self.net = plan.mlp(self.encoder.size, outputs, plan.owners(group), activation="tanh")

    def value(self, features: Features, action: Action) -> PerAgent:
        v, raw_mean, entries = jnp.split(self.net(features), [1, 1 + self.width], axis=-1)
        matrix = entries.reshape(*entries.shape[:-1], self.width, self.width)
        diagonal = np.eye(self.width, dtype=bool)
        lower = jnp.where(diagonal, jnp.exp(matrix * diagonal), jnp.tril(matrix))
        stretched = ((action - jnp.tanh(raw_mean))[..., None] * lower).sum(-2)
        return v[..., 0] - 0.5 * (stretched**2).sum(-1)

    def best(self, features: Features, mask: Any, key: PRNGKeyArray | None) -> Action:
        return jnp.tanh(self.net(features)[..., 1 : 1 + self.width])


class Tabulated(Utility):
    """For discrete actions: one output for every combination of an agent's choices."""

    encoder: Encoder
    net: MLP
    branches: tuple[Branch, ...] = eqx.field(static=True)

    def __init__(self, group: Group, plan: Blueprint) -> None:
        self.encoder, self.branches = Encoder(group, plan), group.branches
        self.net = plan.mlp(self.encoder.size, len(self.table), plan.owners(group))

    @property
    def table(self) -> np.ndarray:
        """Every action, one to a row."""
        options = [np.eye(b.size, dtype=np.float32) for b in self.branches for _ in range(b.count)]
        return np.array([np.concatenate(picks) for picks in product(*options)])

    def value(self, features: Features, action: Action) -> PerAgent:
        return (self.net(features) * self._within(action)).sum(-1)

    def best(self, features: Features, mask: Any, key: PRNGKeyArray | None) -> Action:
        values = self.net(features)
        if mask is not None:
            values = jnp.where(self._within(mask), values, ILLEGAL)
        return hard(values) @ self.table

    def _within(self, columns: Array) -> Array:
        """Which rows of the table use only the marked columns."""
        return (1 - columns.astype(jnp.float32)) @ self.table.T < 0.5
