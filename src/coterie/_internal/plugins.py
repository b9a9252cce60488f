"""Finding a user's own code by name: `package.module:thing` or `path/to/file.py:thing`."""

import importlib
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from coterie._internal.fingerprints import digest, file_digest, object_digest
from coterie.errors import InputError, unknown

_SCRIPT_OBJECTS: dict[str, Any] = {}  # by the names that `reference_to` made up


def is_reference(name: str) -> bool:
    """Whether this names a user's own code, and not something built in."""
    return ":" in name or name.endswith(".py") or name.startswith("<")


def is_well_formed_reference(text: str) -> bool:
    """The same for a setting that may hold any text: only a well-formed reference counts."""
    return bool(re.fullmatch(r"(.+\.py|[A-Za-z_][\w.]*):[A-Za-z_]\w*|<\w+-\w+>", text))


def load(reference: str) -> Any:
    """The object that `reference` names. An error inside the user's code is raised as it is."""
    if reference.startswith("<"):
        return _find_script_object(reference)
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"'{reference}' needs a name after a colon, as in my_file.py:make.")
    module = _run_file(Path(where).expanduser()) if where.endswith(".py") else _import(where)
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


def fingerprint(thing: Any) -> str:
    """A digest of the code behind a reference, or behind an object."""
    if not isinstance(thing, str):
        return file_digest(thing)
    if thing.startswith("<"):
        return thing.rpartition("-")[2].rstrip(">")
    where = thing.rpartition(":")[0]
    if where.endswith(".py"):
        return digest(Path(where).expanduser().read_bytes())
    return file_digest(load(thing))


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


def _import(name: str) -> ModuleType:
    _add_to_path(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module exists, and one of its own imports failed
        raise InputError(
            f"There is no module '{name}'. Install it, or give a file as path/to/file.py:name."
        ) from None


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file '{path}'. Check the path, from {Path.cwd()}.")
    path = path.resolve()
    source = path.read_bytes()
    # Named by content, so that an edited file is read again and none shadows a real module.
    name = f"{path.stem}_{digest(bytes(path) + source)}"
    if name not in sys.modules:
        _add_to_path(path.parent)
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _add_to_path(folder: Path) -> None:
    """Let the user's code import its neighbours, as it could if it were run as a script."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
