"""Running feature extractors over a training batch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from coterie.learners.replay import Batch
from coterie.nets.actor import Actor
from coterie.nets.communicator import Delivery, OverChannel, Sent, Unrounded
from coterie.nets.critics.base import CriticInputs, CriticNetwork
from coterie.nets.distributions import Action, ActionDistribution
from coterie.nets.encoders.extractor import (
    FeatureExtractor,
    Features,
    extract_sequence,
    extract_step,
)
from coterie.nets.policy import PolicyNetwork
from coterie.spec import View


class BatchFeatures(NamedTuple):
    """Each group's features. The compiler drops whichever of the two goes unused."""

    now: list[Features]  # of `batch.view`
    next: list[Features]  # of `batch.next_view`
    sent: Sent | None = None  # on the channel, at `batch.view`
    next_sent: Sent | None = None


def policy_features(networks: Sequence[PolicyNetwork], batch: Batch) -> BatchFeatures:
    """Any memory starts from what the agents remembered when they acted."""
    return _extract([network.extractor for network in networks], batch, over_channel)


def critic_inputs(
    critic: CriticNetwork, batch: Batch, actions: Sequence[Action], *, at_next: bool = False
) -> CriticInputs:
    """For `batch.view`, or for `batch.next_view`. Any memory starts from zeros."""
    forgetful = batch._replace(memory=None)
    features = _extract(critic.extractors, forgetful, lambda view: Unrounded(view.alive))
    if at_next:
        return CriticInputs.of(batch.next_view, features.next, actions)
    return CriticInputs.of(batch.view, features.now, actions)


def over_channel(view: View) -> Delivery:
    return OverChannel(view.alive, view.interference)


def distributions(
    actors: Sequence[Actor], features: Sequence[Features], view: View
) -> list[ActionDistribution]:
    groups = zip(actors, features, view.observations, strict=True)
    return [actor(x, observation.mask) for actor, x, observation in groups]


def _extract(
    extractors: Sequence[FeatureExtractor], batch: Batch, delivery: Callable[[View], Delivery]
) -> BatchFeatures:
    if not extractors:
        return BatchFeatures([], [])
    view, next_view, memory = batch.view, batch.next_view, batch.memory or [None] * len(extractors)
    if extractors[0].memory_size:
        keep = view.alive & ~batch.done
        now = extract_sequence(extractors, view.observations, memory, keep, delivery(view))
    else:
        now = extract_step(extractors, view.observations, memory, delivery(view))
    after = extract_step(extractors, next_view.observations, now.memory, delivery(next_view))
    return BatchFeatures(now.features, after.features, now.sent, after.sent)
