"""Simulators that step many copies in one call, as VMAS and Gymnasium's vector environments do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from coterie.envs.base import Environment, Frames, Step, VectorEnv
from coterie.envs.vector.arrays import map_arrays
from coterie.envs.vector.isolation import IsolatedRandomState, running_user_code
from coterie.envs.vector.shard import final_key
from coterie.errors import RunError
from coterie.spec import Actions, EnvSpec, Group, Observation, View
from coterie.spec.spaces import SpaceMismatch, first_non_finite
from coterie.spec.team import group_agents

ByAgent = Mapping[str, Any]  # each value has the copies as its first axis


class Seen(NamedTuple):
    observations: ByAgent
    masks: ByAgent | None = None


class BatchStep(NamedTuple):
    seen: Seen  # before any reset
    rewards: ByAgent
    terminated: np.ndarray
    truncated: np.ndarray
    infos: Callable[[], Mapping[str, np.ndarray]]  # the numbers among them, by name


class Simulator(ABC):
    """One batch of `copies`, in NumPy arrays."""

    copies: int
    spaces: Mapping[str, tuple[Space, Space]]  # of each agent's observation and action
    horizon: int | None = None
    fps: float = 25

    @abstractmethod
    def reset(self, seed: int) -> Seen: ...

    @abstractmethod
    def step(self, actions: ByAgent) -> BatchStep: ...

    @abstractmethod
    def restart(self, ended: np.ndarray) -> Seen | None:
        """Begin new episodes in these copies. None if that takes the place of their next step."""

    @abstractmethod
    def render(self) -> np.ndarray:
        """An RGB picture of the first copy."""

    def close(self) -> None:  # noqa: B027
        pass


class BatchEnvironment(Environment):
    """`make(copies, render)` gives a simulator, which may have a number of copies of its own."""

    kind = "batch"
    eval_copies = 128

    def __init__(
        self, make: Callable[[int, bool], Simulator], first: Simulator, infos: Sequence[str]
    ) -> None:
        self.make, self.infos = make, tuple(dict.fromkeys(infos))
        self.horizon, self.fps = first.horizon, first.fps
        with running_user_code(), IsolatedRandomState(0), closing(first):
            has_masks = first.reset(0).masks is not None
        groups = group_agents(first.spaces)
        self.spec = EnvSpec(
            tuple(replace(g, masks=_mask_location(g, has_masks), float_images=True) for g in groups)
        )

    def vector_env(self, copies: int, max_steps: int, *, render: bool = False) -> VectorEnv:
        with running_user_code(), IsolatedRandomState(0):
            simulators = [self.make(copies, render)]
            while sum(simulator.copies for simulator in simulators) < copies:
                simulators.append(self.make(copies, False))
        batches = [BatchVectorEnv(self, each, max_steps, render) for each in simulators]
        return batches[0] if simulators[0].copies == copies else JoinedVectorEnv(batches, copies)


class BatchVectorEnv(VectorEnv):
    def __init__(
        self, environment: BatchEnvironment, simulator: Simulator, max_steps: int, render: bool
    ) -> None:
        self.spec, self.infos, self.simulator = environment.spec, environment.infos, simulator
        self.copies, self.max_steps, self._renders = simulator.copies, max_steps, render

    def reset(self, seed: int) -> View:
        self._random_state = IsolatedRandomState(seed)
        self._steps, self._idle = np.zeros(self.copies, int), np.zeros(self.copies, bool)
        with running_user_code(), self._random_state:
            view = self._view(self.simulator.reset(self._random_state.next_seed()))
            self._render()
        return view

    def step(self, actions: Actions) -> Step:
        with running_user_code(), self._random_state:
            result = self.simulator.step(self._decode(actions))
            self._render()
            self._steps += ~self._idle
            ended = result.terminated | result.truncated
            done = ended | (self._steps >= self.max_steps)
            view = next_view = self._view(result.seen)
            reward = np.stack([result.rewards[a] for a in self.spec.agents], 1, dtype=np.float32)
            self._require_finite("reward", reward, self.spec.agents)
            reward[self._idle] = 0
            summed = self._infos(result)
            self._idle = np.zeros_like(done)
            if done.any():
                self._steps[done] = 0
                if restarted := self.simulator.restart(done):
                    view = self._view(restarted)
                else:  # nobody acts in a step that only resets, so it is not learned from
                    view, self._idle = _without(view, ended), ended
        final = {final_key(name, self.infos): value for name, value in summed.items()}
        next_view = _without(next_view, result.terminated)
        return Step(reward, next_view, done, view, summed, final, cut=done & ~ended)

    def frames(self) -> Frames:
        return [self._frame]

    def close(self) -> None:
        self.simulator.close()

    def _render(self) -> None:
        if self._renders:
            self._frame = self.simulator.render()

    def _decode(self, actions: Actions) -> ByAgent:
        decoded = {}
        for group, flat in zip(self.spec.groups, actions, strict=True):
            for index, agent in enumerate(group.agents):
                if np.isnan(flat[:, index]).any():  # or the simulator would get the blame
                    raise RunError(
                        f"The action of agent '{agent}' is NaN: its policy has diverged."
                    )
                decoded[agent] = group.action_codec.decode(flat[:, index])
        return decoded

    def _view(self, seen: Seen) -> View:
        observations = []
        for group in self.spec.groups:
            by_agent = [self._encode(group, agent, seen) for agent in group.agents]
            vectors, images, masks = zip(*by_agent, strict=True)
            self._require_finite("observation", vector := np.stack(vectors, 1), group.agents)
            pictures = tuple(np.stack(each, 1) for each in zip(*images, strict=True))
            observations.append(
                Observation(vector, pictures, np.stack(masks, 1) if group.masks else None)
            )
        return View(tuple(observations), np.ones((self.copies, len(self.spec.agents)), bool))

    def _encode(self, group: Group, agent: str, seen: Seen) -> Observation:
        try:
            vectors, images = group.observation_codec.batch(seen.observations[agent], self.copies)
            if not (group.masks and seen.masks):
                return Observation(vectors, images)
            legal = [*map(group.action_codec.legal_mask, seen.masks[agent])]
            return Observation(vectors, images, np.stack(legal))
        except SpaceMismatch as mismatch:
            raise RunError(f"Agent '{agent}', at step {self._steps.max()}: {mismatch}.") from None

    def _require_finite(self, field: str, values: np.ndarray, agents: Sequence[str]) -> None:
        if (index := first_non_finite(values)) is not None:
            copy, agent, *_ = map(int, np.unravel_index(index, values.shape))
            raise RunError(
                f"Agent '{agents[agent]}', at step {self._steps[copy]} of an episode in copy "
                f"{copy}: its {field} holds {values.flat[index]}."
            )

    def _infos(self, result: BatchStep) -> dict[str, np.ndarray]:
        reported = result.infos() if self.infos else {}
        zeros = np.zeros(self.copies, np.float32)
        return {name: np.asarray(reported.get(name, zeros), np.float32) for name in self.infos}


class JoinedVectorEnv(VectorEnv):
    """The first `copies` of several batches, for a simulator whose batch size is fixed."""

    def __init__(self, batches: Sequence[BatchVectorEnv], copies: int) -> None:
        self.batches, self.copies = batches, copies

    def reset(self, seed: int) -> View:
        seeds = np.random.SeedSequence(seed).generate_state(len(self.batches))
        return self._join([each.reset(int(s)) for each, s in zip(self.batches, seeds, strict=True)])

    def step(self, actions: Actions) -> Step:
        steps, first = [], 0
        for batch in self.batches:
            rows = np.arange(first, first := first + batch.copies) % self.copies
            steps.append(batch.step(map_arrays(itemgetter(rows), actions)))
        return self._join(steps)

    def frames(self) -> Frames:
        return self.batches[0].frames()

    def close(self) -> None:
        for batch in self.batches:
            batch.close()

    def _join(self, trees: list[Any]) -> Any:
        import jax

        return jax.tree.map(lambda *each: np.concatenate(each)[: self.copies], *trees)


def _mask_location(group: Group, given: bool) -> Any:
    if not (given and group.action_codec.mask_size):
        return None
    return "info" if group.mask_space is None else "observation"


def _without(view: View, copies: np.ndarray) -> View:
    return view._replace(alive=view.alive & ~copies[:, None])
