"""Two ways to put an environment inside the loop: compiled into it, or called between rounds."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree import unflatten
from jaxtyping import Array

from coterie._internal.compilation import compiled, random_key
from coterie.envs.base import Environment, Step
from coterie.envs.world import World, reset_copies, step_copies
from coterie.errors import RunError
from coterie.nets.team import Memory
from coterie.runs.checkpoint import Checkpoint
from coterie.runs.files import Arrays
from coterie.runs.trees import from_arrays, to_arrays
from coterie.spec import Actions, View
from coterie.training.curriculum import Curriculum
from coterie.training.health import MISHAPS
from coterie.training.loop import Loop, State

SIMULATOR = "simulator/"  # starts the names of its arrays in a checkpoint
HELD_ROUNDS, HELD_BYTES = 32, 2**20  # the most that waits to be recorded
NOTHING = View((), None)

Played = tuple[View, tuple[Actions, Memory], Step]


class Collector(ABC):
    def __init__(self, loop: Loop) -> None:
        self.loop, self.mishaps = loop, Counter[str]()

    @abstractmethod
    def begin(self, state: State, seed: int) -> State:
        """Start an episode in every copy."""

    @abstractmethod
    def restore(self, fresh: State, checkpoint: Checkpoint) -> State:
        """The checkpoint's state, with the copies as they were."""

    @abstractmethod
    def run(self, state: State, until: int) -> State:
        """Play rounds until `state.rounds` is `until`. The given state is used up."""

    def snapshot(self) -> Arrays:
        """Whatever a checkpoint needs of the copies that is not in the state."""
        return {}

    def close(self) -> None:  # noqa: B027
        pass


class WorldCollector(Collector):
    """Acting, stepping, replay and updates in one compiled loop, with no return to Python."""

    def __init__(self, loop: Loop, world: World, curriculum: Curriculum | None) -> None:
        super().__init__(loop)
        self.world, self.curriculum = world, curriculum
        self._run = compiled(self.rounds, donate_argnums=0)
        self._start = compiled(lambda at, key: reset_copies(self._world_at(at), loop.copies, key))

    def restore(self, fresh: State, checkpoint: Checkpoint) -> State:
        return _filled(self.begin(fresh, 0), checkpoint)

    def begin(self, state: State, seed: int) -> State:
        standing = self.curriculum.start() if self.curriculum else None
        copies = self._start(standing, random_key(seed, 1))
        return state._replace(worlds={"copies": copies, "standing": standing})

    def run(self, state: State, until: int) -> State:
        state, faults = self._run(state, np.int32(until))
        if np.any(faults):
            field, agent = np.argwhere(faults)[0]
            raise RunError(
                f"The {('observation', 'reward', 'state')[field]} of agent "
                f"{self.loop.spec.agents[agent]} was NaN or infinite at step "
                f"{int(state.rounds) * self.loop.copies:,}."
            )
        return state

    def rounds(self, state: State, until: Array) -> tuple[State, Array]:
        """Also gives which field of which agent was not finite, if that ended the loop early."""
        healthy = jnp.zeros((3, len(self.loop.spec.agents)), bool)
        return jax.lax.while_loop(
            lambda carry: (carry[0].rounds < until) & ~carry[1].any(),
            lambda carry: self.round(carry[0]),
            (state, healthy),
        )

    def round(self, state: State) -> tuple[State, Array]:
        loop, before, standing = self.loop, state.worlds["copies"], state.worlds["standing"]
        world = self._world_at(standing)
        view = jax.vmap(world.observe)(before.states)
        acted = loop.act(state.learner.team, view, state.memory, state.rounds, state.key)
        copies, step, reached = step_copies(
            world, before, acted[0], loop.config.run.max_episode_steps
        )
        kept = (before.states, reached) if world.redraws else None
        state = loop.learn(loop.record(state, view, acted, step, kept))
        standing = self.curriculum.after(standing, step) if self.curriculum else None
        return state._replace(worlds={"copies": copies, "standing": standing}), _faults(view, step)

    def _world_at(self, standing: Any) -> World:
        return self.curriculum.world_at(standing) if self.curriculum else self.world


class HostCollector(Collector):
    """For MuJoCo and PettingZoo: all copies step at once, between compiled calls.

    A call costs for each array that it passes. So acting gets only the weights, and the rounds
    between two updates are recorded together.
    """

    def __init__(self, loop: Loop, environment: Environment) -> None:
        super().__init__(loop)
        self.simulator = environment.vector_env(loop.copies, loop.config.run.max_episode_steps)
        fits = HELD_BYTES // (loop.copies * loop.replay.transition_bytes)
        self.held = max(min(loop.rounds_to_update(0), fits, HELD_ROUNDS), 1)
        team = jax.tree.structure(loop.learner.blank_team())
        self._act = compiled(lambda weights, *rest: loop.act(unflatten(team, weights), *rest))
        self._digest = compiled(self.digest, donate_argnums=0)

    def restore(self, fresh: State, checkpoint: Checkpoint) -> State:
        state, arrays = _filled(fresh, checkpoint), checkpoint.arrays.items()
        snapshot = {k.removeprefix(SIMULATOR): v for k, v in arrays if k.startswith(SIMULATOR)}
        if not snapshot:
            return self.begin(state, self.loop.config.top.seed)
        self.view = self.simulator.restore(snapshot)
        return state

    def begin(self, state: State, seed: int) -> State:
        seeds = np.random.SeedSequence([seed, int(state.rounds)])
        self.view = self.simulator.reset(int(seeds.generate_state(1)[0]))
        # Any episodes that were under way are gone, so nothing may reach across to the new ones.
        memory, under_way = jax.tree.map(np.zeros_like, (state.memory, state.tally.under_way))
        storage = state.storage
        if state.rounds:
            storage = self.loop.replay.end_episodes(storage, int(state.rounds) - 1)
        tally = state.tally._replace(under_way=under_way)
        return state._replace(storage=storage, memory=memory, tally=tally)

    def run(self, state: State, until: int) -> State:
        while left := until - int(state.rounds):
            count = min(left, self.held, self.loop.rounds_to_update(int(state.credit)))
            played = list(self._play(state, count))
            played += played[:1] * (self.held - count)  # padding, so that nothing recompiles
            stacked = jax.tree.map(lambda *rounds: np.array(rounds), *played)
            state = self._digest(state, stacked, np.int32(count))
        return state

    def digest(self, state: State, played: Played, count: Array) -> State:
        """Record the first `count` of these rounds, and learn."""

        def record(index: Array, state: State) -> State:
            return self.loop.record(state, *jax.tree.map(lambda rounds: rounds[index], played))

        return self.loop.learn(jax.lax.fori_loop(0, count, record, state))

    def _play(self, state: State, count: int) -> Iterator[Played]:
        weights, memory = jax.tree.leaves(state.learner.team), state.memory
        for round_ in int(state.rounds) + np.arange(count, dtype=np.int32):
            seen = View(self.view.observations, self.view.alive)
            acted = self._act(weights, seen, memory, round_, state.key)
            actions, memory = jax.tree.map(np.asarray, acted)
            step = self.simulator.step(actions)
            yield self.view, (actions, memory), step._replace(view=NOTHING, totals={}, finals={})
            self.view, memory = step.view, self.loop.remembered(memory, self.view, step)
            for name in MISHAPS:
                if name in step.totals:
                    self.mishaps[name] += int(step.totals[name].sum())

    def snapshot(self) -> Arrays:
        return {SIMULATOR + k: v for k, v in (self.simulator.snapshot() or {}).items()}

    def close(self) -> None:
        self.simulator.close()


def _filled(like: State, checkpoint: Checkpoint) -> State:
    # Runs saved before critics had this layer start it as the identity.
    added = {k: v for k, v in to_arrays(like.learner, "state/learner/").items() if "/popart/" in k}
    return from_arrays(like, added | checkpoint.arrays, "state/")._replace(
        storage=checkpoint.storage
    )


def _faults(view: View, step: Step) -> Array:
    """Whether each agent's observation, reward and state has held a NaN or an infinity."""
    views = (view, step.next_view)
    observed = [
        jnp.concatenate([~jnp.isfinite(o.vector).all((0, 2)) for o in v.observations])
        for v in views
    ]
    rewarded = ~jnp.isfinite(step.reward).all(0)
    state = False if view.state is None else ~jnp.isfinite(step.next_view.state).all()
    return jnp.stack([observed[0] | observed[1], rewarded, jnp.full_like(rewarded, state)])
