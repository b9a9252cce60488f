"""Runs saved in each format version still open whole. The folders in `saved/` never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import coterie
from coterie.runs.files import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
RUNS = sorted(path.parent for path in SAVED.glob("version-*/*/config.toml"))


def test_each_version_has_saved_runs():
    assert {run.parent.name for run in RUNS} == {f"version-{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("saved", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_it_acts_as_it_did_and_trains_on(saved, tmp_path):
    example = json.loads((saved / "example.json").read_text())
    observations = {agent: np.float32(seen) for agent, seen in example["observations"].items()}
    actions = coterie.load(saved / "policy.safetensors", actions="greedy")(observations)
    for agent, expected in example["actions"].items():
        np.testing.assert_allclose(actions[agent], expected, atol=1e-5)

    run = coterie.Run(shutil.copytree(saved, tmp_path / "run"))
    (before,) = run.metrics
    after = coterie.resume(run, steps=2 * before["step"], progress=False).metrics
    assert after[0] == before
    assert after[1]["updates"] >= 2 * before["updates"] > 0
