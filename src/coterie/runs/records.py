"""An evaluation's record: a line of metrics.jsonl, its score, and what qualifies that score."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, TypedDict

from coterie._internal.console import format_number

ActionMode = Literal["greedy", "sampled"]
ACTION_MODES: tuple[ActionMode, ...] = ("greedy", "sampled")
AGAINST_RANDOM = "return_against_random"
MAX_MEASURED_SIDES = 4  # against random play, since each costs a whole evaluation

# Episodes that end abnormally, by the name of their flag in a step and of their count in a record.
INCIDENTS = {
    "cut": "were cut at run.max_episode_steps",
    "diverged": "ended as their simulation diverged",
}
LEARNER_KEYS = frozenset(
    {"critic_loss", "actor_loss", "entropy", "saturation", "fact_loss", "extra_loss"}
)
# Coterie's own keys. An environment's metric with such a name gets the prefix `env_`.
OWN_KEYS = LEARNER_KEYS | frozenset(
    {
        *("step", "seconds", "episodes", "updates", "stage", "actions", "episode_length"),
        *("return", "return_mean", "return_std", "return_sum", "agent_returns"),
        *("greedy_return", "sampled_return", "sides", AGAINST_RANDOM),
        *("random_return", "beats_random", "speaking", "bits_per_step"),
        *("train_return", "train_last_reward", "cut", "diverged", "eval_cut", "eval_diverged"),
        *("language", "determinant", "consistency", "sampled_determinant", "sampled_consistency"),
    }
)


class Side(TypedDict):
    """In `sides`, for a game in which some agents gain what others lose."""

    agents: list[str]
    return_mean: float  # against the other sides' policies
    return_against_random: float | None  # against random play; measured for the first few sides


class Record(dict[str, Any]):
    """One evaluation's metrics, by name."""

    def scalars(self) -> dict[str, float]:
        """Its numbers alone, as a flat dict whose names any experiment tracker takes."""
        return {re.sub(r"[^\w\-/]+", "_", name): value for name, value in _numbers(self, "")}


def score_key(record: Mapping[str, Any]) -> str:
    """The metric by which policies are compared. With sides, the mean return says nothing."""
    return AGAINST_RANDOM if AGAINST_RANDOM in record else "return_mean"


def side_name(side: Side) -> str:
    first, *rest = side["agents"]
    return f"{first} and {len(rest)} more" if len(rest) > 1 else " and ".join(side["agents"])


def headline_scores(record: Mapping[str, Any]) -> str:
    def of_side(side: Side) -> str:
        against = format_number(side["return_against_random"])
        return f"{side_name(side)} {format_number(side['return_mean'])} ({against} against random)"

    parts = [f"return {format_number(record['return_mean'])}"]
    if "sides" in record:
        parts = [*map(of_side, record["sides"][:MAX_MEASURED_SIDES])]
    if "success" in record:
        parts.append(f"success {record['success']:.2f}")
    return "  ".join(parts)


def add_metrics(
    record: Mapping[str, Any], more: Mapping[str, Any], prefix: str, reserved: Collection[str] = ()
) -> Record:
    """`record` and `more`, where a name that is taken or reserved gets `prefix` until it is not."""
    merged = Record(record)
    for name, value in more.items():
        key = name
        while key in merged or key in reserved or (key != name and key in more):
            key = prefix + key
        merged[key] = value
    return merged


def caveats(record: Mapping[str, Any], config: Mapping[str, Any]) -> list[str]:
    """What a reader must know of a run's last record. `config` has the run's top-level keys."""
    found = []
    if record.get("updates") == 0 and not config.get("init"):
        found.append("The networks were never updated, so this is an untrained policy's score.")
    elif record.get("beats_random") is False:
        found.append(
            f"No better than random play, which gets {format_number(record['random_return'])}."
        )
    if (stages := len(config.get("stages", ()))) > record.get("stage", math.inf):
        found.append(
            f"The curriculum ended in stage {record['stage']} of 0 to {stages - 1}, so training "
            "never reached the full task, on which it is scored."
        )
    for key, what in INCIDENTS.items():
        counts = [f"{record[key]:,.0f} in training"] if record.get(key) else []
        counts += (
            [f"{record[f'eval_{key}']:.0%} in evaluation"] if record.get(f"eval_{key}") else []
        )
        if counts:
            found.append(f"Episodes {what}: {', '.join(counts)}.")
    return found


def remedies(record: Mapping[str, Any], config: Mapping[str, Any]) -> list[str]:
    """The likeliest things to try, for a run that is no better than random play."""
    if record.get("beats_random") is not False or not record.get("updates"):
        return []
    learner, longer = config["learner"], f"more steps: coterie resume --steps {4 * record['step']}"
    gamma = round(1 - 1 / max(record["episode_length"], 1), 4)
    never_paid = not (
        record["return_mean"] or record["random_return"] or record.get("train_return")
    )
    candidates = {
        "a reward for progress, as no episode was paid at all": never_paid,
        longer: True,
        f"learner.gamma={gamma}, to look as far ahead as an episode lasts": learner["gamma"]
        < gamma,
        "learner.memory=gru, if agents must recall what they saw": learner["memory"] == "none",
        "coterie check, to see whether the environment is read as you meant": True,
    }
    return [remedy for remedy, applies in candidates.items() if applies]


def _numbers(value: Any, path: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            if name == "sides":
                inner = {side_name(side): side for side in inner}
            yield from _numbers(inner, f"{path}/{name}" if path else str(name))
    elif isinstance(value, int | float) and math.isfinite(value):
        yield path, float(value)
