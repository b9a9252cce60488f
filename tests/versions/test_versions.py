"""pyproject.toml is true: it names all that is imported, at versions that work."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [*PROJECT["dependencies"], *EXTRAS["onnx"], *EXTRAS["ray"], *EXTRAS["tensorboard"]]

RUNTIME = """
import pickle
import numpy as np, onnxruntime

for path, inputs, actions in pickle.load(open("cases.pickle", "rb")):
    inputs = {name: np.array(*array) for name, array in inputs.items()}
    results = onnxruntime.InferenceSession(path).run(list(actions), inputs)
    for result, (expected, _) in zip(results, actions.values()):
        np.testing.assert_allclose(result, expected, atol=1e-4)
"""


def canonical(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported_packages():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared_with_a_lowest_version():
    imported = set(imported_packages()) - sys.stdlib_module_names - {"coterie"}
    imported -= {"jaxmarl", "torch"}  # only once a user's environment has brought them in
    declared = {canonical(requirement) for requirement in FOR_USERS if ">=" in requirement}
    owners = packages_distributions()
    assert {"jax", "PIL", "ray"} < imported
    assert [p for p in imported if declared.isdisjoint(map(canonical, owners.get(p, [p])))] == []


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done


def uv(*words):
    return run(sys.executable, "-m", "uv", "--no-python-downloads", *words).stdout


def installed_pythons():
    """Those on PATH that Coterie allows, oldest first. The newest JAX may need a new one."""
    wanted = "cpython" + PROJECT["requires-python"]
    found = json.loads(uv("python", "list", wanted, "--only-installed", "--output-format=json"))
    return [python["path"] for python in reversed(found)]


def install(folder, python, resolution, *requirements):
    uv("venv", "--python", python, folder)
    uv("pip", "install", "--python", folder, "--resolution", resolution, *requirements)
    return folder / ("Scripts" if os.name == "nt" else "bin") / "python"


@pytest.mark.slow
@pytest.mark.parametrize(("resolution", "age"), [("lowest-direct", 0), ("highest", -1)])
def test_the_lowest_and_the_newest_versions_train_load_and_export(resolution, age, tmp_path):
    # Named one by one, since `lowest-direct` takes the newest of what a package asks for.
    wanted = [*PROJECT["dependencies"], *EXTRAS["onnx"], *EXTRAS["tensorboard"]]
    python = install(tmp_path / "coterie", installed_pythons()[age], resolution, ROOT, *wanted)
    variables = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "ORT_DISABLE_TELEMETRY": "1"}
    tour = run(python, Path(__file__).with_name("tour.py"), cwd=tmp_path, env=variables)
    assert "Warning" not in tour.stderr, tour.stderr

    # On its own, as it is deployed, and since it comes late to each new Python.
    (runtime,) = (name for name in EXTRAS["dev"] if canonical(name) == "onnxruntime")
    python = install(tmp_path / "runtime", sys.executable, resolution, runtime)
    run(python, "-c", RUNTIME, cwd=tmp_path, env=variables)
