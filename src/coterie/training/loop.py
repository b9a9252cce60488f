"""The one training loop. A round acts, steps every copy, stores the step and makes any due updates.

This file holds the round's pure parts. The collectors put an environment between them.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from coterie._internal.compilation import random_key
from coterie.config.schema import Config
from coterie.envs.base import Environment, Step
from coterie.envs.world import World
from coterie.errors import InputError
from coterie.learners.base import LearnerState
from coterie.learners.kinds import build_learner
from coterie.learners.replay import Experience, Replay, Storage
from coterie.nets.team import Memory, Team, forget
from coterie.spec import Actions, Transition, View
from coterie.training.metrics import Tally

REPLAY_BYTES, REPLAY_SIZE = 10**9, 10**5  # the default replay is within both


class State(NamedTuple):
    """All that a run changes. Results depend on nothing else: not on the clock, nor on chunks."""

    learner: LearnerState
    storage: Storage
    memory: Memory
    rounds: Any
    credit: Any  # towards the next update
    key: PRNGKeyArray
    tally: Tally
    worlds: Any = None  # the copies of a JAX world, and where its curriculum stands

    @property
    def stage(self) -> int | None:
        """Of the curriculum, if there is one."""
        standing = self.worlds and self.worlds["standing"]
        return int(standing.stage) if standing else None


class Loop:
    def __init__(self, config: Config, environment: Environment) -> None:
        self.config, self.spec, self.copies = config, environment.spec, config.run.envs
        self.learner = build_learner(self.spec, config.learner)
        run, window = config.run, config.learner.window
        example, observe = self._example(environment)
        if config.on_policy:
            rows = math.ceil(run.steps_per_update / self.copies / window) * window
            self.period, self.warm_up = Fraction(rows * self.copies), 0
        else:
            fits = REPLAY_BYTES // Replay(example, 1, 1, observe).transition_bytes
            size = run.replay_size or max(min(REPLAY_SIZE, fits), self.copies * window)
            if (rows := math.ceil(size / self.copies)) < window:
                raise InputError(
                    f"run.replay_size = {size} cannot hold {window} steps of each of run.envs = "
                    f"{self.copies} copies. Raise it to {window * self.copies} or more."
                )
            self.period = Fraction(run.steps_per_update).limit_denominator(100)
            self.warm_up = max(run.learning_starts // self.copies, window - 1)
        self.wage = self.copies * self.period.denominator  # the credit that a round earns
        self.replay = Replay(example, rows, self.copies, observe)

    def init(self) -> State:
        """The state before the first step, but for its replay, which is large and made last."""
        seed = self.config.top.seed
        learner = self.learner.init(np.random.default_rng(seed))
        return State(
            learner,
            storage={},
            memory=learner.team.blank_memory(self.spec, self.copies),
            rounds=np.zeros((), np.int32),
            credit=np.zeros((), np.int32),
            key=random_key(seed, 0),
            tally=Tally.blank(self.spec, self.copies, learner.losses),
        )

    def act(
        self, team: Team, view: View, memory: Memory, rounds: Array, key: PRNGKeyArray
    ) -> tuple[Actions, Memory]:
        return self.learner.act(team, view, memory, self._steps(rounds), _keys(key, rounds)[0])

    def record(
        self, state: State, view: View, acted: tuple[Actions, Memory], step: Step, kept: Any = None
    ) -> State:
        """Store a step. `kept` is the pair of states that a redrawing world stores."""
        actions, memory = acted
        memory = self.remembered(memory, view, step)
        if step.diverged is not None:
            view = view._replace(alive=view.alive & ~step.diverged[:, None])
        before, after = kept or (self._stored(view), self._stored(step.next_view))
        transition = Transition(
            before, actions, step.reward, after, step.done, step.parts, state.memory
        )
        earned = (state.rounds >= self.warm_up) * self.wage
        return state._replace(
            storage=self.replay.add(state.storage, state.rounds, transition),
            memory=memory,
            rounds=state.rounds + 1,
            credit=state.credit + earned,
            tally=state.tally.after_step(self.spec, view, actions, step),
        )

    def learn(self, state: State) -> State:
        """Make the updates that the recorded steps have earned."""
        due, credit = jnp.divmod(state.credit, self.period.numerator)
        experience = Experience(self.replay, state.storage, state.rounds)
        steps, key = self._steps(state.rounds), _keys(state.key, state.rounds - 1)[1]

        def update(index: Array, carry: tuple[LearnerState, Tally]) -> tuple[LearnerState, Tally]:
            own_key = jax.random.fold_in(key, index)
            learner = self.learner.update(carry[0], experience, steps, own_key)
            return learner, carry[1].after_update(learner.losses)

        learner, tally = jax.lax.fori_loop(0, due, update, (state.learner, state.tally))
        return state._replace(learner=learner, credit=credit, tally=tally)

    def remembered(self, memory: Memory, view: View, step: Step) -> Memory:
        """What is left of the agents' memory after a step."""
        return forget(memory, self.spec, view.alive & ~step.done[:, None])

    def rounds_to_update(self, credit: int) -> int:
        """At least this many are played before the weights change."""
        return math.ceil((self.period.numerator - credit) / self.wage)

    def _stored(self, view: View) -> View:
        """Without what no loss reads."""
        facts = view.facts if self.config.learner.reads_facts else None
        return view._replace(goals=None, facts=facts)

    def _steps(self, rounds: Array) -> Array:
        return rounds.astype(jnp.float32) * self.copies

    def _example(self, environment: Environment) -> tuple[Transition, Callable[..., View] | None]:
        """One transition's shapes, and how to get a view from what it stores."""
        spec, settings = self.spec, self.config.learner
        seen, observe = self._stored(spec.zeros()), None
        if isinstance(environment, World) and environment.redraws:
            seen, observe = jax.eval_shape(environment.reset, random_key(0)), environment.observe

        def per_group(width: Callable[[Any], int]) -> tuple[Any, ...]:
            return tuple(np.zeros((g.size, width(g)), np.float32) for g in spec.groups)

        reward = np.zeros(len(spec.agents), np.float32)
        memory = per_group(lambda _: settings.memory_size) if settings.memory == "gru" else None
        example = Transition(
            seen,
            per_group(lambda group: group.action_size),
            reward,
            seen,
            np.zeros((), bool),
            reward if spec.credit else None,
            memory or (None,) * len(spec.groups),
        )
        return example, observe


def _keys(key: PRNGKeyArray, rounds: Array) -> PRNGKeyArray:
    """This round's keys, for acting and for updating."""
    return jax.random.split(jax.random.fold_in(key, rounds))
