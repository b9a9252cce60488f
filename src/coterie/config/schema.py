"""A run's settings once every one is decided: what `config.toml` holds."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from coterie._internal import plugins
from coterie._internal.fingerprints import Fingerprint
from coterie._internal.options import Options
from coterie.config.channel import ChannelSettings
from coterie.config.keys import prefixed
from coterie.envs import registry
from coterie.envs.base import CopyLimits
from coterie.learners.base import Learner
from coterie.learners.registry import BUILT_IN
from coterie.learners.settings import LearnerSettings, unused_unless
from coterie.runs.identity import ENVIRONMENT, Code
from coterie.spec import EnvSpec


class Stage(Options):
    """One stage of a curriculum. After the last comes the full task."""

    env: dict[str, Any]
    """The environment's options during this stage."""
    steps: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """Move on after this many steps in the stage."""
    success: Annotated[float, Field(gt=0, le=1)] | None = None
    """Move on once training episodes succeed this often."""

    @model_validator(mode="after")
    def _ends(self) -> Stage:
        if self.steps is None and self.success is None:
            raise ValueError("A stage needs a rule for moving on: give it steps, success or both.")
        return self


class TopLevel(Options):
    """The keys at the top of a config, which the flags of `coterie train` set."""

    environment: str
    """A built-in name, `file.py:function` or `module:function`."""
    algo: str
    """A built-in algorithm, or `file.py:preset`."""
    recipe: Literal["tuned", "paper", "general"] = "tuned"
    """Where the other settings start from."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Decides all that is random."""
    steps: Annotated[int, Field(ge=1, lt=2**31)]
    """Environment steps to train for, summed over copies."""
    curriculum: str | None = None
    """A built-in curriculum, or a TOML file of `[[stages]]`."""
    stages: tuple[dict[str, Any], ...] = ()
    """The curriculum's stages, which a config may also give directly."""
    init: str | None = None
    """A run whose networks to start from."""


class RunSettings(Options):
    """The `run.` settings."""

    envs: Annotated[int, Field(ge=1, le=65_536)] = 16
    """Copies of the environment that are stepped side by side."""
    envs_per_process: Annotated[int, Field(ge=1)] | None = None
    """The most copies that one process can hold. Unset: as a trial shows."""
    share_envs: bool | None = None
    """Evaluate on training's copies, where no more can be opened. Unset: as a trial shows."""
    steps_per_update: Annotated[float, Field(ge=0.01, le=10_000_000)] = 16
    """Environment steps per gradient update; for an on-policy learner, per rollout."""
    learning_starts: Annotated[int, Field(ge=0, lt=2**31)] = 1000
    """Steps before the first update."""
    replay_size: Annotated[int, Field(ge=1)] | None = None
    """Transitions that replay holds. Unset: 100,000, or what fits in 1 GB."""
    eval_every: Annotated[int, Field(ge=1)] = 20_000
    """Steps between evaluations. There is always one at the end."""
    eval_episodes: Annotated[int, Field(ge=1)] | None = None
    """Episodes in each evaluation. Unset: up to 32, and at most 1 for every 24 trained on."""
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 60
    """Time between checkpoints."""
    max_episode_steps: Annotated[int, Field(ge=1, lt=2**31)] = 1000
    """An episode that has not ended by then is cut. It rises for episodes that do end."""
    reward_offset: float | None = None
    """A constant in every reward, which training takes out in a way that changes no best policy."""
    episode_steps: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """The usual length of an episode, for which that constant is due."""
    sides: tuple[tuple[str, ...], ...] | None = None
    """The agents of each side, in a game where they compete. Unset: as random play shows."""
    infos: tuple[str, ...] = ()
    """Numeric entries of the environment's `infos` to report."""
    workers: Annotated[int, Field(ge=0, le=1024)] = 0
    """Processes that step the environment, this one included. 0: whatever is fastest."""
    tensorboard: bool = False
    """Also log to TensorBoard, under the run's folder."""

    @property
    def limits(self) -> CopyLimits:
        shared = bool(self.share_envs or self.envs_per_process)
        return CopyLimits(self.envs, self.envs_per_process, shared)

    def unused(self, on_policy: bool, kind: str) -> dict[str, str]:
        """`kind` is the environment's."""
        host, by_copy = (
            "a PettingZoo or Gymnasium environment",
            "workers envs_per_process share_envs",
        )
        return {
            **unused_unless(not on_policy, "a learner with replay", "replay_size learning_starts"),
            **unused_unless(kind == "pettingzoo", host, by_copy),
            **unused_unless(kind in ("pettingzoo", "batch"), "an environment with infos", "infos"),
            **unused_unless(self.reward_offset, "run.reward_offset", "episode_steps"),
        }


@dataclass(frozen=True)
class Config:
    top: TopLevel
    env: dict[str, Any]
    learner: LearnerSettings
    channel: ChannelSettings
    run: RunSettings
    learner_class: type[Learner]
    spec: EnvSpec  # the environment's, with the channel
    kind: str  # of environment
    reasons: str = ""  # for the settings that the general default chose

    @property
    def on_policy(self) -> bool:
        return self.learner_class.kind == "on-policy"

    @property
    def choices(self) -> str:
        """What the general default decides, and what it went by."""
        memory = "a memory" if self.learner.effective_memory_size else "no memory"
        chosen = (
            f"{self.top.algo}, gamma {self.learner.gamma:g}, {memory}, {self.top.steps:,} steps"
        )
        return f"Using {chosen}, for: {self.reasons}."

    @property
    def stages(self) -> list[Stage]:
        return [Stage.parse(s, f"stages[{i}].") for i, s in enumerate(self.top.stages)]

    def user_code(self) -> dict[str, str | type]:
        """Each part of the algorithm that is the user's own, by what it is, such as `torso`."""
        found: dict[str, str | type] = {**self.learner.references()}
        if plugins.is_reference(self.top.algo):
            found["algorithm"] = self.top.algo
        return found | ({} if self.learner_class in BUILT_IN else {"learner": self.learner_class})

    def fingerprints(self, factory: Fingerprint | None) -> Code:
        """Of all the user's own code and files. `factory` is for an environment given in Python."""
        found = {}
        if self.top.environment not in registry.DESCRIPTIONS:
            found[ENVIRONMENT] = factory or registry.fingerprint(self.top.environment)
        for name, code in self.user_code().items():
            if isinstance(code, str):
                plugins.load(code)  # which may not have happened since its last edit
            found[name] = plugins.fingerprint(code)
        references = self.learner.references()
        learner = {key: value for key, value in self.learner if key not in references}
        return Code(found, prefixed("env", self.env) | prefixed("learner", learner))

    def unused(self) -> dict[str, str]:
        """The dotted keys that have no effect here, each with what it needs."""
        run = self.run.unused(self.on_policy, self.kind)
        return prefixed("learner", self.learner.unused(self.spec)) | prefixed("run", run)

    def to_toml(self) -> dict[str, Any]:
        """Every setting that applies."""
        unused = self.unused()

        def table(name: str, options: Options) -> dict[str, Any]:
            values = options.model_dump(mode="json", exclude_none=True)
            return {key: value for key, value in values.items() if f"{name}.{key}" not in unused}

        top = {key: value for key, value in table("", self.top).items() if value != []}
        tables = {"env": self.env, "learner": table("learner", self.learner)}
        tables |= {"channel": table("channel", self.channel)} if self.spec.channel else {}
        return {**top, **tables, "run": table("run", self.run)}
