"""Greedy play, in any environment, and its scores."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from coterie._internal.compilation import compiled
from coterie.communication.interventions import Intervention, intervene
from coterie.communication.lexicon import count_symbols
from coterie.envs.base import Environment, Step
from coterie.losses import team_mean
from coterie.nets.policy import JointPolicy, Memory, initial_memory, reset_memory
from coterie.runs.graph_policy import GraphPolicy
from coterie.spec import Actions, EnvSpec, View

Player = Callable[[View], Actions]
"""Acts for all copies of an environment, through one episode of each."""
NewPlayer = Callable[[], Player]
"""Gives a player with an empty memory."""
SymbolCounts = list[Float[np.ndarray, "time goals symbols"]]  # one for each speaker

RESERVED = (
    *("return", "return_mean", "return_std", "agent_returns", "episode_length", "episodes"),
    *("step", "seconds", "updates", "stage"),
)


class PlayedStep(NamedTuple):
    time: int
    view: View
    actions: Actions  # as chosen, before any intervention
    step: Step
    scored: Bool[np.ndarray, "copies agents"]  # who acted, in an episode that is being scored


def greedy_player(policy: JointPolicy | GraphPolicy, spec: EnvSpec) -> NewPlayer:
    policy, sizes = jax.device_put(policy), policy.memory_sizes

    def new_player() -> Player:
        memory: Memory = ()

        def act(view: View) -> Actions:
            nonlocal memory
            memory = memory or initial_memory(spec, sizes, len(view.alive))
            actions, memory = jax.device_get(_greedy()(policy, view.observations, memory))
            memory = reset_memory(memory, spec, view.alive)
            return actions

        return act

    return new_player


class Evaluator:
    """Plays the same episodes, as often as asked, with whichever player."""

    def __init__(
        self, environment: Environment, episodes: int, max_steps: int, *, render: bool = False
    ) -> None:
        self.spec, self.episodes = environment.spec, episodes
        batches = 1 + (episodes - 1) // (1 if render else environment.eval_copies)
        # Shuffling messages takes a second copy.
        self.copies = max(-(-episodes // batches), 1 if render or not self.spec.speakers else 2)
        self.env = environment.vector_env(self.copies, max_steps, render=render)

    def close(self) -> None:
        self.env.close()

    def play(
        self, new_player: NewPlayer, seed: int, intervention: Intervention | None = None
    ) -> Iterator[PlayedStep]:
        """All copies start an episode together, so that short episodes are not over-counted."""
        for first in range(0, self.episodes, self.copies):
            view = self.env.reset(int(np.random.SeedSequence([seed, first]).generate_state(1)[0]))
            running, act, time = first + np.arange(self.copies) < self.episodes, new_player(), 0
            while running.any():
                actions = act(view)
                sent = (
                    intervene(self.spec, actions, time, intervention) if intervention else actions
                )
                step = self.env.step(sent)
                yield PlayedStep(time, view, actions, step, view.alive & running[:, None])
                view, running, time = step.view, running & ~step.done, time + 1

    def score(
        self, new_player: NewPlayer, seed: int, intervention: Intervention | None = None
    ) -> tuple[dict[str, Any], SymbolCounts]:
        """What `eval` prints, and what each speaker said."""
        batches: list[dict[str, Any]] = []  # sums for each copy's episode
        said: dict[int, list[np.ndarray]] = {}  # by time
        for time, view, actions, step, scored in self.play(new_player, seed, intervention):
            if time == 0:
                batches.append({})
            sums, running = batches[-1], scored.any(1)
            rewards = np.where(scored, step.reward, 0).astype(float)
            ends = running & step.done
            terms = {
                "return": team_mean(rewards.T, scored.T),
                "agent_returns": rewards,
                "episode_length": running * 1.0,
                **{k: x * ends for k in ("cut", "diverged") if (x := getattr(step, k)) is not None},
                **{
                    _env_metric(name): values * running
                    for name, values in step.summed_metrics.items()
                },
                **{_env_metric(name): values * ends for name, values in step.final_metrics.items()},
            }
            sums.update({name: sums.get(name, 0.0) + term for name, term in terms.items()})
            tables = count_symbols(self.spec, view, actions, scored)
            said[time] = [*map(np.add, said[time], tables)] if time in said else tables
        found = {
            k: np.concatenate([sums[k] for sums in batches])[: self.episodes] for k in batches[0]
        }
        returns, by_agent = found.pop("return"), found.pop("agent_returns").mean(0).tolist()
        scores = {
            "episodes": self.episodes,
            "return_mean": float(returns.mean()),
            "return_std": float(returns.std()),
            "agent_returns": dict(zip(self.spec.agents, by_agent, strict=True)),
        }
        means = {k: float(v.mean(dtype=float)) for k, v in found.items()}
        return scores | means, [np.stack(tables) for tables in zip(*said.values(), strict=True)]


def main_scores(scores: dict[str, Any]) -> dict[str, float]:
    return {name: scores[name] for name in ("return_mean", "success") if name in scores}


def _env_metric(name: str) -> str:
    """The name for an environment's own metric, which must displace none of Coterie's."""
    return f"env_{name}" if name in RESERVED else name


@functools.cache
def _greedy() -> Callable[..., Any]:
    return compiled(lambda policy, *inputs: policy.greedy(*inputs))
