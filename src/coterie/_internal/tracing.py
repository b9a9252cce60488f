"""Walking through a traced JAX function, one primitive operation at a time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from jax.extend.core import JaxprEqn, Literal

Value = TypeVar("Value")

# Primitives that call another program, and the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
IDENTITIES = (
    "copy",
    "name",
    "optimization_barrier",
    "stop_gradient",
)  # if nothing is differentiated


def interpret(
    traced: Any,
    arguments: Sequence[Value],
    constant: Callable[[np.ndarray], Value],
    apply: Callable[[JaxprEqn, list[Value]], Sequence[Value]],
) -> list[Value]:
    """The results of a jaxpr, with its calls inlined. `apply` gives those of one operation."""
    jaxpr = getattr(traced, "jaxpr", traced)  # a closed one comes with its constants
    given = [*(constant(np.asarray(x)) for x in getattr(traced, "consts", ())), *arguments]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(x: Any) -> Value:
        dtype = x.aval.dtype
        return constant(np.asarray(x.val, dtype)) if isinstance(x, Literal) else values[x]

    for operation in jaxpr.eqns:
        name, inputs = operation.primitive.name, [read(x) for x in operation.invars]
        if name in CALLS:
            results: Sequence[Value] = interpret(
                operation.params[CALLS[name]], inputs, constant, apply
            )
        else:
            results = inputs if name in IDENTITIES else apply(operation, inputs)
        values.update(zip(operation.outvars, results, strict=True))
    return [read(x) for x in jaxpr.outvars]
