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


def lexicon_metrics(counts: np.ndarray, length: int = 1) -> dict[str, Any]:
    """From (goals, symbols) counts: the matrix with rows normalised, and what it shows.

    A message of several symbols has columns for each position, which are normalised apart.
    """
    counts = np.asarray(counts, float).reshape(len(counts), length, -1)
    totals = counts.sum(axis=-1, keepdims=True)
    shares, seen = counts / np.maximum(totals, 1e-12), totals[:, 0, 0] > 0
    square = length == 1 and len(counts) == counts.shape[-1]
    return {
        "matrix": shares.reshape(len(counts), -1).round(6).tolist(),
        "determinant": float(np.linalg.det(shares[:, 0])) if square else None,
        "consistency": float(shares.max(axis=-1)[seen].mean()) if seen.any() else None,
        "constant": bool((shares[seen] >= CONSTANT).all(axis=0).any(axis=-1).all()),
    }


def speaker_means(speakers: Sequence[dict[str, Any]], prefix: str = "") -> dict[str, float | None]:
    """Means over the speakers. A determinant's sign only tells one code from another."""

    def mean(name: str) -> float | None:
        values = [abs(metrics[name]) for metrics in speakers if metrics[name] is not None]
        return float(np.mean(values)) if values else None

    return {prefix + name: mean(name) for name in ("determinant", "consistency")}


def joint_counts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How often each value of one array goes with each value of the other."""
    rows, columns = (np.unique(x, return_inverse=True)[1] for x in (first, second))
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(counts, (rows, columns), 1)
    return counts


def entropy(counts: np.ndarray) -> float:
    """In bits."""
    shares = counts[counts > 0] / counts.sum()
    return float(abs(shares @ np.log2(shares)))


def mutual_information(counts: np.ndarray) -> float:
    """Between a table's rows and its columns, in bits."""
    joint = counts / max(counts.sum(), 1e-12)
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0)
    seen = joint > 0
    return max(float((joint[seen] * np.log2(joint[seen] / independent[seen])).sum()), 0.0)
