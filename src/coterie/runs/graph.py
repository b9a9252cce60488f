"""A JAX function as plain data: a list of array operations, which runs without its Python.

`jax.export` does the same for any function, but promises to read its files for six months only.
These graphs name nothing but public `jax.lax` functions, and only those that are listed here.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from coterie._internal.tracing import interpret
from coterie.errors import InputError

ELEMENTWISE = """
    abs add asinh atan atan2 atanh ceil clamp cos cosh div eq erf erfc exp expm1 floor ge gt
    is_finite le log log1p logistic lt max min mul ne neg pow rem rsqrt select_n sign sin sinh sqrt
    square sub tan tanh
"""

# By primitive: the function that takes its inputs and then the values of these parameters.
OPERATIONS: dict[str, tuple[Callable[..., Any], str]] = {
    **{name: (getattr(lax, name), "") for name in ELEMENTWISE.split()},
    **{name: (getattr(lax, f"bitwise_{name}"), "") for name in ("and", "or", "xor", "not")},
    **{
        f"reduce_{name}": (getattr(lax, f"reduce_{name}"), "axes")
        for name in ("sum", "prod", "max", "min", "and", "or")
    },
    "argmax": (lambda x, axes, dtype: lax.argmax(x, axes[0], dtype), "axes index_dtype"),
    "argmin": (lambda x, axes, dtype: lax.argmin(x, axes[0], dtype), "axes index_dtype"),
    "broadcast_in_dim": (lax.broadcast_in_dim, "shape broadcast_dimensions"),
    "concatenate": (lambda *x: lax.concatenate(x[:-1], x[-1]), "dimension"),
    "conv_general_dilated": (
        lambda *x: _convolve(*x),
        "window_strides padding lhs_dilation rhs_dilation dimension_numbers feature_group_count "
        "batch_group_count",
    ),
    "convert_element_type": (lax.convert_element_type, "new_dtype"),
    "cumsum": (lax.cumsum, "axis reverse"),
    "dot_general": (lax.dot_general, "dimension_numbers precision preferred_element_type"),
    "dynamic_slice": (lambda x, *rest: lax.dynamic_slice(x, rest[:-1], rest[-1]), "slice_sizes"),
    "gather": (
        lambda x, indices, axes, sizes, mode, fill: lax.gather(
            x,
            indices,
            lax.GatherDimensionNumbers(*axes),
            sizes,
            mode=lax.GatherScatterMode[mode.upper()],
            fill_value=fill,
        ),
        "dimension_numbers slice_sizes mode fill_value",
    ),
    "integer_pow": (lax.integer_pow, "y"),
    "iota": (lax.broadcasted_iota, "dtype shape dimension"),
    "pad": (lax.pad, "padding_config"),
    **{
        f"reduce_window_{name}": (
            lambda x, *window, start=start, reduce=reduce: lax.reduce_window(
                x, start, reduce, *window
            ),
            "window_dimensions window_strides padding base_dilation window_dilation",
        )
        for name, start, reduce in (("max", -np.inf, lax.max), ("sum", 0.0, lax.add))
    },
    "reshape": (lax.reshape, "new_sizes dimensions"),
    "rev": (lax.rev, "dimensions"),
    "round": (lambda x, to: lax.round(x, lax.RoundingMethod[to.upper()]), "rounding_method"),
    "slice": (lax.slice, "start_indices limit_indices strides"),
    "sort": (lambda *x: lax.sort(x[:-3], *x[-3:]), "dimension is_stable num_keys"),
    "split": (lax.split, "sizes axis"),
    "squeeze": (lax.squeeze, "dimensions"),
    "stack": (lambda *x: jnp.stack(x[:-1], x[-1]), "axis"),
    "tile": (jnp.tile, "reps"),
    "top_k": (lambda x, k, axis: lax.top_k(x, k, axis=axis), "k axis"),
    "transpose": (lax.transpose, "permutation"),
    "unstack": (lambda x, axis: jnp.unstack(x, axis=axis), "axis"),
}
CONSTANT = "constant"


class Graph(TypedDict):
    """Values are numbered in the order in which they arise, starting with the inputs."""

    inputs: list[str]  # the dtype of each
    nodes: list[tuple[str, list[int], list[Any]]]  # operation, input values, parameters
    outputs: list[int]


def trace_graph(function: Callable[..., Sequence[Any]], *examples: Any) -> Graph:
    """The graph of `function`, for arrays shaped as the examples are."""
    with jax.disable_jit():  # which unrolls any `scan`
        traced = jax.make_jaxpr(function)(*examples)
    graph = Graph(inputs=[x.dtype.name for x in traced.in_avals], nodes=[], outputs=[])
    count = len(examples)

    def add(name: str, inputs: list[int], parameters: Sequence[Any], results: int) -> range:
        nonlocal count
        graph["nodes"].append((name, inputs, _plain(parameters)))
        return range(count, count := count + results)

    def constant(x: np.ndarray) -> int:
        return add(CONSTANT, [], (x.ravel().tolist(), x.dtype, x.shape), 1)[0]

    def apply(operation: JaxprEqn, inputs: list[int]) -> range:
        name = operation.primitive.name
        parameters = [operation.params.get(key) for key in _operation(name)[1].split()]
        return add(name, inputs, parameters, len(operation.outvars))

    graph["outputs"] = interpret(traced, range(count), constant, apply)
    return graph


def run_graph(graph: Graph, *inputs: Any) -> list[jax.Array]:
    values = [jnp.asarray(x, dtype) for x, dtype in zip(inputs, graph["inputs"], strict=True)]
    for name, arguments, parameters in graph["nodes"]:
        function: Callable[..., Any] = _constant if name == CONSTANT else _operation(name)[0]
        values += jax.tree.leaves(function(*(values[i] for i in arguments), *_tuples(parameters)))
    return [values[index] for index in graph["outputs"]]


def _operation(name: str) -> tuple[Callable[..., Any], str]:
    if name not in OPERATIONS:
        raise InputError(
            f"The policy uses JAX's operation '{name}', which a saved policy cannot hold. Write "
            "its networks with array operations alone: no randomness, callbacks, `.at[]` updates, "
            "`while_loop` or `cond` (use `jnp.where`)."
        )
    return OPERATIONS[name]


def _convolve(*arguments: Any) -> jax.Array:
    named: list[Any] = [*arguments[:6], lax.ConvDimensionNumbers(*arguments[6]), *arguments[7:]]
    return lax.conv_general_dilated(*named)


def _constant(values: Sequence[Any], dtype: str, shape: Sequence[int]) -> np.ndarray:
    return np.array(values, dtype).reshape(shape)


def _plain(value: Any) -> Any:
    """As JSON holds it."""
    if isinstance(value, Enum):
        return value.name.lower()
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
