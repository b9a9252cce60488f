"""Digests of a user's own code, by which runs are told apart. None depends on where it lies."""

import dis
import functools
import hashlib
import importlib.metadata
import inspect
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from coterie._internal import data_files, modules
from coterie._internal.imports import ImportGraph, file_of, find_modules, is_own
from coterie._internal.modules import Versions, digest

PETTINGZOO_GAMES = re.compile(r"pettingzoo\.(atari|butterfly|classic|magent|mpe|sisl)\b")
# The files of Coterie's own classes, as they were when its first release took their digests.
RELEASED_FILES = {
    "World": "4811a4a92412e322",
    "View": "fc76f4562ce49d0a",
    "Robot": "9b72dd312a98fded",
    "Jitter": "ae509cf405754e30",
    "Senses": "c9f018129c647ac5",
    **dict.fromkeys(("EnvSpec", "Group", "Speaker"), "488e7e1f2effc4b9"),
}


class Fingerprint(NamedTuple):
    files: str  # of the modules, the files that they read, and packaged environments' versions
    versions: Versions
    released_file: str  # as the first release took it, from one file
    values: str = ""  # for an object with no name: of its code, and the values bound into it
    released_values: str = ""


def of_modules(graph: ImportGraph, versions: Versions) -> Fingerprint:
    """For a lone file this is the digest that the first release took, so their runs are pooled."""
    path = graph.files[graph.entry]
    packages = _versions(graph.installed, None if is_own(path) else graph.entry)
    files = _files_digest(versions, packages, path)
    return Fingerprint(files, versions, digest(path.read_bytes()))


def of_object(thing: Any, *, on_disk: bool = False, script: Path | None = None) -> Fingerprint:
    """Changes with an object's code, with the values bound into it, and with what it uses.

    Code in a script or a notebook is followed name by name, so that an edit elsewhere in the
    script, such as more seeds, changes nothing. Code in a module counts with all that it imports.
    """
    description = _Description(script)
    values = description.digest(thing)
    graphs = [ImportGraph(name, path) for name, path in description.modules.items()]
    versions = modules.data_versions(description.data).union(
        *map(modules.on_disk if on_disk else modules.as_imported, graphs)
    )
    packages = _versions(description.installed.union(*(graph.installed for graph in graphs)))
    files = _files_digest(versions, packages) if versions or packages else ""
    return Fingerprint(files, versions, _file_digest(thing), values, _Released().digest(thing))


def object_digest(thing: Any) -> str:
    """Of an object's code and values, less the modules that it uses."""
    return _Description().digest(thing)


def of_files(files: Iterable[Path]) -> str:
    """Of their contents alone."""
    return digest(repr(sorted(set(map(modules.content_digest, files)))).encode())


def _files_digest(versions: Versions, packages: set[str], entry: Path | None = None) -> str:
    if entry and len(versions) == 1 and not packages:
        return next(iter(versions)).digest
    named = {("" if v.path == entry else v.module or v.path.name, v.digest) for v in versions}
    return digest(repr([sorted(named), sorted(packages)]).encode())


def _versions(imported: set[str], entry: str | None = None) -> set[str]:
    """Of the installed packages that hold the code in question, or PettingZoo environments."""
    found, own = set(), (entry or "").partition(".")[0]
    for package in {own, *(name.partition(".")[0] for name in imported)} - {"", "coterie"}:
        with suppress(importlib.metadata.PackageNotFoundError):
            distribution = importlib.metadata.distribution(package)
            needs = (need for need in distribution.requires or () if "extra" not in need)
            if (
                package == own
                or any(need.lower().startswith("pettingzoo") for need in needs)
                or (package == "pettingzoo" and any(map(PETTINGZOO_GAMES.match, imported)))
            ):
                found.add(f"{package} {distribution.version}")
    return found


def _file_digest(thing: Any) -> str:
    """Of the file that defines an object, or else of the object's bytecode."""
    thing = inspect.unwrap(getattr(thing, "func", thing))  # see through functools.partial
    thing = thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing)
    if str(thing.__module__).startswith("coterie.") and thing.__name__ in RELEASED_FILES:
        return RELEASED_FILES[thing.__name__]
    if (path := file_of(sys.modules.get(thing.__module__))) and path.is_file():
        return digest(path.read_bytes())
    return digest(getattr(getattr(thing, "__code__", None), "co_code", b""))


class _Released:
    """Describes objects as the first release did, in data whose `repr` any process repeats."""

    def __init__(self) -> None:
        self.within: list[int] = []

    def digest(self, thing: Any) -> str:
        return digest(repr(self.each(thing)[0]).encode())

    def each(self, *things: Any) -> list[Any]:
        described = []
        for thing in things:
            self.within.append(id(thing))
            described.append("itself" if id(thing) in self.within[:-1] else self.describe(thing))
            self.within.pop()
        return described

    def describe(self, thing: Any) -> Any:
        each = self.each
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
                    return [*self.named(thing), values]
                scope = thing.__globals__
                used = {name: scope[name] for name in _names(thing.__code__) if name in scope}
                return [each(thing.__code__, used), values]
            case type() if _is_in_script(thing):
                members = {k: v for k, v in vars(thing).items() if _is_written_by_user(k, v)}
                return each(thing.__bases__, members)
            case type():
                return self.named(thing)
            case _ if inspect.ismethod(thing):
                return each(thing.__func__, thing.__self__)
            case _ if getattr(thing, "__dict__", None):
                return each(type(thing), self.attributes(thing))
        try:
            return hashlib.sha256(cloudpickle.dumps(thing)).hexdigest()  # such as an array
        except Exception:
            return each(type(thing))

    def named(self, thing: type | FunctionType) -> list[Any]:
        """A class or a function from a module."""
        code = [self.each(thing.__code__)] if isinstance(thing, FunctionType) else []
        return [thing.__qualname__, _file_digest(thing), *code]

    def attributes(self, thing: Any) -> Mapping[str, Any]:
        return vars(thing)


class _Description(_Released):
    """The same, with no file's contents or whole path. It notes the files that it meets."""

    def __init__(self, script: Path | None = None) -> None:
        super().__init__()
        self.seen: dict[int, tuple[Any, str]] = {}  # each object is kept, so its id is not reused
        self.script = script or file_of(sys.modules["__main__"]) or Path.cwd() / "notebook"
        self.modules: dict[str, Path] = {}
        self.installed: set[str] = set()
        self.data: set[Path] = set()

    def describe(self, thing: Any) -> Any:
        if id(thing) not in self.seen:
            self.seen[id(thing)] = thing, digest(repr(self._describe(thing)).encode())
        return self.seen[id(thing)][1]

    def _describe(self, thing: Any) -> Any:
        match thing:
            case type() | FunctionType() | ModuleType() if mark := modules.unloaded_mark(thing):
                return mark
            case str() | PurePath():
                return self._text(str(thing))
            case logging.Logger():
                return thing.name
            case ModuleType():
                self._note(thing.__name__, file_of(thing))
            case FunctionType() if _is_in_script(thing):
                self._note_imports(thing.__code__, thing.__globals__)
        return super().describe(thing)

    def named(self, thing: type | FunctionType) -> list[Any]:
        module = sys.modules[thing.__module__]
        if (path := file_of(module)) is None or not is_own(path):
            self.installed.add(module.__name__)
            is_ours = module.__name__.startswith("coterie.")  # and so free to move
            return ["coterie" if is_ours else module.__name__, thing.__qualname__]
        self._note(module.__name__ if module.__spec__ else path.stem, path)
        return [path.stem, thing.__qualname__, *self.each(getattr(thing, "__code__", None))]

    def attributes(self, thing: Any) -> Mapping[str, Any]:
        """Less those that using the object fills in."""
        return {
            name: value
            for name, value in vars(thing).items()
            if not isinstance(getattr(type(thing), name, None), functools.cached_property)
        }

    def _text(self, text: str) -> str:
        if text.endswith(data_files.INPUT_SUFFIXES) and not data_files.looks_like_output(text):
            self.data.update(data_files.find_near(self.script, text))
        with suppress(ValueError):
            return f"./{PurePath(text).relative_to(self.script.parent).as_posix()}"
        return text

    def _note(self, name: str, path: Path | None) -> None:
        if path and path.is_file() and is_own(path) and name != "__main__":
            self.modules[name] = path
        else:
            self.installed.add(name)

    def _note_imports(self, code: CodeType, scope: Mapping[str, Any]) -> None:
        """What a script's function imports, and the submodules that it reaches by name."""
        names = set(_names(code))
        steps = (step for inner in _with_inner(code) for step in dis.get_instructions(inner))
        queue = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
        queue += (scope[name].__name__ for name in names if inspect.ismodule(scope.get(name)))
        for name in queue:
            for module, path in find_modules(name, [self.script.parent]).items():
                self._note(module, path)
            if name not in self.installed:
                inner = (f"{name}.{attribute}" for attribute in names)
                queue += (
                    full for full in inner if full in find_modules(full, [self.script.parent])
                )


def _is_in_script(thing: Any) -> bool:
    return thing.__module__ == "__main__" or thing.__module__ not in sys.modules


def _is_written_by_user(name: str, member: Any) -> bool:
    """Python keeps notes of its own in a class, such as the line where it starts."""
    return inspect.isfunction(member) or not name.startswith(("__", "_abc_"))


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _with_inner(inner)


def _names(code: CodeType) -> Iterator[str]:
    return (name for inner in _with_inner(code) for name in inner.co_names)
