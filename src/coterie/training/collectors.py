"""Two ways to put an environment inside the loop: compiled into it, or called between rounds."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree import unflatten
from jaxtyping import Array

from coterie._internal.compilation import compiled, random_key
from coterie.envs.base import Environment, Step
from coterie.envs.world import World, reset_copies, step_copies
from coterie.errors import RunError
from coterie.nets.policy import JointPolicy, Memory
from coterie.runs.checkpoint import Checkpoint
from coterie.runs.files import Arrays
from coterie.runs.records import INCIDENTS
from coterie.runs.trees import from_arrays
from coterie.spec import Actions, View
from coterie.training.curriculum import Curriculum, CurriculumState
from coterie.training.loop import Loop, LoopState, Worlds
from coterie.training.rewards import LateRewards

ENV_PREFIX = "simulator/"  # starts the names of a host environment's arrays in a checkpoint
PENDING_ROUNDS, PENDING_BYTES = 32, 2**20  # the most that waits to be stored
NO_VIEW = View((), None)  # in place of one that need not be passed to JAX

RoundData = tuple[View, tuple[Actions, Memory], Step]


class Collector(ABC):
    def __init__(self, loop: Loop) -> None:
        self.loop, self.incidents = loop, Counter[str]()

    @abstractmethod
    def reset(self, state: LoopState, seed: int) -> LoopState:
        """Start an episode in every copy."""

    @abstractmethod
    def restore(self, fresh: LoopState, checkpoint: Checkpoint) -> LoopState:
        """The checkpoint's state, with the copies as they were."""

    @abstractmethod
    def run(self, state: LoopState, until: int) -> LoopState:
        """Play rounds until `state.rounds` is `until`. The given state is donated to JAX."""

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
        self._reset = compiled(lambda at, key: reset_copies(self._world_at(at), loop.copies, key))

    def restore(self, fresh: LoopState, checkpoint: Checkpoint) -> LoopState:
        return _restored(self.reset(fresh, 0), checkpoint)

    def reset(self, state: LoopState, seed: int) -> LoopState:
        curriculum_state = self.curriculum.init() if self.curriculum else None
        copies = self._reset(curriculum_state, random_key(seed, 1))
        return state._replace(worlds=Worlds(copies, curriculum_state))

    def run(self, state: LoopState, until: int) -> LoopState:
        state, non_finite = self._run(state, np.int32(until))
        if np.any(non_finite):
            field, agent = np.argwhere(non_finite)[0]
            raise RunError(
                f"The {('observation', 'reward', 'state')[field]} of agent "
                f"{self.loop.spec.agents[agent]} was NaN or infinite at step "
                f"{int(state.rounds) * self.loop.copies:,}."
            )
        return state

    def rounds(self, state: LoopState, until: Array) -> tuple[LoopState, Array]:
        """Also gives which field of which agent was not finite, if that ended the loop early."""
        all_finite = jnp.zeros((3, len(self.loop.spec.agents)), bool)
        return jax.lax.while_loop(
            lambda carry: (carry[0].rounds < until) & ~carry[1].any(),
            lambda carry: self.round(carry[0]),
            (state, all_finite),
        )

    def round(self, state: LoopState) -> tuple[LoopState, Array]:
        assert state.worlds
        loop, (before, curriculum_state) = self.loop, state.worlds
        world = self._world_at(curriculum_state)
        view = jax.vmap(world.observe)(before.states)
        acted = loop.act(state.learner.joint_policy, view, state.memory, state.rounds, state.key)
        copies, step, reached = step_copies(
            world, before, acted[0], loop.config.run.max_episode_steps
        )
        states = (before.states, reached) if world.redraws else None
        state = loop.learn(loop.store(state, view, acted, step, states))
        curriculum_state = (
            self.curriculum.update(curriculum_state, step)
            if self.curriculum and curriculum_state
            else None
        )
        return state._replace(worlds=Worlds(copies, curriculum_state)), _non_finite(view, step)

    def _world_at(self, curriculum_state: CurriculumState | None) -> World:
        return (
            self.curriculum.world_at(curriculum_state)
            if self.curriculum and curriculum_state
            else self.world
        )


class HostCollector(Collector):
    """For MuJoCo and PettingZoo: all copies step at once, between compiled calls.

    A call costs for each array that it passes. So acting gets only the weights, and the rounds
    between two updates are stored together.
    """

    def __init__(self, loop: Loop, environment: Environment, policy: JointPolicy) -> None:
        super().__init__(loop)
        self.env = environment.vector_env(loop.copies, loop.config.run.max_episode_steps)
        self.late_rewards = LateRewards()
        fits = PENDING_BYTES // (loop.copies * loop.buffer.transition_bytes)
        self.max_pending = max(min(loop.rounds_to_update(0), fits, PENDING_ROUNDS), 1)
        structure = jax.tree.structure(policy)
        self._act = compiled(lambda weights, *rest: loop.act(unflatten(structure, weights), *rest))
        self._store_and_learn = compiled(self.store_and_learn, donate_argnums=0)

    def restore(self, fresh: LoopState, checkpoint: Checkpoint) -> LoopState:
        state, arrays = _restored(fresh, checkpoint), checkpoint.arrays.items()
        snapshot = {k.removeprefix(ENV_PREFIX): v for k, v in arrays if k.startswith(ENV_PREFIX)}
        if not snapshot:
            return self.reset(state, self.loop.config.top.seed)
        self.view = self.env.restore(snapshot)
        self.late_rewards.start(self.view)
        return state

    def reset(self, state: LoopState, seed: int) -> LoopState:
        seeds = np.random.SeedSequence([seed, int(state.rounds)])
        self.view = self.env.reset(int(seeds.generate_state(1)[0]))
        self.late_rewards.start(self.view)
        # Any episodes that were under way are gone, so nothing may reach across to the new ones.
        memory, returns_so_far, episode_steps = jax.tree.map(
            np.zeros_like, (state.memory, state.metric_sums.returns_so_far, state.episode_steps)
        )
        storage = state.storage
        if state.rounds:
            storage = self.loop.buffer.end_episodes(storage, int(state.rounds) - 1)
        metric_sums = state.metric_sums._replace(returns_so_far=returns_so_far)
        return state._replace(
            storage=storage, memory=memory, metric_sums=metric_sums, episode_steps=episode_steps
        )

    def run(self, state: LoopState, until: int) -> LoopState:
        while left := until - int(state.rounds):
            count = min(
                left, self.max_pending, self.loop.rounds_to_update(int(state.update_budget))
            )
            played = list(self._play(state, count))
            played += played[:1] * (self.max_pending - count)  # padding, so that nothing recompiles
            stacked = jax.tree.map(lambda *rounds: np.array(rounds), *played)
            state = self._store_and_learn(state, stacked, np.int32(count))
        return state

    def store_and_learn(self, state: LoopState, played: RoundData, count: Array) -> LoopState:
        """Store the first `count` of these rounds, and learn."""

        def store(index: Array, state: LoopState) -> LoopState:
            return self.loop.store(state, *jax.tree.map(lambda rounds: rounds[index], played))

        return self.loop.learn(jax.lax.fori_loop(0, count, store, state))

    def _play(self, state: LoopState, count: int) -> Iterator[RoundData]:
        weights, memory = jax.tree.leaves(state.learner.joint_policy), state.memory
        for round_ in int(state.rounds) + np.arange(count, dtype=np.int32):
            seen = View(self.view.observations, self.view.alive)
            acted = self._act(weights, seen, memory, round_, state.key)
            actions, memory = jax.tree.map(np.asarray, acted)
            step = self.late_rewards.keep_agents(self.view, self.env.step(actions))
            yield (
                self.view,
                (actions, memory),
                step._replace(view=NO_VIEW, summed_metrics={}, final_metrics={}),
            )
            self.view, memory = step.view, self.loop.next_memory(memory, self.view, step)
            for name in INCIDENTS:
                if (flags := getattr(step, name)) is not None:
                    self.incidents[name] += int(flags.sum())

    def snapshot(self) -> Arrays:
        return {ENV_PREFIX + k: v for k, v in (self.env.snapshot() or {}).items()}

    def close(self) -> None:
        self.env.close()


def _restored(like: LoopState, checkpoint: Checkpoint) -> LoopState:
    return from_arrays(like, checkpoint.arrays, "state/")._replace(storage=checkpoint.storage)


def _non_finite(view: View, step: Step) -> Array:
    """Whether each agent's observation, reward and state has held a NaN or an infinity."""
    views = (view, step.next_view)
    observed = [
        jnp.concatenate([~jnp.isfinite(o.vector).all((0, 2)) for o in v.observations])
        for v in views
    ]
    rewarded = ~jnp.isfinite(step.reward).all(0)
    state = False if view.state is None else ~jnp.isfinite(step.next_view.state).all()
    return jnp.stack([observed[0] | observed[1], rewarded, jnp.full_like(rewarded, state)])
