"""The names, spaces and observation vectors that the JAX worlds give their agents."""

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float


def agent_names(count: int) -> tuple[str, ...]:
    return tuple(f"agent_{index}" for index in range(count))


def vector_space(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


def move_space(channels: int = 2) -> spaces.Box:
    return spaces.Box(-1.0, 1.0, (channels,), np.float32)


def concat_per_agent(*arrays: Float[Array, "agents ..."]) -> Float[Array, "agents size"]:
    """Flatten each agent's row of every array, and join these into one vector per agent."""
    return jnp.concatenate([array.reshape(len(array), -1) for array in arrays], axis=1)
