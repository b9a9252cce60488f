"""The commands for many runs."""

import shlex
from typing import Annotated

from cyclopts import Parameter

import coterie
from coterie.cli import printing
from coterie.cli.arguments import Assignments, Flag, parse_assignments, stdout_to_stderr
from coterie.cli.report_printing import print_report


def sweep(
    *envs: str,
    out: str,
    algos: str | None = None,
    seeds: str | None = None,
    steps: int | None = None,
    recipe: str | None = None,
    config: str | None = None,
    assignments: Assignments = (),
    workers: int | None = None,
    mapped: int | None = None,
    ray: str | None = None,
    gpus: float | None = None,
) -> None:
    """Train many runs, one on each core. Run it again to finish what is missing.

    Args:
        envs: Names from `coterie list`, or file.py:function for your own.
        out: The folder for the runs.
        algos: Algorithms with commas between, such as maddpg,ddpg. Each environment has a default.
        seeds: A count N for the seeds 0 to N-1, or FIRST-LAST. By default 3.
        steps: Environment steps for each run. More than before extends the finished runs.
        recipe: tuned (the default), paper for the publication's settings, or general for no tuning.
        config: A TOML file of settings, whose `[sweep]` table may add a grid and cases.
        assignments: KEY=VALUE for every run, such as learner.gamma=0.9. May be repeated.
        workers: How many runs at a time. By default one for each core.
        mapped: Seeds of a JAX world to train in one program. By default what fits a GPU, or 1.
        ray: The address of a Ray cluster to run on, or auto.
        gpus: With --ray, the fraction of a GPU for each run, such as 0.25. By default none.
    """
    runs = coterie.sweep(
        envs or None,
        out=out,
        algos=algos,
        seeds=seeds,
        steps=steps,
        recipe=recipe,
        config=config,
        settings=parse_assignments(assignments),
        workers=workers,
        mapped=mapped,
        ray=ray,
        gpus=gpus,
    )
    printing.line(f"Done: {len(runs)} run{'s' * (len(runs) != 1)} in {out}.", "bold green")
    printing.line(f"Next: coterie report {shlex.quote(out)}")


def report(
    *dirs: str,
    out: str | None = None,
    svg: str | None = None,
    csv: str | None = None,
    animation: Annotated[bool, Parameter(show_default=False)] = True,
    json: Flag = False,
) -> None:
    """Compare runs on one HTML page.

    Args:
        dirs: Runs, or folders with runs anywhere inside.
        out: The page. By default report.html, in the folder if there is only one.
        svg: A folder in which to save each figure as well.
        csv: A file in which to save the table of scores as well.
        animation: Show a team at work in each environment, which takes some seconds each.
        json: Print one JSON object, and write a page only if --out is given.
    """
    with stdout_to_stderr():
        summary = coterie.report(
            *dirs, out=out, page=bool(out) or not json, svg=svg, csv=csv, animation=animation
        )
    (printing.as_json if json else print_report)(summary)


def reproduce(
    name: str,
    /,
    *,
    out: str,
    scale: float = 1.0,
    seeds: str | None = None,
    recipe: str = "paper",
    only: str | None = None,
    estimate: Flag = False,
    workers: int | None = None,
    ray: str | None = None,
    gpus: float | None = None,
    json: Flag = False,
) -> None:
    """Run a paper's experiments and judge its claims. Run it again to finish what is missing.

    Args:
        name: thesis or comix.
        out: The folder for the runs, the report and the claims.
        scale: The fraction of its full length for which each run trains, such as 0.1.
        seeds: A count N for the seeds 0 to N-1, or FIRST-LAST. By default 5 for thesis, and 10 for
            comix. A verdict takes at least 3.
        recipe: paper for the publication's own settings, or tuned, which is much faster.
        only: Parts with commas between. Of thesis: games, speaker-listener, curricula, 3d. Of
            comix: predator-prey, released, torus, robots, half-cheetah, walker, hopper.
        estimate: Say how long it would take, and stop.
        workers: How many runs at a time. By default one for each core.
        ray: The address of a Ray cluster to run on, or auto.
        gpus: With --ray, the fraction of a GPU for each run, such as 0.25. By default none.
        json: Print one JSON object.
    """
    with stdout_to_stderr():
        result = coterie.reproduce(
            name,
            out=out,
            scale=scale,
            seeds=seeds,
            recipe=recipe,
            only=only,
            workers=workers,
            ray=ray,
            gpus=gpus,
            estimate=estimate,
        )
    if json:
        printing.as_json(result)
    elif estimate:
        printing.line(result["text"])
    else:
        printing.claims(result)


ALL = (sweep, report, reproduce)
