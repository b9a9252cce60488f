"""The commands that deal in many runs."""

import shlex
from collections.abc import Mapping
from typing import Annotated, Any

from cyclopts import Parameter

import coterie
from coterie.cli import printing
from coterie.cli.arguments import Assignments, Flag, quiet_stdout, settings_from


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
    ray: str | None = None,
) -> None:
    """Train many runs, one on each core. Run it again to finish what is missing.

    Args:
        envs: Names from `coterie list`, or file.py:function for your own.
        out: The folder for the runs.
        algos: Algorithms with commas between, such as maddpg,ddpg. Each environment has a default.
        seeds: A count N for the seeds 0 to N-1, or FIRST-LAST. By default 3.
        steps: Environment steps for each run. More than before extends the finished runs.
        recipe: tuned (the default), or paper for the publication's own settings.
        config: A TOML file of settings, whose `[sweep]` table may add a grid and cases.
        assignments: KEY=VALUE for every run, such as learner.gamma=0.9. May be repeated.
        workers: How many runs at a time. By default one for each core.
        ray: The address of a Ray cluster to run on, or auto.
    """
    runs = coterie.sweep(
        envs or None,
        out=out,
        algos=algos,
        seeds=seeds,
        steps=steps,
        recipe=recipe,
        config=config,
        settings=settings_from(assignments),
        workers=workers,
        ray=ray,
    )
    printing.say(f"Done: {len(runs)} run{'s' * (len(runs) != 1)} in {out}.", "bold green")
    printing.say(f"Next: coterie report {shlex.quote(out)}")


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
    with quiet_stdout():
        summary = coterie.report(
            *dirs, out=out, page=bool(out) or not json, svg=svg, csv=csv, animation=animation
        )
    (printing.as_json if json else _show)(summary)


def _show(summary: Mapping[str, Any]) -> None:
    def estimate(found: Mapping[str, Any]) -> str:
        interval = ", ".join(map(printing.number, found["interval"] or ()))
        return printing.number(found["value"]) + (f" ({interval})" if interval else "")

    for task in summary["environments"]:
        if scored := [method for method in task["methods"] if method["runs"]]:
            printing.table(
                [task["name"], "seeds", "mean return (95%)", "IQM (95%)"],
                (
                    [m["name"], len(m["runs"]), *map(estimate, (m["mean"], m["iqm"]))]
                    for m in scored
                ),
            )
            printing.say()
    for note in summary["notes"]:
        printing.say(note, "yellow")
    for path in summary["files"].values():
        printing.say(f"Wrote {path}")


ALL = (sweep, report)
