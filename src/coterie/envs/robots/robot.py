"""A MuJoCo model, a partition and a reward, made into an environment."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from coterie.envs.base import Environment, Frames, Step, VectorEnv
from coterie.envs.robots.data import FieldRecorder, PhysicsData, Reader, Reward
from coterie.envs.robots.joints import JointGraph, assign_joints
from coterie.envs.robots.mjcf import load_model, resolve_mjcf
from coterie.envs.robots.options import RobotOptions
from coterie.envs.robots.physics import Physics
from coterie.envs.robots.rendering import RobotRenderer
from coterie.envs.robots.senses import EntryLookup, Senses
from coterie.envs.robots.starts import Jitter, StartSampler
from coterie.envs.robots.views import ViewBuilder, observed_entries
from coterie.errors import InputError
from coterie.spec import Actions, EnvSpec, View
from coterie.spec.team import group_agents

TARGET_FPS = 25  # robots that take more steps a second than this skip frames


class Robot(Environment):
    """A robot whose motors are shared out among agents, who all earn the same reward.

    Args:
        mjcf: an MJCF file, or its text.
        partition: for each agent, the names of the joints that it drives.
        reward: the team's reward in each copy, from the `PhysicsData` before and after a step.
        terminated: whether each copy's episode has ended, from the `PhysicsData` after a step.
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
        reward: Reward,
        *,
        terminated: Reader | None = None,
        frame_skip: int = 5,
        max_steps: int = 1000,
        start: StartSampler | None = None,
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

        self.mjcf = resolve_mjcf(mjcf)
        self.model = load_model(self.mjcf)
        self.dt = self.model.opt.timestep * frame_skip
        self.steps_per_frame = max(1, round(1 / (TARGET_FPS * self.dt)))
        self.fps = 1 / (self.dt * self.steps_per_frame)

        self.graph = JointGraph(self.model, neighbours)
        own_partition = RobotOptions.parse({"partition": partition}).partition
        self.body_parts = assign_joints(self.graph, self.options.partition or own_partition or ())

        lookup = EntryLookup(self.graph, senses or Senses(), self.dt)
        state = lookup.state(full=self.options.state == "full")
        seen = {
            a: observed_entries(p.joints, lookup, self.options) for a, p in self.body_parts.items()
        }
        self.state_names = tuple(entry.name for entry in state)
        self.observation_names = {
            a: tuple(entry.name for entry in seen[a]) for a in self.body_parts
        }
        self.motor_names = {
            agent: tuple(self.graph.motors[control] for control in part.controls)
            for agent, part in self.body_parts.items()
        }
        groups = group_agents({agent: self._spaces(agent) for agent in self.body_parts})
        self.spec = EnvSpec(groups, state_size=len(state))

        before, after = FieldRecorder(self.model, self.dt), FieldRecorder(self.model, self.dt)
        seen_by_group = [[seen[agent] for agent in group.agents] for group in groups]
        self.view_builder = ViewBuilder(seen_by_group, state, after)
        _check_one_per_copy("reward", reward(before, after))
        if terminated:
            _check_one_per_copy("terminated", terminated(after))
        self.fields_before, self.fields_after = sorted(before.fields), sorted(after.fields)

    def vector_env(self, copies: int, max_steps: int, *, render: bool = False) -> VectorEnv:
        return RobotVectorEnv(self, copies, min(max_steps, self.horizon), render)

    def _spaces(self, agent: str) -> tuple[Box, Box]:
        size = len(self.observation_names[agent])
        if not size:
            raise InputError(f"{agent} would see nothing. Add to env.categories.")
        low, high = self.model.actuator_ctrlrange[list(self.body_parts[agent].controls)].T
        return Box(-np.inf, np.inf, (size,)), Box(low.astype(np.float32), high.astype(np.float32))


class RobotVectorEnv(VectorEnv):
    """Episodes of a robot, for all copies at once."""

    def __init__(self, robot: Robot, copies: int, max_steps: int, render: bool) -> None:
        self._robot, self._max_steps = robot, max_steps
        body_parts = robot.body_parts.values()
        self._renderer = RobotRenderer(robot.mjcf, robot.graph, body_parts) if render else None
        self._pose, self._frame_due = robot.model.qpos0, False
        self.physics = Physics(robot.model, copies, {*robot.fields_before, *robot.fields_after})
        self._data = PhysicsData(robot.model, robot.dt, self.physics.fields)
        self._previous = {name: self.physics.fields[name].copy() for name in robot.fields_before}
        self._before = PhysicsData(robot.model, robot.dt, self._previous)
        self._steps = np.zeros(copies, np.int64)
        self._rng = np.random.default_rng(0)
        self._readings = np.empty(0)  # until the first reset
        self._all_alive = np.ones((copies, len(robot.body_parts)), bool)

        self._controls = [
            np.array([robot.body_parts[agent].controls for agent in group.agents])
            for group in robot.spec.groups
        ]
        low, high = robot.model.actuator_ctrlrange.T
        self._centre, self._radius = (high + low) / 2, (high - low) / 2
        self._needs_scaling = bool((low != -1).any() or (high != 1).any())

    def __reduce__(self) -> tuple[Any, ...]:
        """MuJoCo's batch and graphics cannot be copied, so they are made again."""
        arguments = (self._robot, len(self._steps), self._max_steps, bool(self._renderer))
        state = (self.snapshot(), self._pose) if self._readings.size else None
        return type(self), arguments, state

    def __setstate__(self, state: tuple[dict[str, np.ndarray], np.ndarray]) -> None:
        self.restore(state[0])
        self._pose = state[1]

    def reset(self, seed: int) -> View:
        self._rng = np.random.default_rng(seed)
        self._reset_copies(np.arange(len(self._steps)))
        self._capture_pose()
        self._save_previous()
        return self._observe()

    def step(self, actions: Actions) -> Step:
        robot, data = self._robot, self._data
        self._set_controls(actions)
        diverged = self.physics.step(robot.frame_skip)
        if diverged is not None:
            # Reset these at once, so that nothing below reads a huge number or a NaN.
            self._reset_copies(np.flatnonzero(diverged))
        self._steps += 1
        self._capture_pose()

        reward = np.empty(self._all_alive.shape, np.float32)
        reward.T[:] = robot.reward(self._before, data)
        done = self._steps >= self._max_steps
        view = next_view = self._observe()
        if robot.terminated:
            terminated = np.asarray(robot.terminated(data), bool)
            done |= terminated
            next_view.alive[terminated] = False
        if diverged is None:
            diverged = np.zeros(len(done), bool)
        else:
            done |= diverged
            next_view.alive[diverged], reward[diverged] = False, 0
        cut = done & next_view.alive[:, 0] if self._max_steps < robot.horizon else None

        if np.count_nonzero(done):
            self._reset_copies(done.nonzero()[0])
            view = self._observe()
        self._save_previous()
        return Step(reward, next_view, done, view, {}, {}, diverged=diverged, cut=cut)

    def frames(self) -> Frames:
        return [self.render()] if self._renderer and self._frame_due else []

    def render(self) -> np.ndarray:
        assert self._renderer
        return self._renderer.draw(self._pose)

    def snapshot(self) -> dict[str, np.ndarray]:
        # Derived fields lag the state by a substep, so they cannot be worked out from it again.
        arrays = {**self._saved_arrays(), "readings": self._readings}
        return {name: a.copy() for name, a in arrays.items()} | {"random": _pack_rng(self._rng)}

    def restore(self, snapshot: dict[str, np.ndarray]) -> View:
        for name, array in self._saved_arrays().items():
            array[...] = snapshot[name]
        self._rng = _unpack_rng(snapshot["random"])
        self._readings = np.array(snapshot["readings"])
        self._capture_pose()
        return self._robot.view_builder.build(self._readings, self._all_alive.copy())

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
            self._renderer = None

    def _set_controls(self, actions: Actions) -> None:
        ctrl = self.physics.ctrl
        for controls, moves in zip(self._controls, actions, strict=True):
            ctrl[:, controls] = np.minimum(np.maximum(moves, -1), 1)
        if self._needs_scaling:
            ctrl[:] = self._centre + self._radius * ctrl

    def _reset_copies(self, ids: np.ndarray) -> None:
        model = self._robot.model
        qpos, qvel = model.qpos0[None].repeat(len(ids), 0), np.zeros((len(ids), model.nv))
        self._robot.start(self._rng, qpos, qvel)
        self.physics.reset(ids, qpos, qvel)
        self._steps[ids] = 0

    def _observe(self) -> View:
        self._readings = self._robot.view_builder.read(self._data)
        return self._robot.view_builder.build(self._readings, self._all_alive.copy())

    def _save_previous(self) -> None:
        for name, array in self._previous.items():
            array[...] = self.physics.fields[name]

    def _capture_pose(self) -> None:
        if self._renderer:  # before any reset, so that an episode's last frame can be drawn
            self._pose = self.physics.qpos[0].copy()
            self._frame_due = self._steps[0] % self._robot.steps_per_frame == 0

    def _saved_arrays(self) -> dict[str, np.ndarray]:
        before = {f"before_{name}": array for name, array in self._previous.items()}
        return {"physics": self.physics.state, "steps": self._steps, **before}


def _pack_rng(rng: np.random.Generator) -> np.ndarray:
    """A PCG64 generator's state, whose numbers are up to 128 bits wide, as bytes."""
    state = rng.bit_generator.state
    numbers = state["state"]["state"], state["state"]["inc"], state["has_uint32"], state["uinteger"]
    return np.array([list(number.to_bytes(16)) for number in numbers], np.uint8)


def _unpack_rng(packed: np.ndarray) -> np.random.Generator:
    state, inc, has_uint32, uinteger = (int.from_bytes(row.tobytes()) for row in packed)
    bits = np.random.PCG64()
    bits.state = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": inc},
        "has_uint32": has_uint32,
        "uinteger": uinteger,
    }
    return np.random.Generator(bits)


def _check_one_per_copy(function: str, result: Any) -> None:
    if np.shape(result) != (FieldRecorder.COPIES,):
        raise InputError(
            f"The robot's {function} function must return one value for each copy, but for "
            f"{FieldRecorder.COPIES} copies it returned shape {np.shape(result)}."
        )
