"""Running a job in a process of its own, pinned and silenced."""

import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

SETTINGS = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "SDL_VIDEODRIVER": "dummy",
    "TQDM_DISABLE": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # or every launch would compile its imports
    # No telemetry.
    **dict.fromkeys(("WANDB_MODE", "SWANLAB_MODE"), "disabled"),
    **dict.fromkeys(("DO_NOT_TRACK", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"), "1"),
    "WANDB_ERROR_REPORTING": "false",
}
SHOWN_OF_A_FAILURE = 2000  # characters


def measure(job, python, cores):
    """The job's figures and its share of a core, or its `error`."""
    if not job.repeats:
        return _run(job, python, cores)
    results = []
    for _ in range(1 + job.repeats):
        results.append(_run(job, python, cores))
        if "error" in results[-1]:
            return results[-1]
    warm = sorted(results[1:], key=lambda result: result["seconds"])
    return warm[len(warm) // 2] | {"repeats": [result["seconds"] for result in warm]}


def _run(job, python, cores):
    script = Path(__file__).absolute().with_name(f"time_{job.library.lower()}.py")
    with tempfile.TemporaryDirectory() as folder:
        out, log = Path(folder, "figures.json"), Path(folder, "log")
        cache = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"} if job.cold else {}
        used, launched = _cpu_seconds(), time.time()
        request = {"task": job.task, "arguments": job.arguments, "launched": launched}
        with log.open("w") as stream:
            status = subprocess.call(
                [python, script, json.dumps(request | {"out": str(out)})],
                cwd=folder,
                env=os.environ | SETTINGS | cache,
                stdout=stream,
                stderr=stream,
                preexec_fn=lambda: os.sched_setaffinity(0, cores[: job.cores]),
            )
        wall = time.time() - launched
        if not out.exists():
            ending = log.read_text(errors="replace")[-SHOWN_OF_A_FAILURE:]
            return {"error": f"Exit status {status}.\n{ending}"}
        share = (_cpu_seconds() - used) / wall
        return json.loads(out.read_text()) | {"cpu_share": share, "wall_seconds": wall}


def _cpu_seconds():
    """Of the processes that have ended, and of their workers."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
