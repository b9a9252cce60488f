"""Where a run's defaults come from: an environment's own recipe, or the general default."""

from pathlib import Path

from coterie.config import recipes
from coterie.config.general import GeneralDefault
from coterie.config.keys import FlatSettings, section
from coterie.config.presets import PRESETS, Preset
from coterie.config.schema import RunSettings
from coterie.envs.base import NO_LIMIT, Environment
from coterie.envs.look import Look
from coterie.runs.folder import Run, is_run
from coterie.spec import Sides


class RecipeTuning:
    """An entry in the recipes."""

    sides: Sides = ()
    reasons = ""
    episode_length: int | None = None

    def __init__(self, entry: str, recipe: str) -> None:
        self.entry, self.recipe = entry, recipe

    def algos(self) -> list[str]:
        """The default, then any to fall back on if the user's settings do not apply to it."""
        return [recipes.default_algorithm(self.entry)]

    def defaults(self, preset: Preset, kind: str) -> list[FlatSettings]:
        """The weakest first."""
        return recipes.for_preset(self.entry, self.recipe, preset, kind)


class GeneralTuning(RecipeTuning):
    """The general default's entry and, unless the paper's settings are wanted, its choices."""

    def __init__(self, environment: Environment, requested: FlatSettings, recipe: str) -> None:
        run = RunSettings.parse(section(requested, "run"), "run.")
        given = "max_episode_steps" in run.model_fields_set
        look = Look.at(environment, run.max_episode_steps if given else NO_LIMIT)
        self.episode_length = look.length
        self.sides = look.sides if run.sides is None else run.sides
        # The networks of the run behind `init` fit only its algorithm and its memory.
        init = Path(str(requested.get("init"))).expanduser()
        self.earlier = Run(init).config if "init" in requested and is_run(init) else {}
        remembers = look.needs_memory and "algo" not in requested  # a name means one structure
        if self.earlier:
            remembers = self.earlier["learner"]["memory"] == "gru"
        look = look._replace(sides=self.sides, needs_memory=remembers)
        self.default = GeneralDefault(environment, look)
        self.reasons = "" if recipe == "paper" else self.default.reasons
        super().__init__(self.default.entry, recipe)

    def algos(self) -> list[str]:
        if self.recipe == "paper":
            return super().algos()
        earlier = self.earlier.get("algo")
        return [str(earlier) if earlier in PRESETS else self.default.algo, *super().algos()]

    def defaults(self, preset: Preset, kind: str) -> list[FlatSettings]:
        general = super().defaults(preset, kind)
        if self.recipe == "paper":
            return general
        chosen = self.default.settings(kind)
        return [*general, {key: preset.tuned.get(key, value) for key, value in chosen.items()}]
