"""What the user's modules hold on disk, and what they held when this process imported them."""

import functools
import hashlib
import importlib.util
import struct
import sys
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psutil

from coterie._internal.data_files import files_read_by
from coterie._internal.imports import ImportGraph, file_of, is_own

MAX_TEXT_BYTES = 2**24  # a larger file counts byte for byte, whatever its line endings


class FileVersion(NamedTuple):
    path: Path
    module: str  # empty for a data file
    digest: str


Versions = frozenset[FileVersion]

# For each module, its spec, which a reload replaces, and all that it was imported with.
_IMPORTED = WeakKeyDictionary[ModuleType, tuple[Any, Versions]]()
_UNLOADED = WeakKeyDictionary[Any, str]()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def content_digest(path: Path) -> str:
    """The same for a text with any line endings, and with or without a byte order mark."""
    if (stat := path.stat()).st_size > MAX_TEXT_BYTES:
        return _large_digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    if b"\0" not in (data := path.read_bytes()):
        data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return digest(data)


def data_versions(files: Iterable[Path]) -> Versions:
    return frozenset(FileVersion(file, "", content_digest(file)) for file in files)


def on_disk(graph: ImportGraph) -> Versions:
    return _union(_read(graph).values())


def as_imported(graph: ImportGraph) -> Versions:
    """What runs. An edit since the import does not, but one to a data file may."""
    disk, loaded = _read(graph), _loaded(graph)
    known = {name: versions for name, module in loaded.items() if (versions := _recorded(module))}
    for name in loaded.keys() - known.keys():
        if _edited_lately(path := graph.files[name]) and _was_compiled_from_other(path):
            disk[name] = frozenset({FileVersion(path, name, content_digest(_bytecode(path)))})
    held = disk | known
    for name in loaded.keys() - known.keys():
        versions = _union(held[inner] for inner in graph.reachable(name))
        _IMPORTED[loaded[name]] = (loaded[name].__spec__, versions)
    data = frozenset(version for version in _union(disk.values()) if not version.module)
    return _union(held.values()) | data


def unload_outdated(graph: ImportGraph) -> None:
    """Make the next import read the graph's files, and not earlier ones or another project's."""
    disk, loaded, outdated = _read(graph), _loaded(graph), set()
    for name, path in graph.files.items():
        versions = _union(disk[inner] for inner in graph.reachable(name))
        if name not in loaded:
            is_outdated = (other := file_of(sys.modules.get(name))) is not None and is_own(other)
        elif recorded := _recorded(loaded[name]):
            is_outdated = recorded != versions
        else:
            is_outdated = any(_edited_lately(version.path) for version in versions)
        if is_own(path) and is_outdated:
            outdated.add(name)
        # Python would trust the bytecode after an edit within a second that keeps the file's size.
        with suppress(OSError):
            if is_own(path) and _bytecode(path).stat().st_mtime_ns <= path.stat().st_mtime_ns:
                _bytecode(path).unlink()
    unload(outdated)


def unload(names: Iterable[str]) -> None:
    """Forget these modules and their whole packages, which hold them too."""
    packages = {name.partition(".")[0] for name in names} - {"__main__"}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        module = sys.modules.pop(name)
        defined = (x for x in vars(module).values() if isinstance(x, type | FunctionType))
        for thing in [module, *(x for x in defined if x.__module__ == name)]:
            _UNLOADED[thing] = uuid.uuid4().hex


def unloaded_mark(thing: type | FunctionType | ModuleType) -> str | None:
    """For what came from an unloaded module, which no file describes: a text that is its alone."""
    return _UNLOADED.get(thing)


def _read(graph: ImportGraph) -> dict[str, Versions]:
    return {
        name: data_versions(files_read_by(path) if is_own(path) else ())
        | {FileVersion(path, name or path.stem, content_digest(path))}
        for name, path in graph.files.items()
    }


def _loaded(graph: ImportGraph) -> dict[str, ModuleType]:
    files = graph.files.items()
    return {
        name: sys.modules[name] for name, path in files if file_of(sys.modules.get(name)) == path
    }


def _recorded(module: ModuleType) -> Versions | None:
    spec, versions = _IMPORTED.get(module, (None, None))
    return versions if spec is module.__spec__ else None


def _edited_lately(path: Path) -> bool:
    """Since this process began, and so perhaps since it imported the file."""
    return max(path.stat().st_mtime, path.stat().st_ctime) > psutil.Process().create_time()


def _bytecode(path: Path) -> Path:
    return Path(importlib.util.cache_from_source(str(path)))


def _was_compiled_from_other(path: Path) -> bool:
    """Whether the bytecode of its last import gives another time or size for the file (PEP 552)."""
    with suppress(OSError, struct.error):
        _, hashed, seconds, size = struct.unpack_from("<4I", _bytecode(path).read_bytes())
        return not hashed and (seconds, size) != (int(path.stat().st_mtime), path.stat().st_size)
    return False


def _union(sets: Iterable[Versions]) -> Versions:
    return frozenset().union(*sets)


@functools.cache
def _large_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
