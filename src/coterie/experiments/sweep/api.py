"""`sweep`: validate every point, give each run a folder, and train those that are not finished."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from coterie._internal import signals
from coterie._internal.console import console
from coterie.config.keys import flatten
from coterie.envs import registry
from coterie.errors import InputError, RunError
from coterie.experiments.analysis.discovery import is_run
from coterie.experiments.sweep import cluster, gpu, local
from coterie.experiments.sweep.folders import assign_runs
from coterie.experiments.sweep.job import Failure, FinishedJobs, Job
from coterie.experiments.sweep.plan import Seeds, SweepPlan, plan_sweep
from coterie.experiments.sweep.progress import SweepProgress
from coterie.experiments.sweep.validation import validate
from coterie.runs.folder import Location, Run

Scheduler = Callable[[Sequence[Job], int | None, Callable[[], bool]], FinishedJobs]
"""Trains jobs, up to a number of them at a time, until they end or it is asked to stop."""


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
    gpus: float | None = None,
    progress: bool = True,
) -> list[Run]:
    """Train every combination of environment, algorithm, grid values and seed, and return the runs.

    `envs`, `algos`, `seeds`, `grid` and `cases` replace those of the config's [sweep] table. Runs
    that `out` holds already are not repeated. If any run fails, the rest are trained all the same,
    and a `RunError` then lists the failures. Up to `mapped` seeds on a JAX world train in one
    program, under `jax.vmap`: by default as many as fit on a GPU, and one on a CPU. On Ray, each
    run gets the fraction `gpus` of a GPU, and by default none.
    """
    if mapped is not None and (mapped < 1 or ray is not None):
        raise InputError(f"mapped = {mapped}: give 1 or more, and only for a sweep without Ray.")
    if not all(isinstance(algo, str) for algo in algos or ()):
        raise InputError("A sweep's workers find an algorithm by name. Give it as file.py:preset.")
    if isinstance(algos, str):
        algos = [name.strip() for name in algos.split(",") if name.strip()]
    environments = envs if envs is None or isinstance(envs, list | tuple) else [envs]
    overrides = {"environments": environments, "algos": algos, "seeds": seeds}
    keywords = {"steps": steps, "recipe": recipe}
    flags = flatten(settings or {}) | {k: v for k, v in keywords.items() if v is not None}
    plan = plan_sweep(config, overrides | {"grid": grid or None, "cases": cases or None}, flags)
    return run_sweep(
        plan, out, workers=workers, ray=ray, gpus=gpus, progress=progress, mapped=mapped
    )


def prepare(out: Location, workers: int | None, ray: str | None, gpus: float | None) -> Path:
    """Check the arguments and start JAX. Returns `out`, resolved."""
    if workers is not None and workers < 1:
        raise InputError(f"workers = {workers}: give 1 or more, or leave it out for one per core.")
    if is_run(folder := Path(out).expanduser().resolve()):
        raise InputError(f"'{out}' is a run, and a sweep needs a folder of runs. Change --out.")
    if gpus is not None and (ray is None or isinstance(gpus, bool) or not 0.01 <= gpus <= 1):
        raise InputError(
            f"gpus = {gpus}: give the fraction of a GPU for each run, from 0.01 to 1, and only "
            "with --ray. A local sweep divides its GPU by itself."
        )
    gpu.start_without_preallocating()
    return folder


def run_sweep(
    plan: SweepPlan,
    out: Location,
    *,
    workers: int | None,
    ray: str | None,
    progress: bool,
    gpus: float | None = None,
    mapped: int | None = None,
) -> list[Run]:
    """Train the plan's unfinished runs, and return all of its runs, by point and then by seed."""
    folder = prepare(out, workers, ray, gpus)
    points, failures = validate(plan.points)
    scheduler: Scheduler = partial(local.run_locally, mapped=mapped)
    if ray is not None:
        scheduler = partial(cluster.run_on_ray, gpus=gpus)
    with (
        contextlib.nullcontext() if ray is None else cluster.connected(ray, gpus),
        Run.claim(out, "sweep").locked(),
    ):
        runs_by_point = assign_runs(points, plan.seeds, folder)
        # Seed by seed, so that a sweep that is cut short has something of every method.
        all_jobs = [
            job
            for runs in zip(*runs_by_point, strict=True)
            for job in map(Job, runs, points, strict=True)
        ]
        jobs = [job for job in all_jobs if not job.is_finished()]
        if progress:
            counts = f"{len(jobs)} to train, {len(all_jobs) - len(jobs)} finished already"
            console.print(f"Sweep in {out}: {counts}", style="bold")
        if jobs:
            failures |= _train(jobs, scheduler, workers, SweepProgress(jobs, folder, progress))
    runs = [run for point_runs in runs_by_point for run in point_runs]
    _raise_failures(failures, runs)
    return runs


def _train(
    jobs: list[Job], scheduler: Scheduler, workers: int | None, progress: SweepProgress
) -> dict[str, Failure]:
    """Train the jobs, and return the failures by the run's name."""
    for job in jobs:
        _try_set_status(job.run, "waiting")
    failures = {}
    with (
        signals.deferred() as asked_to_stop,
        progress.live_display(),
        contextlib.closing(scheduler(jobs, workers, asked_to_stop.is_set)) as polls,
    ):
        for ended in polls:
            for job, failure in ended:
                progress.end(job, failure)
                if failure:
                    failures[progress.name(job)] = failure
                    _try_set_status(job.run, "failed", error=failure.cause)
            progress.update()
    if asked_to_stop.is_set():
        raise KeyboardInterrupt("The runs are saved. Run the same sweep again to finish them.")
    return failures


def _try_set_status(run: Run, state: str, **details: str) -> None:
    """Does nothing if the run is locked, the disk is full, or the run finished with fewer steps."""
    with contextlib.suppress(InputError, OSError), run.locked():
        if run.status["state"] != "finished":
            run.set_status(state, **details)


def _raise_failures(failures: dict[str, Failure], runs: list[Run]) -> None:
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
