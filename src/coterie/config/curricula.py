"""The thesis's three curricula (§5.2.1), as stages of environment options."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from coterie.envs.base import Environment
from coterie.errors import InputError, unknown
from coterie.runs.folder import read_toml

RULE = {"success": 0.6, "steps": 64_000}  # training episodes are noisy, so they seldom reach 0.9

# From a world's numbers of landmarks and of speakers to the options of each stage.
CURRICULA: dict[str, Callable[[int, int], list[dict[str, int]]]] = {
    "landmarks": lambda goals, _: [{"goal_choices": n} for n in range(1, min(goals, 3))],
    "roles": lambda _, speakers: [{"active_speakers": 1}] if speakers > 1 else [],
    "lexicon": lambda _, speakers: [{"scripted_speakers": n} for n in dict.fromkeys((speakers, 1))],
}


def stages(name: str, environment: Environment) -> list[dict[str, Any]]:
    """The stages of a built-in curriculum, or of one in a TOML file."""
    if Path(name).suffix.lower() == ".toml":
        if not (found := read_toml(name).get("stages")):
            raise InputError(f"The curriculum '{name}' has no [[stages]].")
        return found
    if (name := name.strip().lower()) not in CURRICULA:
        raise unknown("curriculum", name, CURRICULA)
    speakers = environment.spec.speakers
    options = CURRICULA[name](len(speakers[0].goals), len(speakers)) if speakers else []
    if not options:
        raise InputError(
            f"The {name} curriculum does not apply to this environment. "
            "Use it on reference or reference-3d, or write your own [[stages]]."
        )
    return [{"env": stage, **RULE} for stage in options]
