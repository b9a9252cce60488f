"""A run's config.toml, which holds its recipe's settings among its user's, used for another run."""

from coterie._internal import plugins
from coterie._internal.options import Options
from coterie.config.keys import FlatSettings, merge, prefixed, section
from coterie.config.presets import Preset
from coterie.config.schema import RunSettings
from coterie.config.tuning import RecipeTuning
from coterie.envs.registry import DESCRIPTIONS, name_of
from coterie.errors import InputError
from coterie.learners.registry import learner_class

# A run's config holds every setting, and so these, which people seldom all write.
TELLTALE_KEYS = {"recipe", "learner.adam_eps", "learner.reward_scale", "run.checkpoint_seconds"}


def is_run_config(file: FlatSettings) -> bool:
    return file.keys() >= TELLTALE_KEYS | {"environment", "algo"}


def require_same_task(file: FlatSettings, environment: str, recipe: str) -> None:
    """One user's environment may replace another, since its file may just have moved."""
    if recipe != str(file["recipe"]).strip().lower():
        raise InputError(
            f"This config is a run's own, and holds every setting of the {file['recipe']} recipe, "
            f"so the {recipe} recipe would change nothing. Name the environment instead."
        )
    own = name_of(str(file["environment"]))
    if own != environment and DESCRIPTIONS.keys() & {own, environment}:
        raise InputError(
            f"This config is a run's own, and holds every setting for {own}, so {environment} "
            "would get none of its own. Start a new run, with only the settings that you chose."
        )


def carried_over(
    file: FlatSettings, algo: str, own: RecipeTuning, tuning: RecipeTuning
) -> FlatSettings:
    """All of the file or, for another algorithm or recipe entry, what its user had chosen."""
    own_algo = plugins.canonical(str(file["algo"]))
    if (own_algo, own.entry) == (plugins.canonical(algo), tuning.entry):
        return file
    try:
        preset = Preset.named(own_algo)
    except InputError:
        if plugins.is_reference(algo):  # its file has moved
            return file
        raise
    learner = learner_class(preset.learner, section(file, "learner"))
    base = _base("learner", learner.Settings) | _base("run", RunSettings)
    defaults = base | merge(
        [*own.defaults(preset, learner.kind), prefixed("learner", preset.defines)]
    )
    if file.get("learner.hidden") != defaults["learner.hidden"]:
        defaults["learner.critic_hidden"] = []  # as choosing `hidden` left it
    return {k: v for k, v in file.items() if k not in defaults or v != defaults[k]}


def _base(name: str, options: type[Options]) -> FlatSettings:
    return prefixed(name, options.model_construct().model_dump(mode="json"))
