"""Findings as tables of text, for the terminal, the report and Markdown."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from coterie.experiments.reproduction import verdicts
from coterie.experiments.reproduction.paper import Paper
from coterie.experiments.reproduction.scores import Sheet
from coterie.experiments.reproduction.verdicts import FAILED, HELD, NOT_RUN, UNDECIDED
from coterie.experiments.text import with_interval

CLAIMS = ("Claim", "Task", "Verdict", "Our figure (95% interval)", "Budget", "Command")
TIMES = ("Method", "Published time", "Ratio", "Our seconds (95% interval)", "Ratio")

Finding = Mapping[str, Any]


class Table(NamedTuple):
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # a cell may have several lines


def tables(paper: Paper, sheets: Sequence[Sheet]) -> list[Table]:
    judged = [verdicts.judge(paper, sheet) for sheet in sheets or [[]]]
    listed = [(str(count), sheet[0]["command"]) for count, sheet in enumerate(sheets, 1)]
    commands = {command: count for count, command in listed}
    findings = [finding for same in zip(*judged, strict=True) for finding in _shown(same)]
    rows = [[*_claim(finding), commands.get(finding.get("command"), "")] for finding in findings]
    found = [
        Table("Claims", tally(findings), CLAIMS, rows),
        Table("Commands", "", ("Command", "To repeat it"), listed),
    ]
    for count, sheet in enumerate(sheets, 1):
        caption = f"From command {count}. Machines and lengths differ, so compare the ratios."
        found.append(
            Table("Training times", caption, TIMES, time_rows(verdicts.times(paper, sheet)))
        )
    return [table for table in found if table.rows]


def time_rows(times: Sequence[Mapping[str, Any]]) -> list[Sequence[str]]:
    """Each ratio is to the first method."""
    return [
        (
            row["method"],
            "{:.0f} h {:.0f} min".format(*divmod(row["paper_minutes"], 60)),
            f"{row['paper_minutes'] / times[0]['paper_minutes']:.2f}",
            with_interval(row["seconds"]),
            f"{row['seconds']['value'] / times[0]['seconds']['value']:.2f}",
        )
        for row in times
    ]


def tally(findings: Sequence[Finding]) -> str:
    counts = Counter(finding["verdict"] for finding in findings)
    return ", ".join(f"{counts[name]} {name}" for name in (HELD, FAILED, UNDECIDED, NOT_RUN)) + "."


def evidence(finding: Finding) -> list[str]:
    several = len(finding["checks"]) > 1
    return [
        f"{finding['figure']}: {check['text']}" + several * f" ({check['verdict']})"
        for check in finding["checks"]
    ]


def budget(finding: Finding) -> str:
    if finding["verdict"] == NOT_RUN:
        return ""
    seeds, share = finding["seeds"], 100 * finding["steps"] / finding["paper_steps"]
    return (
        f"{seeds} seed{'s' * (seeds != 1)} of {finding['steps']:,} steps "
        f"({share:.3g}% of the paper's), {finding['recipe']} recipe"
    )


def markdown(paper: Paper, sheets: Sequence[Sheet]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("\n", "<br>") for cell in cells) + " |"

    blocks = [f"## {paper.title}", "\n".join(f"- {note}" for note in paper.notes)]
    for title, caption, header, rows in tables(paper, sheets):
        grid = [line(header), "|---" * len(header) + "|", *map(line, rows)]
        blocks += [f"### {title}", caption, "\n".join(grid)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _shown(same: Sequence[Finding]) -> Sequence[Finding]:
    """One claim's findings: one for each test of it, or else one to say that there was none."""
    # Two commands may share runs, whose verdict must not count twice.
    tests = {(budget(each), *evidence(each)): each for each in same if each["verdict"] != NOT_RUN}
    return list(tests.values()) or same[:1]


def _claim(finding: Finding) -> list[str]:
    says = f"{finding['says']} ({finding['where']})"
    figure = "\n".join(evidence(finding))
    return [says, finding["task"], finding["verdict"], figure, budget(finding)]
