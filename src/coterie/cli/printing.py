"""Results, for people to read on stdout."""

import json
import shlex
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rich.table import Table

from coterie._internal.console import SafeConsole, duration, format_number
from coterie.runs.records import (
    ACTION_MODES,
    AGAINST_RANDOM,
    caveats,
    headline_scores,
    remedies,
    side_name,
)

if TYPE_CHECKING:
    from coterie.runs.folder import Run

stdout = SafeConsole(markup=False, highlight=False, emoji=False)


def line(text: str = "", style: str | None = None) -> None:
    stdout.print(text, style=style, soft_wrap=True)


def as_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result))


def table(header: Iterable[str] | None, rows: Iterable[Iterable[object]]) -> None:
    grid = Table(*(header or ()), box=None, pad_edge=False, show_header=header is not None)
    for row in rows:
        grid.add_row(*map(format_number, row))
    for column in grid.columns:
        column.overflow = "fold"
    stdout.print(grid)


def training_result(run: Run) -> None:
    folder = shlex.quote(str(run))
    if metrics := run.metrics:
        last = metrics[-1]
        training = f"{last['step']:,} steps in {duration(last['seconds'])}"
        warnings = caveats(last, run.config)
        line(
            f"Done: {headline_scores(last)}, after {training}.",
            "bold" if warnings else "bold green",
        )
        if "sampled_return" in last:
            greedy, sampled = (format_number(last[f"{way}_return"]) for way in ACTION_MODES)
            line(f"Its actions are {last['actions']}: greedy return {greedy}, sampled {sampled}.")
        elif last.get("actions") == "sampled":
            line("Its actions are sampled, as an opponent could exploit greedy ones.")
        for warning in warnings:
            line(warning, "yellow")
        for remedy in remedies(last, run.config):
            line(f"  Try {remedy}", "yellow")
        for agent, speaker in last.get("language", {}).items():
            if speaker.get("constant"):
                line(f"{agent} is constant: it says one symbol whatever the goal.", "yellow")
    line(f"Run:  {run}")
    line(f"Next: coterie watch {folder}")
    talks = bool(metrics) and metrics[-1].keys() & {"language", "bits_per_step"}
    line(f"      coterie {'language' if talks else 'eval'} {folder}")


def scores(result: Mapping[str, Any]) -> None:
    rows = [
        (name, value) for name, value in result.items() if name not in ("agent_returns", "sides")
    ]
    if len({format_number(value) for value in result["agent_returns"].values()}) > 1:
        rows += [(f"return of {agent}", value) for agent, value in result["agent_returns"].items()]
    table(None, rows)
    if sides := result.get("sides"):
        line()
        by_side = ([side_name(side), side["return_mean"], side[AGAINST_RANDOM]] for side in sides)
        table(["side", "return", "against random play"], by_side)


def environment_check(result: Mapping[str, Any]) -> None:
    for group in result["groups"]:
        line(", ".join(group["agents"]), "bold")
        line(f"  sees  {group['observation_space']}")
        line(f"  does  {group['action_space']}")
        if group["masks"]:
            line(f"  with action masks in each {group['masks']}")
        for shape in group["image_shapes"]:
            line(f"  with an image read at {'x'.join(map(str, shape))}")
    lengths, speed = result["episode_lengths"], result["steps_per_second"]
    episodes = f"none ended in {result['steps']:,} steps"
    if lengths:
        episodes = " to ".join(map(format_number, sorted({min(lengths), max(lengths)}))) + " steps"
    cut = (
        f" ({result['episodes_cut']} cut at run.max_episode_steps)"
        if result["episodes_cut"]
        else ""
    )
    rows = [
        (
            "State",
            f"{result['state_size']} numbers" if result["state_size"] else "the observations",
        ),
        ("Speed", f"{speed:,.0f} steps a second, for one copy" if speed else "not measured"),
        ("Episodes", episodes + cut),
        ("Default", result["choices"] or result["default"]),
        ("Algorithms", ", ".join(result["algorithms"])),
    ]
    table(None, rows)
    for breach in result["breaches"]:
        where = f"{breach['agent'] or 'the environment'}, {breach['field']}, step {breach['step']}"
        what = f"{breach['kind']}: {breach['value']}, where {breach['expected']} is declared"
        line(f"Breach: {where}: {what} ({breach['count']:,} times)", "yellow")
    if result["error"]:
        line(f"Training would stop: {result['error']}", "red")
    elif not result["breaches"]:
        line("No breach of the declared spaces.", "green")


def listing(result: Mapping[str, Any]) -> None:
    environments, algorithms = result["environments"].items(), result["algorithms"].items()
    table(
        ["Environment", "Default", "Steps", ""],
        (
            [name, entry["algo"], entry["steps"], entry["description"]]
            for name, entry in environments
        ),
    )
    line()
    table(["Algorithm", ""], ([name, entry["description"]] for name, entry in algorithms))
    line(f"\nCurricula: {', '.join(result['curricula'])}")


def claims(result: Mapping[str, Any]) -> None:
    from coterie.experiments.reproduction import tables, verdicts  # they are slow to import

    colours = {verdicts.HELD: "green", verdicts.DID_NOT_HOLD: "red", verdicts.UNDECIDED: "yellow"}
    for claim in result["claims"]:
        statement = f"{claim['says']} ({claim['task']}; {claim['where']})"
        line(f"{claim['verdict']:<14}{statement}", colours.get(claim["verdict"], "dim"))
        for detail in filter(None, [*tables.evidence(claim), tables.describe_budget(claim)]):
            line(" " * 14 + detail)
    line()
    if result["times"]:
        table(tables.TIMES_HEADER, tables.time_rows(result["times"]))
        line()
    line(f"Claims: {tables.verdict_counts(result['claims'])}", "bold")
    line(f"To repeat it: {result['command']}")
    files_written(result["files"].values())


def files_written(paths: Iterable[object]) -> None:
    for path in paths:
        line(f"Wrote {path}")
