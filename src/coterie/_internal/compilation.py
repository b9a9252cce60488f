"""How Coterie compiles: XLA's options, and what is kept from fusing."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from coterie._internal import jax_settings

CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 1,  # runs as fast as level 3, and compiles sooner
    # Threads gain nothing at these sizes, and would make sums depend on the number of cores.
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cse_barrier_expander",  # so that `barrier` holds through fusion
}


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, tuned for small networks."""
    tuning = _cpu_options() if jax_settings.platform() == "cpu" else None
    jitted = jax.jit(function, compiler_options=tuning, **options)

    def call(*arguments: Any) -> Any:
        if not (unmet := jax_settings.unmet_defaults()):
            return jitted(*arguments)
        with jax_settings.applied(unmet):  # as when a user steps a `parallel_env`
            return jitted(*arguments)

    call.lower = jitted.lower  # type: ignore[attr-defined]
    return call


def accelerator_memory() -> int:
    """The bytes that JAX may use on its GPU, or 0 if it computes on the CPU."""
    return (jax_settings.device().memory_stats() or {}).get("bytes_limit", 0)


def random_key(*seeds: int) -> PRNGKeyArray:
    """A key for each distinct tuple of seeds. Philox compiles in half the time of JAX's default."""
    words = np.random.SeedSequence(seeds[0], spawn_key=seeds[1:]).generate_state(2)
    return jax.random.wrap_key_data(jax.device_put(words), impl="philox4x32")


def barrier(x: Array) -> Array:
    """`x`, computed once and stored, where XLA would redo the work inside each of its uses."""
    return jax.lax.optimization_barrier(x)


def sample_flat(
    distribution: Callable[..., Array], key: PRNGKeyArray, shape: Sequence[int]
) -> Array:
    """`distribution(key, shape)`, sampled in one row: a short last axis is not vectorised."""
    return barrier(distribution(key, (math.prod(shape),))).reshape(shape)


@functools.cache
def _cpu_options() -> dict[str, Any] | None:
    """XLA retires options from time to time, and refuses any that it does not know."""
    try:
        with jax_settings.own_settings("cpu"):
            jax.jit(lambda: (), compiler_options=CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:
        return None
    return CPU_OPTIONS
