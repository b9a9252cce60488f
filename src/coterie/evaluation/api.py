"""Looking at a saved run: `evaluate`, `watch` and `language`."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from coterie.communication.interventions import INTERVENTIONS
from coterie.config.keys import flatten
from coterie.config.schema import RunSettings
from coterie.envs import registry
from coterie.envs.base import ENDLESS_LIMIT, NO_LIMIT, Environment
from coterie.errors import InputError, unknown
from coterie.evaluation.cross_play import cross_play
from coterie.evaluation.evaluator import Evaluator
from coterie.evaluation.language import language_report
from coterie.evaluation.players import NewPlayer, policy_player
from coterie.evaluation.scoring import score_policy
from coterie.evaluation.video import record_frames, save_gif
from coterie.runs.folder import Location, Run
from coterie.runs.saved_policy import SavedPolicy

Settings = Mapping[str, Any]


class OpenedRun(NamedTuple):
    """A run's policy, and an environment that it can act in."""

    run: Run
    saved: SavedPolicy
    environment: Environment
    settings: RunSettings

    @property
    def player(self) -> NewPlayer:
        return policy_player(self.saved.policy, self.environment.spec, self.saved.actions)

    @contextlib.contextmanager
    def evaluator(self, episodes: int, seed: int, *, render: bool = False) -> Iterator[Evaluator]:
        if episodes < 1:
            raise InputError(f"episodes = {episodes}: give 1 or more.")
        if seed < 0:
            raise InputError(f"seed = {seed}: give 0 or more.")
        evaluator = Evaluator(
            self.environment, episodes, self.settings.max_episode_steps, render=render
        )
        with contextlib.closing(evaluator):
            yield evaluator


def open_run(
    location: Location,
    best: bool,
    env: registry.Source | None,
    settings: Settings | None,
    actions: str | None = None,
) -> OpenedRun:
    run = Run.open(location)
    config, changes = run.config, flatten(settings or {})
    for key in changes:
        if not key.startswith("env.") and key not in ("run.infos", "run.max_episode_steps"):
            raise InputError(
                f"{key} cannot change a trained run. "
                "Set env.KEY, run.infos or run.max_episode_steps."
            )
    saved, own = SavedPolicy.load(run, best, actions), config["environment"]
    source = own if env is None else env
    name = registry.name_of(source)
    if name != own:
        config["env"] = registry.applicable_options(source, config.get("env", {}))
    for key, value in changes.items():
        section, _, inner = key.partition(".")
        config.setdefault(section, {})[inner] = value
    options = RunSettings.parse(config["run"], "run.")
    environment = registry.make(
        source, config.get("env", {}), infos=options.infos, workers=options.workers, like=saved.spec
    )
    environment.keep_to(options.limits)
    is_varied = (name != own or changes) and "run.max_episode_steps" not in changes
    length = environment.horizon or environment.declared_length or 0
    if is_varied and ENDLESS_LIMIT <= options.max_episode_steps < length <= NO_LIMIT:
        options = options.model_copy(update={"max_episode_steps": int(length)})
    saved.require_compatible(environment.spec)
    if name == own and name not in registry.DESCRIPTIONS:
        run.report_code_changes({"environment": registry.fingerprint(source)})
    return OpenedRun(run, saved, environment, options)


def evaluate(
    run: Location,
    *,
    episodes: int = 100,
    seed: int = 0,
    messages: str = "normal",
    actions: str | None = None,
    best: bool = False,
    env: registry.Source | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Score a run's policy, on its own environment or on a variation of it.

    `messages` is `normal`, `mute` (listeners hear nothing) or `shuffle` (they hear another
    episode's speaker). `actions` is `greedy` or `sampled`; by default, as the policy records.
    """
    if messages not in INTERVENTIONS:
        raise unknown("messages", messages, INTERVENTIONS)
    opened = open_run(run, best, env, settings, actions)
    if messages != "normal":
        _require_speakers(opened, f"messages = '{messages}'")
    with opened.evaluator(episodes, seed) as evaluator:
        return score_policy(evaluator, opened.saved, seed, INTERVENTIONS[messages]).scores


def watch(
    run: Location,
    *,
    out: Location | None = None,
    seconds: float = 12.0,
    seed: int = 0,
    actions: str | None = None,
    best: bool = False,
    env: registry.Source | None = None,
    settings: Settings | None = None,
) -> Path:
    """Write a GIF of a run's policy, by default in its folder. It needs no display."""
    if not 0 < seconds <= 120:
        raise InputError(f"seconds = {seconds}: give a length above 0 and up to 120.")
    opened = open_run(run, best, env, settings, actions)
    folder = opened.run.path if os.access(opened.run, os.W_OK) else Path()
    path = folder / "watch.gif" if out is None else Path(out).expanduser()
    if path.suffix.lower() != ".gif":
        raise InputError(f"The animation is a GIF, so '{path}' must end in .gif.")
    fps = opened.environment.fps
    with opened.evaluator(1_000_000, seed, render=True) as evaluator:
        save_gif(record_frames(evaluator, opened.player, seed, round(seconds * fps)), fps, path)
    return path


def language(
    run: Location,
    *,
    other: Location | None = None,
    episodes: int = 500,
    seed: int = 0,
    best: bool = False,
    env: registry.Source | None = None,
) -> dict[str, Any]:
    """Each speaker's lexicon, whether anyone listens, and cross-play with an `other` run."""
    opened = open_run(run, best, env, None)
    _require_speakers(opened, "The language report")
    spec, partner = opened.environment.spec, None
    if other is not None:
        (partner := SavedPolicy.load(other, best)).require_compatible(spec)
    with opened.evaluator(episodes, seed) as evaluator:
        report = language_report(evaluator, opened.player, seed)
        report["actions"] = opened.saved.actions
        if partner:
            players = (opened.player, policy_player(partner.policy, spec, partner.actions))
            report["cross_play"] = cross_play(evaluator, players, seed)
    logged = opened.run.last_record.get("language", {})
    for agent, metrics in report["agents"].items():
        metrics["sampled"] = logged.get(agent, {}).get("sampled")
    return report


def _require_speakers(opened: OpenedRun, what: str) -> None:
    if not opened.environment.spec.speakers:
        raise InputError(
            f"{what} needs an environment that declares its messages, and that of "
            f"'{opened.run}' has none. Try a run of reference or speaker-listener."
        )
