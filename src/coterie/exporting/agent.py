"""One agent's whole policy as a function: its observation's fields in, its action's fields out."""

import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from gymnasium import spaces

from coterie._internal.version import __version__
from coterie.exporting.translation import to_onnx
from coterie.nets.distributions import move_columns
from coterie.runs.graph_policy import act_alone, speak_alone
from coterie.runs.saved_policy import SavedPolicy
from coterie.spec import Group, Observation
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import get_at_path, leaves, nest_like, space_to_json

Ports = dict[str, jax.ShapeDtypeStruct]


def acting_model(saved: SavedPolicy, agent: str, file_name: str) -> onnx.ModelProto:
    spec, group = saved.spec, saved.spec.group_of(agent)
    policy = saved.policy.single_agent(*spec.locate(agent))
    acted, inputs = _fields("action", group.action_space), _observation_ports(group)
    if group.masks and not _declares_mask(group):
        inputs[MASK_KEY] = jax.ShapeDtypeStruct((group.action_codec.mask_size,), np.int8)
    inputs |= _memory_ports(policy.memory_sizes[0])
    if spec.channel:
        inputs["messages"] = jax.ShapeDtypeStruct((len(spec.agents), spec.channel.length), np.int32)

    # ONNX Runtime starts all models from one seed, so each agent takes numbers of its own from a
    # draw for the whole team. Otherwise, rivals in one process would always act alike.
    widths = [spec.group_of(each).action_size for each in spec.agents]
    first, sampled = sum(widths[: spec.agents.index(agent)]), saved.actions == "sampled"

    def noise(*random: Any) -> Any:
        uniform, normal = (numbers[first : first + group.action_size] for numbers in random)
        return jnp.where(move_columns(group.branches), normal, -jnp.log(-jnp.log(uniform)))

    def act(*arrays: Any) -> list[Any]:
        given, random = dict(zip(inputs, arrays, strict=False)), arrays[len(inputs) :]
        flat, memory = act_alone(
            policy,
            _encode(group, given),
            given.get("memory"),
            noise(*random) if sampled else None,
            given.get("messages"),
        )
        action = group.action_codec.decode(flat, jnp)
        return jax.tree.leaves([*(get_at_path(action, path) for path, _ in acted.values()), memory])

    outputs = [*acted, *["next_memory"] * ("memory" in inputs)]
    model = to_onnx(act, inputs, outputs, random_size=sum(widths) if sampled else 0)
    return _labelled(model, saved, agent, file_name)


def speaking_model(saved: SavedPolicy, agent: str, file_name: str) -> onnx.ModelProto:
    """It gives the agent's message on the channel, with -1 for each symbol if it is silent."""
    group, policy = saved.spec.group_of(agent), saved.policy.single_agent(*saved.spec.locate(agent))
    inputs = _observation_ports(group) | _memory_ports(policy.memory_sizes[0])

    def speak(*arrays: Any) -> list[Any]:
        given = dict(zip(inputs, arrays, strict=True))
        return [speak_alone(policy, _encode(group, given), given.get("memory"))]

    return _labelled(to_onnx(speak, inputs, ["message"]), saved, agent, file_name)


def _observation_ports(group: Group) -> Ports:
    fields = _fields("observation", group.observation_space).items()
    return {name: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for name, (_, leaf) in fields}


def _memory_ports(size: int) -> Ports:
    return {"memory": jax.ShapeDtypeStruct((size,), np.float32)} if size else {}


def _encode(group: Group, given: dict[str, Any]) -> Observation:
    fields = (given[name] for name in _observation_ports(group))
    observation, codec = nest_like(group.observation_space, fields), group.observation_codec
    mask = observation[MASK_KEY] if _declares_mask(group) else given.get(MASK_KEY)
    legal = group.action_codec.legal_mask(mask, jnp) if mask is not None else None
    if group.masks and legal is None:  # no message depends on it
        legal = np.ones(group.action_size, bool)
    return Observation(
        codec.vector(observation, jnp),
        codec.images(observation, jnp),
        legal if group.masks else None,
    )


def _labelled(
    model: onnx.ModelProto, saved: SavedPolicy, agent: str, file_name: str
) -> onnx.ModelProto:
    model.producer_name, model.producer_version = "coterie", __version__
    group = saved.spec.group_of(agent)
    notes = {
        "agent": agent,
        "file": file_name,
        "step": str(saved.step),
        "actions": saved.actions,
        "observation_space": _strict_json(group.observation_space),
        "action_space": _strict_json(group.action_space),
    }
    if channel := saved.spec.channel:
        notes |= {"senders": json.dumps(saved.spec.agents), "symbols": str(channel.symbols)}
    onnx.helper.set_model_props(model, notes)
    return model


def _strict_json(space: Any) -> str:
    """JSON has no infinity, so an infinite bound becomes the text "Infinity" or "-Infinity"."""
    return json.dumps(json.loads(json.dumps(space_to_json(space)), parse_constant=str))


def _fields(root: str, space: Any) -> dict[str, Any]:
    """Each plain space with its path, by its name in the file, such as `action.move`."""
    return {".".join(map(str, (root, *path))): (path, leaf) for path, leaf in leaves(space)}


def _declares_mask(group: Group) -> bool:
    space = group.observation_space
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces
