"""From what a user asks for to a full config: defaults, then recipe, then file, then flags."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from coterie._internal import plugins
from coterie.config import curricula, recipes
from coterie.config.compatibility import alternatives, incompatibility
from coterie.config.keys import FlatSettings, section
from coterie.config.presets import Preset
from coterie.config.schema import Config, RunSettings, TopLevel
from coterie.config.validation import check_keys, check_savable, other_learners_keys
from coterie.envs import registry
from coterie.envs.base import Environment
from coterie.errors import InputError, unknown
from coterie.learners.registry import BUILT_IN, learner_class

LARGE_TEAM = 10  # agents; a user's environment with more gets other defaults


def resolve(
    source: registry.Source | None, file: FlatSettings, flags: FlatSettings
) -> tuple[Config, Environment]:
    """Decide and check every setting. `source`, if given, overrides the `environment` key."""
    asked = _merge([file, flags])
    # An algorithm is loaded first, since a user's own learner may have settings of its own.
    named = Preset.named(str(asked["algo"])) if asked.get("algo") else None
    check_keys(asked, [*BUILT_IN, *([learner_class(named.learner, {})] if named else [])])
    source = asked.get("environment") if source is None else source
    if source is None:
        raise InputError(
            "Name an environment, as in `coterie train reference`. See `coterie list`."
        )
    name, recipe = registry.name_of(source), str(asked.get("recipe", "tuned")).strip().lower()
    if recipe not in recipes.RECIPES:
        raise unknown("recipe", recipe, recipes.RECIPES)

    built_in = name in registry.DESCRIPTIONS
    env_defaults = recipes.for_any_algorithm(name, recipe) if built_in else []
    check_savable(options := section(_merge([*env_defaults, asked]), "env"))
    run = RunSettings.parse(section(asked, "run"), "run.")
    environment = registry.make(source, options, infos=run.infos, workers=run.workers)
    entry = _recipe_entry(name, environment)

    algo = str(asked.get("algo") or recipes.default_algorithm(entry))
    preset = named or Preset.named(algo)
    defines = {f"learner.{key}": value for key, value in preset.defines.items()}
    # An algorithm named by a flag outranks whatever the file says for its own.
    replaced = flags.get("algo", algo) != file.get("algo", algo)
    overrides = [file, defines, flags] if replaced else [defines, file, flags]
    explicit = {*(flags if replaced else asked), *(f"learner.{key}" for key in preset.changes())}
    learner = learner_class(preset.learner, section(_merge(overrides), "learner"))
    defaults = recipes.for_preset(entry, recipe, preset, learner.kind)
    if environment.horizon and environment.horizon > run.max_episode_steps:
        defaults.append({"run.max_episode_steps": environment.horizon})
    chosen = _without(other_learners_keys(learner), _merge([*defaults, *overrides]), explicit, algo)
    if (
        str(chosen.get("learner.memory")).strip().lower() == "gru"
        and "learner.n_step" not in explicit
    ):
        chosen.pop("learner.n_step", None)

    top = {key: value for key, value in chosen.items() if "." not in key}
    top.update(environment=name, algo=plugins.canonical(algo))
    if "curriculum" in flags or ("curriculum" in top and "stages" not in top):
        top["stages"] = curricula.stages(str(top["curriculum"]), environment)
    if "init" in top:
        top["init"] = str(Path(str(top["init"])).expanduser().resolve())
    config = Config(
        TopLevel.parse(top),
        environment.options.model_dump(mode="json", exclude_none=True) if built_in else options,
        learner.Settings.parse(section(chosen, "learner"), "learner."),
        RunSettings.parse(section(chosen, "run"), "run."),
        learner,
        environment.spec,
        environment.kind == "pettingzoo",
    )
    if reason := incompatibility(preset, environment.spec, config.learner):
        instead = alternatives(algo, recipes.default_algorithm(entry), environment.spec)
        raise InputError(f"{algo} {reason}. Try {instead}.")
    # What config.toml leaves out must not depend on the recipe.
    used = section(_without(config.unused(), chosen, explicit, algo), "learner")
    return replace(config, learner=learner.Settings.parse(used)), environment


def _recipe_entry(name: str, environment: Environment) -> str:
    if name in registry.DESCRIPTIONS:
        return recipes.entry_for(name, environment.options)
    if environment.kind == "robot":
        return "robot"
    return "large-team" if len(environment.spec.agents) > LARGE_TEAM else "custom"


def _merge(tables: Iterable[FlatSettings]) -> FlatSettings:
    """Later tables win."""
    merged: FlatSettings = {}
    for table in tables:
        if "learner.hidden" in table:  # it is for all networks, unless told otherwise alongside
            merged.pop("learner.critic_hidden", None)
        merged.update(table)
    return merged


def _without(
    unused: dict[str, str], settings: FlatSettings, explicit: set[str], algo: str
) -> FlatSettings:
    """Drop the settings that would have no effect, and refuse those of them that the user gave."""
    for key, need in unused.items():
        if key in explicit:
            raise InputError(f"{key} does not apply to {algo} here: it needs {need}. Leave it out.")
    return {key: value for key, value in settings.items() if key not in unused}
