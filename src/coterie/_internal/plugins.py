"""Finding a user's own code by name: `package.module:thing` or `path/to/file.py:thing`."""

import hashlib
import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from coterie.errors import InputError, unknown


def is_reference(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def load(reference: str) -> Any:
    """The object that `reference` names. An error inside the user's code is raised as it is."""
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"'{reference}' needs a name after a colon, as in my_file.py:make.")
    module = _run_file(Path(where).expanduser()) if where.endswith(".py") else _import(where)
    if not hasattr(module, name):
        raise unknown(f"name in {where}:", name, (n for n in vars(module) if n[0] != "_"))
    return getattr(module, name)


def anchor(reference: str) -> str:
    """A name as it is saved: a built-in one in lower case, and a file's fit for any folder."""
    reference = reference.strip()
    if not is_reference(reference):
        return reference.lower()
    where, _, name = reference.rpartition(":")
    return f"{Path(where).expanduser().resolve()}:{name}" if where.endswith(".py") else reference


def fingerprint(thing: Any) -> str:
    """A digest of the file that holds a reference or an object, or else of the object's code."""
    if isinstance(thing, str):
        where = thing.rpartition(":")[0]
        if where.endswith(".py"):
            return _digest(Path(where).expanduser().read_bytes())
        thing = load(thing)
    thing = inspect.unwrap(getattr(thing, "func", thing))  # see through functools.partial
    thing = thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing)
    path = getattr(sys.modules.get(thing.__module__), "__file__", None)
    if path and Path(path).is_file():
        return _digest(Path(path).read_bytes())
    return _digest(getattr(getattr(thing, "__code__", None), "co_code", b""))


def _digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:16]


def _import(name: str) -> ModuleType:
    _search(Path.cwd())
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
    name = f"{path.stem}_{_digest(bytes(path) + source)}"
    if name not in sys.modules:
        _search(path.parent)
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search(folder: Path) -> None:
    """Let the user's code import its neighbours, as it could if it were run as a script."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
