"""Applying a network that is written for one agent and one example to a whole group."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from coterie._internal.registry import hide_static, restore_static, wrong_result
from coterie.nets.layers import ParameterSharing


class FeatureNetwork(eqx.Module):
    """From one agent's input to a vector of features: a torso, an encoder or an image encoder."""

    # The built-in ones take a `ParameterSharing` as a third argument, have a `size`, and handle
    # the agent and batch axes themselves, which is faster than `vmap`.
    batched: ClassVar[bool] = False

    def update_statistics(self, batch: PyTree[Array]) -> Self:
        """This network, with any running statistics moved towards those of a batch of inputs.

        Encoders are given each training batch. Use `jax.lax.stop_gradient` on such statistics.
        """
        return self

    @classmethod
    def for_group(
        cls, input_spec: Any, example: PyTree[Array], config: Any, sharing: ParameterSharing
    ) -> Any:
        """Build `cls(input_spec, config)` for a group, whose inputs are like `example`."""
        build: Callable[..., FeatureNetwork] = cls
        if cls.batched:
            return build(input_spec, config, sharing)
        return PerAgent(
            [build(input_spec, config) for _ in range(sharing.weight_sets or 1)], example
        )


class PerAgent(eqx.Module):
    """Maps a `FeatureNetwork` over agents and batch axes. So no agent can see another's input."""

    network: FeatureNetwork  # each weight leads with an axis over agents, of size 1 if shared
    size: int = eqx.field(static=True)
    input_axes: int = eqx.field(static=True)  # of the first array in one example

    def __init__(self, networks: list[FeatureNetwork], example: PyTree[Array]) -> None:
        result = jax.eval_shape(lambda x: networks[0](x), example)  # type: ignore[operator]
        if getattr(result, "ndim", None) != 1:
            raise wrong_result(networks[0], "__call__", result, "one vector of features")
        weights, structures = zip(
            *(jax.tree.flatten(hide_static(n)) for n in networks), strict=True
        )
        # With NumPy, which compiles nothing, unless the weights are traced.
        stacked = (xs[0].__array_namespace__().stack(xs) for xs in zip(*weights, strict=True))
        self.network = jax.tree.unflatten(structures[0], stacked)
        self.size, self.input_axes = result.size, jax.tree.leaves(example)[0].ndim

    def __call__(self, inputs: PyTree[Array]) -> Float[Array, "agents ... size"]:
        rows, leading = self._as_rows(inputs)

        def apply(network: Any, rows: PyTree[Array]) -> Array:
            return jax.vmap(lambda row: restore_static(network)(row))(rows)

        return self._over_agents(apply, rows).reshape(*leading, self.size)

    def update_statistics(self, batch: PyTree[Array]) -> Self:
        def update(network: FeatureNetwork, rows: PyTree[Array]) -> FeatureNetwork:
            result = restore_static(network).update_statistics(rows)
            if type(result) is not type(network):
                raise wrong_result(network, "update_statistics", result, "the updated module")
            updated = jax.tree.leaves(eqx.filter(result, eqx.is_array))
            return jax.tree.unflatten(jax.tree.structure(network), updated)

        updated = self._over_agents(update, self._as_rows(batch)[0])
        return eqx.tree_at(lambda m: jax.tree.leaves(m), self, jax.tree.leaves(updated))

    def for_agent(self, index: int) -> Self:
        return jax.tree.map(lambda weights: agent_row(weights, index), self)

    @property
    def _weight_sets(self) -> int:
        return next((len(weights) for weights in jax.tree.leaves(self.network)), 1)

    def _as_rows(self, inputs: PyTree[Array]) -> tuple[PyTree[Array], tuple[int, ...]]:
        """As (sets of weights, rows, ...), and the agent and batch axes that it had."""
        leading = jax.tree.leaves(inputs)[0].shape[: -self.input_axes]
        shape = (self._weight_sets, math.prod(leading) // self._weight_sets)
        return jax.tree.map(lambda x: x.reshape(shape + x.shape[len(leading) :]), inputs), leading

    def _over_agents[Tree](self, function: Callable[..., Tree], rows: PyTree[Array]) -> Tree:
        if self._weight_sets > 1:
            return jax.vmap(function)(self.network, rows)
        # A product with an axis of size 1 would miss XLA's fast kernels, and ONNX's.
        alone = function(*jax.tree.map(lambda x: x[0], (self.network, rows)))
        return jax.tree.map(lambda x: jnp.asarray(x)[None], alone)


def agent_row(rows: Float[Array, "agents ..."], index: int) -> Float[Array, "1 ..."]:
    """One agent's row, of an array that has a row for each agent or one for all."""
    return rows if len(rows) == 1 else rows[index : index + 1]


def select_agent[Tree](tree: Tree, index: int) -> Tree:
    """A group's networks and statistics, less all that belongs to its other agents."""

    def has_agent_axis(node: Any) -> bool:
        return hasattr(node, "for_agent")

    return jax.tree.map(
        lambda node: node.for_agent(index) if has_agent_axis(node) else node,
        tree,
        is_leaf=has_agent_axis,
    )
