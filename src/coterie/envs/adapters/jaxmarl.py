"""A JaxMARL environment as a `World`, so that it is compiled into the training loop."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree

from coterie._internal.compilation import random_key
from coterie.envs.base import Frames
from coterie.envs.world import World
from coterie.spec import Actions, EnvSpec, Group, Observation, View
from coterie.spec.spaces import as_gymnasium
from coterie.spec.team import group_agents

STATE_KEY, ALL = "world_state", "__all__"


class JaxMarlState(NamedTuple):
    inner: PyTree
    view: View  # kept, since not every environment can observe a state apart from a step
    steps: Int[Array, ""]
    truncated: Bool[Array, ""]
    won: Bool[Array, ""]


class JaxMarlWorld(World):
    """An agent stays until the episode ends, so a unit that dies earns its team's later rewards.

    JaxMARL has one flag for any ending. It counts as a truncation from `max_steps` on.
    """

    fps = 8
    eval_copies = 128

    def __init__(self, env: Any) -> None:
        self.env = env
        # A wrapper has only `step`, which resets, so the last observation is lost to bootstrapping.
        self._is_wrapped = not hasattr(type(env), "step_env")
        self._max_steps = getattr(env, "max_steps", math.inf)
        self.horizon = self._max_steps + 1  # type: ignore[assignment]  # some count from 0
        self._is_battle = hasattr(env, "won_battle_bonus")
        seen, inner = jax.eval_shape(env.reset, random_key(0))
        masks = jax.eval_shape(self._masks, inner)
        # Several declare other shapes than they give.
        declared = {a: (_space_of(seen[a]), as_gymnasium(env.action_space(a))) for a in env.agents}
        groups = tuple(
            replace(g, masks="info" if masks and g.action_codec.mask_size else None)
            for g in group_agents(declared)
        )
        self.spec = EnvSpec(groups, state_size=seen[STATE_KEY].size if STATE_KEY in seen else 0)

    def reset(self, key: PRNGKeyArray) -> JaxMarlState:
        seen, inner = self.env.reset(key)
        no, inner = jnp.zeros((), bool), jax.tree.map(_strongly_typed, inner)
        return JaxMarlState(inner, self._view(seen, inner, ~no), jnp.zeros((), jnp.int32), no, no)

    def step(
        self, state: JaxMarlState, actions: Actions, key: PRNGKeyArray
    ) -> tuple[JaxMarlState, Array]:
        decoded = {
            agent: group.action_codec.decode(flat[index], jnp)
            for group, flat in zip(self.spec.groups, actions, strict=True)
            for index, agent in enumerate(group.agents)
        }
        step = self.env.step if self._is_wrapped else self.env.step_env
        seen, inner, rewards, dones, _ = step(key, state.inner, decoded)
        inner = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), inner, state.inner)
        reward = jnp.stack([jnp.reshape(rewards[a], ()) for a in self.spec.agents]).astype(float)
        done, steps = jnp.reshape(dones[ALL], ()).astype(bool), state.steps + 1
        won = done & self._is_battle & (reward[0] >= getattr(self.env, "won_battle_bonus", 0))
        truncated = done & (steps >= self._max_steps) & ~won & (not self._is_wrapped)
        view = self._view(seen, inner, ~done | truncated)
        return JaxMarlState(inner, view, steps, truncated, won), reward

    def observe(self, state: JaxMarlState) -> View:
        return state.view

    def truncated(self, state: JaxMarlState) -> Array:
        return state.truncated

    def measure(self, state: JaxMarlState) -> dict[str, Array]:
        return {"success": state.won.astype(float)} if self._is_battle else {}

    def draw(self, before: JaxMarlState, after: JaxMarlState) -> Frames:
        from coterie.envs.adapters.drawing import draw_jaxmarl

        return [draw_jaxmarl(self.env, after.inner, after.view, int(after.steps))]

    def _masks(self, inner: PyTree) -> Mapping[str, Array] | None:
        while hasattr(inner, "env_state"):  # as its wrappers nest it
            inner = inner.env_state
        try:
            return getattr(self.env, "get_legal_moves", self.env.get_avail_actions)(inner)
        except NotImplementedError:
            return None

    def _view(self, seen: Mapping[str, Any], inner: PyTree, alive: Array) -> View:
        masks = self._masks(inner)

        def observation(group: Group, agent: str) -> Observation:
            codec = group.observation_codec
            legal = (
                group.action_codec.legal_mask(masks[agent], jnp) if group.masks and masks else None
            )
            return Observation(
                codec.vector(seen[agent], jnp), codec.images(seen[agent], jnp), legal
            )

        observations = tuple(
            jax.tree.map(lambda *each: jnp.stack(each), *(observation(g, a) for a in g.agents))
            for g in self.spec.groups
        )
        state = seen[STATE_KEY].ravel().astype(float) if self.spec.state_size else None
        return View(observations, jnp.full(len(self.spec.agents), alive), state)


def _strongly_typed(leaf: Any) -> Array:
    """A Python number in a state would change its type as the loop goes round."""
    return jnp.asarray(leaf, jnp.asarray(leaf).dtype)


def _space_of(seen: Any) -> spaces.Space:
    if isinstance(seen, Mapping):
        return spaces.Dict({key: _space_of(value) for key, value in seen.items()})
    if isinstance(seen, tuple | list):
        return spaces.Tuple(map(_space_of, seen))
    if seen.dtype == np.uint8:
        return spaces.Box(0, 255, seen.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, seen.shape, np.float32)
