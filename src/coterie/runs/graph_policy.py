"""A policy with a user's own networks, saved as graphs, so that it loads without their code."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from coterie.errors import InputError
from coterie.nets.policy import JointPolicy, Memory
from coterie.runs.graph import Graph, run_graph, trace_graph
from coterie.runs.trees import to_arrays
from coterie.spec import Actions, EnvSpec, Observation


class GroupGraph(TypedDict):
    """How one agent of a group acts: weights, observation and memory in; action and memory out."""

    graph: Graph
    weights: list[str]  # the names of the saved arrays that the graph takes
    shapes: list[list[int]]  # for one agent. An array of another shape has a row for each agent
    memory_size: int


def trace_policy(policy: JointPolicy, spec: EnvSpec) -> list[GroupGraph]:
    return [_trace_group(policy, spec, group) for group in range(len(spec.groups))]


def _trace_group(policy: JointPolicy, spec: EnvSpec, group: int) -> GroupGraph:
    size, single = policy.memory_sizes[group], policy.single_agent(group, 0)
    observation = jax.tree.map(lambda x: x[0], spec.groups[group].zeros())
    memory = np.zeros(size, np.float32) if size else None
    examples, structure = jax.tree.flatten((single, observation, memory))

    def act(*arrays: Array) -> list[Array]:
        own, *inputs = jax.tree.unflatten(structure, arrays)
        return jax.tree.leaves(act_alone(own, *inputs))

    names = to_arrays(policy.networks[group], f"networks/{group}/")
    names |= to_arrays(policy.normalisers[group], f"normalisers/{group}/")
    shapes = [list(weights.shape) for weights in jax.tree.leaves(single)]
    return GroupGraph(
        graph=trace_graph(act, *examples), weights=[*names], shapes=shapes, memory_size=size
    )


class GraphPolicy(eqx.Module):
    """Acts as the `JointPolicy` that was traced does."""

    weights: list[list[Array]]  # by group
    text: str = eqx.field(static=True)  # the graphs as JSON, since a static field must be hashable

    @classmethod
    def of(cls, graphs: Sequence[GroupGraph], arrays: Mapping[str, Any]) -> "GraphPolicy":
        return cls(
            [[arrays[name] for name in each["weights"]] for each in graphs], json.dumps(graphs)
        )

    @property
    def graphs(self) -> list[GroupGraph]:
        return json.loads(self.text)

    @property
    def memory_sizes(self) -> list[int]:
        return [group_graph["memory_size"] for group_graph in self.graphs]

    def greedy(self, observations: Sequence[Observation], memory: Memory) -> tuple[Actions, Memory]:
        groups = zip(self.graphs, self.weights, observations, memory, strict=True)
        actions, memory = zip(*(_act(*group) for group in groups), strict=True)
        return actions, memory

    def single_agent(self, group: int, index: int) -> "GraphPolicy":
        group_graph = self.graphs[group]
        weights = [
            x if list(x.shape) == shape else x[index].reshape(shape)
            for x, shape in zip(self.weights[group], group_graph["shapes"], strict=True)
        ]
        return GraphPolicy([weights], json.dumps([group_graph]))


def act_alone(
    policy: JointPolicy | GraphPolicy, observation: Observation, memory: Array | None
) -> tuple[Array, Array | None]:
    """A `single_agent`'s action and next memory, without the axes over copies and agents."""
    inputs = jax.tree.map(lambda x: x[None, None], ((observation,), (memory,)))
    outputs = policy.greedy(*inputs)
    if (agents := outputs[0][0].shape[1]) != 1:
        raise InputError(
            f"A policy network gives {agents} actions for one agent, so it has an array with a row "
            "for each agent. Give its class for_agent(index), which returns it with that row alone."
        )
    (action,), (memory,) = jax.tree.map(lambda x: x[0, 0], outputs)
    return action, memory


def _act(group_graph: GroupGraph, weights: list[Array], *inputs: Any) -> tuple[Array, Array | None]:
    def one_agent(weights: list[Array], inputs: Any) -> list[Array]:
        own = [x.reshape(shape) for x, shape in zip(weights, group_graph["shapes"], strict=True)]
        return run_graph(group_graph["graph"], *own, *jax.tree.leaves(inputs))

    axes = [
        None if list(x.shape) == s else 0
        for x, s in zip(weights, group_graph["shapes"], strict=True)
    ]
    action, *memory = jax.vmap(jax.vmap(one_agent, (axes, 0)), (None, 0))(weights, inputs)
    return action, memory[0] if memory else None
