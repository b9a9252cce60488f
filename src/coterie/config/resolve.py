"""From what a user asks for to a full config: defaults, then recipe, then file, then flags."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from coterie._internal import plugins
from coterie._internal.console import notice
from coterie.config import curricula, recipes, run_config
from coterie.config.channel import ChannelSettings
from coterie.config.compatibility import alternatives, incompatibility
from coterie.config.keys import FlatSettings, merge, prefixed, section
from coterie.config.presets import PRESETS, Preset
from coterie.config.schema import Config, RunSettings, TopLevel
from coterie.config.tuning import GeneralTuning, RecipeTuning
from coterie.config.validation import check_keys, check_savable, other_learners_keys
from coterie.envs import registry
from coterie.envs.base import Environment
from coterie.errors import InputError, unknown
from coterie.learners.registry import BUILT_IN, learner_class
from coterie.runs.saved_policy import recorded_spec
from coterie.spec import EnvSpec


class Request(NamedTuple):
    """What a user asked for, once its environment is made."""

    name: str
    recipe: str
    options: dict[str, Any]  # the environment's
    file: FlatSettings
    flags: FlatSettings
    from_run: bool  # whether the file is a run's own config
    environment: Environment


def resolve(
    source: registry.Source | None,
    file: FlatSettings,
    flags: FlatSettings,
    like: EnvSpec | None = None,
) -> tuple[Config, Environment]:
    """Decide and check every setting. `source`, if given, overrides the `environment` key.

    `like` is the spec of a policy that is to be trained further.
    """
    flags = {key: value for key, value in flags.items() if value is not None or key[:4] == "env."}
    requested = merge([file, flags])
    # The algorithm is loaded first, since a user's own learner may have settings of its own.
    preset = Preset.named(str(requested["algo"])) if requested.get("algo") else None
    check_keys(requested, [*BUILT_IN, *([learner_class(preset.learner, {})] if preset else [])])
    source = requested.get("environment") if source is None else source
    if source is None:
        raise InputError(
            "Name an environment, as in `coterie train reference`. See `coterie list`."
        )
    name, recipe = registry.name_of(source), _recipe(requested)
    if from_run := run_config.is_run_config(file):
        run_config.require_same_task(file, name, recipe)

    env_defaults = recipes.for_any_algorithm(name, recipe) if name in registry.DESCRIPTIONS else []
    of_preset = getattr(preset, recipes.TABLES[recipe], {})
    options = section(merge([*env_defaults, of_preset, requested]), "env")
    check_savable(options)
    run = RunSettings.parse(section(requested, "run"), "run.")
    like = like or recorded_spec(requested.get("init"))
    environment = registry.make(source, options, infos=run.infos, workers=run.workers, like=like)
    _check_sides(run, environment)
    request = Request(name, recipe, options, file, flags, from_run, environment)
    tuning, own_tuning = _tunings(request)
    algos = [str(requested["algo"])] if preset else tuning.algos()
    refusals = []
    for algo in algos:  # the first to which all the user's settings apply
        try:
            config = _configure(request, algo, preset or Preset.named(algo), tuning, own_tuning)
            break
        except InputError as refusal:
            refusals.append(refusal)
    else:
        raise refusals[0]

    # These come last, since they play the environment.
    run = config.run
    if not from_run or "run.envs" in flags:
        run = _within_limits(run, environment)
    environment.keep_to(run.limits)
    if "max_episode_steps" not in run.model_fields_set:
        limit = environment.episode_limit(tuning.episode_length)
        run = run.model_copy(update={"max_episode_steps": limit})
    return replace(config, run=run), environment


def _tunings(request: Request) -> tuple[RecipeTuning, RecipeTuning]:
    """This run's, and that of the run whose config it may have been given."""
    name, recipe, _, file, flags, from_run, environment = request
    if recipe != "general" and name in registry.DESCRIPTIONS:
        changes = section(file, "env") if from_run else {}
        ours, theirs = environment.options, environment.options.model_copy(update=changes)
        entries = recipes.entry_for(name, ours), recipes.entry_for(name, theirs)
        return RecipeTuning(entries[0], recipe), RecipeTuning(entries[1], recipe)
    if recipe != "general" and environment.kind == "robot":
        tuning = RecipeTuning("robot", recipe)
    elif from_run and _word(file["algo"]) == _word(flags.get("algo", file["algo"])):
        tuning = RecipeTuning("general", recipe)  # the file has all that a look would choose
    else:
        tuning = GeneralTuning(environment, merge([file, flags]), recipe)
    return tuning, tuning


def _configure(
    request: Request, algo: str, preset: Preset, tuning: RecipeTuning, own_tuning: RecipeTuning
) -> Config:
    name, _, options, file, flags, from_run, environment = request
    if from_run:
        file = run_config.carried_over(file, algo, own_tuning, tuning)
    overrides, explicit = _overrides(file, flags, preset, from_run)
    learner = learner_class(preset.learner, section(merge(overrides), "learner"))
    merged = merge([*tuning.defaults(preset, learner.kind), *overrides])
    merged["run.sides"] = merged.get("run.sides") or tuning.sides or None
    merged = _drop_unused(merged, other_learners_keys(learner), explicit, algo)
    if _word(merged.get("learner.memory")) == "gru" and "learner.n_step" not in explicit:
        merged.pop("learner.n_step", None)  # a default gives way, since memory needs it to be 1

    top = {key: value for key, value in merged.items() if "." not in key}
    top.update(environment=name, algo=plugins.canonical(algo))
    _decide_stages(top, flags, from_run, environment)
    if "init" in top:
        top["init"] = str(Path(str(top["init"])).expanduser().resolve())
    if name in registry.DESCRIPTIONS:
        options = environment.options.model_dump(mode="json", exclude_none=True)
    channel = ChannelSettings.parse(section(merged, "channel"), "channel.")
    if "symbols" not in channel.model_fields_set and (
        key := min(channel.model_fields_set, default="")
    ):
        raise InputError(f"channel.{key} needs a channel. Switch it on, as in channel.symbols=8.")
    config = Config(
        TopLevel.parse(top),
        options,
        learner.Settings.parse(section(merged, "learner"), "learner."),
        channel,
        RunSettings.parse(section(merged, "run"), "run."),
        learner,
        channel.added_to(environment.spec),
        environment.kind,
        tuning.reasons,
    )
    if reason := incompatibility(preset, environment.spec, config.learner):
        instead = alternatives(algo, tuning.algos()[0], environment.spec)
        raise InputError(f"{algo} {reason}. Try {instead}.")
    # Unused settings return to their base values, so that config.toml, which omits them, is enough.
    applicable = section(_drop_unused(merged, config.unused(), explicit, algo), "learner")
    return replace(config, learner=learner.Settings.parse(applicable))


def _recipe(requested: FlatSettings) -> str:
    recipe = _word(requested.get("recipe", "tuned"))
    if recipe not in recipes.TABLES:
        raise unknown("recipe", recipe, recipes.TABLES)
    return recipe


def _decide_stages(
    top: FlatSettings, flags: FlatSettings, from_run: bool, environment: Environment
) -> None:
    """Make the stages those of the curriculum that the run is to be labelled with."""
    if "stages" in flags:
        if "curriculum" in flags:
            raise InputError("Give a curriculum or stages, not both.")
        if from_run:
            top.pop("curriculum", None)
    elif name := top.get("curriculum"):
        # A built-in curriculum's stages depend on the environment's options.
        outdated = from_run and _word(name) in curricula.CURRICULA and section(flags, "env")
        if "curriculum" in flags or "stages" not in top or outdated:
            top["stages"] = curricula.stages(str(name), environment)


def _check_sides(run: RunSettings, environment: Environment) -> None:
    agents = environment.spec.agents
    named = sorted(agent for side in run.sides or () for agent in side)
    if run.sides and (named != sorted(agents) or len(run.sides) < 2 or not all(run.sides)):
        raise InputError(
            f"run.sides needs two or more lists that name each agent once: {', '.join(agents)}. "
            "For a team with no sides, give []."
        )


def _within_limits(run: RunSettings, environment: Environment) -> RunSettings:
    """With no more copies than the simulator allows, unless the user has said what it does."""
    if run.share_envs is not None or run.envs_per_process:
        return run
    limits = environment.find_limits(run.envs)
    if limits.envs < run.envs or limits.envs_per_process:
        apart = f", {limits.envs_per_process} in each process" * bool(limits.envs_per_process)
        notice(f"The environment allows few copies at a time, so run.envs is {limits.envs}{apart}.")
    return run.model_copy(update=limits._asdict()) if limits.share_envs else run


def _overrides(
    file: FlatSettings, flags: FlatSettings, preset: Preset, from_run: bool
) -> tuple[list[FlatSettings], set[str]]:
    """What outranks the recipe, weakest first; and the keys that the user chose for this run."""
    defines = prefixed("learner", preset.defines)
    explicit = {*flags, *(f"learner.{key}" for key in preset.changes())}
    if _word(flags.get("algo", file.get("algo"))) == _word(file.get("algo", flags.get("algo"))):
        return [defines, file, flags], explicit if from_run else explicit | {*file}
    # A flag replaces the file's algorithm, and with it whatever made that algorithm what it was.
    replaced = PRESETS.get(_word(file["algo"]))
    structure = prefixed("learner", replaced.defines if replaced else {})
    return [{k: v for k, v in file.items() if k not in structure}, defines, flags], explicit


def _drop_unused(
    settings: FlatSettings, unused: dict[str, str], explicit: set[str], algo: str
) -> FlatSettings:
    """Drop the settings that would have no effect, and refuse those of them that the user gave."""
    for key, need in unused.items():
        if key in explicit:
            raise InputError(f"{key} does not apply to {algo} here: it needs {need}. Leave it out.")
    return {key: value for key, value in settings.items() if key not in unused}


def _word(value: object) -> str:
    return str(value).strip().lower()
