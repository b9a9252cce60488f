"""Each preset's first updates give the losses, gradients and weights that are on record.

Arrays are compared as sorted summaries, so renaming or rearranging a network changes nothing here.
After a deliberate change to the mathematics, run this file to write the record again.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from tiny_worlds import Recall

import coterie

RECORD = Path(__file__).with_name("recorded_updates.jsonl")
CASES = {case["name"]: case for case in map(json.loads, RECORD.read_text().splitlines())}
QUICK = ("matd3", "masac", "comix-amortised", "mappo")
LOSSES = ("critic_loss", "actor_loss", "entropy", "fact_loss")


def summary(arrays):
    """The size of each array, and a projection of it that depends on signs and order."""
    flat = [array.ravel().astype(float) for array in arrays if array.size]
    sizes, projections = zip(
        *((np.linalg.norm(x), x @ np.cos(np.arange(x.size))) for x in flat), strict=True
    )
    return [float(f"{value:.6g}") for value in (*sorted(sizes), *sorted(projections))]


def measure(case, out):
    env = Recall() if case["env"] == "recall" else case["env"]
    run = coterie.train(env, settings=case["settings"], out=out, progress=False)
    state = load_file(max((run.path / "checkpoint").glob("state-*")))
    updated = [record for record in run.metrics if "critic_loss" in record]
    return {
        "losses": [record[name] for record in updated for name in LOSSES if name in record],
        # Adam's first moment is a weighted sum of the gradients so far.
        "gradients": summary(array for name, array in state.items() if "/mu/" in name),
        "policy": summary(load_file(run.path / "policy.safetensors").values()),
    }


def test_every_preset_is_on_record():
    assert set(coterie.listing()["algorithms"]) <= set(CASES)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in CASES]
)
def test_the_updates_are_those_on_record(name, tmp_path):
    for what, found in measure(CASES[name], tmp_path).items():
        expected = CASES[name][what]
        scale = np.abs(expected).max()
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-4 * scale, err_msg=what)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cases = [case | measure(case, Path(folder, name)) for name, case in CASES.items()]
    RECORD.write_text("".join(json.dumps(case) + "\n" for case in cases))
