"""Refusing a run that will not fit in memory, from shapes alone."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from coterie._internal import machine
from coterie._internal.compilation import accelerator_memory, compiled, random_key
from coterie._internal.console import size
from coterie._internal.tracing import peak_bytes
from coterie.errors import InputError
from coterie.learners.replay import Experience
from coterie.nets.communicator import heard_size
from coterie.nets.policy import initial_memory
from coterie.nets.q_networks import CEM_CHUNK
from coterie.training.loop import Loop

# The settings that each part grows with, of which a run has some.
WIDTHS = "learner.hidden learner.critic_hidden learner.memory_size learner.mixer_width"
SAMPLES = "learner.cem_samples learner.proposal_samples"
BATCH = f"learner.batch_size learner.sequence_length learner.n_step learner.epochs {SAMPLES}"
SETTINGS = {
    "replay": "run.replay_size run.envs learner.sequence_length",
    "a rollout": "run.steps_per_update run.envs learner.sequence_length",
    "the scores of an evaluation": "run.eval_episodes",
    "the weights, their optimiser and a checkpoint": WIDTHS,
    "an update": f"{BATCH} {WIDTHS}",
    "acting": f"run.envs {SAMPLES} {WIDTHS}",
}
MARGIN = 16  # on `_rough_bytes`, for gradients, targets, twins and XLA's copies


def require_memory(loop: Loop) -> None:
    """Refuse a run that needs more memory than is free, and name the settings to lower."""
    free, total = accelerator_memory() or machine.free_memory(), 0
    needs: dict[str, int] = {}
    for part, count in _needs(loop, free):
        needs[part], total = count, total + count
        if total > free:
            largest = max(needs, key=needs.__getitem__)
            raise InputError(
                f"This run needs {size(total)} of memory or more, {size(needs[largest])} of it for "
                f"{largest}, and {size(free)} is free. Lower {_settings(loop, largest)}."
            )
    if loop.buffer.capacity >= 2**31:  # it is indexed with 32 bits
        raise InputError(f"Replay holds fewer than {2**31:,} steps. Lower run.replay_size.")


def _needs(loop: Loop, free: int) -> Iterator[tuple[str, int]]:
    """The bytes for each part of a run, the quickest to find first."""
    replay = loop.buffer.capacity * loop.buffer.transition_bytes
    yield "a rollout" if loop.config.on_policy else "replay", replay
    episodes = loop.config.run.eval_episodes or 0
    yield "the scores of an evaluation", 16 * episodes * (len(loop.spec.agents) + 2)
    if replay + MARGIN * _rough_bytes(loop) > free:  # most runs are far from the limit
        # A user's part may fail on shapes alone. If it is at fault, training will say how.
        with contextlib.suppress(*[Exception] * bool(loop.config.user_code())):
            yield from _traced_needs(loop, free - replay)


def _rough_bytes(loop: Loop) -> int:
    """Each agent's weights and activations, if its networks saw all that the team does."""
    s, agents = loop.config.learner, len(loop.spec.agents)
    view = sum(leaf.nbytes for leaf in jax.tree.leaves(loop.spec.zeros()))
    view *= 1 if s.image_encoder == "patches" else 8  # convolutions keep a picture's size
    mixer = agents * getattr(s, "mixer_width", 0)
    widths = [*s.hidden, *s.critic_hidden, 3 * s.effective_memory_size, mixer]
    rows = s.batch_size + loop.copies * s.sample_length
    if loop.config.on_policy:
        rows += loop.buffer.capacity * getattr(s, "epochs", 1) // 64  # its order in each epoch
    tried = rows * getattr(s, "proposal_samples", 1) + CEM_CHUNK * getattr(s, "cem_samples", 0)
    inputs = view * (rows * getattr(s, "n_step", 1) + max(widths))
    heard = 4 * rows * agents * heard_size(loop.spec.channel)
    return agents * (inputs + heard + 4 * sum(widths) * (tried + max(widths)))


def _traced_needs(loop: Loop, free: int) -> Iterator[tuple[str, int]]:
    """From tracing the learner, which allocates nothing but takes a second or two."""
    learner, spec = type(loop.learner)(loop.spec, loop.config.learner), loop.spec
    learner.optimiser.init = learner.optimiser.traced_init  # type: ignore[method-assign]
    state = jax.eval_shape(lambda: learner.init(_ShapeGenerator(np.random.PCG64(0))))
    state_bytes = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(state))
    yield "the weights, their optimiser and a checkpoint", 2 * state_bytes

    def update(state: Any, storage: Any, rounds: Any, steps: Any, key: Any) -> Any:
        return learner.update(state, Experience(loop.buffer, storage, rounds), steps, key)

    def for_all_copies(x: Any) -> Any:
        return jax.ShapeDtypeStruct((loop.copies, *x.shape[1:]), x.dtype)

    steps, key, storage = np.float32(0), random_key(0), jax.eval_shape(loop.buffer.empty)
    learning = _working_bytes(update, (state, storage, 0, steps, key), free - state_bytes)
    yield "an update", max(learning - state_bytes, 0)  # none is made as a checkpoint is saved
    memory = initial_memory(spec, state.joint_policy.memory_sizes, 1)
    seen = jax.tree.map(for_all_copies, (spec.zeros(1), memory))
    acting = _working_bytes(
        learner.act, (state.joint_policy, *seen, steps, key), free - state_bytes
    )
    yield "acting", max(acting - max(learning, state_bytes), 0)  # they take turns


def _working_bytes(function: Callable[..., Any], shapes: tuple[Any, ...], free: int) -> int:
    """A trace shows about half of what XLA will take, so a close case is compiled."""
    least = peak_bytes(jax.make_jaxpr(function)(*shapes))
    if not free / 4 < least <= free:
        return least
    return compiled(function).lower(*shapes).compile().memory_analysis().temp_size_in_bytes


class _ShapeGenerator(np.random.Generator):
    """Its large samples are traced zeros, so that `jax.eval_shape` allocates no weights."""

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        large = isinstance(size, tuple) and math.prod(size) > 2**16
        return jnp.zeros(size) if large else super().uniform(low, high, size)


def _settings(loop: Loop, part: str) -> str:
    """Those that bear on this part of this run, with their values."""
    tables = loop.config.to_toml()
    tables["run"].setdefault("replay_size", loop.buffer.capacity)
    keys = (key.partition(".") for key in SETTINGS[part].split())
    values = {f"{table}.{name}": tables[table].get(name) for table, _, name in keys}
    return " or ".join(f"{k} = {v!s:.60}" for k, v in values.items() if v not in (None, [], 1))
