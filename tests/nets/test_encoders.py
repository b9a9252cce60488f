import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_worlds import box, network_config

from coterie.nets.encoders.extractor import FeatureExtractor, extract_sequence, extract_step
from coterie.nets.encoders.images import neighbourhoods, patches
from coterie.nets.layers import batch_renorm
from coterie.nets.normalisation import RunningMeanVariance, ValueNormaliser
from coterie.spec import Group, Observation

rng = np.random.default_rng(0)


def test_training_sequences_match_acting_and_never_cross_an_episodes_end():
    group = Group(("a", "b"), box(3), box(1))
    encoder = FeatureExtractor(group, network_config(group, memory="gru", memory_size=5))
    seen = rng.normal(size=(2, 6, 1, 3)).astype("float32")
    keep = np.broadcast_to((np.arange(6) != 2)[:, None], (2, 6, 1))

    def unroll(seen):
        return extract_sequence([encoder], [Observation(seen)], [None], keep, None).features[0]

    unrolled = unroll(seen)
    for time in range(6):
        if time in (0, 3):
            memory = jnp.zeros((2, 1, 5))
        (features,), (memory,), _ = extract_step(
            [encoder], [Observation(seen[:, time])], [memory], None
        )
        np.testing.assert_allclose(unrolled[:, time], features, atol=1e-6)

    slope = jax.grad(lambda x: unroll(x)[:, -1].sum())(seen)
    assert np.abs(slope).sum((0, 2, 3)).astype(bool).tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize(
    ("gather", "side", "stride", "padding"),
    [(lambda x: patches(x, 4), 4, 4, [(0, 2), (0, 1)]), (neighbourhoods, 3, 2, [(1, 1)] * 2)],
)
def test_matrix_products_on_patches_are_convolutions(gather, side, stride, padding):
    image, kernel = (
        jnp.array(rng.normal(size=(2, 10, 7, 3))),
        jnp.array(rng.normal(size=(side, side, 3, 5))),
    )
    expected = jax.lax.conv_general_dilated(
        image, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(gather(image) @ kernel.reshape(-1, 5), expected, atol=1e-4)


def test_batch_renormalisation_gives_running_values_and_batch_normalisations_gradient():
    x, dy = rng.normal(3, 2, (2, 1, 40, 5)).astype("float32")
    mean, variance = x.mean(1, keepdims=True), x.var(1, keepdims=True)
    np.testing.assert_allclose(batch_renorm(x, 1.0, 4.0), (x - 1) / 2, rtol=1e-5)
    (found,) = jax.vjp(lambda x: batch_renorm(x, mean, variance), x)[1](dy)
    (expected,) = jax.vjp(lambda x: (x - x.mean(1)) / x.std(1), x)[1](dy)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(st.integers(0, 1000), st.sampled_from([1e-6, 1.0, 1e6]))
def test_running_moments_are_those_of_the_living_at_any_scale(seed, scale):
    draws = np.random.default_rng(seed)
    x, alive = scale * (5 + draws.normal(size=(2, 40, 3))), draws.random((2, 40)) < 0.7
    moments, update = RunningMeanVariance.init(1, 3), jax.jit(RunningMeanVariance.update)
    for half in (slice(20), slice(20, 40)):
        moments = update(moments, x[:, half], alive[:, half])
    standard = np.asarray(jax.jit(RunningMeanVariance.standardise)(moments, x))[alive]
    np.testing.assert_allclose([standard.mean(0), standard.std(0) - 1], 0, atol=1e-3)


def test_rescaled_rewards_ignore_size_and_offset_and_keep_the_true_values():
    reward, discount = (
        rng.normal(size=(1, 500)).astype("float32"),
        np.full((1, 500), 0.9, "float32"),
    )

    def fit(reward):
        scale = ValueNormaliser.init(1).update(reward, discount, np.ones((1, 500)))
        return scale, scale.normalise_reward(reward, discount)

    (_, plain), (scale, shifted) = fit(reward), fit(1000 * reward + 5000)
    np.testing.assert_allclose(plain, shifted, atol=5e-3)
    # A critic that settles on r' / (1 - γ) stands for r / (1 - γ).
    np.testing.assert_allclose(
        scale.mean + scale.std * shifted / 0.1, 10_000 * reward + 50_000, rtol=1e-3, atol=1
    )
