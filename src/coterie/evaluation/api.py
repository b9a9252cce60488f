"""Looking at a saved run: `evaluate`, `watch` and `language`."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coterie.communication.interventions import INTERVENTIONS
from coterie.config.channel import ChannelSettings
from coterie.config.keys import flatten, section
from coterie.config.schema import RunSettings
from coterie.envs import registry
from coterie.envs.base import ENDLESS_LIMIT, NO_LIMIT, Environment
from coterie.errors import InputError, unknown
from coterie.evaluation.captions import Captions
from coterie.evaluation.cross_play import cross_play
from coterie.evaluation.evaluator import Evaluator, main_scores
from coterie.evaluation.language import language_report
from coterie.evaluation.players import NewPlayer, policy_player
from coterie.evaluation.scoring import score_policy
from coterie.evaluation.speech import record_speech
from coterie.evaluation.video import record_frames, save_gif
from coterie.runs.folder import Location, Run
from coterie.runs.saved_policy import SavedPolicy
from coterie.spec import EnvSpec

Settings = Mapping[str, Any]

CHANGEABLE = ("channel.drop", "channel.noise", "run.infos", "run.max_episode_steps")  # and `env.`
LANGUAGE_STEPS, LANGUAGE_EPISODES = 12_500, (16, 500)


class OpenedRun(NamedTuple):
    """A run's policy, and an environment that it can act in."""

    run: Run
    saved: SavedPolicy
    environment: Environment
    settings: RunSettings

    @property
    def player(self) -> NewPlayer:
        return policy_player(self.saved.policy, self.spec, self.saved.actions)

    @property
    def spec(self) -> EnvSpec:
        return replace(self.environment.spec, channel=self.saved.spec.channel)

    @property
    def language_episodes(self) -> int:
        """Enough for statistics of messages, yet soon played."""
        steps = self.run.last_record.get("episode_length", 1)
        budget = LANGUAGE_STEPS * (4 if self.environment.kind == "world" else 1)
        return int(np.clip(budget // max(steps, 1), *LANGUAGE_EPISODES))

    @contextlib.contextmanager
    def evaluator(self, episodes: int, seed: int, *, render: bool = False) -> Iterator[Evaluator]:
        if episodes < 1:
            raise InputError(f"episodes = {episodes}: give 1 or more.")
        if seed < 0:
            raise InputError(f"seed = {seed}: give 0 or more.")
        evaluator = Evaluator(
            self.environment,
            episodes,
            self.settings.max_episode_steps,
            channel=self.spec.channel,
            render=render,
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
        if not key.startswith("env.") and key not in CHANGEABLE:
            raise InputError(
                f"{key} cannot change a trained run. Set env.KEY, {', '.join(CHANGEABLE)}."
            )
    saved, own = SavedPolicy.load(run, best, actions), config["environment"]
    if faults := section(changes, "channel"):
        if not (channel := saved.spec.channel):
            raise InputError(f"channel.{min(faults)} needs a channel, and '{run}' has none.")
        parsed = ChannelSettings.parse(faults, "channel.").model_dump(exclude_unset=True)
        saved = saved._replace(spec=replace(saved.spec, channel=replace(channel, **parsed)))
    source = own if env is None else env
    name = registry.name_of(source)
    if name != own:
        config["env"] = registry.applicable_options(source, config.get("env", {}))
    for key, value in changes.items():
        table, _, inner = key.partition(".")
        config.setdefault(table, {})[inner] = value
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
    fps, captions = opened.environment.fps, None
    if opened.spec.channel:
        with opened.evaluator(max(opened.language_episodes // 4, 2), seed) as evaluator:
            speeches = record_speech(evaluator, evaluator.play(opened.player, seed))
        captions = Captions(opened.spec, speeches)
    with opened.evaluator(1_000_000, seed, render=True) as evaluator:
        frames = record_frames(evaluator, opened.player, seed, round(seconds * fps), captions)
        save_gif(frames, fps, path)
    return path


def language(
    run: Location,
    *,
    other: Location | Sequence[Location] | None = None,
    silent: Location | None = None,
    episodes: int | None = None,
    seed: int = 0,
    best: bool = False,
    env: registry.Source | None = None,
) -> dict[str, Any]:
    """What each speaker's symbols tell, who listens, and whether messages help.

    `other` runs give a cross-play matrix. A run that was trained in `silent` conditions gives the
    score that talking has to beat.
    """
    opened = open_run(run, best, env, None)
    _require_speakers(opened, "The language report")
    others = [other] if isinstance(other, str | os.PathLike) else [*(other or ())]
    partners = [_partner(opened, location, best) for location in others]
    episodes = opened.language_episodes if episodes is None else episodes
    baseline = None if silent is None else _silent_scores(opened, silent, episodes, seed, best, env)
    with opened.evaluator(episodes, seed) as evaluator:
        report = language_report(evaluator, opened.player, seed)
        report |= {"actions": opened.saved.actions, "trained_in_silence": baseline}
        if partners:
            matrix = cross_play(evaluator, [opened.player, *partners], seed)
            report["cross_play"] = matrix | {"runs": [*map(str, (opened.run, *others))]}
    logged = opened.run.last_record.get("language", {})
    for name, metrics in report["agents"].items():
        metrics["sampled"] = logged.get(name, {}).get("sampled")
    return report


def _partner(opened: OpenedRun, location: Location, best: bool) -> NewPlayer:
    (saved := SavedPolicy.load(location, best)).require_compatible(opened.spec)
    saved.require_channel(opened.spec.channel, f"'{location}'", f"'{opened.run}'")
    return policy_player(saved.policy, opened.spec, saved.actions)


def _silent_scores(
    opened: OpenedRun,
    silent: Location,
    episodes: int,
    seed: int,
    best: bool,
    env: registry.Source | None,
) -> dict[str, float]:
    """On the same episodes."""
    baseline = open_run(silent, best, env, None)
    baseline.saved.require_compatible(opened.spec)
    if baseline.spec.channel:
        raise InputError(f"'{silent}' was not trained in silence: it has a channel.")
    with baseline.evaluator(episodes, seed) as evaluator:
        return main_scores(evaluator.score(baseline.player, seed).scores)


def _require_speakers(opened: OpenedRun, what: str) -> None:
    if not (opened.spec.speakers or opened.spec.channel):
        raise InputError(
            f"{what} needs a channel, or an environment that declares its messages, and "
            f"'{opened.run}' has neither. Train with --set channel.symbols=8."
        )
