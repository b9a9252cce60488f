"""Finding the sides of a game in which some agents gain what others lose, from its rewards."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from coterie.evaluation.evaluator import Evaluator
from coterie.evaluation.players import random_player

Sides = tuple[tuple[str, ...], ...]  # each side's agents; empty for a game with no sides
Rewards = Float[np.ndarray, "steps agents"]

SIGNIFICANT = 4  # standard deviations
MIN_EPISODES = 16  # for returns to be judged constant
MIN_SCORED_EPISODES = 4  # for returns to be judged zero


def sides_in_random_play(evaluator: Evaluator, steps: int) -> Sides:
    """Play at least `steps` steps, in whole episodes."""
    episodes: list[Rewards] = []
    for seed in itertools.count():
        for played in evaluator.play(random_player(evaluator.spec), seed):
            if played.time == 0:
                by_copy: list[list[np.ndarray]] = [[] for _ in played.scored]
            for copy in np.flatnonzero(played.scored.any(1)):
                by_copy[copy].append(played.step.reward[copy])
                if played.step.done[copy]:
                    episodes.append(np.array(by_copy[copy], float))
        if not episodes or sum(map(len, episodes)) >= steps:
            break
    agents = evaluator.spec.agents
    return tuple(tuple(agents[index] for index in side) for side in find_sides(episodes))


def sides_in_scores(scores: Mapping[str, Any]) -> Sides:
    """For a zero-sum game in which random play never scores."""
    returns = scores["agent_returns"]
    tolerance = 1e-6 * max(map(abs, returns.values()))
    balanced = max(abs(scores["return_mean"]), scores["return_std"]) < tolerance
    if not balanced or scores["episodes"] < MIN_SCORED_EPISODES:
        return ()
    levels = dict.fromkeys(returns.values())
    return tuple(tuple(agent for agent in returns if returns[agent] == x) for x in levels)


def find_sides(episodes: list[Rewards]) -> list[list[int]]:
    """Agents whose rewards go together form a side. There are none unless one opposes the rest."""
    if not episodes:
        return []
    rewards, returns = np.concatenate(episodes), np.array([each.sum(0) for each in episodes])
    sides: list[list[int]] = []
    for agent, own in enumerate(rewards.T):
        allied = (side for side in sides if _allied(own, rewards[:, side[0]]))
        if (side := next(allied, None)) is None:
            sides.append(side := [])
        side.append(agent)

    def opposes_the_rest(side: list[int]) -> bool:
        ours, theirs = rewards[:, side], np.delete(rewards, side, axis=1)
        by_episode = returns[:, side].sum(1), np.delete(returns, side, axis=1).sum(1)
        return (
            _cancel(ours.sum(1), theirs.sum(1))
            or _cancel(ours.mean(1), theirs.mean(1))
            or (len(returns) >= MIN_EPISODES and _correlation(*by_episode) < -0.99)
            or _move_apart(ours.sum(1), theirs.sum(1))
        )

    return sides if len(sides) > 1 and any(map(opposes_the_rest, sides)) else []


def _allied(a: np.ndarray, b: np.ndarray) -> bool:
    return np.array_equal(a, b) or _correlation(a, b) > 0.5


def _cancel(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(abs(a + b).max() < 1e-5 * abs(a).max())


def _move_apart(a: np.ndarray, b: np.ndarray) -> bool:
    """A sign test: when both rewards change, they mostly change in opposite directions."""
    # Agents that are paid in turn would pass too, so count only around steps that pay both.
    both = (a != 0) & (b != 0)
    signs = np.sign(np.diff(a) * np.diff(b))[both[1:] | both[:-1]]
    count, excess = np.count_nonzero(signs), -signs.sum()
    return bool(excess > max(count / 3, SIGNIFICANT * count**0.5))


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) and np.ptp(b) else 0.0
