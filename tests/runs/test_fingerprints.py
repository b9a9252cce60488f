"""What a fingerprint covers, and that the code which runs is the code that it describes."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from coterie._internal import plugins
from coterie._internal.modules import digest

pytestmark = pytest.mark.usefixtures("project")

PACKAGE = {
    "pkg/__init__.py": "from . import base",
    "pkg/base.py": "",
    "pkg/sub/__init__.py": "",
    "pkg/sub/deep.py": "from ..other import x",
    "pkg/other.py": "x = 1",
    "pkg/unused.py": "",
}
ROBOT = {
    "assets/robot.xml": '<compiler meshdir="meshes"/><include file="leg.xml"/>',
    "assets/leg.xml": '<mesh file="foot.stl"/>',
    "assets/meshes/foot.stl": "",
}
FILES = {"helper.py": "import inner", "inner.py": "", "space/loose.py": "", **PACKAGE, **ROBOT}
FILES |= {"map.txt": "", "levels/1.json": "", "stats.json": "", "notes.txt": "", "../far.yaml": ""}
HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"


def of(reference="env.py:make"):
    plugins.load(reference)
    return plugins.fingerprint(reference).files


def in_script(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope["make"]


@pytest.mark.parametrize(
    ("source", "covered"),
    [
        ("import helper", "helper.py inner.py"),
        ("def late():\n    from inner import x", "inner.py"),
        ("import space.loose, json, numpy, coterie", "space/loose.py"),
        ("from pkg.sub import deep", " ".join(sorted(PACKAGE.keys() - {"pkg/unused.py"}))),
        ("def late(name):\n    importlib.import_module(f'space.{name}')", "space/loose.py"),
        ("entry_point = 'inner:Env'", "inner.py"),
        ("if __name__ == '__main__':\n    import helper", ""),
        (HERE + "MAP = HERE / 'map.txt'\ndef late():\n    MAP.read_text()", "map.txt"),
        (HERE + "XML = HERE / 'assets' / 'robot.xml'", " ".join(ROBOT)),
        ("def late(n):\n    open(f'levels/{n}.json')", "levels/1.json"),
        ("def late(n):\n    open(f'{n}.yaml'), record(f'{n}.json')", ""),
        ("def late(to='stats.json'):\n    open(to, 'a'), print('notes.txt')", ""),
        (HERE + "TO = HERE / 'stats.json'\ndef late():\n    TO.write_text(TO.read_text())", ""),
    ],
)
def test_it_changes_with_the_files_that_are_used_and_no_others(project, source, covered):
    project(FILES | {"env.py": f"{source}\nmake = 1"})
    found = set()
    for name, text in FILES.items():
        before = of()
        project({name: text + "\n# edited"})
        found |= {name} if of() != before else set()
    assert found == set(covered.split())


def test_it_is_the_same_anywhere_by_any_name_and_with_any_line_endings(project, tmp_path):
    files = {"env.py": "import helper\ndef make(): open('map.txt')\n", **FILES, "map.txt": "a\nb"}
    first = of(f"{project(files)}/env.py:make")
    windows = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}
    os.chdir(project(windows, "other"))
    assert first == of() == of("env:make") == plugins.fingerprint(sys.modules["env"].make).files
    script = "from coterie._internal import plugins as p; print(p.fingerprint('env.py:make').files)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == first


def test_a_lone_file_has_the_digest_that_the_first_release_gave_it(project):
    project({"env.py": "import numpy\nmake = 1\n"})
    assert of() == digest(b"import numpy\nmake = 1\n")


def test_a_packaged_environment_counts_by_its_version(project, monkeypatch):
    project({"env.py": "def make(): import mpe2", "plain.py": "def make(): import pettingzoo, jax"})
    before = of(), of("plain.py:make")
    monkeypatch.setattr("importlib.metadata.Distribution.version", "99")
    assert of() != before[0] and of("plain.py:make") == before[1]


@pytest.mark.parametrize("reference", ["env.py:make", "env:make"])
@pytest.mark.parametrize("helper", ["helper", "pkg.helper"])
def test_an_edited_helper_is_imported_again(project, monkeypatch, reference, helper):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    file = helper.replace(".", "/") + ".py"
    project({"env.py": "from middle import make", "middle.py": f"from {helper} import make"})
    for value in (5, 7, 5):  # of one size, and within a second
        project({file: f"make = {value}"})
        assert plugins.load(reference) == value


def test_so_is_one_that_the_user_imported_and_one_whose_data_changed(project):
    folder = project({"env.py": "from helper import make", "helper.py": "make = '5'"})
    sys.path.append(str(folder))
    importlib.import_module("helper")
    project({"helper.py": "make = open('pay.txt').read()", "pay.txt": "50"})
    assert plugins.load("env.py:make") == "50"
    project({"pay.txt": "500"})
    assert plugins.load("env.py:make") == "500"


def test_what_is_unchanged_is_run_once(project):
    project({"env.py": "import helper\nclass make: pass", "part.py": "import helper", **FILES})
    first, helper = plugins.load("env.py:make"), sys.modules["helper"]
    assert plugins.load("part.py:helper") is helper and plugins.load("env.py:make") is first


@pytest.mark.parametrize(
    ("prelude", "helper"),
    [
        ("", "envs/helper.py"),
        (HERE + "import sys\nsys.path.insert(0, str(HERE.parent))\n", "helper.py"),
        (HERE + "import sys\nsys.path.append(str(HERE.parent / 'lib'))\n", "lib/helper.py"),
    ],
    ids=["beside", "inserted", "appended"],
)
def test_two_projects_with_the_same_names_each_get_their_own(project, prelude, helper):
    source = (
        prelude + "from helper import x\ndef make():\n    import helper\n    return x, helper.x"
    )
    folders = [project({"envs/env.py": source, helper: f"x = {x}"}, str(x)) for x in (0, 1)]
    sys.path.insert(0, str(folders[0] / "envs"))  # as for a script in the first
    seen = []
    for x in (0, 1, 0, 1):
        reference = f"{folders[x]}/envs/env.py:make"
        assert plugins.load(reference)() == (x, x)
        seen.append(plugins.fingerprint(reference).files)
    assert seen[0] == seen[2] != seen[1] == seen[3]


def test_and_also_in_a_worker_that_has_both_on_its_path(project):
    source = HERE + "import sys\nsys.path.insert(0, str(HERE / 'lib'))\nfrom helper import make"
    folders = [project({"env.py": source, "lib/helper.py": f"make = {x}"}, str(x)) for x in (0, 1)]
    sys.path += [str(folder / "lib") for folder in folders]
    assert [plugins.load(f"{folders[x]}/env.py:make") for x in (0, 1, 0)] == [0, 1, 0]


@pytest.mark.parametrize("used_before", [True, False])
def test_an_object_is_known_by_the_code_that_it_was_imported_with(
    project, monkeypatch, used_before
):
    monkeypatch.setattr(sys, "dont_write_bytecode", used_before)
    source = "from helper import x\ndef make(): return x"
    sys.path.append(str(project({"env.py": source, "helper.py": "x = 5"})))
    make = importlib.import_module("env").make
    before = used_before and plugins.fingerprint(make).files
    project({"helper.py": "x = 500"})
    now, on_disk = plugins.fingerprint(make).files, plugins.fingerprint(make, on_disk=True).files
    assert now != on_disk and before in (False, now)
    assert of() == on_disk != plugins.fingerprint(make).files and make() == 5


@pytest.mark.parametrize(
    "source",
    [
        "def make():\n    from pkg import other",
        "import pkg.other\ndef make(): return pkg.other.x",
        "from pkg.sub.deep import f\ndef make(): return f()",
    ],
)
def test_a_scripts_factory_covers_the_modules_that_it_uses(project, source):
    sys.path.append(
        str(project(PACKAGE | {"pkg/sub/deep.py": "from ..other import x\ndef f(): x"}))
    )
    make, found = in_script(source), []
    for name in ("pkg/base.py", "pkg/unused.py", "pkg/other.py"):
        project({name: "x = 2"})
        found.append(plugins.fingerprint(make, on_disk=True).files)
    assert found[0] == found[1] != found[2]


def test_a_scripts_factory_is_the_same_in_a_copy_until_its_data_changes(project, monkeypatch):
    def of_script(folder):
        monkeypatch.setattr(sys.modules["__main__"], "__file__", f"{folder}/a.py", raising=False)
        source = f"from pathlib import Path\nHERE = Path({str(folder)!r})\n"
        found = plugins.fingerprint(in_script(source + "def make(): HERE / 'assets/robot.xml'"))
        return found.values, found.files

    copy = Path(shutil.copytree(original := project(ROBOT), original.with_name("copy")))
    assert of_script(original) == of_script(copy)
    (copy / "assets/leg.xml").write_text("")
    assert of_script(original) != of_script(copy)


def test_what_a_factory_changes_in_itself_is_no_new_version():
    make = in_script("made, scale = [], 5\ndef make(): made.append(scale)")

    def use():
        with plugins.using(make) as found:
            make()
        return found.values

    first = use()
    assert use() == first
    make.__globals__["scale"] = 500
    assert use() != first
