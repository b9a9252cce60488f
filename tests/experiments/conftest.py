import json

import numpy as np
import pytest
import tomli_w


@pytest.fixture
def fabricate(tmp_path):
    """Writes a run whose return climbs in a line to `score`, with no training."""

    def write(name, score=1.0, *, seed=0, reached=1000, extra=None, status=None, **settings):
        folder = tmp_path / "runs" / name
        folder.mkdir(parents=True)
        config = {"environment": "mine.py:make", "algo": "maddpg", "seed": seed, "steps": 1000}
        (folder / "config.toml").write_text(tomli_w.dumps(config | settings))
        standing = {"state": "finished", "error": None, "code": {}} | (status or {})
        (folder / "status.json").write_text(json.dumps(standing))
        records = [
            {"step": step, "seconds": step / 100 + seed, "return_mean": score * step / 1000}
            | (extra(step) if extra else {})
            for step in np.arange(250, reached + 1, 250).tolist()
        ]
        (folder / "metrics.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
        return folder

    return write
