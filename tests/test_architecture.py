import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import coterie

# Each may import only itself and what stands in a later row.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__"},
    {"experiments"},
    {"training"},
    {"evaluation"},
    {"config", "exporting"},
    {"runs"},
    {"learners"},
    {"communication", "envs", "nets"},
    {"losses", "spec"},
    {"_internal"},
    {"errors"},
]
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in row}
SOURCE = Path(coterie.__file__).parent
MODULES = {path.relative_to(SOURCE).with_suffix("").parts: path for path in SOURCE.rglob("*.py")}


def module_of(name):
    """The file that holds a dotted name, as the parts of its path."""
    while name not in MODULES and (*name, "__init__") not in MODULES:
        name = name[:-1]
    return name if name in MODULES else (*name, "__init__")


def imports():
    """Pairs of modules, wherever the import stands: in a function, or for the type checker."""
    for module, path in MODULES.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                stem = [node.module] if isinstance(node, ast.ImportFrom) else []
                for alias in node.names:
                    package, *inside = ".".join([*stem, alias.name]).split(".")
                    if package == "coterie":
                        yield module, module_of(tuple(inside))


def test_imports_point_one_way():
    found = [(a[0], b[0]) for a, b in imports()]
    assert len(found) > 100
    assert [(a, b) for a, b in found if a != b and DEPTH[a] >= DEPTH[b]] == []


def test_the_files_and_folders_in_a_package_form_no_cycle():
    graph = defaultdict(set)
    for a, b in imports():
        parting = next(depth for depth, (x, y) in enumerate(zip(a, b, strict=False), 1) if x != y)
        graph[a[:parting]].add(b[:parting])
    assert len(list(TopologicalSorter(graph).static_order())) > 100  # it raises at a cycle


def test_learners_never_name_an_environment():
    assert [(a, b) for a, b in imports() if a[0] in ("learners", "runs") and b[0] == "envs"] == []


def test_the_public_names_exist_and_none_is_hidden_by_a_module():
    assert all(getattr(coterie, name) for name in coterie.__all__)
    assert not set(coterie.__all__) & set(DEPTH)


def test_listing_needs_no_jax():
    script = "import coterie, sys; coterie.listing(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
