"""Episodes of a robot: actions in; views, rewards and resets out, for all copies at once."""

from typing import TYPE_CHECKING

import numpy as np

from coterie.envs.base import Frames, Step, VectorEnv
from coterie.envs.robots.moment import Moment
from coterie.envs.robots.physics import Physics
from coterie.envs.robots.rendering import Camera
from coterie.spec import Actions, View

if TYPE_CHECKING:
    from coterie.envs.robots.robot import Robot


class RobotVectorEnv(VectorEnv):
    def __init__(self, robot: "Robot", copies: int, max_steps: int, *, render: bool) -> None:
        self._robot, self._max_steps = robot, max_steps
        self._camera = Camera(robot) if render else None
        self.physics = Physics(robot.model, copies, {*robot.fields_before, *robot.fields_after})
        self._now = Moment(robot.model, robot.dt, self.physics.fields)
        self._remembered = {name: self.physics.fields[name].copy() for name in robot.fields_before}
        self._before = Moment(robot.model, robot.dt, self._remembered)
        self._steps = np.zeros(copies, np.int64)
        self._rng = np.random.default_rng(0)
        self._everyone = np.ones((copies, len(robot.parts)), bool)

        self._controls = [
            np.array([robot.parts[agent].controls for agent in group.agents])
            for group in robot.spec.groups
        ]
        low, high = robot.model.actuator_ctrlrange.T
        self._centre, self._radius = (high + low) / 2, (high - low) / 2
        self._scales = bool((low != -1).any() or (high != 1).any())

    def reset(self, seed: int) -> View:
        self._rng = np.random.default_rng(seed)
        self._restart(np.arange(len(self._steps)))
        self._film()
        self._remember()
        return self._look()

    def step(self, actions: Actions) -> Step:
        robot, now = self._robot, self._now
        self._drive(actions)
        void = self.physics.step(robot.frame_skip)
        if void is not None:
            # Start these afresh at once, so that nothing below meets a wild number.
            self._restart(np.flatnonzero(void))
        self._steps += 1
        self._film()

        reward = np.empty(self._everyone.shape, np.float32)
        reward.T[:] = robot.reward(self._before, now)
        done = self._steps >= self._max_steps
        view = next_view = self._look()
        if robot.terminated:
            terminated = np.asarray(robot.terminated(now), bool)
            done |= terminated
            next_view.alive[terminated] = False
        if void is None:
            void = np.zeros(len(done), bool)
        else:
            done |= void
            next_view.alive[void], reward[void] = False, 0

        if np.count_nonzero(done):
            self._restart(done.nonzero()[0])
            view = self._look()
        self._remember()
        totals = {"diverged": void.astype(np.float32)}
        return Step(reward, next_view, done, view, totals, {}, diverged=void)

    def frames(self) -> Frames:
        return self._camera.pictures() if self._camera else ()

    def render(self) -> np.ndarray:
        assert self._camera
        return self._camera.draw()

    def snapshot(self) -> dict[str, np.ndarray]:
        # Derived fields lag the state by a substep, so they cannot be worked out from it again.
        arrays = {**self._memory(), "readings": self._readings, "random": _pack(self._rng)}
        return {name: array.copy() for name, array in arrays.items()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> View:
        for name, array in self._memory().items():
            array[...] = snapshot[name]
        self._rng = _unpack(snapshot["random"])
        self._readings = np.array(snapshot["readings"])
        self._film()
        return self._robot.views.cut(self._readings, self._everyone.copy())

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None

    def _drive(self, actions: Actions) -> None:
        ctrl = self.physics.ctrl
        for controls, moves in zip(self._controls, actions, strict=True):
            ctrl[:, controls] = np.minimum(np.maximum(moves, -1), 1)
        if self._scales:
            ctrl[:] = self._centre + self._radius * ctrl

    def _restart(self, ids: np.ndarray) -> None:
        model = self._robot.model
        qpos, qvel = model.qpos0[None].repeat(len(ids), 0), np.zeros((len(ids), model.nv))
        self._robot.start(self._rng, qpos, qvel)
        self.physics.reset(ids, qpos, qvel)
        self._steps[ids] = 0

    def _look(self) -> View:
        self._readings = self._robot.views.read(self._now)
        return self._robot.views.cut(self._readings, self._everyone.copy())

    def _remember(self) -> None:
        for name, array in self._remembered.items():
            array[...] = self.physics.fields[name]

    def _film(self) -> None:
        if self._camera:
            self._camera.follow(self.physics.qpos[0], self._steps[0])

    def _memory(self) -> dict[str, np.ndarray]:
        before = {f"before_{name}": array for name, array in self._remembered.items()}
        return {"physics": self.physics.state, "steps": self._steps, **before}


def _pack(rng: np.random.Generator) -> np.ndarray:
    """A PCG64 generator's state, whose numbers are up to 128 bits wide, as bytes."""
    state = rng.bit_generator.state
    numbers = state["state"]["state"], state["state"]["inc"], state["has_uint32"], state["uinteger"]
    return np.array([list(number.to_bytes(16)) for number in numbers], np.uint8)


def _unpack(packed: np.ndarray) -> np.random.Generator:
    state, inc, has_uint32, uinteger = (int.from_bytes(row.tobytes()) for row in packed)
    bits = np.random.PCG64()
    bits.state = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": inc},
        "has_uint32": has_uint32,
        "uinteger": uinteger,
    }
    return np.random.Generator(bits)
