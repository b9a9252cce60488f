"""Finding a user's own code by name: `package.module:thing` or `path/to/file.py:thing`.

A module may follow the folder to import it from, as in `path/to/package.module:thing`.
"""

import contextlib
import importlib
import re
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from coterie._internal import fingerprints, modules
from coterie._internal.fingerprints import Fingerprint, object_digest
from coterie._internal.imports import (
    ImportGraph,
    as_package_member,
    enclosing_roots,
    file_of,
    find_modules,
    is_own,
)
from coterie.errors import InputError, unknown

_SCRIPT_OBJECTS: dict[str, Any] = {}  # by the names that `reference_to` made up
_FILES: dict[tuple[Path, modules.Versions], ModuleType] = {}  # each version is run once
_LOADED: dict[str, Fingerprint] = {}  # by file or module, as each was last loaded
_BEFORE_USE: dict[str, str] = {}  # objects' digests, by those that they had after it
_ADDED_BY: dict[
    Path, set[Path]
] = {}  # entries of `sys.path`, by the folders of the files adding them


def is_reference(name: str) -> bool:
    """Whether this names a user's own code, and not something built in."""
    return ":" in name or name.endswith(".py") or name.startswith("<")


def is_well_formed_reference(text: str) -> bool:
    """The same for a setting that may hold any text: only a well-formed reference counts."""
    module = r"((/|\w:\\)(.*[/\\])?)?[A-Za-z_][\w.]*"
    return bool(re.fullmatch(rf"(.+\.py|{module}):[A-Za-z_]\w*|<\w+-\w+>", text))


def load(reference: str) -> Any:
    """The object that `reference` names, from its files as they are now.

    An error inside the user's code is raised as it is.
    """
    if reference.startswith("<"):
        return _find_script_object(reference)
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"'{reference}' needs a name after a colon, as in my_file.py:make.")
    importlib.invalidate_caches()
    read = _run_file if where.endswith(".py") else _import
    module, _LOADED[_source_of(reference)] = read(where)
    if not hasattr(module, name):
        raise unknown(f"name in {where}:", name, (n for n in vars(module) if n[0] != "_"))
    return getattr(module, name)


def canonical(reference: str) -> str:
    """A name as it is saved: a built-in one in lower case, and a file's with its whole path."""
    reference = reference.strip()
    if not is_reference(reference):
        return reference.lower()
    where, _, name = reference.rpartition(":")
    return f"{Path(where).expanduser().resolve()}:{name}" if where.endswith(".py") else reference


def reference_to(thing: Any) -> str:
    """A name that `load` takes, for a class or a preset that was given as a Python object.

    One from a script or a notebook has no importable name, so only this process can find it.
    """
    if (name := importable_name(thing)) is None:
        name = f"<{getattr(thing, '__name__', type(thing).__name__)}-{object_digest(thing)}>"
        _SCRIPT_OBJECTS[name] = thing
    return name


def importable_name(thing: Any) -> str | None:
    name = getattr(thing, "__name__", "")
    module = sys.modules.get(getattr(thing, "__module__", ""))
    # Importing a script again would run it again.
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not thing:
        return None
    return f"{module.__name__ if module.__package__ else module.__file__}:{name}"


def fingerprint(thing: Any, *, on_disk: bool = False) -> Fingerprint:
    """Of the code behind a reference as it was last loaded, or behind an object.

    An object's modules may have been edited since they were imported. `on_disk` counts them as
    another process would find them.
    """
    if isinstance(thing, str) and not thing.startswith("<"):
        if (where := _source_of(thing)) not in _LOADED:
            load(thing)
        return _LOADED[where]
    thing = load(thing) if isinstance(thing, str) else thing
    module = sys.modules[thing.__module__] if importable_name(thing) else None
    if module is None or (path := file_of(module)) is None:
        return fingerprints.of_object(thing, on_disk=on_disk)
    if versions := next((key[1] for key, run in _FILES.items() if run is module), None):
        return fingerprints.of_modules(ImportGraph("", path), versions)
    graph = ImportGraph(module.__name__, path)
    read = modules.on_disk if on_disk else modules.as_imported
    return fingerprints.of_modules(graph, read(graph))


@contextlib.contextmanager
def using(source: Any, *, on_disk: bool = False) -> Iterator[Fingerprint | None]:
    """The fingerprint of an environment that is given as an object, or None for a name.

    What the object changes in itself meanwhile, such as a count of calls, is no new version.
    """
    if source is None or isinstance(source, str):
        yield None
        return
    found = fingerprint(source, on_disk=on_disk)
    found = found._replace(values=_BEFORE_USE.get(found.values, found.values))
    try:
        yield found
    finally:
        if found.values:
            _BEFORE_USE[object_digest(source)] = found.values


def fingerprint_in_script(reference: str) -> Fingerprint:
    """Of `file.py:thing`, as it would be taken in that file if it were run as a script."""
    thing = load(reference)
    script = Path(_source_of(reference))
    hidden = {module.__name__: module for (path, _), module in _FILES.items() if path == script}
    for name in hidden:
        sys.modules.pop(name, None)
    try:
        return fingerprints.of_object(thing, script=script)
    finally:
        sys.modules.update(hidden)


def _source_of(reference: str) -> str:
    return canonical(reference).rpartition(":")[0]


def _find_script_object(reference: str) -> Any:
    """An object from a script: as it was given, or as the same script has defined it again."""
    for thing in () if reference in _SCRIPT_OBJECTS else [*vars(sys.modules["__main__"]).values()]:
        if reference.startswith(f"<{getattr(thing, '__name__', type(thing).__name__)}-"):
            reference_to(thing)
    if reference not in _SCRIPT_OBJECTS:
        raise InputError(
            f"{reference} was defined in a script or a notebook, and this process does not have it "
            "unchanged. Put it in a file, and name it as file.py:Name."
        )
    return _SCRIPT_OBJECTS[reference]


def _import(where: str) -> tuple[ModuleType, Fingerprint]:
    given = Path(where).expanduser()
    folder, name = given.parent.resolve(), given.name
    with _importing_from(folder):
        if path := find_modules(name, [folder]).get(name):
            _prepare(ImportGraph(name, path))
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise  # the module exists, and one of its own imports failed
            raise InputError(
                f"There is no module '{where}'. Install it, or give a file as path/to/file.py:name."
            ) from None
        if (path := file_of(module)) is None or not path.is_file():
            return module, fingerprints.of_object(module)
        graph = ImportGraph(name, path)
    return module, fingerprints.of_modules(graph, modules.as_imported(graph))


def _run_file(where: str) -> tuple[ModuleType, Fingerprint]:
    if not (path := Path(where).expanduser()).is_file():
        raise InputError(f"There is no file '{path}'. Check the path, from {Path.cwd()}.")
    path = path.resolve()
    if module_path := as_package_member(path):
        return _import(str(module_path))
    with _importing_from(path.parent):
        sys.path += map(str, enclosing_roots(ImportGraph("", path)))
        _prepare(graph := ImportGraph("", path))
        if (module := _FILES.get((path, versions := modules.on_disk(graph)))) is None:
            module, before = _execute(path), graph.files
            graph = ImportGraph("", path)  # again, as the file may have added to `sys.path`
            if any(graph.files.get(name) != file for name, file in before.items()):
                _prepare(graph)  # it put its own modules before others of the same names
                module, versions = _execute(path), modules.on_disk(graph)
            versions |= modules.as_imported(graph)
            _FILES[path, versions] = module
    return module, fingerprints.of_modules(graph, versions)


def _execute(path: Path) -> ModuleType:
    name = f"{path.stem}_{uuid.uuid4().hex}"  # which shadows no real module
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _prepare(graph: ImportGraph) -> None:
    """Make sure that importing gives the files in the graph, as they are now."""
    if any(name and find_modules(name).get(name) != path for name, path in graph.files.items()):
        # Another project has modules of the same names.
        sys.path.sort(key=lambda entry: entry != str(graph.root))
    modules.unload_outdated(graph)
    for name in graph.missing:
        file = file_of(sys.modules.get(name))
        if file and is_own(file) and any(map(file.is_relative_to, _ADDED_BY)):
            modules.unload([name])  # it came from a folder that is set aside


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let the user's code import its neighbours, as it could if it were run as a script.

    What other folders' files have added to `sys.path` is set aside meanwhile.
    """
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    others = [
        entry
        for entry in sys.path
        if entry != str(folder) and folder not in _ADDED_BY.get(Path(entry).resolve(), {folder})
    ]
    sys.path[:] = kept = [entry for entry in sys.path if entry not in others]
    try:
        yield
    finally:
        for added in {Path(entry).resolve() for entry in sys.path if entry not in kept}:
            _ADDED_BY.setdefault(added, set()).add(folder)
        sys.path += [entry for entry in others if entry not in sys.path]
