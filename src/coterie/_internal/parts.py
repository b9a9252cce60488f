"""Parts: the classes that a user can pass in, such as a torso, a critic or a whole learner.

A `Registry` finds one by name and checks it against its abstract class.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import equinox as eqx
import jax
import numpy as np
from pydantic import BeforeValidator

from coterie._internal import plugins
from coterie.errors import InputError, unknown

Part = TypeVar("Part")


@dataclass(frozen=True)
class Registry(Generic[Part]):
    """The built-in parts of one kind, and the abstract class that users' own must follow."""

    kind: str
    interface: Any  # the abstract class
    built_in: Mapping[str, type[Part]]
    base: type | None = None  # what a user's class must derive from, if less than `interface`

    def validator(self, *other_names: str) -> BeforeValidator:
        """For a setting that names such a part. It imports none of the user's code."""

        def validate(value: Any) -> Any:
            name = plugins.reference_to(value) if isinstance(value, type) else value
            if not isinstance(name, str):
                raise ValueError(f"give a {self.kind}'s name, file.py:Class, or a class")
            name, known = plugins.canonical(name), (*self.built_in, *other_names)
            if name not in known and not plugins.is_reference(name):
                raise ValueError(str(unknown(self.kind, name, known)).rstrip("?."))
            return name

        return BeforeValidator(validate)

    def resolve(self, name: str | type) -> type[Part]:
        """The class for a built-in name, for `file.py:Class`, or for a class as it is."""
        if isinstance(name, str) and not plugins.is_reference(name):
            if name not in self.built_in:
                raise unknown(self.kind, name, self.built_in)
            return self.built_in[name]
        found: Any = plugins.load(name) if isinstance(name, str) else name
        if not (isinstance(found, type) and issubclass(found, self.base or self.interface)):
            raise InputError(
                f"The {self.kind} {name} must be a subclass of coterie.{self.interface.__name__}."
            )
        for method in sorted({"__init__", *self.interface.__abstractmethods__}):
            self._require_method(found, method)
        return cast(type[Part], found)

    def _require_method(self, found: type, name: str) -> None:
        model = getattr(self.interface, name)
        parameters = list(inspect.signature(model).parameters)
        wanted = f"{name}({', '.join(parameters)})"
        purpose = (inspect.getdoc(model) or "").partition("\n")[0]
        method = next((vars(owner)[name] for owner in found.__mro__ if name in vars(owner)), None)
        if method is None or getattr(method, "__isabstractmethod__", False):
            raise InputError(f"The {self.kind} {found.__name__} lacks {wanted}. {purpose}")
        try:
            inspect.signature(method).bind(*parameters)
        except TypeError as error:
            raise InputError(
                f"{found.__name__}.{name} is called as {wanted}, but cannot be: {error}."
            ) from None


def require_shape(part: Any, method: str, result: Any, shape: Sequence[int], meaning: str) -> Any:
    """`result`, if it is an array of this shape. Shapes are known in tracing, before compiling."""
    if getattr(result, "shape", None) != tuple(shape):
        raise wrong_result(part, method, result, f"{meaning}, of shape {tuple(shape)}")
    return result


def require_like(part: Any, method: str, result: Any, like: Any) -> None:
    """Refuse a tree whose arrays are not those of `like`, by name, shape and dtype."""
    if type(result) is not type(like):
        raise wrong_result(part, method, result, f"a {type(like).__name__}")
    found, wanted = (
        {
            jax.tree_util.keystr(path): jax.typeof(x).str_short()
            for path, x in jax.tree.leaves_with_path(tree)
        }
        for tree in (result, like)
    )
    for name in {**found, **wanted}:
        if found.get(name) != wanted.get(name):
            raise InputError(
                f"{type(part).__name__}.{method} must return a state like the one it was given, "
                f"but {name} was {wanted.get(name, 'absent')} and is {found.get(name, 'absent')}."
            )


def wrong_result(part: Any, method: str, result: Any, expected: str) -> InputError:
    found = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
    return InputError(f"{type(part).__name__}.{method} must return {expected}, not {found}.")


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Static:
    value: Any


def hide_static(module: Part) -> Part:
    """`module` with its sizes, flags and functions moved out of its leaves.

    Only weights may be leaves of what is trained, but `eqx.nn`'s layers and users' have others.
    """

    def hide(path: Any, leaf: Any) -> Any:
        if eqx.is_inexact_array(leaf):
            return np.asarray(leaf, np.float32)
        if eqx.is_array(leaf):
            raise InputError(
                f"{type(module).__name__}{jax.tree_util.keystr(path)} is an array of {leaf.dtype}, "
                "but a part's arrays are trained, so they must be floats. Keep it as a tuple."
            )
        return _Static(leaf)

    return jax.tree.map_with_path(hide, module)


def restore_static(module: Part) -> Part:
    """Undo `hide_static`, so that the module can be called."""

    def is_static(node: Any) -> bool:
        return isinstance(node, _Static)

    return jax.tree.map(lambda x: x.value if is_static(x) else x, module, is_leaf=is_static)
