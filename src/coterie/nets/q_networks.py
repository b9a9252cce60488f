"""A Q-learner's utilities Qᵢ(oᵢ, aᵢ), each with its own way to find the best action."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import product

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from coterie.nets.config import NetworkConfig
from coterie.nets.distributions import MASKED_LOGIT, Action, ActionMask, AgentValues, one_hot_argmax
from coterie.nets.encoders.extractor import FeatureExtractor, Features
from coterie.nets.layers import Linear
from coterie.nets.policy import PolicyNetwork
from coterie.nets.torsos import FeedForward, MLPTorso
from coterie.spec import Branch, Group

CEM_CHUNK = 8  # transitions whose candidates are scored at once on a CPU

Candidates = Float[Array, "agents ... candidates width"]
Score = Callable[[Candidates], Float[Array, "agents ... candidates"]]


class QNetwork(PolicyNetwork):
    net: eqx.AbstractVar[FeedForward]

    @abstractmethod
    def value(self, features: Features, action: Action) -> AgentValues: ...

    @abstractmethod
    def argmax(self, features: Features, mask: ActionMask, key: PRNGKeyArray | None) -> Action:
        """With no key a search uses fixed samples, so the same input gives the same action."""

    def greedy(self, features: Features, mask: ActionMask) -> Action:
        return self.argmax(features, mask, None)

    def hidden(self, features: Features, action: Action) -> Array:
        return self.net.hidden(features)

    @property
    def hidden_size(self) -> int:
        return self.net.torso.size

    def proposal_loss(self, features: Features) -> AgentValues:
        """For a search that has weights of its own to train."""
        return jnp.zeros(features.shape[:-1])


class SearchQNetwork(QNetwork):
    """Takes the action as an input, so its maximum has to be searched for."""

    extractor: FeatureExtractor
    net: FeedForward
    # The action's share of an MLP's first layer. The features' share is then computed only once
    # for all candidates. Any other torso takes the two together.
    action_layer: Linear | None

    def __init__(self, group: Group, config: NetworkConfig) -> None:
        self.extractor = FeatureExtractor(group, config)
        features, actions, sharing = self.extractor.size, group.action_size, config.sharing(group)
        if config.torso is not MLPTorso:
            self.net, self.action_layer = FeedForward(features + actions, 1, config, sharing), None
            return
        self.net, bound = FeedForward(features, 1, config, sharing), (features + actions) ** -0.5
        self.action_layer = Linear(
            actions, config.hidden[0], config.rng, sharing.without_identity, bound
        )

    def value(self, features: Features, action: Action) -> AgentValues:
        return self.net.head(self.hidden(features, action))[..., 0]

    def hidden(self, features: Features, action: Action) -> Array:
        return self._hidden_given_features(features)(action)

    def scorer(self, features: Features) -> Score:
        """Gives the value of any number of candidate actions."""
        hidden = self._hidden_given_features(features[..., None, :])
        return lambda candidates: self.net.head(hidden(candidates))[..., 0]

    def _hidden_given_features(self, features: Features) -> Callable[[Action], Array]:
        torso, action_layer = self.net.torso, self.action_layer
        if action_layer and isinstance(torso, MLPTorso):
            first = torso.mlp.layers[0](features)
            return lambda a: torso.mlp.after_first_layer(
                first + action_layer(a), activate_last=True
            )

        def hidden(action: Action) -> Array:
            tiled = jnp.broadcast_to(features, (*action.shape[:-1], features.shape[-1]))
            return self.net.hidden(jnp.concatenate([tiled, action], axis=-1))

        return hidden


class CEMQNetwork(SearchQNetwork):
    """COMIX's: the best action is found by the cross-entropy method (CEM)."""

    sample_shape: tuple[int, int, int] = eqx.field(static=True)
    elites: int = eqx.field(static=True)

    def __init__(
        self, group: Group, config: NetworkConfig, iterations: int, samples: int, elites: int
    ) -> None:
        super().__init__(group, config)
        self.sample_shape, self.elites = (iterations, samples, group.action_size), elites

    def argmax(self, features: Features, mask: ActionMask, key: PRNGKeyArray | None) -> Action:
        normals = standard_normals(key, self.sample_shape)

        def search(x: Features) -> Action:
            return cross_entropy_method(self.scorer(x), normals, self.elites, x.shape[:-1])

        if key is None or jax.default_backend() != "cpu":
            return search(features)
        # A whole training batch's candidates would overflow a CPU's cache.
        rows = features.reshape(len(features), -1, 1, features.shape[-1]).swapaxes(0, 1)
        found = jax.lax.map(search, rows, batch_size=min(CEM_CHUNK, len(rows)))
        return found.swapaxes(0, 1).reshape(*features.shape[:-1], -1)


class AmortisedQNetwork(SearchQNetwork):
    """A network proposes an action, and the best of a few near it is taken."""

    proposal: FeedForward
    samples: int = eqx.field(static=True)
    std: float = eqx.field(static=True)

    def __init__(
        self,
        group: Group,
        config: NetworkConfig,
        proposal_config: NetworkConfig,
        samples: int,
        std: float,
    ) -> None:
        super().__init__(group, config)
        sizes, sharing = (self.extractor.size, group.action_size), config.sharing(group)
        self.proposal = FeedForward(*sizes, proposal_config, sharing)
        self.samples, self.std = samples, std

    def argmax(self, features: Features, mask: ActionMask, key: PRNGKeyArray | None) -> Action:
        centre = jnp.tanh(self.proposal(features))[..., None, :]
        noise = self.std * standard_normals(key, (self.samples - 1, centre.shape[-1]))
        candidates = jnp.concatenate([centre, jnp.clip(centre + noise, -1, 1)], axis=-2)
        return best_candidate(self.scorer(features), candidates)

    def proposal_loss(self, features: Features) -> AgentValues:
        """The proposal maximises the utility, to which no gradient passes."""
        fixed, features = jax.lax.stop_gradient((self, features))
        outputs = self.proposal(features)
        return -fixed.value(features, jnp.tanh(outputs)) + 1e-3 * jnp.mean(outputs**2, axis=-1)


class NAFQNetwork(QNetwork):
    """Normalised advantage functions (Gu et al. 2016): Q = V − ½ (a − μ)ᵀ L Lᵀ (a − μ)."""

    extractor: FeatureExtractor
    net: FeedForward
    width: int = eqx.field(static=True)

    def __init__(self, group: Group, config: NetworkConfig) -> None:
        self.extractor, self.width = FeatureExtractor(group, config), group.action_size
        outputs = 1 + self.width + self.width**2
        self.net = FeedForward(self.extractor.size, outputs, config, config.sharing(group))

    def value(self, features: Features, action: Action) -> AgentValues:
        v, mean, entries = jnp.split(self.net(features), [1, 1 + self.width], axis=-1)
        matrix = entries.reshape(*entries.shape[:-1], self.width, self.width)
        diagonal = np.eye(self.width, dtype=bool)
        lower = jnp.where(diagonal, jnp.exp(matrix * diagonal), jnp.tril(matrix))
        scaled = ((action - jnp.tanh(mean))[..., None] * lower).sum(-2)
        return v[..., 0] - 0.5 * (scaled**2).sum(-1)

    def argmax(self, features: Features, mask: ActionMask, key: PRNGKeyArray | None) -> Action:
        return jnp.tanh(self.net(features)[..., 1 : 1 + self.width])


class DiscreteQNetwork(QNetwork):
    """As in DQN: one output for every combination of an agent's choices."""

    extractor: FeatureExtractor
    net: FeedForward
    branches: tuple[Branch, ...] = eqx.field(static=True)

    def __init__(self, group: Group, config: NetworkConfig) -> None:
        self.extractor, self.branches = FeatureExtractor(group, config), group.branches
        self.net = FeedForward(
            self.extractor.size, len(self.actions), config, config.sharing(group)
        )

    @property
    def actions(self) -> Float[np.ndarray, "actions width"]:
        options = [np.eye(b.size, dtype=np.float32) for b in self.branches for _ in range(b.count)]
        return np.array([np.concatenate(picks) for picks in product(*options)])

    def value(self, features: Features, action: Action) -> AgentValues:
        return (self.net(features) * self._actions_within(action)).sum(-1)

    def argmax(self, features: Features, mask: ActionMask, key: PRNGKeyArray | None) -> Action:
        values = self.net(features)
        if mask is not None:
            values = jnp.where(self._actions_within(mask), values, MASKED_LOGIT)
        return one_hot_argmax(values) @ self.actions

    def _actions_within(self, columns: Array) -> Array:
        """Which actions use only the marked columns."""
        return (1 - columns.astype(jnp.float32)) @ self.actions.T < 0.5


def cross_entropy_method(
    score: Score,
    normals: Float[Array, "iterations samples width"],
    elites: int,
    batch: tuple[int, ...],
) -> Action:
    """Refit a Gaussian to the best samples before the tanh, and return the last round's best."""
    z = jnp.broadcast_to(normals[0], (*batch, *normals.shape[1:]))
    for normal in normals[1:]:
        _, top = jax.lax.top_k(score(jnp.tanh(z)), elites)
        elite = jnp.take_along_axis(z, top[..., None], axis=-2)
        z = elite.mean(-2, keepdims=True) + elite.std(-2, ddof=1, keepdims=True) * normal
    return best_candidate(score, jnp.tanh(z))


def best_candidate(score: Score, candidates: Candidates) -> Action:
    return (one_hot_argmax(score(candidates))[..., None] * candidates).sum(-2)


def standard_normals(key: PRNGKeyArray | None, shape: tuple[int, ...]) -> Array:
    if key is None:  # RandomState's stream is frozen, so a saved policy keeps its actions
        return jnp.asarray(np.random.RandomState(0).standard_normal(shape), jnp.float32)
    return jax.random.normal(key, shape)
