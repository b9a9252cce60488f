"""What symbols tell about what their speaker sees. It needs no labels, and is judged by chance."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from gymnasium import spaces
from jaxtyping import Float, Int

from coterie.communication.lexicon import mutual_information
from coterie.spec import Group
from coterie.spec.spaces import choice_ranges

BINS = 8  # that a number's range is cut into
SHIFTS = 7  # pairings with other episodes' observations, which show what chance gives
LEAST_BITS = 0.05  # beyond chance, for a message to be about something
MOST_MEANINGS = 3  # variables named for one symbol

Labels = Int[np.ndarray, " samples"]  # from 0 up


class Variable(NamedTuple):
    """Something that a speaker sees, in each sample."""

    name: str
    classes: Labels
    class_names: Sequence[str] = ()  # empty for a number, whose classes are ranges
    values: Float[np.ndarray, " samples"] | None = None

    def describe(self, chosen: np.ndarray) -> str:
        """What most of the chosen samples have."""
        if self.values is not None:
            low, high = np.quantile(self.values[chosen], [0.1, 0.9])
            return f"{self.name}: {low:.2g} to {high:.2g}"
        counts = np.bincount(self.classes[chosen])
        order = np.argsort(-counts, kind="stable")
        needed = 1 + np.searchsorted(np.cumsum(counts[order]), 0.9 * counts.sum())
        names = [self.class_names[index] for index in sorted(order[: min(needed, 4)])]
        return f"{self.name}: {', '.join(names)}" + ", …" * int(needed > 4)


class Meaning(TypedDict):
    share: float  # of the speaker's steps
    meaning: str  # empty if it tells nothing beyond chance


def observed_variables(
    group: Group, vectors: Float[np.ndarray, "samples size"], names: Sequence[str] = ()
) -> list[Variable]:
    """Those that vary. Without `names` for the columns, they are named after the space."""
    return [x for x in _variables(group, vectors, names) if np.ptp(x.classes)]


def information(labels: Labels, variables: Sequence[Variable]) -> dict[str, float]:
    """The bits that the labels tell about each variable, beyond chance. The most comes first."""
    found = {}
    for variable in variables:
        real, *by_chance = map(mutual_information, _tables(labels, variable.classes))
        if real - max(by_chance) > LEAST_BITS:
            found[variable.name] = float(real - np.mean(by_chance))
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def meanings(labels: Labels, variables: Sequence[Variable]) -> dict[int, Meaning]:
    """For each label that occurs, the variables whose distribution it changes most."""
    counts, gains = np.bincount(labels), np.zeros((len(variables), labels.max() + 1))
    for row, variable in zip(gains, variables, strict=True):
        real, *by_chance = map(_divergences, _tables(labels, variable.classes))
        row[:] = real - np.max(by_chance, axis=0)

    def meaning(label: int) -> str:
        gain, chosen = gains[:, label], labels == label
        best = np.argsort(-gain, kind="stable")[:MOST_MEANINGS]
        clear = (i for i in best if gain[i] > max(4 * LEAST_BITS, gain.max() / 2))
        return "; ".join(variables[index].describe(chosen) for index in clear)

    used = np.flatnonzero(counts).tolist()
    return {x: Meaning(share=float(counts[x] / len(labels)), meaning=meaning(x)) for x in used}


def _tables(labels: Labels, classes: Labels) -> Iterator[np.ndarray]:
    """Counts of each label with each class: as they were, then out of step by many samples.

    Samples are in the order of their episodes. A shift keeps the likeness of neighbours, which a
    shuffle would lose, and so understate chance.
    """
    shape = (labels.max() + 1, classes.max() + 1)
    for shift in np.arange(SHIFTS + 1) * len(labels) // (SHIFTS + 1):
        pairs = labels * shape[1] + np.roll(classes, shift)
        yield np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


def _divergences(table: np.ndarray) -> np.ndarray:
    """KL(p(class | label) ‖ p(class)) for each label, in bits."""
    given, overall = table / table.sum(1, keepdims=True).clip(1), table.sum(0) / table.sum()
    return (given * np.log2(given.clip(1e-12) / overall.clip(1e-12))).sum(1)


def _variables(group: Group, vectors: np.ndarray, own_names: Sequence[str]) -> Iterator[Variable]:
    column = 0
    for field in group.observation_codec.vector_fields:
        stem = ".".join(map(str, field.path))
        stem = stem if field.path and isinstance(field.path[0], str) else field.name
        indices = [str(list(index)) if index else "" for index in np.ndindex(field.shape)]
        names = [stem] if len(indices) == 1 else [stem + index for index in indices]
        if isinstance(field.space, spaces.Box | spaces.MultiBinary):
            for name in names:
                yield _number(own_names[column] if own_names else name, vectors[:, column])
                column += 1
            continue
        for name, start, count in zip(names, *choice_ranges(field.space), strict=True):
            columns = slice(column, column := column + count)
            values = own_names[columns] or [*map(str, range(start, start + count))]
            yield Variable(name, vectors[:, columns].argmax(1), values)


def _number(name: str, values: np.ndarray) -> Variable:
    distinct, classes = np.unique(values, return_inverse=True)
    if len(distinct) <= 2 * BINS:
        return Variable(name, classes, [f"{value:.3g}" for value in distinct])
    edges = np.quantile(values, np.arange(1, BINS) / BINS)
    return Variable(name, np.searchsorted(edges, values), values=values)
