import ast
from pathlib import Path

import coterie

# Each may import only itself and what stands in a later row.
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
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


def imports():
    for path in SOURCE.rglob("*.py"):
        home = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                stem = [node.module] if isinstance(node, ast.ImportFrom) else []
                for alias in node.names:
                    package, *inside = ".".join([*stem, alias.name]).split(".")
                    if package == "coterie" and inside:  # a public name comes from the top
                        yield path, home, inside[0] if inside[0] in DEPTH else "__init__"


def test_imports_point_one_way():
    found = list(imports())
    assert len(found) > 100
    assert [x for x in found if x[1] != x[2] and DEPTH[x[1]] >= DEPTH[x[2]]] == []


def test_learners_never_name_an_environment():
    assert [x for x in imports() if x[1] in ("learners", "runs") and x[2] == "envs"] == []


def test_the_public_names_exist():
    assert all(getattr(coterie, name) for name in coterie.__all__)
