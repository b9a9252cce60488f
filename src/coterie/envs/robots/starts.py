"""How episodes begin."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

StartSampler = Callable[[np.random.Generator, np.ndarray, np.ndarray], None]
"""Changes `qpos` and `qvel` in place. They hold the model's rest pose, a row per new episode."""


@dataclass(frozen=True)
class Jitter:
    """Uniform noise of up to `scale` on every position and velocity."""

    scale: float = 0.1
    normal_velocity: bool = False  # velocities are Gaussian instead, with deviation `scale`

    def __call__(self, rng: np.random.Generator, qpos: np.ndarray, qvel: np.ndarray) -> None:
        qpos += rng.uniform(-self.scale, self.scale, qpos.shape)
        if self.normal_velocity:
            qvel += rng.normal(0, self.scale, qvel.shape)
        else:
            qvel += rng.uniform(-self.scale, self.scale, qvel.shape)
