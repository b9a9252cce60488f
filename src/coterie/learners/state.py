"""All that a learner changes, and the running statistics in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
from jaxtyping import Array, Float, Int

from coterie.learners.extra_losses import ExtraLoss
from coterie.learners.optimisers import TrainState
from coterie.learners.replay import Batch
from coterie.nets.encoders.extractor import FeatureExtractor
from coterie.nets.normalisation import ObservationNormaliser, RunningMeanVariance, ValueNormaliser
from coterie.nets.policy import JointPolicy
from coterie.spec import EnvSpec, View

Metrics = dict[str, Float[Array, ""]]


class Normalisers(NamedTuple):
    observations: Sequence[ObservationNormaliser]  # one for each group
    state: RunningMeanVariance | None
    values: ValueNormaliser | None

    def update_inputs(self, spec: EnvSpec, view: View) -> Normalisers:
        """With the statistics of observations and of the global state moved on by a batch."""
        groups = zip(self.observations, view.observations, spec.slices, strict=True)
        return self._replace(
            observations=tuple(each.update(x, view.alive[agents]) for each, x, agents in groups),
            state=self.state
            and self.state.update_robustly(view.state[None], view.alive.any(0)[None]),
        )

    def normalise_inputs(self, batch: Batch) -> Batch:
        def normalise(view: View) -> View:
            groups = zip(self.observations, view.observations, strict=True)
            state = self.state.standardise(view.state[None])[0] if self.state else view.state
            return view._replace(observations=tuple(each(x) for each, x in groups), state=state)

        return batch._replace(
            is_raw=None,
            view=normalise(batch.view),
            next_view=normalise(batch.next_view),
            intermediate_views=batch.intermediate_views and normalise(batch.intermediate_views),
        )


class LearnerState(eqx.Module):
    """A learner that needs more, as SAC does its temperature, adds fields in a subclass."""

    policy: TrainState  # the actors or utilities: a `PolicyNetwork` for each group
    critic: TrainState  # the critics or the mixer, which only training needs
    extra_losses: TrainState[Sequence[ExtraLoss]]
    normalisers: Normalisers
    metrics: Metrics  # the latest value of each
    updates: Int[Array, ""]

    @property
    def joint_policy(self) -> JointPolicy:
        return JointPolicy(self.policy.params, self.normalisers.observations)

    def replace(self, **fields: Any) -> Self:
        return type(self)(**{**vars(self), **fields})

    def update_batch_statistics(self, batch: Batch) -> Self:
        """Show a normalised batch to every encoder, so that any batch normalisation keeps up."""

        def update(extractor: FeatureExtractor) -> FeatureExtractor:
            return extractor.update_statistics(batch.view.observations[extractor.group_index])

        return self.replace(
            policy=map_networks(FeatureExtractor, update, self.policy),
            critic=map_networks(FeatureExtractor, update, self.critic),
        )


def map_networks[Node](module_type: type[Node], function: Any, state: TrainState) -> TrainState:
    """Apply `function` to each module of this type, in the trained networks and their targets."""
    params, target = jax.tree.map(
        lambda node: function(node) if isinstance(node, module_type) else node,
        (state.params, state.target),
        is_leaf=lambda node: isinstance(node, module_type),
    )
    return state._replace(params=params, target=target)
