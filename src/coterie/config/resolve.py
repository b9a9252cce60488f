"""From what a user asks for to a full config: defaults, then recipe, then file, then flags."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from coterie._internal import plugins
from coterie.config import curricula, recipes
from coterie.config.keys import SECTIONS, FlatSettings, flatten
from coterie.config.presets import PRESETS, Preset
from coterie.config.schema import Config, RunSettings, TopLevel
from coterie.envs import registry
from coterie.envs.base import Environment
from coterie.errors import InputError, unknown
from coterie.learners.settings import KINDS, LearnerSettings
from coterie.runs.folder import Location, read_toml
from coterie.spec import EnvSpec

NAMES_A_FILE = ("environment", "algo", "learner.mixer", "curriculum")
CROWD = 10  # agents; a user's environment with more gets the defaults for a crowd


def read_config(location: Location) -> FlatSettings:
    """A config file's settings. Files that it names are looked for beside it first."""
    settings = flatten(read_toml(location))
    if isinstance(settings.get("env"), str):
        raise InputError(f"In '{location}', write environment = ...; [env] holds its options.")
    return {key: beside(Path(location).parent, key, value) for key, value in settings.items()}


def beside(folder: Path, key: str, value: Any) -> Any:
    """A setting's value, with the file that it names found in `folder` if it is there."""
    if key not in NAMES_A_FILE or not isinstance(value, str):
        return value
    there = str(folder / value)
    return there if Path(re.sub(r"\.py:\w+$", ".py", there)).is_file() else value


def resolve(
    source: registry.Source | None, file: FlatSettings, flags: FlatSettings
) -> tuple[Config, Environment]:
    """Decide and check every setting. `source`, if given, overrides the `environment` key."""
    asked = _merge([file, flags])
    _check_keys(asked)
    source = asked.get("environment") if source is None else source
    if source is None:
        raise InputError(
            "Name an environment, as in `coterie train reference`. See `coterie list`."
        )
    name, recipe = registry.name_of(source), str(asked.get("recipe", "tuned")).strip().lower()
    if recipe not in recipes.RECIPES:
        raise unknown("recipe", recipe, recipes.RECIPES)

    built_in = name in registry.DESCRIPTIONS
    env_options = _section(
        _merge([*(recipes.layers(name, recipe) if built_in else []), asked]), "env"
    )
    _check_savable(env_options)
    hints = RunSettings.parse(_section(asked, "run"), "run.")
    environment = registry.make(source, env_options, infos=hints.infos, workers=hints.workers)
    entry = _entry(name, environment)

    algo = str(asked.get("algo") or recipes.default_algorithm(entry))
    preset = Preset.named(algo)
    if preset.learner not in KINDS:
        raise unknown("learner", preset.learner, KINDS)
    kind = KINDS[preset.learner]
    # An algorithm named by a flag outranks whatever the file says for its own.
    replaced = flags.get("algo", algo) != file.get("algo", algo)
    insisted = flags if replaced else asked
    _check_learner_keys(_section(insisted, "learner"), kind, algo)
    defines = {f"learner.{key}": value for key, value in preset.defines.items()}
    defaults = [_relevant(layer, kind) for layer in recipes.layers(entry, recipe, preset)]
    if environment.horizon and environment.horizon > hints.max_episode_steps:
        defaults.append({"run.max_episode_steps": environment.horizon})
    middle = [_relevant(file, kind), defines] if replaced else [defines, file]
    chosen = _merge([*defaults, *middle, flags])
    if chosen.get("learner.memory") == "gru" and "learner.n_step" not in asked:
        chosen.pop("learner.n_step", None)

    top = {key: value for key, value in chosen.items() if "." not in key}
    top.update(environment=name, algo=plugins.anchor(algo))
    if "curriculum" in flags or ("curriculum" in top and "stages" not in top):
        top["stages"] = curricula.stages(str(top["curriculum"]), environment)
    if "init" in top:
        top["init"] = str(Path(str(top["init"])).expanduser().resolve())
    config = Config(
        TopLevel.parse(top),
        environment.options.model_dump(mode="json", exclude_none=True) if built_in else env_options,
        kind.parse(_section(chosen, "learner"), "learner."),
        RunSettings.parse(_section(chosen, "run"), "run."),
        environment.spec,
        environment.kind == "pettingzoo",
    )
    if reason := objection(preset, config.learner, environment.spec):
        raise InputError(f"{algo} {reason}. Try {_alternative(algo, entry, environment.spec)}.")
    for key, need in config.unused().items():
        if key in insisted or key.removeprefix("learner.") in preset.changes():
            raise InputError(f"{key} does not apply to {algo} here: it needs {need}. Leave it out.")
        chosen.pop(key, None)
    # What config.toml leaves out must not depend on the recipe.
    return replace(config, learner=kind.parse(_section(chosen, "learner"))), environment


def objection(preset: Preset, settings: LearnerSettings, spec: EnvSpec) -> str | None:
    if preset.alike and len(spec.groups) > 1:
        first, second = (group.agents[0] for group in spec.groups[:2])
        return f"needs identical spaces, but those of agents {first} and {second} differ"
    return settings.objection(spec)


def fitting(spec: EnvSpec) -> list[str]:
    """The built-in algorithms that can serve an environment."""
    return [
        name
        for name, preset in PRESETS.items()
        if not objection(preset, KINDS[preset.learner].parse(preset.defines), spec)
    ]


def _entry(name: str, environment: Environment) -> str:
    """Which entry of the recipes serves this environment."""
    if name in registry.DESCRIPTIONS:
        return recipes.entry_for(name, environment.options)
    if environment.kind == "robot":
        return "robot"
    return "crowd" if len(environment.spec.agents) > CROWD else "custom"


def _alternative(algo: str, entry: str, spec: EnvSpec) -> str:
    """The default, and a method of the same learner if one fits."""
    names = [recipes.default_algorithm(entry), *fitting(spec)]
    same = [name for name in names if PRESETS[name].learner == Preset.named(algo).learner]
    return (
        " or ".join(dict.fromkeys(n for n in [*same[:1], names[0]] if n != algo))
        or "other settings"
    )


def _merge(layers: Iterable[FlatSettings]) -> FlatSettings:
    merged: FlatSettings = {}
    for layer in layers:
        if "learner.hidden" in layer:  # it is for all networks, unless told otherwise alongside
            merged.pop("learner.critic_hidden", None)
        merged.update(layer)
    return merged


def _section(settings: FlatSettings, section: str) -> dict[str, Any]:
    prefix = f"{section}."
    return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}


def _relevant(layer: FlatSettings, kind: type[LearnerSettings]) -> FlatSettings:
    """Without the keys of other learners, which a recipe may hold."""
    foreign = {key for other in KINDS.values() for key in other.model_fields} - {*kind.model_fields}
    return {k: v for k, v in layer.items() if k.removeprefix("learner.") not in foreign}


def _check_keys(asked: FlatSettings) -> None:
    known = [
        *TopLevel.model_fields,
        *(f"run.{key}" for key in RunSettings.model_fields),
        *(f"learner.{key}" for kind in KINDS.values() for key in kind.model_fields),
    ]
    for key in asked:
        if key in known or key.startswith("env."):
            continue
        section, _, last = key.rpartition(".")
        if homes := [full for full in known if full.rpartition(".")[2] == last]:
            raise InputError(f"Unknown setting '{key}'. Did you mean '{homes[0]}'?")
        if section in SECTIONS or difflib.get_close_matches(key.lower(), known, cutoff=0.75):
            raise unknown("setting", key, dict.fromkeys(known))
        raise InputError(
            f"Unknown setting '{key}'. Keys start with learner., run. or env., as in env.{last}."
        )


def _check_learner_keys(asked: Mapping[str, Any], kind: type[LearnerSettings], algo: str) -> None:
    for key in asked.keys() - kind.model_fields.keys():
        owner = next(name for name, other in KINDS.items() if key in other.model_fields)
        raise InputError(
            f"learner.{key} does not apply to {algo}: it is for the {owner} learner. Leave it out."
        )


def _check_savable(options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        try:
            tomli_w.dumps({key: value})
        except TypeError:
            raise InputError(
                f"env.{key} = {value!r} cannot be saved in a config. Give a number, text, list or "
                "table, or bind the value inside the function that makes the environment."
            ) from None
