"""What holds around every public function that uses JAX."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import jax
from pydantic import create_model

from coterie._internal.jax_settings import Placement, own_settings, with_present_settings
from coterie._internal.options import Options
from coterie._internal.streams import tolerating_closed_output
from coterie.errors import RunError

NUMBERS = (int, int | None, float, float | None)


def entry_point(function: Callable[..., Any], placement: Placement) -> Callable[..., Any]:
    """`function`, with its numeric keywords checked as settings are, and run inside `working`."""
    parameters = inspect.signature(function).parameters.values()
    fields: Any = {p.name: (p.annotation, p.default) for p in parameters if p.annotation in NUMBERS}
    numbers = create_model("Numbers", __base__=Options, **fields)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if given := {name: keywords[name] for name in fields if name in keywords}:
            keywords |= numbers.parse(given).model_dump(include=set(given))
        if keywords.get("callback") is not None:
            keywords["callback"] = with_present_settings(keywords["callback"])
        with working(placement):
            return function(*arguments, **keywords)

    call.__module__ = "coterie"  # where pickle will find it
    return call


@contextlib.contextmanager
def working(placement: Placement = "default") -> Iterator[None]:
    """Coterie's JAX settings, output that cannot fail, and plain words if memory runs out."""
    try:
        with tolerating_closed_output(), own_settings(placement):
            yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        exhausted = "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower()
        if not (exhausted or isinstance(error, MemoryError)):
            raise
        detail = str(error).partition("\n")[0].rstrip(".") or "an allocation failed"
        raise RunError(
            f"Memory ran out ({detail}). Free some, or lower learner.batch_size, learner.hidden, "
            "run.replay_size or run.envs."
        ) from error
