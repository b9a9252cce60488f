"""How Coterie compiles: XLA's options, the persistent cache, and what is kept from fusing."""

import contextlib
import functools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs
from jaxtyping import Array, PRNGKeyArray

CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 1,  # runs as fast as level 3, and compiles sooner
    # Threads gain nothing at these sizes, and would make sums depend on the number of cores.
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cse_barrier_expander",  # so that `barrier` holds through fusion
}
CACHE_BYTES = 2**30
CACHE_WARNING = r"Error (reading|writing) persistent compilation cache entry for '(\w+)'"

# Handing each call to another thread takes longer than a small network does. JAX reads this at its
# first computation, so a program that has already used JAX keeps what it had.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, tuned for small networks and cached between runs."""
    _enable_cache()
    return jax.jit(function, compiler_options=_tuning(), **options)


def accelerator_memory() -> int:
    """The bytes that JAX may use on its GPU, or 0 if it computes on the CPU."""
    return (jax.devices()[0].memory_stats() or {}).get("bytes_limit", 0)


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


@contextlib.contextmanager
def repairing_cache() -> Iterator[None]:
    """Hide JAX's warnings about the cache, and drop the damaged entries that it never replaces."""
    show = warnings.showwarning

    def handle(message: Any, *details: Any, **more: Any) -> None:
        if not (trouble := re.match(CACHE_WARNING, str(message))):
            show(message, *details, **more)
        elif trouble[1] == "reading":
            with contextlib.suppress(OSError):
                for entry in Path(_enable_cache()).glob(f"{trouble[2]}-*"):
                    entry.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", CACHE_WARNING)
        warnings.showwarning = handle
        yield


@functools.cache
def _tuning() -> dict[str, Any] | None:
    """XLA retires options from time to time, and refuses any that it does not know."""
    if jax.default_backend() != "cpu":
        return None
    try:
        with repairing_cache():
            jax.jit(lambda: (), compiler_options=CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:
        return None
    return CPU_OPTIONS


@functools.cache
def _enable_cache() -> str:
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = platformdirs.user_cache_path("coterie") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return jax.config.values["jax_compilation_cache_dir"]
