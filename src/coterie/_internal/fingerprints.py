"""Digests of a user's own code, by which runs are told apart."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def file_digest(thing: Any) -> str:
    """Of the file that defines an object, or else of the object's bytecode."""
    thing = inspect.unwrap(getattr(thing, "func", thing))  # see through functools.partial
    thing = thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing)
    path = getattr(sys.modules.get(thing.__module__), "__file__", None)
    if path and Path(path).is_file():
        return digest(Path(path).read_bytes())
    return digest(getattr(getattr(thing, "__code__", None), "co_code", b""))


def object_digest(thing: Any) -> str:
    """Changes with an object's code, with the values bound into it, and with what it uses.

    Code in a script or a notebook is followed name by name, so that an edit elsewhere in the
    script, such as more seeds, changes nothing. Code in a module counts with its whole file.
    """
    return digest(repr(_described(thing, ())).encode())


def _described(thing: Any, within: tuple[int, ...]) -> Any:
    """Plain data whose `repr` is the same in every process."""
    if id(thing) in within:
        return "itself"

    def each(*parts: Any) -> list[Any]:
        return [_described(part, (*within, id(thing))) for part in parts]

    match thing:
        case None | bool() | int() | float() | complex() | str() | bytes():
            return thing
        case list() | tuple():
            return each(*thing)
        case set() | frozenset():
            return sorted(map(repr, each(*thing)))
        case Mapping():
            return each(*thing.items())
        case ModuleType():
            return thing.__name__
        case CodeType():
            return each(thing.co_code, thing.co_consts, thing.co_names)
        case functools.partial():
            return each(thing.func, thing.args, thing.keywords)
        case property():
            return each(thing.fget, thing.fset)
        case staticmethod() | classmethod():
            return each(thing.__func__)
        case FunctionType():
            bound = inspect.getclosurevars(thing).nonlocals
            values = each(thing.__defaults__, thing.__kwdefaults__, bound)
            if not _is_in_script(thing):
                return [
                    thing.__qualname__,
                    file_digest(thing),
                    each(thing.__code__),
                    values,
                ]
            scope = thing.__globals__
            used = {name: scope[name] for name in _names(thing.__code__) if name in scope}
            return [each(thing.__code__, used), values]
        case type() if _is_in_script(thing):
            members = {k: v for k, v in vars(thing).items() if _is_written_by_user(k, v)}
            return each(thing.__bases__, members)
        case type():
            return [thing.__qualname__, file_digest(thing)]
        case _ if inspect.ismethod(thing):
            return each(thing.__func__, thing.__self__)
        case _ if getattr(thing, "__dict__", None):
            return each(type(thing), vars(thing))
    try:
        return hashlib.sha256(cloudpickle.dumps(thing)).hexdigest()  # such as an array
    except Exception:
        return each(type(thing))


def _is_in_script(thing: Any) -> bool:
    return thing.__module__ == "__main__" or thing.__module__ not in sys.modules


def _is_written_by_user(name: str, member: Any) -> bool:
    """Python keeps notes of its own in a class, such as the line where it starts."""
    return inspect.isfunction(member) or not name.startswith(("__", "_abc_"))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
