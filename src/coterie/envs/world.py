"""Environments written in JAX, which train inside the compiled loop."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from coterie._internal.compilation import compiled, random_key
from coterie.envs.base import Environment, Frames, Step, VectorEnv
from coterie.errors import InputError
from coterie.spec import Actions, View


class World(Environment):
    """Pure functions of one copy's state, which may be any pytree of arrays."""

    kind = "world"
    horizon: int  # steps in an episode, unless every agent terminates sooner
    eval_copies = 500
    redraws: ClassVar[bool] = False  # replay stores states, and calls `observe` on each sample
    dials: ClassVar[tuple[str, ...]] = ()  # numeric attributes that a curriculum may set

    @abstractmethod
    def reset(self, key: PRNGKeyArray) -> PyTree:
        """The state in which an episode starts."""

    @abstractmethod
    def step(
        self, state: PyTree, actions: Actions, key: PRNGKeyArray
    ) -> tuple[PyTree, Float[Array, " agents"]]:
        """The next state and each agent's reward."""

    @abstractmethod
    def observe(self, state: PyTree) -> View:
        """What the agents see. One that is not alive has terminated."""

    def terminated(self, state: PyTree, view: View) -> Bool[Array, ""] | bool:
        """Whether the episode is over. By default it is once nobody is alive."""
        return ~view.alive.any()

    def truncated(self, state: PyTree) -> Bool[Array, ""] | bool:
        """Whether the episode ends here though agents are alive, as at the horizon."""
        return False

    def measure(self, state: PyTree) -> dict[str, Float[Array, ""]]:
        """Metrics to report from an episode's last state, such as `success`."""
        return {}

    def reward_parts(self, state: PyTree) -> Float[Array, " agents"] | None:
        """Each agent's part of the reward for reaching `state`, where `spec.credit` is set."""
        return None

    def draw(self, before: PyTree, after: PyTree) -> Frames:
        """RGB frames of the step between two states, whose leaves are NumPy arrays here."""
        raise InputError(f"{type(self).__name__} cannot be watched: give it a draw method.")

    def vector_env(self, copies: int, max_steps: int, *, render: bool = False) -> VectorEnv:
        return WorldVectorEnv(self, copies, max_steps)


class Copies(NamedTuple):
    """The state of many copies of a world."""

    states: PyTree
    episode_steps: Int[Array, " copies"]  # steps since each episode began
    key: PRNGKeyArray


def reset_copies(world: World, copies: int, key: PRNGKeyArray) -> Copies:
    keys = jax.random.split(key, copies + 1)
    return Copies(jax.vmap(world.reset)(keys[1:]), jnp.zeros(copies, jnp.int32), keys[0])


def step_copies(
    world: World, copies: Copies, actions: Actions, max_steps: int
) -> tuple[Copies, Step, PyTree]:
    """Step all copies and reset those that end. Also gives the states before any reset."""
    count = len(copies.episode_steps)
    keys = jax.random.split(copies.key, 2 * count + 1)
    actions = tuple(jnp.clip(action, -1, 1) for action in actions)
    stepped, reward = jax.vmap(world.step)(copies.states, actions, keys[:count])
    next_view = jax.vmap(world.observe)(stepped)
    out_of_time = copies.episode_steps + 1 >= min(world.horizon, max_steps)
    goes_on = ~jax.vmap(world.terminated)(stepped, next_view) & ~jax.vmap(world.truncated)(stepped)
    done = out_of_time | ~goes_on

    def autoreset(key: PRNGKeyArray, state: PyTree, ended: Array) -> PyTree:
        return jax.tree.map(lambda new, old: jnp.where(ended, new, old), world.reset(key), state)

    states = jax.lax.cond(
        done.any(), lambda: jax.vmap(autoreset)(keys[count:-1], stepped, done), lambda: stepped
    )
    step = Step(
        reward,
        next_view,
        done,
        view=jax.vmap(world.observe)(states),
        summed_metrics={},
        final_metrics=jax.vmap(world.measure)(stepped),
        parts=jax.vmap(world.reward_parts)(stepped),
        cut=out_of_time & goes_on if max_steps < world.horizon else None,
    )
    return Copies(states, jnp.where(done, 0, copies.episode_steps + 1), keys[-1]), step, stepped


class WorldVectorEnv(VectorEnv):
    """A world stepped from Python, for evaluation and PettingZoo."""

    def __init__(self, world: World, copies: int, max_steps: int) -> None:
        def reset(key: PRNGKeyArray) -> tuple[Copies, View]:
            fresh = reset_copies(world, copies, key)
            return fresh, jax.vmap(world.observe)(fresh.states)

        self.world, self._arguments = world, (world, copies, max_steps)
        self._reset = compiled(reset)
        self._step = compiled(lambda old, actions: step_copies(world, old, actions, max_steps))

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled functions cannot be pickled, so they are made again."""
        state = {k: v for k, v in vars(self).items() if k in ("copies", "_latest_states")}
        return type(self), self._arguments, state

    def __deepcopy__(self, _: object) -> WorldVectorEnv:
        """No attribute changes in place, so a copy may share them all, and compiles nothing."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def reset(self, seed: int) -> View:
        self.copies, view = self._reset(random_key(seed))
        self._latest_states = (self.copies.states, self.copies.states)
        return jax.tree.map(np.asarray, view)

    def step(self, actions: Actions) -> Step:
        before = self.copies.states
        self.copies, step, stepped = self._step(self.copies, actions)
        self._latest_states = (before, stepped)
        return jax.tree.map(np.asarray, step)

    def frames(self) -> Frames:
        return self.world.draw(*jax.tree.map(lambda leaf: np.asarray(leaf)[0], self._latest_states))
