"""The physics of all copies at one instant, as a robot's reward and other functions read it."""

from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import DATA_FIELDS

from coterie.errors import InputError, unknown


class PhysicsData:
    """MuJoCo's `MjData` fields, such as `qpos`, `ctrl` and `xpos`, with copies as the first axis.

    `model` is the `MjModel`, and `dt` the seconds that a step of the environment lasts.
    """

    def __init__(self, model: mujoco.MjModel, dt: float, fields: Mapping[str, np.ndarray]) -> None:
        self.__dict__.update(fields)
        self.model, self.dt = model, dt

    def __getattr__(self, field: str) -> np.ndarray:
        if field not in DATA_FIELDS:
            raise AttributeError(str(unknown("MjData field", field, sorted(DATA_FIELDS))))
        return self._fetch(field)

    def joint_position(self, name: str) -> np.ndarray:
        """The angle of a hinge, or the offset of a slide: (copies,)."""
        return self.qpos[:, self.model.joint(name).qposadr[0]]

    def body_position(self, name: str) -> np.ndarray:
        """Where a body is in the world: (copies, 3)."""
        return self.xpos[:, self.model.body(name).id]

    def _fetch(self, field: str) -> np.ndarray:
        raise InputError(
            f"The robot's functions read '{field}' now, but did not when it was built. "
            "Read the same fields in every call."
        )


class FieldRecorder(PhysicsData):
    """The robot at rest. It records which fields are read, so that only those need be kept."""

    COPIES = 7  # few axes of the physics have this size, so a mix-up of axes shows

    def __init__(self, model: mujoco.MjModel, dt: float) -> None:
        super().__init__(model, dt, {})
        self.fields: set[str] = set()
        self._data = mujoco.MjData(model)
        mujoco.mj_forward(model, self._data)

    def _fetch(self, field: str) -> np.ndarray:
        self.fields.add(field)
        value: Any = getattr(self._data, field)
        return np.broadcast_to(value, (self.COPIES, *np.shape(value)))


Reader = Callable[[PhysicsData], np.ndarray]  # gives an array with a row for each copy
Reward = Callable[[PhysicsData, PhysicsData], np.ndarray]  # from before and after a step
