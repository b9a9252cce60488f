"""The one training loop. A round acts, steps every copy, stores the step and makes any due updates.

This file holds the round's pure functions. The collectors put an environment between them.
"""

import math
from collections.abc import Callable
from dataclasses import FrozenInstanceError
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from coterie._internal.compilation import random_key
from coterie._internal.registry import require_like, wrong_result
from coterie.config.schema import Config
from coterie.envs.base import Environment, Step
from coterie.envs.world import Copies, World
from coterie.errors import InputError
from coterie.learners.replay import Experience, ReplayBuffer, Storage
from coterie.learners.state import LearnerState
from coterie.nets.communicator import heard_size
from coterie.nets.policy import JointPolicy, Memory, initial_memory, reset_memory
from coterie.spec import Actions, Transition, View
from coterie.training.curriculum import CurriculumState
from coterie.training.metrics import MetricSums
from coterie.training.rewards import without_offset

REPLAY_BYTES, REPLAY_SIZE = 10**9, 10**5  # the default replay buffer is within both
INTERFERENCE_KEY = 2**16  # keeps its key apart from those of the groups


class Worlds(NamedTuple):
    """The copies of a JAX world, which live inside the compiled loop."""

    copies: Copies
    curriculum: CurriculumState | None


class LoopState(NamedTuple):
    """All that a run changes. Results depend on nothing else: not on the clock, nor on chunks."""

    learner: LearnerState
    storage: Storage
    memory: Memory
    rounds: Int[Array, ""]
    update_budget: Int[Array, ""]  # each round adds to it, and each update spends from it
    key: PRNGKeyArray
    metric_sums: MetricSums
    worlds: Worlds | None = None
    episode_steps: Int[Array, " copies"] | None = None  # counted only for `run.reward_offset`

    @property
    def stage(self) -> int | None:
        """Of the curriculum, if there is one."""
        return int(self.worlds.curriculum.stage) if self.worlds and self.worlds.curriculum else None


class Loop:
    def __init__(self, config: Config, environment: Environment) -> None:
        self.config, self.spec, self.copies = config, config.spec, config.run.envs
        self.learner = config.learner_class(self.spec, config.learner)
        run, length = config.run, config.learner.sample_length
        example, observe = self._example_transition(environment)
        if config.on_policy:
            rows = math.ceil(run.steps_per_update / self.copies / length) * length
            steps_per_update, self.warm_up_rounds = Fraction(rows * self.copies), 0
        else:
            fits = REPLAY_BYTES // ReplayBuffer(example, 1, 1, observe).transition_bytes
            size = run.replay_size or max(min(REPLAY_SIZE, fits), self.copies * length)
            if (rows := math.ceil(size / self.copies)) < length:
                raise InputError(
                    f"run.replay_size = {size} cannot hold {length} steps of each of run.envs = "
                    f"{self.copies} copies. Raise it to {length * self.copies} or more."
                )
            steps_per_update = Fraction(run.steps_per_update).limit_denominator(100)
            self.warm_up_rounds = max(run.learning_starts // self.copies, length - 1)
        # Whole numbers, so that the count of updates never drifts.
        self.update_cost = steps_per_update.numerator
        self.budget_per_round = self.copies * steps_per_update.denominator
        self.buffer = ReplayBuffer(example, rows, self.copies, observe)

    def init(self) -> LoopState:
        """The state before the first step, with its storage left for the caller to allocate."""
        seed = self.config.top.seed
        try:
            learner = self.learner.init(np.random.default_rng(seed))
        except FrozenInstanceError as error:
            raise InputError(
                f"A network {error}. Declare each of its fields in the class's body, as in "
                "`layer: Linear`, and set them only in __init__."
            ) from None
        if not isinstance(learner, LearnerState):
            raise wrong_result(self.learner, "init", learner, "a LearnerState")
        return LoopState(
            learner,
            storage={},
            memory=self._initial_memory(self.copies),
            rounds=jax.device_put(np.int32(0)),
            update_budget=jax.device_put(np.int32(0)),
            key=random_key(seed, 0),
            metric_sums=MetricSums.init(self.spec, self.copies, learner.metrics),
            episode_steps=jax.device_put(np.zeros(self.copies, np.int32))
            if self.config.run.reward_offset
            else None,
        )

    def trace_round(self, state: LoopState) -> None:
        """Act and learn on shapes alone. A part that returns a wrong one raises an InputError."""
        view, storage = self.spec.zeros(self.copies), jax.eval_shape(self.buffer.empty)
        policy = state.learner.joint_policy
        jax.eval_shape(self.act, policy, view, state.memory, state.rounds, state.key)
        jax.eval_shape(self.learn, state._replace(storage=storage))

    def act(
        self, policy: JointPolicy, view: View, memory: Memory, rounds: Array, key: PRNGKeyArray
    ) -> tuple[Actions, Memory]:
        view = view._replace(interference=self._interference(key, rounds))
        return self.learner.act(policy, view, memory, self._steps(rounds), _keys(key, rounds)[0])

    def store(
        self,
        state: LoopState,
        view: View,
        acted: tuple[Actions, Memory],
        step: Step,
        world_states: tuple[PyTree, PyTree] | None = None,
    ) -> LoopState:
        """Add a step to the buffer. A world that `redraws` gives its states before and after."""
        actions, memory = acted
        memory = self.next_memory(memory, view, step)
        if step.diverged is not None:
            view = view._replace(alive=view.alive & ~step.diverged[:, None])
        before, after = world_states or (self._stored(view), self._stored(step.next_view))
        run, reward = self.config.run, step.reward
        if run.reward_offset and state.episode_steps is not None:
            steps = state.episode_steps + 1
            left = (run.episode_steps or run.max_episode_steps) - steps
            reward = without_offset(
                step, view.alive, left, run.reward_offset, self.config.learner.gamma
            )
            state = state._replace(episode_steps=steps * ~step.done)
        interference = (self._interference(state.key, state.rounds + ahead) for ahead in (0, 1))
        transition = Transition(
            before, actions, reward, after, step.done, step.parts, state.memory, *interference
        )
        added = (state.rounds >= self.warm_up_rounds) * self.budget_per_round
        return state._replace(
            storage=self.buffer.add(state.storage, state.rounds, transition),
            memory=memory,
            rounds=state.rounds + 1,
            update_budget=state.update_budget + added,
            metric_sums=state.metric_sums.add_step(self.spec, view, actions, step),
        )

    def learn(self, state: LoopState) -> LoopState:
        """Make as many updates as the budget allows."""
        due, budget = jnp.divmod(state.update_budget, self.update_cost)
        experience = Experience(self.buffer, state.storage, state.rounds)
        steps, key = self._steps(state.rounds), _keys(state.key, state.rounds - 1)[1]

        def update(index: Array, carry: tuple[LearnerState, MetricSums]) -> Any:
            before, sums = carry
            after = self.learner.update(before, experience, steps, jax.random.fold_in(key, index))
            require_like(self.learner, "update", after, before)
            return after.replace(updates=before.updates + 1), sums.add_update(after.metrics)

        learner, sums = jax.lax.fori_loop(0, due, update, (state.learner, state.metric_sums))
        return state._replace(learner=learner, update_budget=budget, metric_sums=sums)

    def next_memory(self, memory: Memory, view: View, step: Step) -> Memory:
        """Cleared for agents that were absent, and for episodes that have ended."""
        return reset_memory(memory, self.spec, view.alive & ~step.done[:, None])

    @property
    def first_update(self) -> int:
        """The round after which it comes."""
        return self.warm_up_rounds + self.rounds_to_update(0)

    def rounds_to_update(self, budget: int) -> int:
        """At least this many are played before the weights change."""
        return math.ceil((self.update_cost - budget) / self.budget_per_round)

    def _interference(self, key: PRNGKeyArray, rounds: Array) -> Array | None:
        """The channel's chance events in a round. Stored, so that learning sees the same."""
        if not ((channel := self.spec.channel) and channel.random_numbers):
            return None
        shape = (self.copies, len(self.spec.agents), channel.random_numbers)
        return jax.random.uniform(
            jax.random.fold_in(_keys(key, rounds)[0], INTERFERENCE_KEY), shape
        )

    def _stored(self, view: View) -> View:
        """Without what no loss reads."""
        return view._replace(goals=None, facts=view.facts if self.learner.reads_facts else None)

    def _steps(self, rounds: Array) -> Array:
        return rounds.astype(jnp.float32) * self.copies

    def _initial_memory(self, copies: int) -> Memory:
        state = self.config.learner.effective_memory_size
        sizes = [state and state + heard_size(self.spec.channel)] * len(self.spec.groups)
        return initial_memory(self.spec, sizes, copies)

    def _example_transition(
        self, environment: Environment
    ) -> tuple[Transition, Callable[..., View] | None]:
        """One transition's shapes, and how to get a view from what it stores."""
        spec, stored, observe = self.spec, self._stored(self.spec.zeros()), None
        if isinstance(environment, World) and environment.redraws:
            stored, observe = jax.eval_shape(environment.reset, random_key(0)), environment.observe
        one_copy = (spec.zero_actions(1), self._initial_memory(1))
        actions, memory = jax.tree.map(lambda x: np.asarray(x)[0], one_copy)
        reward, done = np.zeros(len(spec.agents), np.float32), np.zeros((), bool)
        parts = reward if spec.credit else None
        width = spec.channel.random_numbers if spec.channel else 0
        interference = [np.zeros((len(reward), width), np.float32) if width else None] * 2
        example = Transition(stored, actions, reward, stored, done, parts, memory, *interference)
        return example, observe


def _keys(key: PRNGKeyArray, rounds: Array) -> PRNGKeyArray:
    """This round's keys, for acting and for updating."""
    return jax.random.split(jax.random.fold_in(key, rounds))
