"""From a JAX function to an ONNX graph, for the primitives that policies are made of.

General converters lean on the internals of JAX and Flax, and break with their releases. A traced
policy is a short list of primitives, most of which are one ONNX operator each.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import Literal
from onnx import helper, numpy_helper

from coterie.errors import RunError

OPSET, IR_VERSION = 17, 8  # of 2022, so that older runtimes read the files too
BATCH = "batch"

Value = str  # the name of a tensor in the graph

OPERATORS = {
    "abs": "Abs",
    "add": "Add",
    "and": "And",
    "copy": "Identity",
    "div": "Div",
    "eq": "Equal",
    "exp": "Exp",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
    "max": "Max",
    "min": "Min",
    "mul": "Mul",
    "neg": "Neg",
    "not": "Not",
    "or": "Or",
    "round": "Round",
    "sign": "Sign",
    "sqrt": "Sqrt",
    "stop_gradient": "Identity",
    "sub": "Sub",
    "tanh": "Tanh",
}
# Primitives that call another program, and the parameter that holds it.
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def to_onnx(
    function: Callable[..., Sequence[Any]],
    inputs: Mapping[str, jax.ShapeDtypeStruct],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    """`function` of one example, as a model whose inputs and outputs lead with a batch axis."""
    (batch,) = jax.export.symbolic_shape(BATCH)
    with jax.enable_x64():  # spaces hold int64 and float64, though networks never do
        batched = [jax.ShapeDtypeStruct((batch, *x.shape), x.dtype) for x in inputs.values()]
        traced = jax.make_jaxpr(jax.vmap(function))(*batched)
    graph = Graph(first_input=next(iter(inputs)))
    for name, result in zip(outputs, graph.inline(traced, list(inputs)), strict=True):
        graph.nodes.append(helper.make_node("Identity", [result], [name]))
    graph.prune(outputs)
    entries, exits = map(_port, inputs, traced.in_avals), map(_port, outputs, traced.out_avals)
    return helper.make_model(
        helper.make_graph(graph.nodes, "policy", [*entries], [*exits], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )


class Graph:
    """The nodes so far. Method `_name` translates the primitive of that name."""

    def __init__(self, first_input: Value) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.first_input = first_input

    def inline(self, traced: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = traced.jaxpr
        given = [*map(self.constant, traced.consts), *arguments]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(x: Any) -> Value:
            dtype = x.aval.dtype
            return self.constant(x.val, dtype) if isinstance(x, Literal) else values[x]

        for step in jaxpr.eqns:
            results = self.translate(step, [read(x) for x in step.invars])
            results = results if step.primitive.multiple_results else [results]
            values.update(zip(step.outvars, results, strict=True))
        return [read(x) for x in jaxpr.outvars]

    def translate(self, step: Any, arguments: list[Value]) -> Any:
        name = step.primitive.name
        if name in OPERATORS:
            return self.node(OPERATORS[name], *arguments)
        if name in CALLS:
            return self.inline(step.params[CALLS[name]], arguments)
        if not hasattr(self, f"_{name}"):
            raise _untranslatable(step)
        return getattr(self, f"_{name}")(step, *arguments)

    def node(self, operator: str, *inputs: Value, results: int = 0, **attributes: Any) -> Any:
        """The operator's result, or a list of them if told how many."""
        names = [f"value_{len(self.nodes)}_{index}" for index in range(results or 1)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names if results else names[0]

    def constant(self, value: Any, dtype: Any = None) -> Value:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def prune(self, outputs: Sequence[Value]) -> None:
        """Drop all that the outputs do not depend on, such as statistics kept for training."""
        needed = set(outputs)
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
        self.nodes = [node for node in self.nodes if needed.intersection(node.output)]
        self.constants = [constant for constant in self.constants if constant.name in needed]

    def integers(self, values: Any) -> Value:
        return self.constant(values, np.int64)

    def shape(self, sizes: Sequence[Any]) -> Value:
        """A shape as a tensor. Its one size that is not known yet is that of the batch."""
        if not any(map(_is_batch, sizes)):
            return self.integers(sizes)
        pieces = [
            self.node("Shape", self.first_input, end=1) if free else self.integers(list(run))
            for free, run in groupby(sizes, _is_batch)
        ]
        return self.node("Concat", *pieces, axis=0)

    def reshape(self, x: Value, sizes: Sequence[Any]) -> Value:
        return self.node("Reshape", x, self.shape(sizes), allowzero=1)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return x if list(order) == sorted(order) else self.node("Transpose", x, perm=order)

    def cast(self, x: Value, dtype: Any) -> Value:
        return self.node("Cast", x, to=_element_type(dtype))

    # Number by number

    def _convert_element_type(self, step: Any, x: Value) -> Value:
        return self.cast(x, _result(step).dtype)

    def _ne(self, step: Any, x: Value, y: Value) -> Value:
        return self.node("Not", self.node("Equal", x, y))

    def _rem(self, step: Any, x: Value, y: Value) -> Value:
        return self.node("Mod", x, y, fmod=1)

    def _rsqrt(self, step: Any, x: Value) -> Value:
        return self.node("Reciprocal", self.node("Sqrt", x))

    def _square(self, step: Any, x: Value) -> Value:
        return self.node("Mul", x, x)

    def _sinh(self, step: Any, x: Value) -> Value:
        """ONNX Runtime has no Sinh for float64."""
        twice = self.node("Sub", self.node("Exp", x), self.node("Exp", self.node("Neg", x)))
        return self.node("Div", twice, self.constant(2, _result(step).dtype))

    def _select_n(self, step: Any, which: Value, if_false: Value, if_true: Value) -> Value:
        return self.node("Where", which, if_true, if_false)

    # Rearranging

    def _reshape(self, step: Any, x: Value) -> Value:
        return self.reshape(self.transpose(x, step.params["dimensions"] or ()), _result(step).shape)

    def _squeeze(self, step: Any, x: Value) -> Value:
        return self.node("Squeeze", x, self.integers(step.params["dimensions"]))

    def _transpose(self, step: Any, x: Value) -> Value:
        return self.transpose(x, step.params["permutation"])

    def _broadcast_in_dim(self, step: Any, x: Value) -> Value:
        shape, kept = _result(step).shape, step.params["broadcast_dimensions"]
        if new := [axis for axis in range(len(shape)) if axis not in kept]:
            x = self.node("Unsqueeze", x, self.integers(new))
        return self.node("Expand", x, self.shape(shape))

    def _iota(self, step: Any) -> Value:
        shape, axis = _result(step).shape, step.params["dimension"]
        counting = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
        return self.node("Expand", self.constant(counting, _result(step).dtype), self.shape(shape))

    def _concatenate(self, step: Any, *pieces: Value) -> Value:
        """Without empty pieces, whose shapes ONNX Runtime warns about."""
        filled = [x for x, var in zip(pieces, step.invars, strict=True) if 0 not in var.aval.shape]
        return self.node("Concat", *(filled or pieces), axis=step.params["dimension"])

    def _stack(self, step: Any, *pieces: Value) -> Value:
        axis = step.params["axis"]
        rows = [self.node("Unsqueeze", x, self.integers([axis])) for x in pieces]
        return self.node("Concat", *rows, axis=axis)

    def _unstack(self, step: Any, x: Value) -> list[Value]:
        rows = [self.integers(index) for index in range(len(step.outvars))]
        return [self.node("Gather", x, row, axis=step.params["axis"]) for row in rows]

    def _split(self, step: Any, x: Value) -> list[Value]:
        sizes, axis = step.params["sizes"], step.params["axis"]
        return self.node("Split", x, self.integers(sizes), axis=axis, results=len(sizes))

    def _slice(self, step: Any, x: Value) -> Value:
        starts, ends = step.params["start_indices"], step.params["limit_indices"]
        strides = step.params["strides"] or [1] * len(starts)
        axes = self.integers(range(len(starts)))
        return self.node(
            "Slice", x, self.shape(starts), self.shape(ends), axes, self.shape(strides)
        )

    def _pad(self, step: Any, x: Value, filler: Value) -> Value:
        before, after, between = zip(*step.params["padding_config"], strict=True)
        if any(between):
            raise _untranslatable(step)
        return self.node("Pad", x, self.integers(before + after), filler)

    def _gather(self, step: Any, x: Value, indices: Value) -> Value:
        """Indexing some axes with arrays, while the others are paired off or taken whole."""
        axes, shape = step.params["dimension_numbers"], step.invars[0].aval.shape
        whole = _others(len(shape), (*axes.operand_batching_dims, *axes.start_index_map))
        if len(whole) != len(axes.offset_dims):
            raise _untranslatable(step)
        paired = axes.start_indices_batching_dims
        order = [*paired, *_others(step.invars[1].aval.ndim, paired)]
        picked = self.node(
            "GatherND",
            self.transpose(x, [*axes.operand_batching_dims, *axes.start_index_map, *whole]),
            self.transpose(self.cast(indices, np.int64), order),
            batch_dims=len(paired),
        )
        homes = _others(_result(step).ndim, axes.offset_dims)  # of the indices' axes in the result
        places = [*(homes[axis] for axis in order[:-1]), *axes.offset_dims]
        return self.transpose(picked, np.argsort(places).tolist())

    # Along an axis

    def _dot_general(self, step: Any, x: Value, matrix: Value) -> Value:
        left, right = (operand.aval.ndim for operand in step.invars)
        if right != 2 or step.params["dimension_numbers"] != (((left - 1,), (0,)), ((), ())):
            raise _untranslatable(step)
        dtype = _result(step).dtype  # JAX lets the operands' types differ
        return self.node("MatMul", self.cast(x, dtype), self.cast(matrix, dtype))

    def _reduce_sum(self, step: Any, x: Value) -> Value:
        return self.node("ReduceSum", x, self.integers(step.params["axes"]), keepdims=0)

    def _reduce_or(self, step: Any, x: Value) -> Value:
        return self.cast(self._reduce_sum(step, self.cast(x, np.int32)), bool)

    def _argmax(self, step: Any, x: Value) -> Value:
        (axis,) = step.params["axes"]
        return self.cast(self.node("ArgMax", x, axis=axis, keepdims=0), _result(step).dtype)

    def _top_k(self, step: Any, x: Value) -> list[Value]:
        count, axis = self.integers([step.params["k"]]), step.params["axis"]
        values, indices = self.node("TopK", x, count, axis=axis, results=2)
        return [values, self.cast(indices, step.outvars[1].aval.dtype)]


def _port(name: str, array: Any) -> onnx.ValueInfoProto:
    shape = [BATCH, *array.shape[1:]]
    return helper.make_tensor_value_info(name, _element_type(array.dtype), shape)


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _is_batch(size: Any) -> bool:
    return jax.export.is_symbolic_dim(size)


def _result(step: Any) -> Any:
    return step.outvars[0].aval


def _others(rank: int, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def _untranslatable(step: Any) -> RunError:
    return RunError(
        f"JAX {jax.__version__} traces this policy with a use of '{step.primitive.name}' that "
        "Coterie cannot write as ONNX. Upgrade Coterie, or export with an earlier JAX."
    )
