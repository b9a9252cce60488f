"""Following a curriculum inside the compiled loop: the stage is data, so nothing recompiles."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from coterie._internal.compilation import random_key
from coterie.config.schema import Config, Stage
from coterie.envs import registry
from coterie.envs.base import Environment, Step
from coterie.envs.world import World
from coterie.errors import InputError

BLOCK_EPISODES = 256  # a stage's success is judged on blocks of at least this many


class CurriculumState(NamedTuple):
    stage: Int[Array | np.ndarray, ""]
    steps: Int[Array | np.ndarray, ""]  # in this stage
    episodes: Int[Array | np.ndarray, ""]  # in the current block
    successes: Float[Array | np.ndarray, ""]


class Curriculum:
    def __init__(self, world: World, stages: Sequence[Stage], worlds: Sequence[Any]) -> None:
        self.world = world
        # For each attribute that stages may set, its value in each stage and in the full task.
        self.values = {
            name: np.array([getattr(w, name) for w in [*worlds, world]]) for name in world.dials
        }
        never = 2**31 - 1
        self.steps = np.array([stage.steps or never for stage in stages] + [never], np.int32)
        self.success = np.array(
            [stage.success or np.inf for stage in stages] + [np.inf], np.float32
        )

    @classmethod
    def of(cls, config: Config, world: Environment, source: registry.Source) -> Curriculum | None:
        if not (stages := config.stages):
            return None
        if not isinstance(world, World):
            raise InputError("A curriculum needs a JAX world, which this environment is not.")
        for number, stage in enumerate(stages):
            if fixed := [key for key in stage.env if key not in world.dials]:
                raise InputError(
                    f"stages[{number}] sets env.{fixed[0]}, which cannot change during a run. "
                    f"A stage can set: {', '.join(world.dials) or 'nothing in this world'}."
                )
            if stage.success and not measures_success(world):
                raise InputError(f"stages[{number}].success needs a world that measures success.")
        return cls(world, stages, [registry.make(source, config.env | s.env) for s in stages])

    def init(self) -> CurriculumState:
        return CurriculumState(
            *(np.zeros((), dtype) for dtype in ("int32", "int32", "int32", "float32"))
        )

    def world_at(self, state: CurriculumState) -> World:
        world = copy.copy(self.world)
        for name, values in self.values.items():
            setattr(world, name, jnp.asarray(values)[state.stage])
        return world

    def update(self, state: CurriculumState, step: Step) -> CurriculumState:
        steps, episodes = state.steps + len(step.done), state.episodes + step.done.sum()
        successes = state.successes + (step.final_metrics.get("success", 0.0) * step.done).sum()
        block_ends: Array = episodes >= BLOCK_EPISODES
        passed = block_ends & (successes >= jnp.asarray(self.success)[state.stage] * episodes)
        moves_on = passed | (steps >= jnp.asarray(self.steps)[state.stage])
        counting = ~(block_ends | moves_on)
        return CurriculumState(
            state.stage + moves_on, steps * ~moves_on, episodes * counting, successes * counting
        )


def measures_success(world: World) -> bool:
    return "success" in jax.eval_shape(lambda key: world.measure(world.reset(key)), random_key(0))
