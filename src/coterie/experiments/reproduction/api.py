"""`reproduce`: budget a paper's sweep, estimate it, train it, and judge the paper's claims."""

import contextlib
import json
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from coterie._internal.console import console
from coterie.errors import InputError, RunError
from coterie.experiments.analysis.results import RunResult, read_results
from coterie.experiments.analysis.scores import is_finite
from coterie.experiments.report.api import PAGE, write_report, write_text
from coterie.experiments.report.tables import Preface
from coterie.experiments.reproduction import metrics, tables, verdicts
from coterie.experiments.reproduction.budget import apply_budget, paper_steps
from coterie.experiments.reproduction.metrics import ScoreRow
from coterie.experiments.reproduction.paper import Paper
from coterie.experiments.reproduction.time_estimate import estimate_time
from coterie.experiments.sweep import cluster
from coterie.experiments.sweep.api import SweepError, prepare, run_sweep
from coterie.experiments.sweep.plan import Seeds, SweepPlan, plan_sweep
from coterie.runs.folder import Location, Run

FILES = {"page": PAGE, "scores": "scores.csv", "json": "claims.json", "markdown": "claims.md"}


def reproduce(
    name: str,
    *,
    out: Location,
    scale: float = 1.0,
    seeds: Seeds | None = None,
    recipe: str = "paper",
    only: str | Sequence[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    gpus: float | None = None,
    estimate: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Run the experiments of `thesis` or `comix`, and return what `reproduce --json` prints.

    `scale` shortens every run, and `only` names parts of the paper. With `estimate`, it returns the
    estimate of its time instead, and writes nothing. Runs that `out` holds already are not
    repeated. If any run fails, the claims are written all the same, and a `RunError` then says so.
    """
    paper, recipe = Paper.named(name), str(recipe).strip().lower()
    if isinstance(scale, bool) or not (is_finite(scale) and 0 < scale <= 1):
        raise InputError(f"scale = {scale!r}: give a fraction above 0 and up to 1, such as 0.1.")
    folder = prepare(out, workers, ray, gpus)
    subsets = {} if only is None else paper.select(only)
    whole = plan_sweep(paper.sweep_file, {"seeds": seeds}, {"recipe": recipe})
    chosen = [
        point
        for point in whole.points
        if not subsets or any(subset.contains(point) for subset in subsets.values())
    ]
    plan = SweepPlan(apply_budget(chosen, whole.points, scale), whole.seeds)
    if estimate:
        return estimate_time(plan, folder, workers, ray, progress)

    failure = None
    # The cluster and the folder come first, so that nobody waits for an estimate to be refused.
    with contextlib.nullcontext() if ray is None else cluster.connected(ray, gpus):
        with Run.claim(out, name).locked():
            if progress:
                console.print(estimate_time(plan, folder, workers, ray, progress)["text"])
        try:
            runs: Sequence[Run] = run_sweep(
                plan, out, workers=workers, ray=ray, gpus=gpus, progress=progress
            )
        except SweepError as error:
            failure, runs = error, error.runs
    results = read_results(runs)
    command = _command(name, list(subsets), recipe, scale, plan.seeds)
    published = {str(point): paper_steps(point) for point in chosen}
    scores = []
    for (point, seed), result in zip(product(plan.points, plan.seeds), results, strict=True):
        run = (point.task, point.method, seed, point.flags["steps"], published[str(point)])
        values = metrics.run_metrics(result.records) if result.state == "finished" else {}
        scores.append(ScoreRow(name, command, recipe, *run, values))
    summary = _write_claims(paper, scores, results, Path(out).expanduser())
    if failure:
        raise RunError(f"{failure}\nThe claims are in {summary['files']['page']} all the same.")
    return summary


def _command(name: str, only: list[str], recipe: str, scale: float, seeds: list[int]) -> str:
    """The command that repeats these results, with nothing in it that is about this machine."""
    low, high = min(seeds), max(seeds)
    span = f"{low}-{high}" if low else str(high + 1)
    if len(seeds) != high - low + 1:  # which only Python can ask for
        options = f"only={only or None}, recipe={recipe!r}, scale={scale}, seeds={seeds}"
        return f"coterie.reproduce({name!r}, {options}, out='runs/{name}')"
    words = [f"coterie reproduce {name}", f"--only {','.join(only)}" if only else ""]
    words += [f"--recipe {recipe}", f"--scale {scale}" if scale != 1 else "", f"--seeds {span}"]
    return " ".join(filter(None, [*words, f"--out runs/{name}"]))


def _write_claims(
    paper: Paper, scores: list[ScoreRow], results: list[RunResult], out: Path
) -> dict[str, Any]:
    files = {kind: out / name for kind, name in FILES.items()}
    summary = {
        "paper": paper.name,
        "command": scores[0].command,
        "recipe": scores[0].recipe,
        "claims": verdicts.judge(paper, scores),
        "times": verdicts.training_times(paper, scores),
        "notes": list(paper.notes),
    }
    write_text(files["scores"], metrics.scores_csv(scores))
    write_text(files["json"], json.dumps(summary, indent=2))
    write_text(files["markdown"], tables.markdown(paper, [scores]))
    preface = Preface(tables.claim_tables(paper, [scores]), paper.notes)
    write_report(f"{paper.title}, reproduced", results, {"page": files["page"]}, preface=preface)
    return summary | {"files": {kind: str(path) for kind, path in files.items()}}
