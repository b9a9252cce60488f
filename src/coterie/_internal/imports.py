"""Which of the user's own modules a module imports, read from their source without running it."""

import ast
import functools
import importlib.util
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from itertools import islice
from pathlib import Path

LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])
NOT_RUN_ON_IMPORT = re.compile(r"__name__ == '__main__'|(typing\.)?TYPE_CHECKING")


class ImportGraph:
    """A module, and the user's own that it imports, at any depth and from anywhere in their code.

    Modules beside it are preferred to others of the user's with the same names.
    """

    def __init__(self, name: str, path: Path) -> None:
        self.entry, self.root = name, import_root(name, path)
        self.files: dict[str, Path] = {}
        self.imports: dict[str, set[str]] = {}
        self.installed: set[str] = set()  # the other modules that they import
        self.missing: set[str] = set()  # and the names that are nowhere to be found
        queue = [(name, path)]
        while queue:
            name, path = queue.pop()
            if name not in self.files:
                found = dict(self._imported_by(name, path))
                self.files[name], self.imports[name] = path, set(found)
                queue += found.items()

    def reachable(self, name: str) -> set[str]:
        found, latest = set[str](), {name}
        while latest:
            found |= latest
            latest = {inner for outer in latest for inner in self.imports[outer]} - found
        return found

    def _imported_by(self, name: str, path: Path) -> Iterator[tuple[str, Path]]:
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        written = _names_imported(path.read_bytes()) if path.suffix == ".py" else set()
        for relative in filter(None, {package, *written}):
            with suppress(ImportError):  # a relative import outside a package
                full = importlib.util.resolve_name(relative, package)
                if not (found := find_modules(full, [self.root])):
                    self.missing |= {full.rpartition(".")[0], full}
                for module, file in found.items():
                    if is_own(file):
                        yield module, file
                    else:
                        self.installed.add(module)


def find_modules(name: str, folders: Sequence[Path] = ()) -> dict[str, Path]:
    """The files that importing a dotted name would run. A last `*` stands for any submodule.

    `folders` come after installed packages, and before the rest of `sys.path`.
    """
    top, *inner = name.split(".")
    if not re.fullmatch(r"[\w-]+", top):
        return {}
    spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None)
    if not (spec and spec.origin) or (spec.has_location and is_own(Path(spec.origin))):
        spec = PathFinder.find_spec(top, [*map(str, folders), *sys.path]) or spec
    return dict(_descend(top, spec, inner))


def as_package_member(path: Path) -> Path | None:
    """For a file with relative imports: the folder to import it from, and then its dotted name."""
    names = _names_imported(path.read_bytes())
    if not (levels := max((len(name) - len(name.lstrip(".")) for name in names), default=0)):
        return None
    above = path.parents[min(levels, len(path.parents) - 1) :]
    root = next((folder for folder in above if not (folder / "__init__.py").exists()), above[-1])
    inside = path.relative_to(root).with_suffix("").as_posix().removesuffix("/__init__")
    return root / inside.replace("/", ".")


def enclosing_roots(graph: ImportGraph) -> set[Path]:
    """The folders around a file that hold what it imports and cannot find, as a repository does."""
    around = [*graph.root.parents, Path.cwd()]
    tops = {name.partition(".")[0] for name in graph.missing} - {""}

    def holders(top: str) -> Iterator[Path]:
        return (folder for folder in around if PathFinder.find_spec(top, [str(folder)]))

    unknown = (
        top
        for top in tops
        if top.isidentifier() and top not in sys.modules and not importlib.util.find_spec(top)
    )
    return {folder for top in unknown for folder in islice(holders(top), 1)}


def is_own(path: Path) -> bool:
    """Whether a file is the user's: not Python's, Coterie's or an installed package's."""
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not installed and not any(map(path.resolve().is_relative_to, LIBRARIES))


def import_root(name: str, path: Path) -> Path:
    """The folder that `sys.path` must hold for a file to be imported by this name."""
    return path.parents[min(name.count(".") + (path.stem == "__init__"), len(path.parents) - 1)]


def file_of(module: object) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if isinstance(file, str) else None


@functools.lru_cache(1024)
def nodes_of(source: bytes) -> list[ast.AST]:
    """A module's syntax, less what only a script or a type checker runs."""
    with warnings.catch_warnings(action="ignore"):
        try:
            nodes: list[ast.AST] = [ast.parse(source)]
        except SyntaxError, ValueError:  # importing it will say so
            return []
    for node in nodes:
        if isinstance(node, ast.If) and NOT_RUN_ON_IMPORT.fullmatch(ast.unparse(node.test)):
            nodes += node.orelse
        else:
            nodes += ast.iter_child_nodes(node)
    return nodes


def text_of(node: ast.AST) -> str:
    """The string that an expression gives, with `*` for whatever is known only as it runs."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(text_of, parts))
        case ast.BinOp(left, ast.Add(), right):
            return text_of(left) + text_of(right)
    return "*"


@functools.lru_cache(1024)
def _names_imported(source: bytes) -> set[str]:
    names = set()
    for node in nodes_of(source):
        match node:
            case ast.Import(aliases):
                names |= {alias.name for alias in aliases}
            case ast.ImportFrom(module, aliases, level):
                stem = "." * level + (f"{module}." if module else "")
                names |= {stem + alias.name for alias in aliases}
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [first, *_],
            ):
                names.add(text_of(first))
            case ast.Constant(str(text)) if re.fullmatch(r"[\w.]+:\w+", text):  # an entry point
                names.add(text.partition(":")[0])
    return names


def _descend(name: str, spec: ModuleSpec | None, inner: list[str]) -> Iterator[tuple[str, Path]]:
    if spec is None:
        return
    if spec.has_location and spec.origin and Path(spec.origin).is_file():
        yield name, Path(spec.origin).resolve()
    if inner and (folders := list(spec.submodule_search_locations or ())):
        parts = {inner[0]}
        if inner[0] == "*":
            parts = {path.stem for folder in folders for path in Path(folder).glob("[!._]*")}
        for part in parts:
            yield from _descend(f"{name}.{part}", PathFinder.find_spec(part, folders), inner[1:])
