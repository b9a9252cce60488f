"""A user's PettingZoo or Gymnasium environment as an `Environment`."""

from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np

from coterie.envs.adapters.pettingzoo.factory import Factory, as_standard, make_env
from coterie.envs.adapters.pettingzoo.results import StepResult, as_number, flat_state
from coterie.envs.adapters.pettingzoo.speakers import GOAL_KEY, goal_index
from coterie.envs.adapters.pettingzoo.spec_inference import infer_spec
from coterie.envs.adapters.pettingzoo.turn_based import TurnBasedEnv
from coterie.envs.adapters.pettingzoo.violations import find_violations
from coterie.envs.vector.env_copy import AgentWriter, EnvCopy
from coterie.envs.vector.host import HostEnvironment
from coterie.envs.vector.isolation import IsolatedRandomState, hide_banners, running_user_code
from coterie.envs.vector.shard import CopyFactory
from coterie.errors import InputError
from coterie.spec import EnvSpec

MAX_FLOAT = float(np.finfo(np.float32).max)
MAX_CYCLES = 100_000  # the Atari games' limit; a larger one stands for none


class PettingZooEnvironment(HostEnvironment):
    """The environments that `factory` makes, one for each call without arguments.

    `first` is one that it has made already, which is inspected and then closed. `infos` names the
    numbers in the environment's infos to report. `like` is the spec of a policy that is to act.
    """

    def __init__(
        self,
        factory: Factory,
        first: Any = None,
        *,
        infos: Sequence[str] = (),
        workers: int | None = None,
        like: EnvSpec | None = None,
    ) -> None:
        hide_banners()
        with running_user_code():
            with IsolatedRandomState(0, 0):
                env = as_standard(factory() if first is None else first)
            with closing(env):
                spec, step_seconds = infer_spec(env, infos, like)
        self._env_factory, infos = factory, tuple(dict.fromkeys(infos))
        self.takes_turns = isinstance(env.env, TurnBasedEnv)
        self.fps = env.metadata.get("render_fps") or self.fps
        cycles = getattr(env.unwrapped, "max_cycles", None)  # where PettingZoo's keep their limit
        self.declared_length = (
            cycles if isinstance(cycles, int) and 0 < cycles <= MAX_CYCLES else None
        )
        make_copy = partial(PettingZooCopy, factory, spec, infos)
        super().__init__(CopyFactory(make_copy, spec, infos), step_seconds, workers)

    def space_violations(self, steps: int, seconds: float, seed: int) -> list[dict[str, Any]]:
        with (
            running_user_code(),
            IsolatedRandomState(seed),
            closing(make_env(self._env_factory)) as env,
        ):
            return find_violations(env, self.spec, steps, seconds, seed)


class PettingZooCopy(EnvCopy):
    """Converts a `ParallelEnv`'s dictionaries to arrays."""

    def __init__(self, factory: Factory, spec: EnvSpec, infos: Sequence[str], *args: Any) -> None:
        super().__init__(*args)
        with self.random_state:
            self.env = make_env(factory, render=self.render)
        ids = {str(agent): agent for agent in self.env.possible_agents}
        if ids.keys() != set(spec.agents):
            raise InputError("The environment's possible_agents differ from one copy to another.")
        self.writers = {ids[name]: AgentWriter(spec, name, self.row.view) for name in spec.agents}
        self._speakers = [(ids[speaker.agent], spec.speakers) for speaker in spec.speakers]
        self._infos = infos

    def reset_env(self, seed: int) -> None:
        result = self.env.reset(seed)
        self.active = result.active_agents(self.env)
        for agent in getattr(self.env, "agents", ()):
            if agent not in result.observations:
                raise self.error("observation is missing", agent)
        if not self.active:
            raise self.error("env.agents is empty, so nobody can act")
        self._write_observations(self.active, result)
        if self.row.view.state is not None:
            self._write_state()
        self._write_goals(result)

    def step_env(self, actions: Sequence[Any]) -> None:
        acted, writers = self.active, self.writers
        result = self.env.step({agent: actions[writers[agent].index] for agent in acted})
        self.active = result.active_agents(self.env)
        self._write_rewards(result)
        self._write_observations(self.active, result)
        self.truncated = () if self.active == acted else self._handle_finished(acted, result)
        if self.row.view.state is not None:
            self._write_state()
        if self._infos:
            self._write_infos(result)
        if self._speakers:
            self._write_goals(result)

    def _write_rewards(self, result: StepResult) -> None:
        """An agent that has left may be paid for what it did. One that only joins did nothing."""
        for agent, reward in result.rewards.items():
            if not self.writers[agent].is_alive and (reward is None or agent in self.active):
                continue
            if type(reward) is not float:
                reward = self.checked(agent, as_number, reward, "reward")
            if not -MAX_FLOAT <= reward <= MAX_FLOAT:
                raise self.error(f"reward is {reward}", agent)
            self.row.reward[self.writers[agent].index] = reward

    def _write_observations(self, agents: list[Any], result: StepResult) -> None:
        for agent in agents:
            if agent not in self.writers:
                raise self.error("it is in env.agents but not in possible_agents", agent)
            observation, mask = result.observations[agent], result.mask(agent)[1]
            self.checked(agent, self.writers[agent].write, observation, mask)

    def _handle_finished(self, acted: list[Any], result: StepResult) -> list[Any]:
        """Clear the agents that have terminated, and return those that were only truncated."""
        truncated, active = [], set(self.active)
        for agent in (agent for agent in acted if agent not in active):
            terminated = result.terminations.get(agent)
            if result.truncations.get(agent) and not terminated:
                truncated.append(agent)
            elif terminated or agent not in getattr(self.env, "agents", ()):
                self.writers[agent].clear()
            else:
                raise self.error("observation is missing", agent)
        # One that is given no final observation bootstraps from the one before.
        self._write_observations([a for a in truncated if a in result.observations], result)
        return truncated

    def _write_state(self) -> None:
        state = self.row.view.state
        if not self.active:
            # A state built from `env.agents` fails once they are gone; the previous one is kept.
            with suppress(Exception):
                state[:] = flat_state(self.env.state()).reshape(state.shape)
            return
        flat = self.checked(None, flat_state, self.env.state())
        if flat.size != state.size:
            raise self.error(f"state() has {flat.size} numbers, but had {state.size} at first")
        state[:] = flat

    def _write_infos(self, result: StepResult) -> None:
        for name, final in zip(self._infos, self.row.final_metrics.values(), strict=True):
            value = self.checked(None, result.info_value, name)
            self.row.summed_metrics[name][...] = value or 0
            if value is not None or self.episode_steps == 1:  # else keep the episode's latest value
                final[...] = value or 0

    def _write_goals(self, result: StepResult) -> None:
        for column, (agent, speakers) in enumerate(self._speakers):
            goal = result.info(agent).get(GOAL_KEY)
            if goal is not None or (self.episode_steps == 0 and agent in self.active):
                self.row.view.goals[column] = self.checked(
                    agent, goal_index, speakers, column, goal
                )
