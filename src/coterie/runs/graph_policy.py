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
    sampling_graph: Graph | None  # takes noise as well; None if the team is deterministic
    weights: list[str]  # the names of the saved arrays that the graphs take
    shapes: list[list[int]]  # for one agent. An array of another shape has a row for each agent
    memory_size: int


def trace_policy(policy: JointPolicy, spec: EnvSpec) -> list[GroupGraph]:
    return [_trace_group(policy, spec, group) for group in range(len(spec.groups))]


def _trace_group(policy: JointPolicy, spec: EnvSpec, group: int) -> GroupGraph:
    size, single = policy.memory_sizes[group], policy.single_agent(group, 0)
    observation = jax.tree.map(lambda x: x[0], spec.groups[group].zeros())
    memory = np.zeros(size, np.float32) if size else None

    def trace(noise: np.ndarray | None) -> Graph:
        examples, structure = jax.tree.flatten((single, observation, memory, noise))
        return trace_graph(
            lambda *arrays: jax.tree.leaves(act_alone(*jax.tree.unflatten(structure, arrays))),
            *examples,
        )

    names = to_arrays(policy.networks[group], f"networks/{group}/")
    names |= to_arrays(policy.normalisers[group], f"normalisers/{group}/")
    noise = np.zeros(spec.groups[group].action_size, np.float32)
    return GroupGraph(
        graph=trace(None),
        sampling_graph=trace(noise) if policy.can_sample else None,
        weights=[*names],
        shapes=[list(weights.shape) for weights in jax.tree.leaves(single)],
        memory_size=size,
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

    @property
    def can_sample(self) -> bool:
        return self.graphs[0]["sampling_graph"] is not None

    def act(
        self, observations: Sequence[Observation], memory: Memory, noise: Actions | None = None
    ) -> tuple[Actions, Memory]:
        by_group = noise or (None,) * len(self.weights)
        groups = zip(self.graphs, self.weights, observations, memory, by_group, strict=True)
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
    policy: JointPolicy | GraphPolicy,
    observation: Observation,
    memory: Array | None,
    noise: Array | None,
) -> tuple[Array, Array | None]:
    """A `single_agent`'s action and next memory, without the axes over copies and agents."""
    inputs = ((observation,), (memory,), None if noise is None else (noise,))
    outputs = policy.act(*jax.tree.map(lambda x: x[None, None], inputs))
    if (agents := outputs[0][0].shape[1]) != 1:
        raise InputError(
            f"A policy network gives {agents} actions for one agent, so it has an array with a row "
            "for each agent. Give its class for_agent(index), which returns it with that row alone."
        )
    (action,), (memory,) = jax.tree.map(lambda x: x[0, 0], outputs)
    return action, memory


def _act(group_graph: GroupGraph, weights: list[Array], *inputs: Any) -> tuple[Array, Array | None]:
    graph = group_graph["graph"] if inputs[-1] is None else group_graph["sampling_graph"]
    assert graph, "only a policy that can sample is given noise"

    def one_agent(weights: list[Array], inputs: Any) -> list[Array]:
        own = [x.reshape(shape) for x, shape in zip(weights, group_graph["shapes"], strict=True)]
        return run_graph(graph, *own, *jax.tree.leaves(inputs))

    axes = [
        None if list(x.shape) == s else 0
        for x, s in zip(weights, group_graph["shapes"], strict=True)
    ]
    action, *memory = jax.vmap(jax.vmap(one_agent, (axes, 0)), (None, 0))(weights, inputs)
    return action, memory[0] if memory else None
