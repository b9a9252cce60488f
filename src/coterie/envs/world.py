"""Environments written in JAX, which train inside the compiled loop."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from coterie._internal.compilation import compiled, random_key
from coterie.envs.base import Environment, Step, VectorEnv
from coterie.errors import InputError
from coterie.spec import Actions, View


class World(Environment):
    """Pure functions of one copy's state, which may be any pytree of arrays."""

    kind = "world"
    horizon: int  # steps in an episode, unless every agent terminates sooner
    eval_copies = 500
    redraws: ClassVar[bool] = False  # replay keeps states and observes them again when sampled
    dials: ClassVar[tuple[str, ...]] = ()  # numeric attributes that a curriculum may turn

    @abstractmethod
    def reset(self, key: PRNGKeyArray) -> Any:
        """The state in which an episode starts."""

    @abstractmethod
    def step(
        self, state: Any, actions: Actions, key: PRNGKeyArray
    ) -> tuple[Any, Float[Array, " agents"]]:
        """The next state and each agent's reward."""

    @abstractmethod
    def observe(self, state: Any) -> View:
        """What the agents see. One that is not alive has terminated."""

    def measure(self, state: Any) -> dict[str, Float[Array, ""]]:
        """Figures to report from an episode's last state, such as `success`."""
        return {}

    def reward_parts(self, state: Any) -> Float[Array, " agents"] | None:
        """Each agent's part of the reward for reaching `state`, where `spec.credit` is set."""
        return None

    def draw(self, before: Any, after: Any) -> Iterable[np.ndarray]:
        """RGB frames of the step between two states, whose leaves are NumPy arrays here."""
        raise InputError(f"{type(self).__name__} cannot be watched: give it a draw method.")

    def vector_env(self, copies: int, max_steps: int, *, render: bool = False) -> VectorEnv:
        return WorldVectorEnv(self, copies, max_steps)


class Copies(NamedTuple):
    """Many copies of a world."""

    states: Any
    ages: Array  # steps since each episode began
    key: PRNGKeyArray


def reset_copies(world: World, copies: int, key: PRNGKeyArray) -> Copies:
    keys = jax.random.split(key, copies + 1)
    return Copies(jax.vmap(world.reset)(keys[1:]), jnp.zeros(copies, jnp.int32), keys[0])


def step_copies(
    world: World, copies: Copies, actions: Actions, max_steps: int
) -> tuple[Copies, Step, Any]:
    """Step all copies and reset those that end. Also gives the states before any reset."""
    count = len(copies.ages)
    keys = jax.random.split(copies.key, 2 * count + 1)
    actions = tuple(jnp.clip(action, -1, 1) for action in actions)
    reached, reward = jax.vmap(world.step)(copies.states, actions, keys[:count])
    next_view = jax.vmap(world.observe)(reached)
    done = (copies.ages + 1 >= min(world.horizon, max_steps)) | ~next_view.alive.any(-1)

    def restart(key: PRNGKeyArray, state: Any, ended: Array) -> Any:
        return jax.tree.map(lambda new, old: jnp.where(ended, new, old), world.reset(key), state)

    states = jax.lax.cond(
        done.any(), lambda: jax.vmap(restart)(keys[count:-1], reached, done), lambda: reached
    )
    step = Step(
        reward,
        next_view,
        done,
        view=jax.vmap(world.observe)(states),
        totals={},
        finals=jax.vmap(world.measure)(reached),
        parts=jax.vmap(world.reward_parts)(reached),
    )
    return Copies(states, jnp.where(done, 0, copies.ages + 1), keys[-1]), step, reached


class WorldVectorEnv(VectorEnv):
    """A world stepped from Python, for evaluation and PettingZoo."""

    def __init__(self, world: World, copies: int, max_steps: int) -> None:
        def begin(key: PRNGKeyArray) -> tuple[Copies, View]:
            started = reset_copies(world, copies, key)
            return started, jax.vmap(world.observe)(started.states)

        self.world = world
        self._begin = compiled(begin)
        self._advance = compiled(lambda now, actions: step_copies(world, now, actions, max_steps))

    def reset(self, seed: int) -> View:
        self.copies, view = self._begin(random_key(seed))
        self._latest = (self.copies.states, self.copies.states)
        return jax.tree.map(np.asarray, view)

    def step(self, actions: Actions) -> Step:
        before = self.copies.states
        self.copies, step, reached = self._advance(self.copies, actions)
        self._latest = (before, reached)
        return jax.tree.map(np.asarray, step)

    def frames(self) -> Iterable[np.ndarray]:
        return self.world.draw(*jax.tree.map(lambda leaf: np.asarray(leaf)[0], self._latest))
