"""Running statistics never make training see another policy or critic than the real one."""

import jax
import numpy as np
import pytest

from coterie.config.resolve import resolve
from coterie.learners.replay import Experience
from coterie.training.collectors import WorldCollector
from coterie.training.loop import Loop

PIXELS = {"env.image_size": 16, "learner.image_encoder": "convolutions", "learner.hidden": [8]}
PIXELS |= {"run.envs": 4, "learner.batch_size": 32, "learner.normalise_observations": True}


def trained(rounds, **settings):
    config, world = resolve("reference-3d", {}, PIXELS | settings)
    loop = Loop(config, world)
    collector = WorldCollector(loop, world, None)
    state = collector.reset(loop.init()._replace(storage=loop.buffer.empty()), seed=0)
    state = collector.run(jax.device_put(state), rounds)
    return loop.learner, state, Experience(loop.buffer, state.storage, state.rounds)


@pytest.mark.slow
def test_a_picture_has_the_same_features_in_a_critic_its_target_and_any_batch():
    frozen = {"learner.critic_lr": 1e-12, "run.learning_starts": 0, "run.steps_per_update": 4}
    learner, state, experience = trained(40, algo="ddpg", **frozen)

    @jax.jit
    def features(state):
        state, batch = learner.sample(state, experience, jax.random.key(0))
        online, target = (twins[0].extractors[0] for twins in state.critic[:2])
        seen = batch.view.observations[0]
        alone = jax.tree.map(lambda x: x[:, :1], seen)
        in_batch = online.encode(seen).features[:, :1]
        return in_batch, online.encode(alone).features, target.encode(alone).features

    in_batch, alone, in_target = features(state.learner)
    np.testing.assert_allclose(alone, in_batch, atol=1e-5)
    np.testing.assert_allclose(in_target, in_batch, atol=1e-4)
    assert abs(in_batch[..., :16]).mean() > 0.15  # with statistics that never moved, about 0.05


@pytest.mark.slow
def test_ppos_first_ratio_is_one():
    # With one step of training for each rollout, ρ = 1 leaves −mean(A), which is 0.
    whole = {"run.steps_per_update": 32, "learner.epochs": 1, "learner.last_layer_init": 0.5}
    _, state, _ = trained(8 * 3, algo="ippo", **whole)
    assert state.metric_sums.recent["updates"] == 3
    assert state.metric_sums.recent["learner"]["actor_loss"] == pytest.approx(0, abs=1e-5)
