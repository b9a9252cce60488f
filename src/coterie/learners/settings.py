"""The `learner.` settings, and which environments each combination can serve."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, model_validator

from coterie._internal import plugins
from coterie._internal.options import Options
from coterie.errors import unknown
from coterie.spec import EnvSpec

MIXERS = ("sum", "monotonic", "unconstrained")
MAX_TABLE = 4096  # combinations of choices that a tabulated utility will score

Count = Annotated[int, Field(ge=1)]
Steps = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Widths = tuple[Annotated[int, Field(ge=1, le=8192)], ...]


def _mixer(name: str) -> str:
    name = plugins.anchor(name)
    if name not in (*MIXERS, "none") and not plugins.is_reference(name):
        raise ValueError(str(unknown("mixer", name, MIXERS)).rstrip("?."))
    return name


class LearnerSettings(Options):
    """What all learners share."""

    kind: ClassVar[str]

    gamma: Share = 0.95
    """Discount per step."""
    batch_size: Annotated[int, Field(ge=1, le=2**18)] = 256
    """Transitions in each gradient step."""
    hidden: Annotated[Widths, Field(min_length=1)] = (64, 64)
    """Widths of the hidden layers, for all networks."""
    critic_hidden: Widths = ()
    """Other widths for the networks that give values. Setting `hidden` alone clears it."""
    share: bool = False
    """Like agents share weights. They also get an identity, unless they are interchangeable."""
    actor_lr: Positive = 1e-3
    """Adam's learning rate for actors and proposals."""
    critic_lr: Positive = 1e-3
    """Adam's learning rate for critics, utilities and mixers."""
    lr_decay_steps: Steps = 0
    """Steps over which the learning rates fall linearly to a tenth. 0: constant."""
    adam_eps: Positive = 1e-8
    """Adam's epsilon."""
    grad_clip: Amount = 0.0
    """Largest norm of a gradient. 0: no limit."""
    weight_decay: Amount = 0.0
    """L2 penalty on weights."""
    layer_norm: bool = True
    """RMS-normalise the hidden layers of the networks that give values."""
    actor_layer_norm: bool = False
    """The same for actors and proposals."""
    last_layer_init: Amount = 0.01
    """Last layers start uniform within plus or minus this. 0: like the other layers."""
    normalise_observations: bool = False
    """Standardise observations and state, and subtract the mean picture."""
    min_deviation: Amount = 0.0
    """Standardising divides by at least this, so at 1 it only ever shrinks an input."""
    normalise_values: bool = False
    """Learn the offset and size of returns, so that the scale of rewards does not matter."""
    reward_scale: Positive = 1.0
    """Factor on rewards, after any normalisation. Reported returns are never scaled."""
    memory: Literal["none", "gru"] = "none"
    """Give each agent a recurrent memory."""
    memory_size: Count = 64
    """Units in the memory."""
    sequence_length: Count = 16
    """Steps that gradients flow back through the memory."""
    image_encoder: Literal["patches", "convolutions"] = "patches"
    """Fast patches, or the thesis's convolutions with batch normalisation."""

    @property
    def window(self) -> int:
        """Consecutive steps that one sample needs."""
        return self.sequence_length if self.memory == "gru" else 1

    @property
    def team_reward(self) -> bool:
        """Whether the agents' rewards are averaged into one."""
        return False

    @property
    def reads_facts(self) -> bool:
        return False

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        """The settings that would have no effect, each with what it needs."""
        return {
            **_unless(
                self.memory == "gru", "learner.memory = 'gru'", "memory_size sequence_length"
            ),
            **_unless(self.normalise_observations, "normalised observations", "min_deviation"),
            **_unless(_has_images(spec), "observations with images", "image_encoder"),
        }

    def objection(self, spec: EnvSpec) -> str | None:
        """Why these settings cannot serve the environment, to follow the algorithm's name."""
        return None


class OffPolicySettings(LearnerSettings):
    """What the learners that use replay share."""

    tau: Annotated[float, Field(gt=0, le=1)] = 0.01
    """How far target networks move towards the trained ones."""
    target_every: Count = 1
    """Updates between moves of the target networks."""
    n_step: Annotated[int, Field(ge=1, le=100)] = 1
    """Rewards summed before bootstrapping."""
    mixer: Annotated[str, AfterValidator(_mixer)] = "monotonic"
    """`sum`, `monotonic`, `unconstrained` or `file.py:Class`; for a Q-learner also `none`."""
    mixer_width: Count = 64
    """Width of the built-in hypernetworks and of their mixing layer."""
    noise: Amount = 0.1
    """Deviation of the Gaussian exploration on moves, which span [-1, 1]."""
    epsilon: Share = 0.0
    """Chance that an agent takes a uniformly random action."""
    explore_half_life: Steps = 0
    """Steps in which `noise` and `epsilon` decay half way to their floor. 0: constant."""
    explore_floor: Share = 0.1
    """The share of `noise` and `epsilon` that never decays."""
    random_steps: Steps = 0
    """Steps of uniformly random actions at the start."""

    @model_validator(mode="after")
    def _memory_steps_once(self) -> "OffPolicySettings":
        if self.memory == "gru" and self.n_step > 1:
            raise ValueError(f"learner.n_step = {self.n_step}: with memory it must be 1.")
        return self

    @property
    def window(self) -> int:
        return max(super().window, self.n_step)

    @property
    def sets_noise(self) -> bool:
        """Whether `noise` is the deviation of exploration, which some actors learn instead."""
        return True

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        hyper = self.mixer in ("monotonic", "unconstrained")
        decays = self.epsilon or (self.sets_noise and _first(spec, discrete=False))
        return {
            **super().unused(spec),
            **_unless(hyper, "a hypernetwork as the mixer", "mixer_width"),
            **_unless(_first(spec, discrete=False), "continuous actions", "noise"),
            **_unless(self.explore_half_life, "learner.explore_half_life", "explore_floor"),
            **_unless(decays, "fixed noise or learner.epsilon", "explore_half_life explore_floor"),
        }


class ActorCriticSettings(OffPolicySettings):
    kind = "actor-critic"

    critic: Literal["own", "agent", "team", "branch", "part", "factored"] = "agent"
    """What a critic sees and which reward it predicts: see the page on algorithms."""
    others: Literal["replay", "current"] = "replay"
    """Where the other agents' actions come from in an actor's gradient."""
    exploration: Literal["fixed", "learned", "entropy"] = "fixed"
    """Noise of a set deviation, of a learned one, or SAC's with a learned temperature."""
    twins: Annotated[int, Field(ge=1, le=10)] = 1
    """Critics trained side by side."""
    pessimism: Share = 1.0
    """The target is the twins' minimum at 1, and their mean at 0."""
    actor_every: Count = 1
    """Critic updates for each actor update."""
    target_actor: bool = False
    """Next actions come from a slowly moving copy of the actor, not from the actor."""
    target_noise: Amount = 0.0
    """Deviation of the noise on next moves, clipped at 2.5 deviations."""
    raw_penalty: Amount = 1e-3
    """Penalty on the squared pre-activations of moves."""
    logit_penalty: Amount = 1e-3
    """Penalty on the squared logits of choices, which keeps every symbol in use."""
    action_penalty: Amount = 0.0
    """Penalty on the actor's squared actions."""
    temperature: Positive = 0.01
    """Where the entropy's weight starts."""
    move_entropy: float = -1.0
    """Entropy to aim for in each continuous channel, in nats."""
    choice_entropy: Share = 0.2
    """Entropy to aim for in each choice, as a share of its maximum."""
    fact_weight: Amount = 0.0
    """Weight of the regression of image features on the true positions."""
    actor_at: Literal["now", "next"] = "now"
    """Train the actor on a sample's first observation, or on the one that its target needs."""

    @property
    def team_reward(self) -> bool:
        return self.critic in ("team", "factored")

    @property
    def sets_noise(self) -> bool:
        return self.exploration == "fixed"

    @property
    def reads_facts(self) -> bool:
        return self.critic == "part" or self.fact_weight > 0

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        soft, moves = self.exploration == "entropy", _first(spec, discrete=False)
        several = self.critic in ("agent", "branch")
        return {
            **super().unused(spec),
            **_unless(self.critic == "factored", "a factored critic", "mixer mixer_width"),
            **_unless(several, "a joint critic per agent or branch", "others"),
            **_unless(not several or self.others == "current", "current actions", "actor_at"),
            **_unless(self.twins > 1, "learner.twins above 1", "pessimism"),
            **_unless(moves and not soft, "moves with plain noise", "noise target_noise"),
            **_unless(moves, "continuous actions", "raw_penalty action_penalty"),
            **_unless(_first(spec, discrete=True), "discrete actions", "logit_penalty"),
            **_unless(soft, "masac", "temperature"),
            **_unless(soft and moves, "masac and continuous actions", "move_entropy"),
            **_unless(soft and _first(spec, True), "masac and discrete actions", "choice_entropy"),
            **_unless(spec.visible_facts, "a world that gives true positions", "fact_weight"),
        }

    def objection(self, spec: EnvSpec) -> str | None:
        if self.critic in ("branch", "part") and not spec.credit:
            return "needs a reward that comes in parts, and this environment gives none"
        if self.critic == "part" and not (spec.facts_size and len(spec.groups) == 1):
            return "needs like agents and the facts of each, and this environment gives none"
        if self.critic == "part":
            for branch, parts in enumerate(zip(*spec.credit or (), strict=True)):
                if sorted(parts) != list(range(len(spec.agents))):
                    return (
                        "needs each part of the reward to be earned by one agent in each action "
                        f"branch, but spec.credit gives branch {branch} the parts {list(parts)}"
                    )
        if self.critic == "factored" and self.mixer == "none":
            return "needs a mixer, but learner.mixer = 'none'"
        if self.exploration == "learned" and not 0.01 <= self.noise <= 2:
            return f"starts its learned deviation at learner.noise = {self.noise}, not in [0.01, 2]"
        return None


class QSettings(OffPolicySettings):
    kind = "q-learning"

    maximiser: Literal["cem", "naf", "amortised", "enumerate"] = "cem"
    """How the best action is found."""
    double_q: bool = True
    """The trained utilities choose the next action and the targets score it."""
    cem_samples: Annotated[int, Field(ge=2)] = 64
    """Actions scored in each round of the search."""
    cem_elites: Annotated[int, Field(ge=2)] = 6
    """The best of them, to which the next round is fitted."""
    cem_iterations: Annotated[int, Field(ge=1, le=16)] = 2
    """Rounds of the search."""
    proposal_samples: Annotated[int, Field(ge=2)] = 3
    """Actions scored, the proposal included."""
    proposal_spread: Positive = 0.2
    """Deviation of the others around the proposal."""

    @model_validator(mode="after")
    def _elites_are_samples(self) -> "QSettings":
        if self.cem_elites > self.cem_samples:
            raise ValueError(
                f"learner.cem_elites = {self.cem_elites} exceeds "
                f"learner.cem_samples = {self.cem_samples}."
            )
        return self

    @property
    def team_reward(self) -> bool:
        return self.mixer != "none"

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        cem, proposed = self.maximiser == "cem", self.maximiser == "amortised"
        proposal = "proposal_samples proposal_spread actor_lr actor_layer_norm"
        return {
            **super().unused(spec),
            **_unless(cem, "the cem maximiser", "cem_samples cem_elites cem_iterations"),
            **_unless(proposed, "an actor or the amortised maximiser", proposal),
        }

    def objection(self, spec: EnvSpec) -> str | None:
        if self.maximiser != "enumerate":
            agent = _first(spec, discrete=True)
            return agent and f"needs continuous actions, but agent {agent} makes a discrete choice"
        if agent := _first(spec, discrete=False):
            return f"needs discrete actions, but agent {agent} has continuous ones"
        for group in spec.groups:
            if (count := math.prod(b.size**b.count for b in group.branches)) > MAX_TABLE:
                return f"scores up to {MAX_TABLE} actions, but agent {group.agents[0]} has {count}"
        return None


class OnPolicySettings(LearnerSettings):
    kind = "on-policy"

    central: bool = True
    """Values see the state as well as the agent's own observation."""
    epochs: Count = 4
    """Passes over each rollout, whose length is `run.steps_per_update`."""
    gae_lambda: Share = 0.95
    """How far advantages look ahead."""
    clip: Positive = 0.2
    """How far a probability ratio may move from 1."""
    entropy_bonus: Amount = 0.01
    """Weight of the entropy of choices."""
    move_entropy_bonus: Amount = 0.0
    """Weight of the entropy of moves."""
    noise: Annotated[float, Field(ge=0.01, le=2)] = 0.5
    """Where the learned deviation of moves starts."""

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        return {
            **super().unused(spec),
            **_unless(_first(spec, False), "continuous actions", "noise move_entropy_bonus"),
            **_unless(_first(spec, True), "discrete actions", "entropy_bonus"),
        }


KINDS: dict[str, type[LearnerSettings]] = {
    settings.kind: settings for settings in (ActorCriticSettings, QSettings, OnPolicySettings)
}


def _unless(condition: object, need: str, keys: str) -> dict[str, str]:
    return {} if condition else dict.fromkeys(keys.split(), need)


def _first(spec: EnvSpec, discrete: bool) -> str | None:
    """The first agent that has a discrete, or a continuous, action branch."""
    having = (g for g in spec.groups if any(b.discrete == discrete for b in g.branches))
    return next((group.agents[0] for group in having), None)


def _has_images(spec: EnvSpec) -> bool:
    return any(group.image_shapes for group in spec.groups)
