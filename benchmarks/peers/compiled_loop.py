"""The one loop in which both libraries' JAX worlds are timed."""

import jax
import jax.numpy as jnp
import numpy as np
from stopwatch import repeat
from workloads import HORIZON

EPISODES_PER_CALL = 2048  # over all copies: enough that the call from Python costs nothing


def time_world(step, state, action_shape, copies, seconds, jit=jax.jit):
    """`step(state, actions)` gives the next state, and all that an agent would be told."""
    episodes = max(EPISODES_PER_CALL // copies, 1)
    plan = jnp.asarray(np.random.default_rng(0).random((HORIZON, *action_shape), np.float32))

    def advance(carry, actions):
        state, told = step(carry[0], actions)
        # Outputs that nothing reads would be compiled away.
        return (state, jax.tree.map(jnp.add, carry[1], told)), None

    @jit
    def play_episodes(state, plan):
        sums = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, state, plan[0])[1])
        return jax.lax.fori_loop(
            0, episodes, lambda _, carry: jax.lax.scan(advance, carry, plan)[0], (state, sums)
        )

    repeat(
        lambda: jax.block_until_ready(play_episodes(state, plan)),
        episodes * HORIZON * copies,
        seconds,
    )
