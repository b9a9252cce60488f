"""Walking through a traced JAX function, one primitive operation at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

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
# XLA stores the results of these. It fuses most others into whatever uses them.
STORED = ("dot_general", "conv_general_dilated", "optimization_barrier", "sort")


def interpret[Value](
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


def peak_bytes(traced: Any) -> int:
    """About the most that a jaxpr holds at once, its arguments aside. Compiling would be slower."""
    jaxpr = getattr(traced, "jaxpr", traced)
    uses = [*(operation.invars for operation in jaxpr.eqns), jaxpr.outvars]
    last_use = {id(x): index for index, inputs in enumerate(uses) for x in inputs}
    held: dict[int, set[Any]] = {}  # by live value: the stored values that it is computed from
    peak = 0
    for index, operation in enumerate(jaxpr.eqns):
        sources = set().union(*(held.get(id(x), ()) for x in operation.invars))
        inner = max(map(peak_bytes, jaxprs_in_params(operation.params)), default=0)
        peak = max(peak, inner + _bytes(set().union(*held.values())))
        for x in operation.outvars:
            stored = inner or operation.primitive.name in STORED or _bytes([x]) < _bytes(sources)
            held[id(x)] = {x} if stored else sources
        peak = max(peak, _bytes(set().union(*held.values())))
        held = {key: value for key, value in held.items() if last_use.get(key, 0) > index}
    return peak


def _bytes(values: Iterable[Any]) -> int:
    return sum(x.aval.size * x.aval.dtype.itemsize for x in values if hasattr(x.aval, "dtype"))
