"""Which files a user's module reads, judged from the names in its source.

A file that it writes must not count, or training would change the run's own fingerprint.
"""

import ast
import functools
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from coterie._internal.imports import is_own, nodes_of, text_of

INPUT_SUFFIXES = (".xml", ".urdf", ".json", ".toml", ".yaml", ".yml", ".ini", ".cfg")
OUTPUT_NAME = re.compile(r"(?i)(?<![a-z])(log|out|output|result|trace)s?(file)?(?![a-z])")
READERS = re.compile(
    r"open|load\w*|read\w*|imread|genfromtxt|fromfile|from_\w+|run_path|r?glob|Robot"
)
WRITERS = re.compile(r"write\w*|save\w*|to_\w+|touch|unlink|connect|\w*FileHandler|imwrite")


class Usage(NamedTuple):
    """A module's strings, and those of its strings and variables that it reads or writes to."""

    strings: set[str]
    read: set[str]
    written: set[str]


def files_read_by(module: Path) -> list[Path]:
    """Those that its source names, beside it or in folders that it names too."""
    usage = usage_of(module)
    plain_inputs = {s for s in usage.strings if s.endswith(INPUT_SUFFIXES) and "*" not in s}
    names = (plain_inputs | (usage.strings & usage.read)) - usage.written
    files = (file for name in names for file in find_near(module, name))
    return [file for file in files if not looks_like_output(file.name)]


def find_near(module: Path, name: str) -> list[Path]:
    """The files that `name` may mean to a module, with those that they name in turn."""
    found = _find(name, [module.parent, module.parent.parent], usage_of(module).strings)
    return [inner for file in found if file != module for inner in with_includes(file)]


def with_includes(file: Path) -> list[Path]:
    """A file and, for a robot's XML, the models, meshes and textures that it names."""
    files, folders = [file], list[str]()
    for outer in files:
        if outer.suffix in (".xml", ".urdf"):
            text = outer.read_text("utf-8", "replace")
            folders += re.findall(r"""dir\s*=\s*["']([^"']+)""", text)
            for name in re.findall(r"""\bfile\w*\s*=\s*["']([^"']+)""", text):
                files += set(_find(name, [file.parent, outer.parent], folders)) - set(files)
    return files


def looks_like_output(name: str) -> bool:
    return bool(OUTPUT_NAME.search(Path(name).name))


def is_file(path: str | Path) -> bool:
    """Unlike `Path.is_file`, it takes any text, however long."""
    return os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113


def usage_of(module: Path) -> Usage:
    return _usage(module.read_bytes() if module.suffix == ".py" and is_file(module) else b"")


def _find(name: str, bases: list[Path], strings: Iterable[str]) -> list[Path]:
    """From the first of `bases` that has it, or has it up to two named folders down."""
    if not re.fullmatch(r"[^\n\0]{1,1000}\.\w+", name):
        return []
    inner = [text for text in strings if re.fullmatch(r"[\w./ -]*\w/?", text) and text[0] != "/"]
    for base in bases:
        folders = {base}
        for _ in range(2):
            folders |= {f / text for f in folders for text in inner if os.path.isdir(f / text)}  # noqa: PTH112
        if name.startswith("*") and base != bases[0]:
            folders.remove(base)  # which may be outside the project, and full of other things
        paths = (f / p for f in folders for p in glob.glob(name, root_dir=f))  # noqa: PTH207
        if found := {path.resolve() for path in paths if is_file(path) and is_own(path)}:
            return sorted(found)
    return []


@functools.lru_cache(1024)
def _usage(source: bytes) -> Usage:
    nodes = nodes_of(source)
    usage = Usage({text_of(node) for node in nodes} - {"*"}, set(), set())
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if verb := _verb(call):
            where = [*call.args[:1], *(keyword.value for keyword in call.keywords)]
            on_path = _name(call) in ("write_text", "write_bytes")  # whose argument is the data
            getattr(usage, verb).update(_mentions(call.func, *([] if on_path else where)))
    bindings = [
        (_mentions(target), _mentions(value))
        for node in nodes
        for target, value in _bindings(node)
        if not any(isinstance(inner, ast.Call) and _verb(inner) for inner in ast.walk(value))
    ]
    for used in (usage.read, usage.written):
        while more := {x for targets, values in bindings if targets & used for x in values} - used:
            used |= more
    return usage


def _name(call: ast.Call) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", ""))


def _verb(call: ast.Call) -> str | None:
    """The field of `Usage` that a call adds to."""
    texts = map(text_of, [*call.args, *(keyword.value for keyword in call.keywords)])
    opens_to_write = _name(call) == "open" and any(
        re.fullmatch(r"([wax]|rb?\+)[bt+]*", t) for t in texts
    )
    if opens_to_write or WRITERS.fullmatch(_name(call)):
        return "written"
    return "read" if READERS.fullmatch(_name(call)) else None


def _bindings(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each variable that a node gives a value, with that value."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            yield from zip(targets, values, strict=False)
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
            yield target, value
        case ast.keyword(str(name), value):
            yield ast.Name(name), value
        case ast.arguments():
            pairs = [*zip(node.args[::-1], node.defaults[::-1], strict=False)]
            for parameter, default in [
                *pairs,
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]:
                if default:
                    yield ast.Name(parameter.arg), default


def _mentions(*expressions: ast.AST) -> set[str]:
    found = set()
    for node in (inner for expression in expressions for inner in ast.walk(expression)):
        match node:
            case ast.Name(name) | ast.Attribute(ast.Name("self"), name):
                found.add(name)
            case _:
                found.add(text_of(node))
    return found - {"self", "*"}
