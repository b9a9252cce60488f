"""Scoring a policy: in the way that it acts, by side, and choosing that way."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coterie.communication.interventions import Intervention, unchanged
from coterie.evaluation.evaluator import Evaluation, Evaluator
from coterie.evaluation.players import mixed_team, policy_player, random_player
from coterie.runs.records import ACTION_MODES, AGAINST_RANDOM, MAX_MEASURED_SIDES, ActionMode, Side
from coterie.runs.saved_policy import SavedPolicy
from coterie.spec import Sides

MIN_EPISODES = 4  # for a game to be judged zero-sum by its scores


def score_policy(
    evaluator: Evaluator, saved: SavedPolicy, seed: int, intervention: Intervention = unchanged
) -> Evaluation:
    """What `eval` prints. In a game with sides, each also plays against random opponents."""
    spec = evaluator.spec
    player = policy_player(saved.policy, spec, saved.actions)
    evaluation = evaluator.score(player, seed, intervention)
    scores = evaluation.scores
    scores["actions"] = saved.actions

    def mean_return(returns: dict[str, float], agents: tuple[str, ...]) -> float:
        return float(np.mean([returns[agent] for agent in agents]))

    def against_random(agents: tuple[str, ...]) -> float:
        team = mixed_team(spec, (random_player(spec), player), np.isin(spec.agents, agents))
        return mean_return(
            evaluator.score(team, seed, intervention).scores["agent_returns"], agents
        )

    if sides := saved.sides or sides_in_scores(scores):
        measured = {agents: against_random(agents) for agents in sides[:MAX_MEASURED_SIDES]}
        scores[AGAINST_RANDOM] = float(np.mean([*measured.values()]))
        scores["sides"] = [
            Side(
                agents=list(agents),
                return_mean=mean_return(scores["agent_returns"], agents),
                return_against_random=measured.get(agents),
            )
            for agents in sides
        ]
    return evaluation


def score_best_way(
    evaluator: Evaluator, saved: SavedPolicy, seed: int, *, stochastic: bool
) -> Evaluation:
    """Score a policy in the way that it should act, which the scores name as `actions`.

    A `stochastic` policy is scored both ways, and the higher return decides. In a game with sides
    any policy that can sample does, as an opponent can exploit a predictable one.
    """
    found: dict[ActionMode, Evaluation] = {}
    if not saved.sides:
        found["greedy"] = score_policy(evaluator, saved._replace(actions="greedy"), seed)
        saved = saved._replace(sides=sides_in_scores(found["greedy"].scores))
    if saved.sides:
        way: ActionMode = "sampled" if saved.policy.can_sample else "greedy"
        return found.get(way) or score_policy(evaluator, saved._replace(actions=way), seed)
    if not (stochastic and saved.policy.can_sample):
        return found["greedy"]
    found["sampled"] = score_policy(evaluator, saved._replace(actions="sampled"), seed)
    returns = {f"{way}_return": found[way].scores["return_mean"] for way in ACTION_MODES}
    best = max(found.values(), key=lambda evaluation: evaluation.scores["return_mean"])
    return best._replace(scores=best.scores | returns)


def beside_random(scores: Mapping[str, Any], random: Mapping[str, Any]) -> dict[str, Any]:
    """Random play's return on the same episodes, and whether ours is higher by more than chance."""
    error = np.hypot(random["return_std"], scores["return_std"]) / np.sqrt(scores["episodes"])
    gain = scores["return_mean"] - random["return_mean"]
    return {"random_return": random["return_mean"], "beats_random": bool(gain > 2 * error)}


def sides_in_scores(scores: Mapping[str, Any]) -> Sides:
    """For a zero-sum game whose sides are not known, as when random play never scores."""
    returns = scores["agent_returns"]
    tolerance = 1e-6 * max(map(abs, returns.values()))
    balanced = max(abs(scores["return_mean"]), scores["return_std"]) < tolerance
    if not balanced or scores["episodes"] < MIN_EPISODES:
        return ()
    levels = dict.fromkeys(returns.values())
    return tuple(tuple(agent for agent in returns if returns[agent] == x) for x in levels)
