"""Which algorithms can serve an environment."""

from coterie.config.presets import PRESETS, Preset
from coterie.learners.registry import learner_class
from coterie.learners.settings import LearnerSettings
from coterie.spec import EnvSpec


def incompatibility(
    preset: Preset, spec: EnvSpec, settings: LearnerSettings | None = None
) -> str | None:
    """Why the algorithm cannot serve, with these settings or else with those that define it."""
    if preset.alike and len(spec.groups) > 1:
        first, second = (group.agents[0] for group in spec.groups[:2])
        return f"needs identical spaces, but those of agents {first} and {second} differ"
    if settings is None:
        settings = learner_class(preset.learner, preset.defines).Settings.parse(preset.defines)
    return settings.incompatibility(spec)


def compatible_algorithms(spec: EnvSpec) -> list[str]:
    return [name for name, preset in PRESETS.items() if not incompatibility(preset, spec)]


def alternatives(algo: str, default: str, spec: EnvSpec) -> str:
    """What to try instead: an algorithm of the same learner if one serves, and the default."""
    learner = Preset.named(algo).learner
    same = [n for n in [default, *compatible_algorithms(spec)] if PRESETS[n].learner == learner]
    names = dict.fromkeys(name for name in [*same[:1], default] if name != algo)
    return " or ".join(names) or "other settings"
