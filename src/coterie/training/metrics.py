"""Training's metrics: sums that the loop keeps on the device, and the record of an evaluation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from coterie.communication.lexicon import count_symbols, lexicon_metrics, speaker_means
from coterie.communication.sources import message_sources
from coterie.envs.base import Step
from coterie.evaluation.evaluator import Evaluation
from coterie.learners.state import Metrics
from coterie.losses import team_mean
from coterie.runs.records import INCIDENTS, LEARNER_KEYS, OWN_KEYS, Record, add_metrics
from coterie.spec import Actions, EnvSpec, View


class MetricSums(NamedTuple):
    returns_so_far: Float[Array | np.ndarray, " copies"]  # of the episodes in progress
    episodes: Int[Array | np.ndarray, ""]  # in the whole run
    rewards_differ: Bool[Array | np.ndarray, ""]  # whether the agents' ever have
    recent: dict[str, PyTree[Array]]  # sums since the last evaluation

    @classmethod
    def init(cls, spec: EnvSpec, copies: int, learner_metrics: Metrics) -> MetricSums:
        def zeros(*shape: int) -> np.ndarray:
            return np.zeros(shape, np.float32)

        recent = {
            **{name: zeros() for name in ("episodes", "return", "last_reward", "updates")},
            "learner": {name: zeros() for name in learner_metrics},
            "symbols": [
                zeros(len(s.speaker.goals), s.length * s.symbols)
                for s in message_sources(spec)
                if s.speaker
            ],
        }
        return cls(zeros(copies), np.zeros((), np.int32), np.zeros((), bool), recent)

    def add_step(self, spec: EnvSpec, view: View, actions: Actions, step: Step) -> MetricSums:
        reward = team_mean(step.reward.T, view.alive.T)
        returns, done = self.returns_so_far + reward, step.done
        differs = abs(step.reward - reward[:, None]) > 1e-4 * abs(step.reward) + 1e-9
        new = {
            "episodes": done.sum(),
            "return": (returns * done).sum(),
            "last_reward": (reward * done).sum(),
            "symbols": count_symbols(spec, view, actions, view.alive),
        }
        differ = self.rewards_differ | (differs & view.alive).any()
        return MetricSums(returns * ~done, self.episodes + done.sum(), differ, self._plus(new))

    def add_update(self, metrics: Metrics) -> MetricSums:
        return self._replace(recent=self._plus({"updates": 1, "learner": metrics}))

    def cleared(self) -> MetricSums:
        return self._replace(recent=jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.recent))

    def record(self, spec: EnvSpec, evaluation: Evaluation, own: Mapping[str, Any]) -> Record:
        """`own`, an evaluation, and means of any training since the one before."""
        recent, scores = jax.device_get(self.recent), dict(evaluation.scores)
        del scores["episodes"]  # a record's are those of training
        shares = {f"eval_{name}": scores.pop(name) for name in INCIDENTS if name in scores}
        record = {**own, **scores, **shares}
        if episodes := recent["episodes"]:
            record |= {f"train_{k}": float(recent[k] / episodes) for k in ("return", "last_reward")}
        if spec.speakers:
            sources = [source for source in message_sources(spec) if source.speaker]
            lengths = [source.length for source in sources]
            evaluated = [
                *map(lexicon_metrics, (x.sum(0) for x in evaluation.said), lengths, strict=True)
            ]
            sampled = [*map(lexicon_metrics, recent["symbols"], lengths, strict=True)]
            speakers = zip(sources, evaluated, sampled, strict=True)
            record |= speaker_means(evaluated) | speaker_means(sampled, "sampled_")
            record["language"] = {s.name: {**ours, "sampled": other} for s, ours, other in speakers}
        updates = recent["updates"]
        means = {k: float(total / updates) for k, total in recent["learner"].items() if updates}
        return add_metrics(record, means, "learner_", OWN_KEYS - LEARNER_KEYS)

    def _plus(self, new: Mapping[str, Any]) -> dict[str, Any]:
        sums = {name: jax.tree.map(jnp.add, self.recent[name], new[name]) for name in new}
        return {**self.recent, **sums}
