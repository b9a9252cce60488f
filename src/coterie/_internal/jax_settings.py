"""The JAX settings that Coterie computes under. They hold in one thread, and only for a while."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import jax
from jax._src.config import config_states  # `jax` exports only some of these context managers
from jaxlib.xla_client import make_cpu_client

from coterie._internal.compilation_cache import persistent_cache

# JAX's defaults, for the settings that would change results or refuse ordinary code.
_DEFAULTS = {
    "jax_enable_x64": False,
    "jax_numpy_rank_promotion": "allow",
    "jax_numpy_dtype_promotion": "standard",
    "jax_default_matmul_precision": None,
    "jax_softmax_custom_jvp": False,
    "jax_default_prng_impl": "threefry2x32",
    "jax_threefry_partitionable": True,
    "jax_random_seed_offset": 0,
    "jax_high_dynamic_range_gumbel": False,
    "jax_legacy_prng_key": "allow",
    "jax_debug_key_reuse": False,
    "jax_transfer_guard_host_to_device": "allow",
    "jax_transfer_guard_device_to_device": "allow",
    "jax_transfer_guard_device_to_host": "allow",
}
# JAX retires a setting once its default is the only behaviour.
DEFAULTS = {config_states[k]: value for k, value in _DEFAULTS.items() if k in config_states}

Placement = Literal["default", "cpu", "later"]
"""Where to compute. `later` leaves JAX's backends unopened, for an inner scope to choose."""


@contextlib.contextmanager
def own_settings(placement: Placement = "default") -> Iterator[None]:
    """The defaults above, the persistent cache, and Coterie's own client if on the CPU."""
    on_cpu = placement == "cpu" or (placement == "default" and platform() == "cpu")
    with applied(DEFAULTS | ({jax.default_device: _cpu()} if on_cpu else {})), persistent_cache():
        yield


@contextlib.contextmanager
def applied(settings: Mapping[Any, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for setting, value in settings.items():
            stack.enter_context(setting(value))
        yield


def with_present_settings(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which will see the settings that hold now, even inside `own_settings`."""
    return applied({each: each.value for each in (*DEFAULTS, jax.default_device)})(function)


def unmet_defaults() -> dict[Any, Any]:
    return {setting: value for setting, value in DEFAULTS.items() if setting.value != value}


def device() -> Any:
    """Where JAX computes at present."""
    chosen = jax.default_device.value  # a device, a platform's name or None
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def platform() -> str:
    return device().platform


@functools.cache
def _cpu() -> Any:
    """A client that runs each call at once: a hand-over to a thread outlasts a small network.

    JAX's own client would keep that choice for good, and opening it opens any GPU as well.
    """
    client: Any = make_cpu_client(asynchronous=False)
    return client.local_devices()[0]
