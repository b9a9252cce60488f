"""One agent's whole policy as a function: its observation's fields in, its action's fields out."""

import json
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnx
from gymnasium import spaces

import coterie
from coterie.exporting.translation import to_onnx
from coterie.nets.layers import Linear
from coterie.nets.scaling import Moments
from coterie.nets.team import Team
from coterie.nets.vision import Convolutions
from coterie.runs.policy import SavedPolicy
from coterie.spec import Group, Observation
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import assemble, leaves, pick, space_to_json


def model_of(saved: SavedPolicy, agent: str) -> onnx.ModelProto:
    index, place = saved.spec.locate(agent)
    group = saved.spec.groups[index]
    team = alone(Team((saved.team.brains[index],), (saved.team.scales[index],)), place)
    sees, does = (
        _fields("observation", group.observation_space),
        _fields("action", group.action_codec.space),
    )

    inputs = {
        name: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for name, (_, leaf) in sees.items()
    }
    outputs = list(does)
    if group.masks and not _declares_mask(group):
        inputs[MASK_KEY] = jax.ShapeDtypeStruct((group.action_codec.mask_size,), np.int8)
    if size := team.brains[0].encoder.memory_size:
        inputs["memory"] = jax.ShapeDtypeStruct((size,), np.float32)
        outputs.append("next_memory")

    def act(*arrays: Any) -> list[Any]:
        given = dict(zip(inputs, arrays, strict=True))
        observation = assemble(group.observation_space, (given[name] for name in sees))
        mask = observation[MASK_KEY] if _declares_mask(group) else given.get(MASK_KEY)
        seen = Observation(
            group.observation_codec.vector(observation, jnp),
            group.observation_codec.images(observation, jnp),
            group.action_codec.legal(mask, jnp) if group.masks else None,
        )
        # A team acts for copies and agents, and here there is one of each.
        known = jax.tree.map(lambda x: x[None, None], ((seen,), (given.get("memory"),)))
        (flat,), (memory,) = jax.tree.map(lambda x: x[0, 0], team.greedy(*known))
        action = group.action_codec.decode(flat, jnp)
        return [pick(action, path) for path, _ in does.values()] + ([memory] if size else [])

    model = to_onnx(act, inputs, outputs)
    model.producer_name, model.producer_version = "coterie", coterie.__version__
    notes = {
        "agent": agent,
        "step": str(saved.step),
        "observation_space": json.dumps(space_to_json(group.observation_space)),
        "action_space": json.dumps(space_to_json(group.action_space)),
    }
    onnx.helper.set_model_props(model, notes)
    return model


def alone(tree: Any, place: int) -> Any:
    """A group's networks and statistics, less all that belongs to its other agents."""

    def own_row(rows: Any) -> Any:
        return rows if len(rows) == 1 else rows[place : place + 1]

    def own(node: Any) -> Any:
        match node:
            case Linear(weight=weight, bias=bias) if bias.ndim == 2:
                kept = (weight[place] if weight.ndim == 3 else weight, bias[place])
                return eqx.tree_at(lambda layer: (layer.weight, layer.bias), node, kept)
            case Moments():
                return jax.tree.map(own_row, node)
            case Convolutions():
                layers = alone((node.convolutions, node.head), place)
                kept = (*layers, jax.tree.map(own_row, node.statistics))
                return eqx.tree_at(lambda n: (n.convolutions, n.head, n.statistics), node, kept)
        return node

    return jax.tree.map(own, tree, is_leaf=lambda n: isinstance(n, Linear | Moments | Convolutions))


def _fields(root: str, space: Any) -> dict[str, Any]:
    """Each plain space with its path, by its name in the file, such as `action.move`."""
    return {".".join(map(str, (root, *path))): (path, leaf) for path, leaf in leaves(space)}


def _declares_mask(group: Group) -> bool:
    space = group.observation_space
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces
