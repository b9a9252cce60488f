import os
import shutil

import pytest
from hypothesis import settings
from tiny_worlds import SMALL_REPLAY

import coterie
from coterie._internal.compilation_cache import persistent_cache

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports each use to its makers
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cached_compilation():
    """Also for the tests that compile without a public function."""
    with persistent_cache():
        yield


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """A finished run of `reference`, which no test may change."""
    out = tmp_path_factory.mktemp("small") / "run"
    return coterie.train("reference", steps=1600, settings=SMALL_REPLAY, out=out, progress=False)


@pytest.fixture
def own_copy(small_run, tmp_path):
    return coterie.Run(shutil.copytree(small_run, tmp_path / "moved"))
