import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from coterie.nets.distributions import ActionDistribution
from coterie.spec import Branch

BRANCHES = (Branch(False, 1, 0), Branch(True, 3, 1))
KEY = jax.random.key(0)
P = np.array([0.2, 0.3, 0.5])


def distribution(count, mask=None, logits=None):
    raw = jnp.tile(jnp.array([0.5, *(np.log(P) if logits is None else logits)]), (1, count, 1))
    return ActionDistribution(BRANCHES, raw, mask, jnp.full(raw.shape, np.log(0.4)))


def test_symbols_are_hard_and_follow_the_softmax():
    said = np.asarray(distribution(20_000).sample(KEY))[0, :, 1:]
    assert set(said.ravel()) == {0, 1}
    np.testing.assert_allclose(said.mean(0), P, atol=0.015)


def test_gradients_pass_through_hard_symbols():
    def last_symbol(raw):
        return ActionDistribution(BRANCHES, raw).sample(KEY)[..., 3].sum()

    slope = jax.grad(last_symbol)(distribution(100).outputs).sum((0, 1))
    assert slope[3] > 0 > slope[1]


def test_no_masked_choice_is_taken_even_with_huge_logits():
    masked = distribution(500, np.array([1, 1, 0, 1], bool), logits=[-1e20, 1e20, -1e20])
    for action in (masked.mode(), masked.sample(KEY)):
        assert not action[..., 2].any()
        assert (action[..., 1:].sum(-1) == 1).all()


def test_log_probability_and_entropy_agree_with_scipy():
    move = stats.norm(np.tanh(0.5), 0.4)
    found = distribution(1).log_prob(jnp.array([[[0.9, 0, 1, 0]]]))
    assert found[0, 0] == pytest.approx(move.logpdf(0.9) + np.log(0.3), rel=1e-5)
    np.testing.assert_allclose(
        np.ravel(distribution(1).entropies()), [move.entropy(), stats.entropy(P)], rtol=1e-5
    )


def test_the_squashed_entropy_is_that_of_the_samples():
    action, (entropy, _) = distribution(50_000).squashed_sample(KEY)
    estimate = stats.differential_entropy(np.asarray(action[0, :, 0]))
    assert entropy.mean() == pytest.approx(estimate, abs=0.02)


def test_saturation_is_the_share_of_outputs_at_a_limit():
    raw = jnp.array([[[4.0, 0, 0, 0], [0.0, 20, 0, 0]]])
    assert ActionDistribution(BRANCHES, raw).saturation() == (1 + 3) / 8
