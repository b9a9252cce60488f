import ast
from pathlib import Path

import coterie

# Each may import only itself and what stands in a later row.
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"experiments"},
    {"training"},
    {"runs"},
    {"learners"},
    {"nets", "envs"},
    {"spec", "digest"},
    {"compilation", "console", "machine", "options", "plugins", "processes"},
    {"errors"},
]
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in row}
SOURCE = Path(coterie.__file__).parent


def imports():
    for path in SOURCE.rglob("*.py"):
        home = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("coterie"):
                for alias in node.names:
                    yield path, home, f"{node.module}.{alias.name}".split(".")[1]


def test_imports_point_one_way():
    found = list(imports())
    assert len(found) > 100
    assert [x for x in found if x[1] != x[2] and DEPTH[x[1]] >= DEPTH.get(x[2], 99)] == []


def test_learners_never_name_an_environment():
    assert [x for x in imports() if x[1] in ("learners", "runs") and x[2] == "envs"] == []


def test_the_public_names_exist():
    assert all(getattr(coterie, name) for name in coterie.__all__)
