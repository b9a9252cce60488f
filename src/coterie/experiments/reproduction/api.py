"""`reproduce`: budget a paper's sweep, estimate it, train it, and judge the paper's claims."""

import contextlib
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coterie._internal import machine
from coterie._internal.console import console, duration
from coterie.errors import InputError, RunError
from coterie.experiments.analysis.results import Result, is_number, read_results
from coterie.experiments.report.api import PAGE, publish, write_text
from coterie.experiments.reproduction import scores, tables, timing, verdicts
from coterie.experiments.reproduction.budget import Budgeted, budgeted
from coterie.experiments.reproduction.paper import Paper
from coterie.experiments.sweep import cluster
from coterie.experiments.sweep.api import SweepError, carry_out, prepare
from coterie.experiments.sweep.plan import Design, Seeds, design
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
    estimate: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Run the experiments of `thesis` or `comix`, and return what `reproduce --json` prints.

    `scale` shortens every run, and `only` names parts of the paper. With `estimate`, it returns the
    estimate of its time instead, and writes nothing. Runs that `out` holds already are not
    repeated. If any run fails, the claims are written all the same, and a `RunError` then says so.
    """
    paper, recipe = Paper.named(name), str(recipe).strip().lower()
    if isinstance(scale, bool) or not (is_number(scale) and 0 < scale <= 1):
        raise InputError(f"scale = {scale!r}: give a fraction above 0 and up to 1, such as 0.1.")
    folder, parts = prepare(out, workers), {} if only is None else paper.chosen(only)
    whole = design(paper.sweep_file, {"seeds": seeds}, {"recipe": recipe})
    chosen = [c for c in whole.cells if not parts or any(p.holds(c) for p in parts.values())]
    cells = budgeted(chosen, whole.cells, scale)
    plan = Design([each.cell for each in cells], whole.seeds)
    if estimate:
        return _estimate(plan, folder, workers, ray, progress)

    failure = None
    # The cluster and the folder come first, so that nobody waits for an estimate to be refused.
    with contextlib.nullcontext() if ray is None else cluster.connected(ray):
        with Run.claim(out, name).locked():
            if progress:
                console.print(_estimate(plan, folder, workers, ray, progress)["text"])
        try:
            runs: Sequence[Run] = carry_out(plan, out, workers=workers, ray=ray, progress=progress)
        except SweepError as error:
            failure, runs = error, error.runs
    results = read_results(runs)
    command = _command(name, list(parts), recipe, scale, plan.seeds)
    about = {"paper": name, "command": command, "recipe": recipe}
    sheet = _sheet(about, cells, plan.seeds, results)
    found = _write(paper, about, sheet, results, Path(out).expanduser())
    if failure:
        raise RunError(f"{failure}\nThe claims are in {found['files']['page']} all the same.")
    return found


def _estimate(
    plan: Design, folder: Path, workers: int | None, ray: str | None, shown: bool
) -> dict[str, Any]:
    if shown:
        console.print("Timing each method, to estimate what is left:", style="bold")
    cells = []
    for cell, cost in zip(plan.cells, timing.costs(plan, folder), strict=True):
        cells.append(cost)
        if shown and (runs := cost["seconds"]):
            size = f"{len(runs)} × {cost['steps']:,} steps"
            console.print(f"  {cell}: {size}, {duration(sum(runs))}")
    if ray is None:
        workers = min(workers or machine.usable_cores(), machine.usable_cores())
    return timing.total(cells, workers)


def _command(name: str, parts: list[str], recipe: str, scale: float, seeds: list[int]) -> str:
    """All that decides the results, and nothing about this machine."""
    low, high = min(seeds), max(seeds)
    span = f"{low}-{high}" if low else str(high + 1)
    if len(seeds) != high - low + 1:  # which only Python can ask for
        options = f"only={parts or None}, recipe={recipe!r}, scale={scale}, seeds={seeds}"
        return f"coterie.reproduce({name!r}, {options}, out='runs/{name}')"
    words = [f"coterie reproduce {name}", f"--only {','.join(parts)}" if parts else ""]
    words += [f"--recipe {recipe}", f"--scale {scale}" if scale != 1 else "", f"--seeds {span}"]
    return " ".join(filter(None, [*words, f"--out runs/{name}"]))


def _sheet(
    about: dict[str, str], cells: list[Budgeted], seeds: list[int], results: list[Result]
) -> scores.Sheet:
    """A run that failed has a row with no figures."""
    return [
        about
        | {"task": each.cell.task, "method": each.cell.method, "seed": seed}
        | {"steps": each.steps, "paper_steps": each.paper_steps}
        | (scores.figures(result.records) if result.state == "finished" else {})
        for (each, seed), result in zip(itertools.product(cells, seeds), results, strict=True)
    ]


def _write(
    paper: Paper, about: dict[str, str], sheet: scores.Sheet, results: list[Result], out: Path
) -> dict[str, Any]:
    files = {kind: out / name for kind, name in FILES.items()}
    found: dict[str, Any] = {
        **about,
        "claims": verdicts.judge(paper, sheet),
        "times": verdicts.times(paper, sheet),
        "notes": list(paper.notes),
    }
    write_text(files["scores"], scores.as_csv(sheet))
    write_text(files["json"], json.dumps(found, indent=2))
    write_text(files["markdown"], tables.markdown(paper, [sheet]))
    preface = {"notes": paper.notes, "tables": tables.tables(paper, [sheet])}
    publish(f"{paper.title}, reproduced", results, {"page": files["page"]}, preface=preface)
    return found | {"files": {kind: str(path) for kind, path in files.items()}}
