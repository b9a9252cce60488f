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
from coterie.runs.graph_policy import act_alone
from coterie.runs.saved_policy import SavedPolicy
from coterie.spec import Group, Observation
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import get_at_path, leaves, nest_like, space_to_json


def agent_model(saved: SavedPolicy, agent: str, file_name: str) -> onnx.ModelProto:
    g, index = saved.spec.locate(agent)
    group, policy = saved.spec.groups[g], saved.policy.single_agent(g, index)
    observed = _fields("observation", group.observation_space)
    acted = _fields("action", group.action_space)

    inputs = {
        name: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for name, (_, leaf) in observed.items()
    }
    outputs = list(acted)
    if group.masks and not _declares_mask(group):
        inputs[MASK_KEY] = jax.ShapeDtypeStruct((group.action_codec.mask_size,), np.int8)
    if size := policy.memory_sizes[0]:
        inputs["memory"] = jax.ShapeDtypeStruct((size,), np.float32)
        outputs.append("next_memory")

    # ONNX Runtime starts all models from one seed, so each agent takes numbers of its own from a
    # draw for the whole team. Otherwise, rivals in one process would always act alike.
    widths = [saved.spec.group_of(each).action_size for each in saved.spec.agents]
    first, sampled = sum(widths[: saved.spec.agents.index(agent)]), saved.actions == "sampled"

    def noise(*random: Any) -> Any:
        uniform, normal = (numbers[first : first + group.action_size] for numbers in random)
        return jnp.where(move_columns(group.branches), normal, -jnp.log(-jnp.log(uniform)))

    def act(*arrays: Any) -> list[Any]:
        given, random = dict(zip(inputs, arrays, strict=False)), arrays[len(inputs) :]
        observation = nest_like(group.observation_space, (given[name] for name in observed))
        mask = observation[MASK_KEY] if _declares_mask(group) else given.get(MASK_KEY)
        encoded = Observation(
            group.observation_codec.vector(observation, jnp),
            group.observation_codec.images(observation, jnp),
            group.action_codec.legal_mask(mask, jnp) if group.masks else None,
        )
        flat, memory = act_alone(
            policy, encoded, given.get("memory"), noise(*random) if sampled else None
        )
        action = group.action_codec.decode(flat, jnp)
        return [get_at_path(action, path) for path, _ in acted.values()] + (
            [memory] if size else []
        )

    model = to_onnx(act, inputs, outputs, random_size=sum(widths) if sampled else 0)
    model.producer_name, model.producer_version = "coterie", __version__
    notes = {
        "agent": agent,
        "file": file_name,
        "step": str(saved.step),
        "actions": saved.actions,
        "observation_space": _strict_json(group.observation_space),
        "action_space": _strict_json(group.action_space),
    }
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
