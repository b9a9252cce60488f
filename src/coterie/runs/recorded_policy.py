"""A policy with a user's own networks, saved as graphs, so that it loads without their code."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from coterie.nets.policy import JointPolicy, Memory
from coterie.runs.graph import Graph, evaluate, record
from coterie.runs.trees import to_arrays
from coterie.spec import Actions, EnvSpec, Observation


class GroupRecord(TypedDict):
    """How one agent of a group acts: weights, observation and memory in; action and memory out."""

    graph: Graph
    weights: list[str]  # the names of the saved arrays that the graph takes
    shapes: list[list[int]]  # for one agent. An array of another shape has a row for each agent
    memory_size: int


def record_policy(policy: JointPolicy, spec: EnvSpec) -> list[GroupRecord]:
    return [_record_group(policy, spec, group) for group in range(len(spec.groups))]


def _record_group(policy: JointPolicy, spec: EnvSpec, group: int) -> GroupRecord:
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
    return GroupRecord(
        graph=record(act, *examples), weights=[*names], shapes=shapes, memory_size=size
    )


class RecordedPolicy(eqx.Module):
    """Acts as the `JointPolicy` that was recorded does."""

    weights: list[list[Array]]  # by group
    text: str = eqx.field(static=True)  # the records as JSON, since a static field must be hashable

    @classmethod
    def of(cls, records: Sequence[GroupRecord], arrays: Mapping[str, Any]) -> "RecordedPolicy":
        return cls([[arrays[name] for name in r["weights"]] for r in records], json.dumps(records))

    @property
    def records(self) -> list[GroupRecord]:
        return json.loads(self.text)

    @property
    def memory_sizes(self) -> list[int]:
        return [record["memory_size"] for record in self.records]

    def greedy(self, observations: Sequence[Observation], memory: Memory) -> tuple[Actions, Memory]:
        groups = zip(self.records, self.weights, observations, memory, strict=True)
        actions, memory = zip(*(_act(*group) for group in groups), strict=True)
        return actions, memory

    def single_agent(self, group: int, index: int) -> "RecordedPolicy":
        record = self.records[group]
        weights = [
            x if list(x.shape) == shape else x[index].reshape(shape)
            for x, shape in zip(self.weights[group], record["shapes"], strict=True)
        ]
        return RecordedPolicy([weights], json.dumps([record]))


def act_alone(
    policy: JointPolicy | RecordedPolicy, observation: Observation, memory: Array | None
) -> tuple[Array, Array | None]:
    """A `single_agent`'s action and next memory, without the axes over copies and agents."""
    inputs = jax.tree.map(lambda x: x[None, None], ((observation,), (memory,)))
    (action,), (memory,) = jax.tree.map(lambda x: x[0, 0], policy.greedy(*inputs))
    return action, memory


def _act(record: GroupRecord, weights: list[Array], *inputs: Any) -> tuple[Array, Array | None]:
    def one_agent(weights: list[Array], inputs: Any) -> list[Array]:
        own = [x.reshape(shape) for x, shape in zip(weights, record["shapes"], strict=True)]
        return evaluate(record["graph"], *own, *jax.tree.leaves(inputs))

    axes = [
        None if list(x.shape) == s else 0 for x, s in zip(weights, record["shapes"], strict=True)
    ]
    action, *memory = jax.vmap(jax.vmap(one_agent, (axes, 0)), (None, 0))(weights, inputs)
    return action, memory[0] if memory else None
