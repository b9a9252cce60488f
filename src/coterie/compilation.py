"""How Coterie compiles."""

import jax

compiled = jax.jit
random_key = jax.random.key
