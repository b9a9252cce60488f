"""A MuJoCo model, a partition and a reward, made into an environment."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from coterie.envs.base import Environment, VectorEnv
from coterie.envs.robots.mjcf import load, locate
from coterie.envs.robots.moment import Moment, Probe, Reader
from coterie.envs.robots.options import RobotOptions
from coterie.envs.robots.partition import divide
from coterie.envs.robots.senses import Senses, Sensors
from coterie.envs.robots.simulator import RobotVectorEnv
from coterie.envs.robots.skeleton import Skeleton
from coterie.envs.robots.starts import Jitter, Start
from coterie.envs.robots.views import Views, seen_from
from coterie.errors import InputError
from coterie.spec import EnvSpec, Group

FILM_RATE = 25  # frames a second to aim for; robots that step faster skip frames


class Robot(Environment):
    """A robot whose motors are shared out among agents, who all earn the same reward.

    Args:
        mjcf: an MJCF file, or its text.
        partition: for each agent, the names of the joints that it drives.
        reward: the team's reward in each copy, from the `Moment`s before and after a step.
        terminated: whether each copy's episode has ended, from the `Moment` after a step.
        frame_skip: steps of the physics in a step of the environment.
        max_steps: the time limit.
        start: changes the rest pose into the starts of episodes; by default `Jitter(0.1)`.
        senses: further readings, and changes to the usual ones.
        neighbours: sets of joints that are one edge apart; by default, those that touch a body.
        options: values for `RobotOptions`, which users know as `env.` settings.
    """

    kind = "robot"
    horizon: int

    def __init__(
        self,
        mjcf: str | Path,
        partition: Sequence[Sequence[str]],
        reward: Callable[[Moment, Moment], np.ndarray],
        *,
        terminated: Reader | None = None,
        frame_skip: int = 5,
        max_steps: int = 1000,
        start: Start | None = None,
        senses: Senses | None = None,
        neighbours: Iterable[Iterable[str]] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        for name, count in (("frame_skip", frame_skip), ("max_steps", max_steps)):
            if not isinstance(count, int | np.integer) or count < 1:
                raise InputError(f"{name} = {count!r}: give a whole number from 1 up.")
        self.options = RobotOptions.parse(options or {}, "env.")
        self.reward, self.terminated, self.start = reward, terminated, start or Jitter()
        self.frame_skip, self.horizon = frame_skip, max_steps

        self.mjcf = locate(mjcf)
        self.model = load(self.mjcf)
        self.dt = self.model.opt.timestep * frame_skip
        self.steps_per_frame = max(1, round(1 / (FILM_RATE * self.dt)))
        self.fps = 1 / (self.dt * self.steps_per_frame)

        self.skeleton = Skeleton(self.model, neighbours)
        own_partition = RobotOptions.parse({"partition": partition}).partition
        self.parts = divide(self.skeleton, self.options.partition or own_partition or ())

        sensors = Sensors(self.skeleton, senses or Senses(), self.dt)
        state = sensors.state(full=self.options.state == "full")
        seen = {a: seen_from(part.joints, sensors, self.options) for a, part in self.parts.items()}
        self.state_names = tuple(entry.name for entry in state)
        self.observation_names = {a: tuple(entry.name for entry in seen[a]) for a in self.parts}
        self.motor_names = {
            agent: tuple(self.skeleton.motors[control] for control in part.controls)
            for agent, part in self.parts.items()
        }
        self.spec = EnvSpec(self._groups(), state_size=len(state))

        before, after = Probe(self.model, self.dt), Probe(self.model, self.dt)
        self.views = Views([[seen[a] for a in g.agents] for g in self.spec.groups], state, after)
        _check_one_per_copy("reward", reward(before, after))
        if terminated:
            _check_one_per_copy("terminated", terminated(after))
        self.fields_before, self.fields_after = sorted(before.fields), sorted(after.fields)

    def vector_env(self, copies: int, max_steps: int, *, render: bool = False) -> VectorEnv:
        return RobotVectorEnv(self, copies, min(max_steps, self.horizon), render=render)

    def _groups(self) -> tuple[Group, ...]:
        alike = defaultdict(list)
        for agent, part in self.parts.items():
            size = len(self.observation_names[agent])
            if not size:
                raise InputError(f"{agent} would see nothing. Add to env.categories.")
            low, high = self.model.actuator_ctrlrange[list(part.controls)].T
            alike[size, tuple(low), tuple(high)].append(agent)
        return tuple(
            Group(
                tuple(agents),
                Box(-np.inf, np.inf, (size,), np.float32),
                Box(np.array(low, np.float32), np.array(high, np.float32)),
            )
            for (size, low, high), agents in alike.items()
        )


def _check_one_per_copy(function: str, result: Any) -> None:
    if np.shape(result) != (Probe.COPIES,):
        raise InputError(
            f"The robot's {function} function must return one value for each copy, but for "
            f"{Probe.COPIES} copies it returned shape {np.shape(result)}."
        )
