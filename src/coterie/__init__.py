"""Train teams of agents to cooperate, and to invent a language while they do it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coterie.errors import InputError, RunError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from coterie.config.inspection import check, listing
    from coterie.config.presets import Preset
    from coterie.envs.parallel_env import parallel_env
    from coterie.envs.robots import Robot
    from coterie.envs.world import World
    from coterie.evaluation.api import evaluate, language, watch
    from coterie.experiments.report.api import report
    from coterie.experiments.reproduction.api import reproduce
    from coterie.experiments.sweep.api import sweep
    from coterie.exporting import export
    from coterie.runs.folder import Run
    from coterie.runs.policy import Policy, load
    from coterie.spec import EnvSpec, Group, Observation, Speaker, View
    from coterie.training.api import resume, train

# Each name is imported when first used, so that `import coterie` loads neither JAX nor MuJoCo.
_HOMES = {
    "envs.parallel_env": ["parallel_env"],
    "envs.robots": ["Robot"],
    "envs.world": ["World"],
    "experiments.report.api": ["report"],
    "experiments.reproduction.api": ["reproduce"],
    "experiments.sweep.api": ["sweep"],
    "exporting": ["export"],
    "runs.folder": ["Run"],
    "runs.policy": ["Policy", "load"],
    "spec": ["EnvSpec", "Group", "Observation", "Speaker", "View"],
    "training.api": ["resume", "train"],
    "config.inspection": ["check", "listing"],
    "config.presets": ["Preset"],
    "evaluation.api": ["evaluate", "language", "watch"],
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
