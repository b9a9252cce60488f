"""`sweep`: check every cell, give each run a folder, and train those that are not finished."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from coterie._internal import signals
from coterie._internal.console import console, notice
from coterie.config.keys import flatten
from coterie.envs import registry
from coterie.errors import InputError, RunError
from coterie.experiments.analysis.discovery import is_run
from coterie.experiments.sweep import cluster, local
from coterie.experiments.sweep.folders import place
from coterie.experiments.sweep.job import Failure, Job
from coterie.experiments.sweep.plan import Design, Seeds, design
from coterie.experiments.sweep.progress import Board
from coterie.experiments.sweep.validation import Condition, check
from coterie.runs.folder import Location, Run


class SweepError(RunError):
    """Some runs failed. `runs` is what the sweep would have returned, with those among them."""

    runs: Sequence[Run] = ()


def sweep(
    envs: registry.Source | Sequence[registry.Source] | None = None,
    *,
    out: Location,
    algos: str | Sequence[str] | None = None,
    seeds: Seeds | None = None,
    steps: int | None = None,
    recipe: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    cases: Sequence[Mapping[str, Any]] | None = None,
    workers: int | None = None,
    mapped: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> list[Run]:
    """Train every combination of environment, algorithm, grid point and seed, and return the runs.

    `envs`, `algos`, `seeds`, `grid` and `cases` replace those of the config's [sweep] table. Runs
    that `out` holds already are not repeated. If any run fails, the rest are trained all the same,
    and a `RunError` then lists the failures. Up to `mapped` seeds on a JAX world train in one
    program: by default as many as fit on a GPU, and one on a CPU.
    """
    if mapped is not None and (mapped < 1 or ray is not None):
        raise InputError(f"mapped = {mapped}: give 1 or more, and only for a sweep without Ray.")
    if isinstance(algos, str):
        algos = [name.strip() for name in algos.split(",") if name.strip()]
    environments = envs if envs is None or isinstance(envs, list | tuple) else [envs]
    asked = {"environments": environments, "algos": algos, "seeds": seeds}
    named = {"steps": steps, "recipe": recipe}
    flags = flatten(settings or {}) | {k: v for k, v in named.items() if v is not None}
    plan = design(config, asked | {"grid": grid or None, "cases": cases or None}, flags)
    return carry_out(plan, out, workers=workers, ray=ray, progress=progress, mapped=mapped)


def prepare(out: Location, workers: int | None) -> Path:
    """What must come before any use of JAX. It gives the sweep's folder, but does not make it."""
    if workers is not None and workers < 1:
        raise InputError(f"workers = {workers}: give 1 or more, or leave it out for one per core.")
    if is_run(folder := Path(out).expanduser().resolve()):
        raise InputError(f"'{out}' is a run, and a sweep needs a folder of runs. Change --out.")
    # Or else the first process to touch a GPU, which is this one, takes most of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return folder


def carry_out(
    plan: Design,
    out: Location,
    *,
    workers: int | None,
    ray: str | None,
    progress: bool,
    mapped: int | None = None,
) -> list[Run]:
    """The runs, cell by cell and then by seed."""
    folder = prepare(out, workers)
    verdict = check(plan.cells)
    for reason in verdict.skipped:
        notice(f"Skipping on {reason}")
    for name, failure in verdict.crashed.items():
        notice(f"Going on without {name}: {failure.cause}")

    with contextlib.ExitStack() as stack:
        if ray is not None:
            stack.enter_context(cluster.connected(ray))
        stack.enter_context(Run.claim(out, "sweep").locked())
        placed = place(verdict.conditions, plan.seeds, folder)
        # Seed by seed, so that a sweep that is cut short has something of every method.
        everything = [
            _job(run, verdict.conditions[number], number)
            for runs in zip(*placed, strict=True)
            for number, run in enumerate(runs)
        ]
        jobs = [job for job in everything if not _is_finished(job)]
        if progress:
            counts = f"{len(jobs)} to train, {len(everything) - len(jobs)} finished already"
            console.print(f"Sweep in {out}: {counts}", style="bold")
        runner = partial(local.run_locally, mapped=mapped) if ray is None else cluster.run_on_ray
        failures = _train(jobs, folder, partial(runner, jobs, workers), progress) if jobs else {}
    runs = [run for seeds in placed for run in seeds]
    _raise_if_any(verdict.crashed | failures, runs)
    return runs


def _job(run: Run, cell: Condition, number: int) -> Job:
    needs = (cell.memory, cell.disk, cell.replay)
    return Job(run, cell.settings["steps"], cell.factory, *needs, number if cell.mappable else None)


def _train(jobs: list[Job], folder: Path, runner: Any, shown: bool) -> dict[str, Failure]:
    for job in jobs:
        _mark(job.run, "waiting")
    failures = {}
    with (
        signals.deferred() as asked_to_stop,
        Board(jobs, folder, shown) as board,
        contextlib.closing(runner(asked_to_stop.is_set)) as looks,
    ):
        for ended in looks:
            for job, failure in ended:
                board.end(job, failure)
                if failure:
                    failures[board.name(job)] = failure
                    _mark(job.run, "failed", error=failure.cause)
            board.update()
            if asked_to_stop.is_set():
                notice("Saving the runs in progress. Press Ctrl-C again to stop at once.")
    if asked_to_stop.is_set():
        raise KeyboardInterrupt("The runs are saved. Run the same sweep again to finish them.")
    return failures


def _is_finished(job: Job) -> bool:
    return job.run.status["state"] == "finished" and job.run.config["steps"] == job.steps


def _mark(run: Run, state: str, **details: Any) -> None:
    """Unless another process has the run, the disk is full, or it is whole at a shorter length."""
    with contextlib.suppress(InputError, OSError), run.locked():
        if run.status["state"] != "finished":
            run.set_status(state, **details)


def _raise_if_any(failures: dict[str, Failure], runs: list[Run]) -> None:
    if not failures:
        return
    tracebacks = {failure.cause: failure.traceback for failure in failures.values()}
    for traceback in filter(None, tracebacks.values()):
        console.print(traceback)
    causes = "".join(f"\n  {name}: {failure.cause}" for name, failure in failures.items())
    error = SweepError(
        f"{len(failures)} of the sweep's runs could not finish:{causes}\n"
        "Run the same sweep again to retry only those."
    )
    error.runs = runs
    raise error
