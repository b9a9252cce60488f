"""Cross-play: teams made of agents from two runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from coterie.communication.interventions import relabel
from coterie.evaluation.evaluator import Evaluator, main_scores
from coterie.evaluation.players import NewPlayer, mixed_team


def cross_play(evaluator: Evaluator, players: Sequence[NewPlayer], seed: int) -> dict[str, Any]:
    """Scores when every second agent comes from the other run, averaged over both ways round."""
    spec = evaluator.spec
    lexicons = [[said.sum(0) for said in evaluator.score(player, seed).said] for player in players]
    scores: dict[str, list[dict[str, float]]] = {"as_trained": [], "relabelled": []}
    for first in (0, 1):
        run_of = (first + np.arange(len(spec.agents))) % 2
        # Each speaker is translated into the symbols that its counterpart uses for the same goals.
        permutations = [
            best_relabelling(lexicons[run][index], lexicons[1 - run][index])
            for index, run in enumerate(run_of[spec.agents.index(s.agent)] for s in spec.speakers)
        ]
        team = mixed_team(spec, players, run_of)
        for name, intervention in (("as_trained", None), ("relabelled", relabel(permutations))):
            scores[name].append(main_scores(evaluator.score(team, seed, intervention).scores))
    return {name: {k: (a[k] + b[k]) / 2 for k in a} for name, (a, b) in scores.items()}


def best_relabelling(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """From (goals, symbols) counts, the permutation that best turns our symbols into theirs."""
    _, partners = linear_sum_assignment(ours.T @ theirs, maximize=True)
    return np.eye(len(partners), dtype=np.float32)[partners]
