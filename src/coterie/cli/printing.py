"""Results, for people to read on stdout."""

import json
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

from coterie._internal.console import duration, format_number, headline_scores, symbol_name

out = Console(markup=False, highlight=False, emoji=False)


def say(line: str = "", style: str | None = None) -> None:
    out.print(line, style=style, soft_wrap=True)


def as_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result))


def table(header: Iterable[str] | None, rows: Iterable[Iterable[Any]]) -> None:
    grid = Table(*(header or ()), box=None, pad_edge=False, show_header=header is not None)
    for row in rows:
        grid.add_row(*map(format_number, row))
    for column in grid.columns:
        column.overflow = "fold"
    out.print(grid)


def result(run: Any) -> None:
    folder = shlex.quote(str(run))
    if metrics := run.metrics:
        last = metrics[-1]
        effort = f"{last['step']:,} steps in {duration(last['seconds'])}"
        say(f"Done: {headline_scores(last)}, after {effort}.", "bold green")
        for agent, figures in last.get("language", {}).items():
            if any(min(column) > 0.99 for column in zip(*figures["matrix"], strict=True)):
                say(f"{agent} is constant: it says one symbol whatever the goal.", "yellow")
    say(f"Run:  {run}")
    say(f"Next: coterie watch {folder}")
    talks = bool(metrics) and "language" in metrics[-1]
    say(f"      coterie {'language' if talks else 'eval'} {folder}")


def scores(found: Mapping[str, Any]) -> None:
    rows = [(name, value) for name, value in found.items() if name != "agent_returns"]
    if len({format_number(value) for value in found["agent_returns"].values()}) > 1:
        rows += [(f"return of {agent}", value) for agent, value in found["agent_returns"].items()]
    table(None, rows)


def language(report: Mapping[str, Any]) -> None:
    for agent, figures in report["agents"].items():
        say(agent, "bold")
        symbols = [symbol_name(index) for index in range(len(figures["matrix"][0]))]
        lexicon = zip(figures["goals"], figures["matrix"], strict=True)
        rows = ([goal, *(f"{p:.0%}" if p >= 0.005 else "." for p in row)] for goal, row in lexicon)
        table(["goal", *symbols], rows)
        for title, found in (("greedy", figures), ("in training", figures["sampled"])):
            if found:
                pair = (
                    f"{name} {format_number(found[name])}"
                    for name in ("determinant", "consistency")
                )
                say(f"{title}: {', '.join(pair)}")
        say(
            f"{figures['mutual_information']:.2f} bits about the goal in each step; another symbol "
            f"moves a listener's next action by {figures['influence']:.2f}\n"
        )
    outcomes = {f"messages {name}": found for name, found in report["messages"].items()}
    for name, found in report.get("cross_play", {}).items():
        outcomes[f"cross-play, {name.replace('_', ' ')}"] = found
    table(["", *report["messages"]["normal"]], ([k, *v.values()] for k, v in outcomes.items()))
    for finding in report["findings"]:
        say(finding, "yellow")


def survey(found: Mapping[str, Any]) -> None:
    for group in found["groups"]:
        say(", ".join(group["agents"]), "bold")
        say(f"  sees  {group['observation_space']}")
        say(f"  does  {group['action_space']}")
        if group["masks"]:
            say(f"  with action masks in each {group['masks']}")
        for shape in group["image_shapes"]:
            say(f"  with an image read at {'x'.join(map(str, shape))}")
    lengths, speed = found["episode_lengths"], found["steps_per_second"]
    episodes = f"none ended in {found['steps']:,} steps"
    if lengths:
        episodes = " to ".join(map(format_number, sorted({min(lengths), max(lengths)}))) + " steps"
    cut = (
        f" ({found['episodes_cut']} cut at run.max_episode_steps)" if found["episodes_cut"] else ""
    )
    rows = [
        ("State", f"{found['state_size']} numbers" if found["state_size"] else "the observations"),
        ("Speed", f"{speed:,.0f} steps a second, for one copy" if speed else "not measured"),
        ("Episodes", episodes + cut),
        ("Default", found["default"]),
        ("Algorithms", ", ".join(found["algorithms"])),
    ]
    table(None, rows)
    for breach in found["breaches"]:
        where = f"{breach['agent'] or 'the environment'}, {breach['field']}, step {breach['step']}"
        what = f"{breach['kind']}: {breach['value']}, where {breach['expected']} is declared"
        say(f"Breach: {where}: {what} ({breach['count']:,} times)", "yellow")
    if found["error"]:
        say(f"Training would stop: {found['error']}", "red")
    elif not found["breaches"]:
        say("No breach of the declared spaces.", "green")


def listing(found: Mapping[str, Any]) -> None:
    environments, algorithms = found["environments"].items(), found["algorithms"].items()
    table(
        ["Environment", "Default", "Steps", ""],
        (
            [name, entry["algo"], entry["steps"], entry["description"]]
            for name, entry in environments
        ),
    )
    say()
    table(["Algorithm", ""], ([name, entry["description"]] for name, entry in algorithms))
    say(f"\nCurricula: {', '.join(found['curricula'])}")
