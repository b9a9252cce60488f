"""One copy of a host environment, which writes what happens into its row of a `Step`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from coterie.envs.base import Step
from coterie.envs.rendering.opengl import offscreen_mujoco, offscreen_pyglet
from coterie.envs.vector.isolation import IsolatedRandomState
from coterie.errors import InputError, RunError
from coterie.spec import EnvSpec, View
from coterie.spec.spaces import SpaceMismatch, first_non_finite


class AgentWriter:
    """Writes one agent's observation and action mask into the view of one copy."""

    def __init__(self, spec: EnvSpec, agent: str, view: View) -> None:
        group_index, index = spec.locate(agent)
        group, arrays = spec.groups[group_index], view.observations[group_index]
        self.index, self.alive = spec.slices[group_index].start + index, view.alive
        self.observation_codec, self.action_codec = group.observation_codec, group.action_codec
        self.vector = arrays.vector[index]
        self.images = [image[index] for image in arrays.images]
        self.mask = None if arrays.mask is None else arrays.mask[index]

    @property
    def is_alive(self) -> bool:
        return bool(self.alive[self.index])

    def write(self, observation: Any, mask: Any) -> None:
        self.alive[self.index] = True
        self.vector[:] = self.observation_codec.vector(observation)
        if self.images:
            images = self.observation_codec.images(observation)
            for row, image in zip(self.images, images, strict=True):
                row[:] = image
        if self.mask is not None:
            self.mask[:] = self.action_codec.legal_mask(mask)
        elif mask is not None and self.action_codec.mask_size:
            raise SpaceMismatch("action_mask appears now, but was not given at the first reset")

    def clear(self) -> None:
        """Mark the agent as not alive."""
        self.alive[self.index] = False
        for array in (self.vector, *self.images):
            array[:] = 0
        if self.mask is not None:
            self.mask[:] = True


class EnvCopy(ABC):
    """Keeps `row.view` up to date. After `step` that is the next view, until `autoreset`."""

    env: Any  # a subclass makes it, inside `random_state`
    writers: dict[Any, AgentWriter]  # by the environment's own agent ids

    def __init__(self, index: int, row: Step, max_steps: int, render: bool) -> None:
        self.index, self.row, self.max_steps, self.render = index, row, max_steps, render
        self.random_state = IsolatedRandomState(0, index)
        self.active: list[Any] = []  # the agents that act next
        self.truncated: Sequence[Any] = ()  # those that the latest step truncated
        self.episode_steps = self.total_steps = 0
        self.done = False
        self.frame: np.ndarray | None = None

    @abstractmethod
    def reset_env(self, seed: int) -> None:
        """Reset `env`, write the first view and set `active`."""

    @abstractmethod
    def step_env(self, actions: Sequence[Any]) -> None:
        """Step `env`, write the rewards and the next view, and set `active` and `truncated`."""

    def reset(self, seed: int) -> None:
        self.random_state, self.total_steps = IsolatedRandomState(seed, self.index), 0
        self._begin_episode()
        if self.render:
            self._render()

    def step(self, actions: Sequence[Any]) -> None:
        """`actions` has an entry for every agent. Those of inactive agents are ignored."""
        self.episode_steps += 1
        self.total_steps += 1
        with self.random_state:
            self.step_env(actions)
        if self.render:
            self._render()
        self.done = not self.active or self.episode_steps >= self.max_steps
        if self.done:
            self.row.done[...] = True
            self.row.cut[...] = bool(self.active)

    def autoreset(self) -> None:
        """Start a new episode if this one is done, or else clear the truncated agents."""
        if self.done:
            self._begin_episode()
        else:
            for agent in self.truncated:
                self.writers[agent].clear()

    def require_finite(self) -> None:
        """Raise for the first number in the view that is NaN or infinite."""
        for agent, writer in self.writers.items():
            self.checked(agent, writer.observation_codec.require_finite, writer.vector)
        state = self.row.view.state
        if state is not None and (column := first_non_finite(state)) is not None:
            raise self.error(f"state()[{column}] is {state[column]}")

    def checked(self, agent: Any, function: Callable[..., Any], *args: Any) -> Any:
        """Call `function`, and turn a `SpaceMismatch` into an `error` about this agent, if any."""
        try:
            return function(*args)
        except SpaceMismatch as mismatch:
            raise self.error(mismatch, agent) from None

    def error(self, problem: object, agent: Any = None) -> RunError:
        """The error for a bad value from the environment, with its agent, step and copy."""
        who = "The environment" if agent is None else f"Agent '{agent}'"
        steps, total = self.episode_steps, self.total_steps
        when = f"step {steps} of an episode" if steps else "a reset (step 0)"
        overall = f", its step {total} in all" if total != steps else ""
        return RunError(
            f"{who}, at {when} in copy {self.index}{overall}: {problem}. "
            "`coterie check` lists where an environment breaks its declared spaces."
        )

    def _begin_episode(self) -> None:
        self.episode_steps = 0
        for writer in self.writers.values():
            writer.clear()
        with self.random_state:
            # Every episode is seeded, as many environments take None to mean "seed from the clock".
            self.reset_env(self.random_state.next_seed())

    def _render(self) -> None:
        with IsolatedRandomState(0):  # so that watching changes no episode
            self.frame = require_picture(self.env.render)


def require_picture(render: Callable[[], Any]) -> np.ndarray:
    """An RGB picture from the environment's own `render`."""
    frame: np.ndarray = np.empty(0)
    with offscreen_mujoco(), offscreen_pyglet(), suppress(NotImplementedError):
        frame = np.asarray(render())
    if frame.ndim != 3 or frame.shape[2] not in (3, 4):
        raise InputError(
            "The environment drew no picture. Let its function take render_mode, and have "
            "render() return a (height, width, 3) array when that is 'rgb_array'."
        )
    return frame[..., :3].astype(np.uint8)
