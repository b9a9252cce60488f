"""The components that a user can pass in, such as a torso, a critic or a whole learner.

A `Registry` finds one by name and checks it against its abstract class. The error for a missing
method quotes the first line of the abstract one's docstring, which is why those start with "It".
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import equinox as eqx
import jax
import numpy as np
from pydantic import BeforeValidator

from coterie._internal import plugins
from coterie.errors import InputError, unknown


@dataclass(frozen=True)
class Registry[Component]:
    """The built-in components of one kind, and the abstract class that users' own must follow."""

    label: str  # what messages call it
    interface: Any  # the abstract class
    built_in: Mapping[str, type[Component]]
    base: type | None = None  # what a user's class must derive from, if less than `interface`

    def validator(self, *other_names: str) -> BeforeValidator:
        """For a setting that names such a component. It imports none of the user's code."""

        def validate(value: Any) -> Any:
            name = plugins.reference_to(value) if isinstance(value, type) else value
            if not isinstance(name, str):
                raise ValueError(f"give the {self.label}'s name, file.py:Class, or a class")
            name, known = plugins.canonical(name), (*self.built_in, *other_names)
            if name not in known and not plugins.is_reference(name):
                raise ValueError(str(unknown(self.label, name, known)).rstrip("?."))
            return name

        return BeforeValidator(validate)

    def resolve(self, name: str | type) -> type[Component]:
        """The class for a built-in name, for `file.py:Class`, or for a class as it is."""
        if isinstance(name, str) and not plugins.is_reference(name):
            if name not in self.built_in:
                raise unknown(self.label, name, self.built_in)
            return self.built_in[name]
        found: Any = plugins.load(name) if isinstance(name, str) else name
        if not (isinstance(found, type) and issubclass(found, self.base or self.interface)):
            raise InputError(
                f"The {self.label} {name} must be a subclass of coterie.{self.interface.__name__}."
            )
        for method in sorted({"__init__", *self.interface.__abstractmethods__}):
            self._require_method(found, method)
        return cast(type[Component], found)

    def _require_method(self, found: type, name: str) -> None:
        model = getattr(self.interface, name)
        parameters = list(inspect.signature(model).parameters)
        wanted = f"{name}({', '.join(parameters)})"
        purpose = (inspect.getdoc(model) or "").partition("\n")[0]
        method = next((vars(owner)[name] for owner in found.__mro__ if name in vars(owner)), None)
        if method is None or getattr(method, "__isabstractmethod__", False):
            raise InputError(f"The {self.label} {found.__name__} lacks {wanted}. {purpose}")
        try:
            inspect.signature(method).bind(*parameters)
        except TypeError as error:
            raise InputError(
                f"{found.__name__}.{name} is called as {wanted}, but cannot be: {error}."
            ) from None


def require_shape(
    component: Any, method: str, result: Any, shape: Sequence[int], meaning: str
) -> Any:
    """`result`, if it is an array of this shape. Shapes are known in tracing, before compiling."""
    if getattr(result, "shape", None) != tuple(shape):
        raise wrong_result(component, method, result, f"{meaning}, of shape {tuple(shape)}")
    return result


def require_like(component: Any, method: str, result: Any, like: Any) -> None:
    """Refuse a tree whose arrays are not those of `like`, by name, shape and dtype."""
    if type(result) is not type(like):
        raise wrong_result(component, method, result, f"a {type(like).__name__}")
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
                f"{type(component).__name__}.{method} must return a state like its input, "
                f"but {name} was {wanted.get(name, 'absent')} and is {found.get(name, 'absent')}."
            )


def wrong_result(component: Any, method: str, result: Any, expected: str) -> InputError:
    found = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
    return InputError(f"{type(component).__name__}.{method} must return {expected}, not {found}.")


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Static:
    value: Any


def hide_static[Component](module: Component) -> Component:
    """`module` with its sizes, flags and functions moved out of its leaves.

    Only weights may be leaves of what is trained, but `eqx.nn`'s layers and users' have others.
    """

    def hide(path: Any, leaf: Any) -> Any:
        if eqx.is_inexact_array(leaf):
            return leaf if isinstance(leaf, jax.core.Tracer) else np.asarray(leaf, np.float32)
        if eqx.is_array(leaf) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            raise InputError(f"{type(module).__name__} holds a key, but networks cannot be random.")
        if eqx.is_array(leaf):
            raise InputError(
                f"{type(module).__name__}{jax.tree_util.keystr(path)} is an array of {leaf.dtype}, "
                "but a component's arrays are trained, so they must be floats. Keep it as a tuple."
            )
        return _Static(leaf)

    return jax.tree.map_with_path(hide, module)


def restore_static[Component](module: Component) -> Component:
    """Undo `hide_static`, so that the module can be called."""

    def is_static(node: Any) -> bool:
        return isinstance(node, _Static)

    return jax.tree.map(lambda x: x.value if is_static(x) else x, module, is_leaf=is_static)
