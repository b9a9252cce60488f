"""Checking, on shapes alone, that a user's world returns what its spec declares."""

import copy
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from coterie._internal.compilation import random_key
from coterie.envs.world import World
from coterie.errors import InputError
from coterie.spec import EnvSpec, Group, Observation, View
from coterie.spec.observations import MASK_KEY


def validated(world: World) -> World:
    """The world, with masks declared in its spec for the groups whose observations have them."""
    name, horizon = type(world).__name__, getattr(world, "horizon", None)
    if not isinstance(getattr(world, "spec", None), EnvSpec):
        raise InputError(f"{name}.spec must be a coterie.EnvSpec.")
    if not isinstance(horizon, int | float | np.number) or not horizon >= 1:
        raise InputError(f"{name}.horizon = {horizon!r}: give the steps in an episode, from 1 up.")
    key = random_key(0)
    state = jax.eval_shape(lambda key: world.reset(key), key)
    view = jax.eval_shape(lambda state: world.observe(state), state)
    seen = view.observations if isinstance(view, View) else None
    if not isinstance(seen, tuple | list) or not all(isinstance(o, Observation) for o in seen):
        raise InputError(f"{name}.observe must return a View with a tuple of Observations.")
    if len(seen) != len(world.spec.groups):
        raise InputError(
            f"{name}.observe must return an observation for each of the spec's "
            f"{len(world.spec.groups)} groups, but returns {len(seen)}."
        )
    groups = tuple(map(_with_masks, world.spec.groups, seen, strict=True))
    if any(new is not old for new, old in zip(groups, world.spec.groups, strict=True)):
        world = copy.copy(world)
        vars(world)["spec"] = replace(world.spec, groups=groups)
    _check_view(f"{name}.observe", view, world.spec)
    _check_step(name, world, state, key)
    return world


def _with_masks(group: Group, observation: Observation) -> Group:
    if group.masks or observation.mask is None:
        return group
    return replace(group, masks="info" if group.mask_space is None else "observation")


def _check_view(method: str, view: View, spec: EnvSpec) -> None:
    for group, (vector, images, mask) in zip(spec.groups, view.observations, strict=True):
        who, count = f"for the group of '{group.agents[0]}'", group.size
        _require(method, f"vector {who}", vector, (count, group.vector_size), "observation_space")
        if not isinstance(images, tuple | list) or len(images) != len(group.image_shapes):
            raise InputError(
                f"{method} must return a tuple of {len(group.image_shapes)} images {who}, as its "
                "observation_space has. An image is a uint8 Box of at least 16 by 16."
            )
        for image, shape in zip(images, group.image_shapes, strict=True):
            source = "observation_space and max_pixels"
            _require(method, f"image {who}", image, (count, *shape), source, "uint8")
        legal = (count, group.action_size) if group.masks else None
        _require(method, f"mask {who}", mask, legal, "masks and action_space")
        options = group.action_codec.mask_size
        if group.mask_space is not None and spaces.flatdim(group.mask_space) != options:
            raise InputError(f"The space of {MASK_KEY} {who} must have {options} entries.")
    agents = len(spec.agents)
    _require(method, "alive flag", view.alive, (agents,), "agents", "bool")
    size = spec.state_size
    _require(method, "state", view.state, (size,) if size else None, "state_size")
    if spec.facts_size:
        _require(method, "array of facts", view.facts, (agents, spec.facts_size), "facts_size")
    if spec.speakers:
        _require(method, "array of goals", view.goals, (len(spec.speakers),), "speakers")


def _check_step(name: str, world: World, state: Any, key: jax.Array) -> None:
    spec, agents = world.spec, (len(world.spec.agents),)
    actions = tuple(np.zeros((g.size, g.action_size), np.float32) for g in spec.groups)
    result = jax.eval_shape(lambda *inputs: world.step(*inputs), state, actions, key)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InputError(f"{name}.step must return two things: the next state and the rewards.")
    before, after = (
        {jax.tree_util.keystr(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(tree)}
        for tree in (state, result[0])
    )
    for path in before | after:
        if before.get(path) != after.get(path):
            raise InputError(
                f"{name}.step must return a state like reset's, but the shape of state{path} was "
                f"{before.get(path, 'absent')} and is {after.get(path, 'absent')}."
            )
    _require(f"{name}.step", "reward", result[1], agents, "agents")
    parts, figures = jax.eval_shape(lambda s: (world.reward_parts(s), world.measure(s)), state)
    _require(f"{name}.reward_parts", "result", parts, agents if spec.credit else None, "credit")
    if not isinstance(figures, dict) or not all(
        isinstance(key, str) and getattr(value, "shape", None) == ()
        for key, value in figures.items()
    ):
        raise InputError(f"{name}.measure must return a dict with one number for each name.")


def _require(
    method: str, what: str, array: Any, shape: tuple[int, ...] | None, source: str, dtype: str = ""
) -> None:
    """A `shape` of None asks for no array. `source` is what in the spec decides the shape."""
    found = "None" if array is None else f"a {type(array).__name__}"
    if hasattr(array, "shape"):
        found = f"{array.dtype if dtype else 'an array'} of shape {array.shape}"
    wanted = "None" if shape is None else f"{dtype or 'an array'} of shape {shape}"
    if found != wanted:
        raise InputError(
            f"In {method}, the {what} is {found}, but by the spec's {source} it must be {wanted}."
        )
