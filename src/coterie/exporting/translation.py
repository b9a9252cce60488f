"""From a JAX function to an ONNX graph, for the primitives that policies are made of.

General converters lean on the internals of JAX and Flax, and break with their releases. A traced
policy is a short list of primitives, most of which are one ONNX operator each.
"""

from collections.abc import Callable, Mapping, Sequence
from string import ascii_letters
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import JaxprEqn
from onnx import helper, numpy_helper

from coterie._internal.tracing import interpret
from coterie.errors import RunError

OPSET, IR_VERSION = 17, 8  # of 2022, so that older runtimes read the files too
BATCH = "batch"

Value = str  # the name of a tensor in the graph

OPERATORS = {
    "abs": "Abs",
    "add": "Add",
    "and": "And",
    "asinh": "Asinh",
    "atan": "Atan",
    "atanh": "Atanh",
    "ceil": "Ceil",
    "cos": "Cos",
    "cosh": "Cosh",
    "div": "Div",
    "eq": "Equal",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "log": "Log",
    "logistic": "Sigmoid",
    "lt": "Less",
    "max": "Max",
    "min": "Min",
    "mul": "Mul",
    "neg": "Neg",
    "not": "Not",
    "or": "Or",
    "pow": "Pow",
    "round": "Round",
    "sign": "Sign",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "tan": "Tan",
    "tanh": "Tanh",
    "xor": "Xor",
}
REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_prod": "ReduceProd"}


def to_onnx(
    function: Callable[..., Sequence[Any]],
    inputs: Mapping[str, jax.ShapeDtypeStruct],
    outputs: Sequence[str],
    random_size: int = 0,
) -> onnx.ModelProto:
    """`function` of one example, as a model whose inputs and outputs lead with a batch axis.

    With a `random_size`, it also takes that many fresh uniform numbers, and as many normal ones.
    """
    random = [jax.ShapeDtypeStruct((random_size,), np.float32)] * 2 if random_size else []
    (batch,) = jax.export.symbolic_shape(BATCH)
    with jax.enable_x64():  # spaces hold int64 and float64, though networks never do
        batched = [
            jax.ShapeDtypeStruct((batch, *x.shape), x.dtype) for x in (*inputs.values(), *random)
        ]
        traced = jax.make_jaxpr(jax.vmap(function))(*batched)
    graph = GraphBuilder(batch, first_input=next(iter(inputs)))
    arguments = [*inputs, *(graph.random(random_size) if random else ())]
    results = interpret(traced, arguments, graph.constant, graph.translate)
    for name, result in zip(outputs, results, strict=True):
        graph.nodes.append(helper.make_node("Identity", [result], [name]))
    graph.prune(outputs)
    entries, exits = (
        map(_port, inputs, traced.in_avals, strict=False),  # random numbers are no input
        map(_port, outputs, traced.out_avals, strict=True),
    )
    return helper.make_model(
        helper.make_graph(graph.nodes, "policy", [*entries], [*exits], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )


class GraphBuilder:
    """The nodes so far. Method `_name` translates the primitive of that name."""

    def __init__(self, batch: Any, first_input: Value) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.batch, self.first_input = batch, first_input  # its symbol, and where to read its size

    def translate(self, eqn: JaxprEqn, arguments: list[Value]) -> list[Value]:
        name = eqn.primitive.name
        if name in OPERATORS:
            return [self.node(OPERATORS[name], *arguments)]
        if name in REDUCTIONS:
            return [self.node(REDUCTIONS[name], *arguments, axes=eqn.params["axes"], keepdims=0)]
        if not hasattr(self, f"_{name}"):
            raise _untranslatable(eqn)
        results = getattr(self, f"_{name}")(eqn, *arguments)
        return results if eqn.primitive.multiple_results else [results]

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

    def random(self, size: int) -> tuple[Value, Value]:
        """Uniform numbers strictly between 0 and 1, and standard normal ones."""
        like = self.node("ConstantOfShape", self.shape((self.batch, size)))
        uniform = self.node("RandomUniformLike", like, low=1e-20, high=1 - 1e-7)
        return uniform, self.node("RandomNormalLike", like)

    def integers(self, values: Any) -> Value:
        return self.constant(values, np.int64)

    def shape(self, sizes: Sequence[Any]) -> Value:
        """A shape as a tensor. A size that is not known yet is a multiple of the batch's."""
        if not any(map(jax.export.is_symbolic_dim, sizes)):
            return self.integers(sizes)
        multiples, constants = zip(
            *(
                divmod(size, self.batch) if jax.export.is_symbolic_dim(size) else (0, size)
                for size in sizes
            ),
            strict=True,
        )
        batch = self.node("Shape", self.first_input, end=1)
        scaled = self.node("Mul", batch, self.integers(multiples))
        return self.node("Add", scaled, self.integers(constants))

    def reshape(self, x: Value, sizes: Sequence[Any]) -> Value:
        return self.node("Reshape", x, self.shape(sizes), allowzero=1)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return x if list(order) == sorted(order) else self.node("Transpose", x, perm=order)

    def cast(self, x: Value, dtype: Any) -> Value:
        return self.node("Cast", x, to=_element_type(dtype))

    # Elementwise

    def _convert_element_type(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.cast(x, _result(eqn).dtype)

    def _ne(self, eqn: JaxprEqn, x: Value, y: Value) -> Value:
        return self.node("Not", self.node("Equal", x, y))

    def _rem(self, eqn: JaxprEqn, x: Value, y: Value) -> Value:
        return self.node("Mod", x, y, fmod=1)

    def _rsqrt(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Reciprocal", self.node("Sqrt", x))

    def _square(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Mul", x, x)

    def _integer_pow(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Pow", x, self.constant(eqn.params["y"], _result(eqn).dtype))

    def _erfc(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Sub", self.constant(1, _result(eqn).dtype), self.node("Erf", x))

    def _expm1(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Sub", self.node("Exp", x), self.constant(1, _result(eqn).dtype))

    def _log1p(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Log", self.node("Add", x, self.constant(1, _result(eqn).dtype)))

    def _is_finite(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Less", self.node("Abs", x), self.constant(np.inf, _operand(eqn, 0).dtype))

    def _clamp(self, eqn: JaxprEqn, low: Value, x: Value, high: Value) -> Value:
        return self.node("Min", self.node("Max", x, low), high)

    def _sinh(self, eqn: JaxprEqn, x: Value) -> Value:
        """ONNX Runtime has no Sinh for float64."""
        twice = self.node("Sub", self.node("Exp", x), self.node("Exp", self.node("Neg", x)))
        return self.node("Div", twice, self.constant(2, _result(eqn).dtype))

    def _select_n(self, eqn: JaxprEqn, which: Value, if_false: Value, if_true: Value) -> Value:
        return self.node("Where", which, if_true, if_false)

    # Rearranging

    def _reshape(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.reshape(self.transpose(x, eqn.params["dimensions"] or ()), _result(eqn).shape)

    def _squeeze(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Squeeze", x, self.integers(eqn.params["dimensions"]))

    def _transpose(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.transpose(x, eqn.params["permutation"])

    def _broadcast_in_dim(self, eqn: JaxprEqn, x: Value) -> Value:
        shape, kept = _result(eqn).shape, eqn.params["broadcast_dimensions"]
        if new := [axis for axis in range(len(shape)) if axis not in kept]:
            x = self.node("Unsqueeze", x, self.integers(new))
        return self.node("Expand", x, self.shape(shape))

    def _iota(self, eqn: JaxprEqn) -> Value:
        shape, axis = _result(eqn).shape, eqn.params["dimension"]
        counting = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
        return self.node("Expand", self.constant(counting, _result(eqn).dtype), self.shape(shape))

    def _concatenate(self, eqn: JaxprEqn, *pieces: Value) -> Value:
        """Without empty pieces, whose shapes ONNX Runtime warns about."""
        filled = [x for i, x in enumerate(pieces) if 0 not in _operand(eqn, i).shape]
        return self.node("Concat", *(filled or pieces), axis=eqn.params["dimension"])

    def _stack(self, eqn: JaxprEqn, *pieces: Value) -> Value:
        axis = eqn.params["axis"]
        rows = [self.node("Unsqueeze", x, self.integers([axis])) for x in pieces]
        return self.node("Concat", *rows, axis=axis)

    def _unstack(self, eqn: JaxprEqn, x: Value) -> list[Value]:
        rows = [self.integers(index) for index in range(len(eqn.outvars))]
        return [self.node("Gather", x, row, axis=eqn.params["axis"]) for row in rows]

    def _split(self, eqn: JaxprEqn, x: Value) -> list[Value]:
        sizes, axis = eqn.params["sizes"], eqn.params["axis"]
        return self.node("Split", x, self.integers(sizes), axis=axis, results=len(sizes))

    def _slice(self, eqn: JaxprEqn, x: Value) -> Value:
        starts, ends = eqn.params["start_indices"], eqn.params["limit_indices"]
        strides = eqn.params["strides"] or [1] * len(starts)
        axes = self.integers(range(len(starts)))
        return self.node(
            "Slice", x, self.shape(starts), self.shape(ends), axes, self.shape(strides)
        )

    def _rev(self, eqn: JaxprEqn, x: Value) -> Value:
        axes = eqn.params["dimensions"]
        last, past_first = (self.integers([end] * len(axes)) for end in (-1, -(2**62)))
        return self.node("Slice", x, last, past_first, self.integers(axes), last)

    def _tile(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Tile", x, self.integers(eqn.params["reps"]))

    def _pad(self, eqn: JaxprEqn, x: Value, filler: Value) -> Value:
        before, after, between = zip(*eqn.params["padding_config"], strict=True)
        if any(between):
            raise _untranslatable(eqn)
        return self.node("Pad", x, self.integers(before + after), filler)

    def _gather(self, eqn: JaxprEqn, x: Value, indices: Value) -> Value:
        """Indexing some axes with arrays, while the others are paired off or taken whole."""
        axes, sizes = eqn.params["dimension_numbers"], eqn.params["slice_sizes"]
        shape, result = _operand(eqn, 0).shape, _result(eqn)
        sliced = _others(len(shape), (*axes.operand_batching_dims, *axes.collapsed_slice_dims))
        whole = [axis for axis in sliced if sizes[axis] == shape[axis]]
        indexed = [axis for axis in axes.start_index_map if axis not in whole]
        if any(sizes[axis] != 1 or axis not in indexed for axis in {*sliced} - {*whole}):
            raise _untranslatable(eqn)
        used = self.integers([axes.start_index_map.index(axis) for axis in indexed])
        paired = axes.start_indices_batching_dims
        order = [*paired, *_others(_operand(eqn, 1).ndim, paired)]
        gathered = self.node(
            "GatherND",
            self.transpose(x, [*axes.operand_batching_dims, *indexed, *whole]),
            self.transpose(self.node("Gather", self.cast(indices, np.int64), used, axis=-1), order),
            batch_dims=len(paired),
        )
        # Where each of its axes belongs in the result, which may also have some of size 1.
        of_indices = _others(result.ndim, axes.offset_dims)
        positions = [of_indices[axis] for axis in order[:-1]]
        positions += [axes.offset_dims[sliced.index(axis)] for axis in whole]
        return self.reshape(self.transpose(gathered, np.argsort(positions).tolist()), result.shape)

    # Along an axis

    def _dot_general(self, eqn: JaxprEqn, x: Value, y: Value) -> Value:
        left, right = _operand(eqn, 0).ndim, _operand(eqn, 1).ndim
        summed, paired = eqn.params["dimension_numbers"]
        x, y = (self.cast(operand, _result(eqn).dtype) for operand in (x, y))  # they may differ
        if right == 2 and (summed, paired) == (((left - 1,), (0,)), ((), ())):
            return self.node("MatMul", x, y)
        ours, theirs = list(ascii_letters[:left]), list(ascii_letters[left : left + right])
        for i, j in zip((*summed[0], *paired[0]), (*summed[1], *paired[1]), strict=True):
            theirs[j] = ours[i]
        kept = [ours[i] for i in paired[0]] + [
            x for x in ours + theirs if (x in ours) != (x in theirs)
        ]
        return self.node(
            "Einsum", x, y, equation="{},{}->{}".format(*map("".join, (ours, theirs, kept)))
        )

    def _conv_general_dilated(self, eqn: JaxprEqn, x: Value, kernel: Value) -> Value:
        p = eqn.params
        if set(p["lhs_dilation"]) != {1} or p["batch_group_count"] != 1:
            raise _untranslatable(eqn)
        inputs, weights, outputs = p["dimension_numbers"]  # each as ONNX orders its axes
        y = self.node(
            "Conv",
            self.transpose(x, inputs),
            self.transpose(kernel, weights),
            strides=p["window_strides"],
            pads=np.transpose(p["padding"]).ravel().tolist(),
            dilations=p["rhs_dilation"],
            group=p["feature_group_count"],
        )
        return self.transpose(y, np.argsort(outputs).tolist())

    def _cumsum(self, eqn: JaxprEqn, x: Value) -> Value:
        axis, reverse = self.integers(eqn.params["axis"]), int(eqn.params["reverse"])
        return self.node("CumSum", x, axis, reverse=reverse)

    def _reduce_sum(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("ReduceSum", x, self.integers(eqn.params["axes"]), keepdims=0)

    def _reduce_or(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.cast(self._reduce_sum(eqn, self.cast(x, np.int32)), bool)

    def _reduce_and(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.node("Not", self._reduce_or(eqn, self.node("Not", x)))

    def _argmax(self, eqn: JaxprEqn, x: Value) -> Value:
        (axis,) = eqn.params["axes"]
        return self.cast(self.node("ArgMax", x, axis=axis, keepdims=0), _result(eqn).dtype)

    def _argmin(self, eqn: JaxprEqn, x: Value) -> Value:
        return self._argmax(eqn, self.node("Neg", x))

    def _reduce_window_max(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.pool(eqn, x, "Max", -np.inf)

    def _reduce_window_sum(self, eqn: JaxprEqn, x: Value) -> Value:
        return self.pool(eqn, x, "Sum", 0)

    def pool(self, eqn: JaxprEqn, x: Value, operator: str, filler: float) -> Value:
        """One slice for each place in the window, which serves any order of axes."""
        p, result = eqn.params, _result(eqn)
        if {*p["base_dilation"], *p["window_dilation"]} != {1}:
            raise _untranslatable(eqn)
        pads = self.integers(np.transpose(p["padding"]).ravel())
        x, axes = self.node("Pad", x, pads, self.constant(filler, result.dtype)), range(result.ndim)
        strides, slices = p["window_strides"], []
        for start in np.ndindex(*p["window_dimensions"]):
            ends = [start[i] + (result.shape[i] - 1) * strides[i] + 1 for i in axes]
            bounds = map(self.shape, (start, ends, axes, strides))
            slices.append(self.node("Slice", x, *bounds))
        return self.node(operator, *slices)

    def _top_k(self, eqn: JaxprEqn, x: Value) -> list[Value]:
        count, axis = self.integers([eqn.params["k"]]), eqn.params["axis"]
        values, indices = self.node("TopK", x, count, axis=axis, results=2)
        return [values, self.cast(indices, _result(eqn, 1).dtype)]


def _port(name: str, array: Any) -> onnx.ValueInfoProto:
    shape = [BATCH, *array.shape[1:]]
    return helper.make_tensor_value_info(name, _element_type(array.dtype), shape)


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _operand(eqn: JaxprEqn, index: int) -> Any:
    """Its shape and dtype."""
    return eqn.invars[index].aval


def _result(eqn: JaxprEqn, index: int = 0) -> Any:
    return eqn.outvars[index].aval


def _others(rank: int, axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def _untranslatable(eqn: JaxprEqn) -> RunError:
    return RunError(
        f"JAX {jax.__version__} traces this policy with a use of '{eqn.primitive.name}' that "
        "Coterie cannot write as ONNX. If that is in a network of your own, write it another way. "
        "If not, upgrade Coterie, or export with an earlier JAX."
    )
