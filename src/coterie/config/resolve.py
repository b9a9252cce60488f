"""From what a user asks for to a full config: defaults, then recipe, then file, then flags."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from coterie._internal import plugins
from coterie.config import curricula, recipes
from coterie.config.compatibility import alternatives, incompatibility
from coterie.config.keys import FlatSettings, prefixed, section
from coterie.config.presets import PRESETS, Preset
from coterie.config.schema import Config, RunSettings, TopLevel
from coterie.config.validation import check_keys, check_savable, other_learners_keys
from coterie.envs import registry
from coterie.envs.base import Environment
from coterie.errors import InputError, unknown
from coterie.learners.registry import BUILT_IN, learner_class

LARGE_TEAM = 10  # agents; a user's environment with more gets other defaults
# A run's own config.toml holds every setting, and so these, which people seldom all write.
RUN_CONFIG_KEYS = {"recipe", "learner.adam_eps", "learner.reward_scale", "run.checkpoint_seconds"}


def resolve(
    source: registry.Source | None, file: FlatSettings, flags: FlatSettings
) -> tuple[Config, Environment]:
    """Decide and check every setting. `source`, if given, overrides the `environment` key."""
    flags = {key: value for key, value in flags.items() if value is not None or key[:4] == "env."}
    requested = _merge([file, flags])
    # The algorithm is loaded first, since a user's own learner may have settings of its own.
    preset = Preset.named(str(requested["algo"])) if requested.get("algo") else None
    check_keys(requested, [*BUILT_IN, *([learner_class(preset.learner, {})] if preset else [])])
    source = requested.get("environment") if source is None else source
    if source is None:
        raise InputError(
            "Name an environment, as in `coterie train reference`. See `coterie list`."
        )
    name, recipe = registry.name_of(source), _recipe(file, requested)

    built_in = name in registry.DESCRIPTIONS
    env_defaults = recipes.for_any_algorithm(name, recipe) if built_in else []
    options = section(_merge([*env_defaults, getattr(preset, recipe, {}), requested]), "env")
    check_savable(options)
    run = RunSettings.parse(section(requested, "run"), "run.")
    environment = registry.make(source, options, infos=run.infos, workers=run.workers)
    entry = _recipe_entry(name, environment)

    algo = str(requested.get("algo") or recipes.default_algorithm(entry))
    preset = preset or Preset.named(algo)
    overrides, explicit = _overrides(file, flags, preset)
    learner = learner_class(preset.learner, section(_merge(overrides), "learner"))
    defaults = recipes.for_preset(entry, recipe, preset, learner.kind)
    if environment.horizon and environment.horizon > run.max_episode_steps:
        defaults.append({"run.max_episode_steps": environment.horizon})
    merged = _merge([*defaults, *overrides])
    merged = _drop_unused(merged, other_learners_keys(learner), explicit, algo)
    if _word(merged.get("learner.memory")) == "gru" and "learner.n_step" not in explicit:
        merged.pop("learner.n_step", None)  # a default gives way, since memory needs it to be 1

    top = {key: value for key, value in merged.items() if "." not in key}
    top.update(environment=name, algo=plugins.canonical(algo))
    if "curriculum" in flags or ("curriculum" in top and "stages" not in top):
        top["stages"] = curricula.stages(str(top["curriculum"]), environment)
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
    # Unused settings return to their base values, so that config.toml, which omits them, is enough.
    applicable = section(_drop_unused(merged, config.unused(), explicit, algo), "learner")
    return replace(config, learner=learner.Settings.parse(applicable)), environment


def _recipe(file: FlatSettings, requested: FlatSettings) -> str:
    recipe = _word(requested.get("recipe", "tuned"))
    if recipe not in recipes.RECIPES:
        raise unknown("recipe", recipe, recipes.RECIPES)
    if file.keys() >= RUN_CONFIG_KEYS and recipe != _word(file["recipe"]):
        raise InputError(
            f"This config is a run's own, and holds every setting of the {file['recipe']} recipe, "
            f"so the {recipe} recipe would change nothing. Name the environment instead."
        )
    return recipe


def _recipe_entry(name: str, environment: Environment) -> str:
    if name in registry.DESCRIPTIONS:
        return recipes.entry_for(name, environment.options)
    if environment.kind == "robot":
        return "robot"
    return "large-team" if len(environment.spec.agents) > LARGE_TEAM else "custom"


def _overrides(
    file: FlatSettings, flags: FlatSettings, preset: Preset
) -> tuple[list[FlatSettings], set[str]]:
    """What outranks the recipe, weakest first; and the keys that the user chose for this run."""
    defines = prefixed("learner", preset.defines)
    explicit = {*flags, *(f"learner.{key}" for key in preset.changes())}
    if _word(flags.get("algo", file.get("algo"))) == _word(file.get("algo", flags.get("algo"))):
        return [defines, file, flags], explicit | (
            set() if file.keys() >= RUN_CONFIG_KEYS else {*file}
        )
    # A flag replaces the file's algorithm, and with it whatever made that algorithm what it was.
    replaced = PRESETS.get(_word(file["algo"]))
    structure = prefixed("learner", replaced.defines if replaced else {})
    return [{k: v for k, v in file.items() if k not in structure}, defines, flags], explicit


def _merge(tables: Iterable[FlatSettings]) -> FlatSettings:
    """Later tables win."""
    merged: FlatSettings = {}
    for table in tables:
        if "learner.hidden" in table:  # it is for all networks, unless told otherwise alongside
            merged.pop("learner.critic_hidden", None)
        merged.update(table)
    return merged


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
