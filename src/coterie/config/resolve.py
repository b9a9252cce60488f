"""From what a user asks for to a full config: defaults, then recipe, then file, then flags."""

from dataclasses import replace
from pathlib import Path

from coterie._internal import plugins
from coterie.config import curricula, recipes, run_config
from coterie.config.compatibility import alternatives, incompatibility
from coterie.config.keys import FlatSettings, merge, prefixed, section
from coterie.config.presets import PRESETS, Preset
from coterie.config.schema import Config, RunSettings, TopLevel
from coterie.config.validation import check_keys, check_savable, other_learners_keys
from coterie.envs import registry
from coterie.envs.base import NO_LIMIT, Environment
from coterie.envs.sides import Sides, sides_in_random_play
from coterie.errors import InputError, unknown
from coterie.learners.registry import BUILT_IN, learner_class
from coterie.learners.settings import first_agent

LARGE_TEAM = 10  # agents; a user's environment with more gets other defaults


def resolve(
    source: registry.Source | None, file: FlatSettings, flags: FlatSettings
) -> tuple[Config, Environment]:
    """Decide and check every setting. `source`, if given, overrides the `environment` key."""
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

    built_in = name in registry.DESCRIPTIONS
    env_defaults = recipes.for_any_algorithm(name, recipe) if built_in else []
    options = section(merge([*env_defaults, getattr(preset, recipe, {}), requested]), "env")
    check_savable(options)
    run = RunSettings.parse(section(requested, "run"), "run.")
    environment = registry.make(source, options, infos=run.infos, workers=run.workers)
    may_probe = not (built_in or from_run or environment.kind == "robot")
    sides = _sides(run, environment, may_probe)
    entry = _recipe_entry(name, environment, sides)

    algo = str(requested.get("algo") or recipes.default_algorithm(entry))
    preset = preset or Preset.named(algo)
    if from_run:
        own = environment.options.model_copy(update=section(file, "env")) if built_in else None
        own_entry = recipes.entry_for(name, own) if built_in else entry
        file = run_config.carried_over(file, algo, own_entry, entry)
    overrides, explicit = _overrides(file, flags, preset, from_run)
    learner = learner_class(preset.learner, section(merge(overrides), "learner"))
    defaults = recipes.for_preset(entry, recipe, preset, learner.kind)
    merged = merge([*defaults, *overrides, {"run.sides": sides or None}])
    merged = _drop_unused(merged, other_learners_keys(learner), explicit, algo)
    if _word(merged.get("learner.memory")) == "gru" and "learner.n_step" not in explicit:
        merged.pop("learner.n_step", None)  # a default gives way, since memory needs it to be 1

    top = {key: value for key, value in merged.items() if "." not in key}
    top.update(environment=name, algo=plugins.canonical(algo))
    _decide_stages(top, flags, from_run, environment)
    if "init" in top:
        top["init"] = str(Path(str(top["init"])).expanduser().resolve())
    config = Config(
        TopLevel.parse(top),
        environment.options.model_dump(mode="json", exclude_none=True) if built_in else options,
        learner.Settings.parse(section(merged, "learner"), "learner."),
        RunSettings.parse(section(merged, "run"), "run."),
        learner,
        environment.spec,
        environment.kind == "pettingzoo",
    )
    if reason := incompatibility(preset, environment.spec, config.learner):
        instead = alternatives(algo, recipes.default_algorithm(entry), environment.spec)
        raise InputError(f"{algo} {reason}. Try {instead}.")
    if "run.max_episode_steps" not in merged:  # last, since it may play an episode
        limit = {"max_episode_steps": environment.episode_limit()}
        config = replace(config, run=config.run.model_copy(update=limit))
    # Unused settings return to their base values, so that config.toml, which omits them, is enough.
    applicable = section(_drop_unused(merged, config.unused(), explicit, algo), "learner")
    return replace(config, learner=learner.Settings.parse(applicable)), environment


def _recipe(requested: FlatSettings) -> str:
    recipe = _word(requested.get("recipe", "tuned"))
    if recipe not in recipes.RECIPES:
        raise unknown("recipe", recipe, recipes.RECIPES)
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


def _sides(run: RunSettings, environment: Environment, may_probe: bool) -> Sides:
    agents = environment.spec.agents
    if run.sides is None and may_probe and len(agents) > 1:
        given = "max_episode_steps" in run.model_fields_set
        return sides_in_random_play(environment, run.max_episode_steps if given else NO_LIMIT)
    named = sorted(agent for side in run.sides or () for agent in side)
    if run.sides and (named != sorted(agents) or len(run.sides) < 2 or not all(run.sides)):
        raise InputError(
            f"run.sides needs two or more lists that name each agent once: {', '.join(agents)}. "
            "For a team with no sides, give []."
        )
    return run.sides or ()


def _recipe_entry(name: str, environment: Environment, sides: Sides) -> str:
    if name in registry.DESCRIPTIONS:
        return recipes.entry_for(name, environment.options)
    if environment.kind == "robot":
        return "robot"
    if len(environment.spec.agents) > LARGE_TEAM:
        return "large-team"
    return "sides" if sides and first_agent(environment.spec, discrete=True) else "custom"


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
