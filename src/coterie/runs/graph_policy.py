"""A policy with a user's own networks, saved as graphs, so that it loads without their code."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from coterie.errors import InputError
from coterie.nets.policy import JointPolicy, Memory
from coterie.runs.graph import Graph, run_graph, trace_graph
from coterie.runs.trees import to_arrays
from coterie.spec import Actions, EnvSpec, Observation
from coterie.spec.channel import Messages


class GroupGraph(TypedDict):
    """How one agent of a group acts: weights, observation and memory in; action and memory out."""

    graph: Graph
    sampling_graph: Graph | None  # takes noise as well; None if the team is deterministic
    # With a channel, the two above take the messages last, and this one gives the agent's own.
    speaking_graph: Graph | None
    weights: list[str]  # the names of the saved arrays that the graphs take
    shapes: list[list[int]]  # for one agent. An array of another shape has a row for each agent
    memory_size: int


def trace_policy(policy: JointPolicy, spec: EnvSpec) -> list[GroupGraph]:
    return [_trace_group(policy, spec, group) for group in range(len(spec.groups))]


def _trace_group(policy: JointPolicy, spec: EnvSpec, group: int) -> GroupGraph:
    size, single = policy.memory_sizes[group], policy.single_agent(group, 0)
    observation = jax.tree.map(lambda x: x[0], spec.groups[group].zeros())
    memory = np.zeros(size, np.float32) if size else None

    messages = spec.channel and np.zeros((len(spec.agents), spec.channel.length), np.int32)

    def trace(function: Callable[..., Any], *more: Any) -> Graph:
        examples, structure = jax.tree.flatten((single, observation, memory, *more))
        return trace_graph(
            lambda *arrays: jax.tree.leaves(function(*jax.tree.unflatten(structure, arrays))),
            *examples,
        )

    names = to_arrays(policy.networks[group], f"networks/{group}/")
    names |= to_arrays(policy.normalisers[group], f"normalisers/{group}/")
    noise = np.zeros(spec.groups[group].action_size, np.float32)
    return GroupGraph(
        graph=trace(act_alone, None, messages),
        sampling_graph=trace(act_alone, noise, messages) if policy.can_sample else None,
        speaking_graph=trace(speak_alone) if spec.channel else None,
        weights=[*names],
        shapes=[list(weights.shape) for weights in jax.tree.leaves(single)],
        memory_size=size,
    )


class GraphPolicy(eqx.Module):
    """Acts as the `JointPolicy` that was traced does."""

    weights: list[list[Array]]  # by group
    text: str = eqx.field(static=True)  # the graphs as JSON, since a static field must be hashable

    @classmethod
    def of(cls, graphs: Sequence[GroupGraph], arrays: Mapping[str, Any]) -> GraphPolicy:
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

    def speak(self, observations: Sequence[Observation], memory: Memory) -> Messages:
        groups = zip(self.graphs, self.weights, observations, memory, strict=True)
        sent = [_run(graphs, "speaking_graph", weights, own)[0] for graphs, weights, *own in groups]
        return jnp.concatenate(sent, axis=1)

    def act(
        self,
        observations: Sequence[Observation],
        memory: Memory,
        noise: Actions | None = None,
        messages: Messages | None = None,
    ) -> tuple[Actions, Memory]:
        name = "graph" if noise is None else "sampling_graph"
        by_group = noise or (None,) * len(self.weights)
        groups = zip(self.graphs, self.weights, observations, memory, by_group, strict=True)
        results = [_run(graphs, name, weights, own, messages) for graphs, weights, *own in groups]
        return tuple(x[0] for x in results), tuple(x[1] if x[1:] else None for x in results)

    def single_agent(self, group: int, index: int) -> GraphPolicy:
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
    messages: Messages | None,
) -> tuple[Array, Array | None]:
    """A `single_agent`'s action and next memory, without the axes over copies and agents."""
    inputs = ((observation,), (memory,), None if noise is None else (noise,))
    heard = None if messages is None else messages[None]
    outputs = policy.act(*jax.tree.map(lambda x: x[None, None], inputs), heard)  # type: ignore[call-arg]
    if (agents := outputs[0][0].shape[1]) != 1:
        raise InputError(
            f"A policy network gives {agents} actions for one agent, so it has an array with a row "
            "for each agent. Give its class for_agent(index), which returns it with that row alone."
        )
    (action,), (memory,) = jax.tree.map(lambda x: x[0, 0], outputs)
    return action, memory


def speak_alone(
    policy: JointPolicy | GraphPolicy, observation: Observation, memory: Array | None
) -> Messages:
    """A `single_agent`'s message."""
    return policy.speak(*jax.tree.map(lambda x: x[None, None], ((observation,), (memory,))))[0, 0]


def _run(
    graphs: GroupGraph, name: str, weights: list[Array], own: Any, common: Any = None
) -> list[Array]:
    """A group's graph, for each agent and copy. `common` inputs have no axis over agents."""
    graph, shapes = graphs[name], graphs["shapes"]  # type: ignore[literal-required]

    def one_agent(weights: list[Array], *inputs: Any) -> list[Array]:
        rows = [x.reshape(shape) for x, shape in zip(weights, shapes, strict=True)]
        return run_graph(graph, *rows, *jax.tree.leaves(inputs))

    axes = [None if list(x.shape) == s else 0 for x, s in zip(weights, shapes, strict=True)]
    return jax.vmap(jax.vmap(one_agent, (axes, 0, None)), (None, 0, 0))(weights, own, common)
