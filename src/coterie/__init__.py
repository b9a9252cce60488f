"""Train teams of agents to cooperate, and to invent a language while they do it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coterie.errors import InputError, RunError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from coterie.envs.facade import parallel_env
    from coterie.envs.robots import Robot
    from coterie.envs.world import World
    from coterie.experiments.report import report
    from coterie.experiments.reproduction.reproduce import reproduce
    from coterie.experiments.sweep import sweep
    from coterie.runs.export import export
    from coterie.runs.folder import Run
    from coterie.runs.policy import Policy, load
    from coterie.spec import EnvSpec, Group, Observation, Speaker, View
    from coterie.training.api import resume, train
    from coterie.training.inspection import check, listing
    from coterie.training.presets import Preset
    from coterie.training.review import evaluate, language, watch

# Each name is imported when first used, so that `import coterie` loads neither JAX nor MuJoCo.
_HOMES = {
    "envs.facade": ["parallel_env"],
    "envs.robots": ["Robot"],
    "envs.world": ["World"],
    "experiments.report": ["report"],
    "experiments.reproduction.reproduce": ["reproduce"],
    "experiments.sweep": ["sweep"],
    "runs.export": ["export"],
    "runs.folder": ["Run"],
    "runs.policy": ["Policy", "load"],
    "spec": ["EnvSpec", "Group", "Observation", "Speaker", "View"],
    "training.api": ["resume", "train"],
    "training.inspection": ["check", "listing"],
    "training.presets": ["Preset"],
    "training.review": ["evaluate", "language", "watch"],
}

__all__ = [
    "EnvSpec",
    "Group",
    "InputError",
    "Observation",
    "Policy",
    "Preset",
    "Robot",
    "Run",
    "RunError",
    "Speaker",
    "View",
    "World",
    "check",
    "evaluate",
    "export",
    "language",
    "listing",
    "load",
    "parallel_env",
    "report",
    "reproduce",
    "resume",
    "sweep",
    "train",
    "watch",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"coterie.{module}"), name)
    raise AttributeError(f"module 'coterie' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
