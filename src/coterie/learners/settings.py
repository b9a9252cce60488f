"""The `learner.` settings that every learner has. Each learner's own are in its module."""

from typing import Annotated, Literal

from pydantic import Field

from coterie._internal import plugins
from coterie._internal.options import Options
from coterie.learners.extra_losses import EXTRA_LOSSES
from coterie.learners.optimisers import OPTIMISERS
from coterie.nets.encoders.images import IMAGE_ENCODERS
from coterie.nets.encoders.observations import ENCODERS
from coterie.nets.torsos import TORSOS
from coterie.spec import EnvSpec

Count = Annotated[int, Field(ge=1)]
Steps = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Proportion = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(ge=1, le=8192)]
Widths = tuple[Width, ...]


class LearnerSettings(Options):
    gamma: Proportion = 0.95
    """Discount per step."""
    batch_size: Annotated[int, Field(ge=1, le=2**18)] = 256
    """Transitions in each gradient step."""
    torso: Annotated[str, TORSOS.validator()] = "mlp"
    """The hidden layers of actors and utilities: `mlp` or `file.py:Class`."""
    encoder: Annotated[str, ENCODERS.validator()] = "concatenate"
    """From an observation to features: `concatenate` (images' and vector's) or `file.py:Class`."""
    image_encoder: Annotated[str, IMAGE_ENCODERS.validator()] = "patches"
    """Fast `patches`, the thesis's `convolutions` with batch normalisation, or `file.py:Class`."""
    hidden: Annotated[Widths, Field(min_length=1)] = (64, 64)
    """Widths of the hidden layers, for all networks."""
    critic_hidden: Widths = ()
    """Other widths for the networks that give values. Setting `hidden` alone clears it."""
    share: bool = False
    """Parameter sharing among like agents, who get an identity unless they are interchangeable."""
    optimiser: Annotated[str, OPTIMISERS.validator()] = "adam"
    """`adam`, `adamw` or `file.py:Class`."""
    actor_lr: Positive = 1e-3
    """Learning rate of actors and proposals."""
    critic_lr: Positive = 1e-3
    """Learning rate of critics, utilities, mixers and an extra loss's own weights."""
    lr_decay_steps: Steps = 0
    """Steps over which the learning rates fall linearly to a tenth. 0: constant."""
    adam_eps: Positive = 1e-8
    """Adam's epsilon."""
    grad_clip: NonNegative = 0.0
    """Largest norm of a gradient. 0: no limit."""
    weight_decay: NonNegative = 0.0
    """L2 penalty on weights; with `adamw`, decoupled weight decay."""
    layer_norm: bool = True
    """RMS-normalise the hidden layers of the networks that give values."""
    actor_layer_norm: bool = False
    """The same for actors and proposals."""
    last_layer_init: NonNegative = 0.01
    """Last layers start uniform within plus or minus this. 0: like the other layers."""
    normalise_observations: bool = False
    """Standardise observations and state by a running mean and variance, and centre images."""
    min_deviation: NonNegative = 0.0
    """Standardising divides by at least this, so at 1 it only ever shrinks an input."""
    normalise_values: bool = False
    """Learn the offset and size of returns (PopArt), so that the rewards' scale does not matter."""
    reward_scale: Positive = 1.0
    """Factor on rewards, after any normalisation. Reported returns are never scaled."""
    memory: Literal["none", "gru"] = "none"
    """Give each agent a recurrent memory."""
    memory_size: Width = 64
    """Units in the memory."""
    sequence_length: Count = 16
    """Steps that gradients flow back through the memory (truncated BPTT)."""
    extra_loss: Annotated[str, EXTRA_LOSSES.validator()] | None = None
    """An auxiliary loss on the policy's networks, as `file.py:Class`."""
    extra_loss_weight: NonNegative = 1.0
    """Its weight."""
    fact_weight: NonNegative = 0.0
    """Weight of the auxiliary regression of image features on the true positions."""

    @property
    def effective_memory_size(self) -> int:
        """Of each agent's memory, or 0 if it has none."""
        return self.memory_size if self.memory == "gru" else 0

    @property
    def sample_length(self) -> int:
        """Consecutive steps that one sample needs."""
        return self.sequence_length if self.effective_memory_size else 1

    def references(self) -> dict[str, str]:
        """The settings that name a user's own code."""
        texts = {key: value for key, value in self if isinstance(value, str)}
        return {key: text for key, text in texts.items() if plugins.is_well_formed_reference(text)}

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        """The settings that would have no effect, each with what it needs."""
        images = any(group.image_shapes for group in spec.groups)
        return {
            **unused_unless(
                self.effective_memory_size, "learner.memory = 'gru'", "memory_size sequence_length"
            ),
            **unused_unless(
                self.normalise_observations, "normalised observations", "min_deviation"
            ),
            **unused_unless(images, "observations with images", "image_encoder"),
            **unused_unless(self.extra_loss, "learner.extra_loss", "extra_loss_weight"),
            **unused_unless(spec.visible_facts, "a world that gives true positions", "fact_weight"),
        }

    def incompatibility(self, spec: EnvSpec) -> str | None:
        """Why they cannot serve an environment, as a phrase such as "needs discrete actions"."""
        return None


def unused_unless(condition: object, description: str, keys: str) -> dict[str, str]:
    """For `unused`: the settings named in `keys` have an effect only if `condition` holds."""
    return {} if condition else dict.fromkeys(keys.split(), description)


def first_agent(spec: EnvSpec, *, discrete: bool) -> str | None:
    """The first agent that has a discrete, or a continuous, action branch."""
    having = (g for g in spec.groups if any(b.discrete == discrete for b in g.branches))
    return next((group.agents[0] for group in having), None)
