"""What a speaker says for each goal, and the thesis's metrics for it (§5.2.4)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coterie.spec import Actions, EnvSpec, View

CONSTANT = 0.99  # a speaker who says one symbol this often, for every goal, is constant


def count_symbols(spec: EnvSpec, view: View, actions: Actions, mask: Any) -> list[Any]:
    """For each speaker, a (goals, symbols) table of one step, over the agents that `mask` marks.

    It serves NumPy arrays and traced ones alike.
    """
    tables = []
    for index, speaker in enumerate(spec.speakers):
        group, row, branch = spec.locate_message(speaker)
        goal = view.goals[:, index, None] == np.arange(len(speaker.goals))
        goal = goal & mask[:, spec.agents.index(speaker.agent), None]
        tables.append(goal.T.astype("float32") @ actions[group][:, row, branch.columns])
    return tables


def lexicon_metrics(counts: np.ndarray) -> dict[str, Any]:
    """From (goals, symbols) counts: the matrix with rows normalised, and what it shows."""
    counts = np.asarray(counts, float)
    totals = counts.sum(axis=1, keepdims=True)
    matrix, seen = counts / np.maximum(totals, 1e-12), totals[:, 0] > 0
    square = matrix.shape[0] == matrix.shape[1]
    return {
        "matrix": matrix.round(6).tolist(),
        "determinant": float(np.linalg.det(matrix)) if square else None,
        "consistency": float(matrix.max(axis=1)[seen].mean()) if seen.any() else None,
        "constant": bool((matrix[seen] >= CONSTANT).all(axis=0).any()),
    }


def speaker_means(speakers: Sequence[dict[str, Any]], prefix: str = "") -> dict[str, float | None]:
    """Means over the speakers. A determinant's sign only tells one code from another."""

    def mean(name: str) -> float | None:
        values = [abs(metrics[name]) for metrics in speakers if metrics[name] is not None]
        return float(np.mean(values)) if values else None

    return {prefix + name: mean(name) for name in ("determinant", "consistency")}


def mutual_information(counts: np.ndarray) -> float:
    """Between goal and symbol, in bits."""
    joint = counts / max(counts.sum(), 1e-12)
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0)
    seen = joint > 0
    return max(float((joint[seen] * np.log2(joint[seen] / independent[seen])).sum()), 0.0)
