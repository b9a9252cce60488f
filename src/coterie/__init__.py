"""Train teams of agents to cooperate, and to invent a language while they do it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coterie._internal.version import __version__ as __version__
from coterie.errors import InputError, RunError

# For type checkers and editors. At run time, `__getattr__` imports each name when it is first used.
if TYPE_CHECKING:
    from coterie.config.check import check as check
    from coterie.config.listing import listing as listing
    from coterie.config.presets import Preset as Preset
    from coterie.envs.parallel_env import parallel_env as parallel_env
    from coterie.envs.robots import Robot as Robot
    from coterie.envs.world import World as World
    from coterie.evaluation.api import evaluate as evaluate
    from coterie.evaluation.api import language as language
    from coterie.evaluation.api import watch as watch
    from coterie.experiments.report.api import report as report
    from coterie.experiments.reproduction.api import reproduce as reproduce
    from coterie.experiments.sweep.api import sweep as sweep
    from coterie.exporting.api import export as export
    from coterie.learners.base import Learner as Learner
    from coterie.learners.extra_losses import ExtraLoss as ExtraLoss
    from coterie.learners.optimisers import Optimiser as Optimiser
    from coterie.nets.critics.base import Critic as Critic
    from coterie.nets.encoders.images import ImageEncoder as ImageEncoder
    from coterie.nets.encoders.observations import Encoder as Encoder
    from coterie.nets.mixers import Mixer as Mixer
    from coterie.nets.torsos import Torso as Torso
    from coterie.runs.folder import Run as Run
    from coterie.runs.policy import Policy as Policy
    from coterie.runs.policy import load as load
    from coterie.spec import EnvSpec as EnvSpec
    from coterie.spec import Group as Group
    from coterie.spec import Observation as Observation
    from coterie.spec import Speaker as Speaker
    from coterie.spec import View as View
    from coterie.training.api import resume as resume
    from coterie.training.api import train as train

# So that `import coterie` loads neither JAX nor MuJoCo.
_MODULES = {
    "config.check": ["check"],
    "config.listing": ["listing"],
    "config.presets": ["Preset"],
    "envs.parallel_env": ["parallel_env"],
    "envs.robots": ["Robot"],
    "envs.world": ["World"],
    "evaluation.api": ["evaluate", "language", "watch"],
    "experiments.report.api": ["report"],
    "experiments.reproduction.api": ["reproduce"],
    "experiments.sweep.api": ["sweep"],
    "exporting.api": ["export"],
    "learners.base": ["Learner"],
    "learners.extra_losses": ["ExtraLoss"],
    "learners.optimisers": ["Optimiser"],
    "nets.critics.base": ["Critic"],
    "nets.encoders.images": ["ImageEncoder"],
    "nets.encoders.observations": ["Encoder"],
    "nets.mixers": ["Mixer"],
    "nets.torsos": ["Torso"],
    "runs.folder": ["Run"],
    "runs.policy": ["Policy", "load"],
    "spec": ["EnvSpec", "Group", "Observation", "Speaker", "View"],
    "training.api": ["resume", "train"],
}
# The functions that use JAX, and where they compute.
_PLACEMENTS: dict[str, Any] = {
    **dict.fromkeys(["check", "evaluate", "language", "resume", "train", "watch"], "default"),
    **dict.fromkeys(["export", "load"], "cpu"),
    **dict.fromkeys(["parallel_env", "reproduce", "sweep"], "later"),
}

__all__ = ["InputError", "RunError"]
__all__ += [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            found = getattr(import_module(f"coterie.{module}"), name)
            if name in _PLACEMENTS:
                from coterie._internal.entry_points import entry_point

                found = entry_point(found, _PLACEMENTS[name])
            return globals().setdefault(name, found)
    raise AttributeError(f"module 'coterie' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
