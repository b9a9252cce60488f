"""JAX's persistent cache of compiled programs: where Coterie keeps it, and its repair."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax._src import config  # the public `jax.config.update` would reach every thread
from jax.experimental.compilation_cache.compilation_cache import reset_cache

CACHE_BYTES = 2**30
CACHE_WARNING = r"Error (reading|writing) persistent compilation cache entry for '(\w+)'"
NO_LIMIT, JAX_MIN_SECONDS = -1, 1.0  # JAX's defaults, which show that the user chose nothing


@contextlib.contextmanager
def persistent_cache() -> Iterator[None]:
    """Cache all that is compiled here, except where the user has configured JAX otherwise."""
    found = jax.config.values
    with contextlib.ExitStack() as stack:
        if found["jax_compilation_cache_dir"] is None:
            folder = platformdirs.user_cache_path("coterie") / "compiled"
            stack.callback(reset_cache)  # or JAX would go on using the folder that it has opened
            stack.enter_context(config.compilation_cache_dir(str(folder)))
            if found["jax_compilation_cache_max_size"] == NO_LIMIT:
                stack.enter_context(config.compilation_cache_max_size(CACHE_BYTES))
        if found["jax_persistent_cache_min_compile_time_secs"] == JAX_MIN_SECONDS:
            stack.enter_context(config.persistent_cache_min_compile_time_secs(0.0))
        stack.enter_context(_repairing())
        yield


@contextlib.contextmanager
def _repairing() -> Iterator[None]:
    """Repair the cache when JAX warns of it, and hide the warning."""
    show = warnings.showwarning

    def handle(message: Any, *details: Any, **more: Any) -> None:
        if not (trouble := re.match(CACHE_WARNING, str(message))):
            show(message, *details, **more)
        elif folder := config.compilation_cache_dir.value:
            with contextlib.suppress(OSError):
                _repair(Path(folder), unreadable=trouble[2] if trouble[1] == "reading" else None)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", CACHE_WARNING)
        warnings.showwarning = handle
        yield


def _repair(folder: Path, unreadable: str | None) -> None:
    if unreadable:  # JAX never replaces an entry
        for entry in folder.glob(f"{unreadable}-*"):
            entry.unlink()
    elif config.compilation_cache_max_size.value != NO_LIMIT:
        # JAX writes nothing while any entry lacks its time of use. An empty one counts as oldest.
        for entry in folder.glob("*-cache"):
            entry.with_name(entry.name.removesuffix("cache") + "atime").touch()
