"""Cross-play: teams in which one run's agents speak, and another's listen."""

from collections.abc import Sequence
from itertools import permutations, product
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy.optimize import linear_sum_assignment

from coterie.communication.interventions import relabel
from coterie.evaluation.evaluator import Evaluator, main_scores
from coterie.evaluation.players import NewPlayer, crossed_team
from coterie.spec.channel import SILENCE


def cross_play(evaluator: Evaluator, players: Sequence[NewPlayer], seed: int) -> dict[str, Any]:
    """`matrix[speakers][listeners]`, and means over the pairs of different runs."""
    runs, matrix, relabelled = range(len(players)), {}, []
    for ours, theirs in product(runs, runs):
        team = crossed_team(evaluator.spec, players[ours], players[theirs])
        matrix[ours, theirs] = main_scores(evaluator.score(team, seed).scores)
        if ours != theirs:
            tables = translations(evaluator, players[ours], players[theirs], seed)
            relabelled.append(main_scores(evaluator.score(team, seed, relabel(tables)).scores))
    return {
        "as_trained": _mean([matrix[pair] for pair in permutations(runs, 2)]),
        "relabelled": _mean(relabelled),
        "matrix": [[matrix[ours, theirs] for theirs in runs] for ours in runs],
    }


def translations(
    evaluator: Evaluator, ours: NewPlayer, theirs: NewPlayer, seed: int
) -> list[Int[np.ndarray, "length symbols"]]:
    """For each source, the relabelling that best turns our symbols into theirs.

    Both are shown the same episodes, in which they play, so it needs no goals.
    """
    counts = [np.zeros((s.length, s.symbols, s.symbols)) for s in evaluator.sources]
    for played in evaluator.play(theirs, seed):
        if played.time == 0:
            decide = ours(np.random.default_rng(seed))
        decision = decide(played.view)
        said = evaluator.said(decision.sent, decision.act(played.heard))
        for source, table, a, b in zip(evaluator.sources, counts, said, played.said, strict=True):
            both = played.scored[:, source.agent] & (a[:, 0] != SILENCE) & (b[:, 0] != SILENCE)
            np.add.at(table, (np.arange(source.length), a[both], b[both]), 1)
    return [np.array([linear_sum_assignment(x, maximize=True)[1] for x in t]) for t in counts]


def _mean(scores: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
