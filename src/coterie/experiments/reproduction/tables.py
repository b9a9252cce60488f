"""Judged claims as tables of text, for the terminal, the report and Markdown."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from coterie.experiments.report.tables import Table
from coterie.experiments.reproduction import verdicts
from coterie.experiments.reproduction.metrics import ScoreRow
from coterie.experiments.reproduction.paper import Paper
from coterie.experiments.text import format_estimate

CLAIMS_HEADER = ("Claim", "Task", "Verdict", "Our figure (95% interval)", "Budget", "Command")
TIMES_HEADER = ("Method", "Published time", "Ratio", "Our seconds (95% interval)", "Ratio")

JudgedClaim = Mapping[str, Any]


def claim_tables(paper: Paper, scores_by_command: Sequence[list[ScoreRow]]) -> list[Table]:
    """The claims, the commands that tested them, and each command's training times."""
    judged = [verdicts.judge(paper, scores) for scores in scores_by_command or [[]]]
    commands = [(str(n), scores[0].command) for n, scores in enumerate(scores_by_command, 1)]
    number_of = {command: number for number, command in commands}
    claims = [claim for same in zip(*judged, strict=True) for claim in _distinct_tests(same)]
    rows = [[*_claim_row(claim), number_of.get(claim.get("command", ""), "")] for claim in claims]
    tables = [
        Table("Claims", verdict_counts(claims), CLAIMS_HEADER, rows),
        Table("Commands", "", ("Command", "To repeat it"), commands),
    ]
    for number, scores in enumerate(scores_by_command, 1):
        caption = f"From command {number}. Machines and lengths differ, so compare the ratios."
        times = time_rows(verdicts.training_times(paper, scores))
        tables.append(Table("Training times", caption, TIMES_HEADER, times))
    return [table for table in tables if table.rows]


def time_rows(times: Sequence[Mapping[str, Any]]) -> list[Sequence[str]]:
    """Each ratio is to the first method."""
    return [
        (
            row["method"],
            "{:.0f} h {:.0f} min".format(*divmod(row["paper_minutes"], 60)),
            f"{row['paper_minutes'] / times[0]['paper_minutes']:.2f}",
            format_estimate(row["seconds"]),
            f"{row['seconds']['value'] / times[0]['seconds']['value']:.2f}",
        )
        for row in times
    ]


def verdict_counts(claims: Sequence[JudgedClaim]) -> str:
    counts = Counter(claim["verdict"] for claim in claims)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in verdicts.ALL) + "."


def evidence(claim: JudgedClaim) -> list[str]:
    several = len(claim["checks"]) > 1
    return [
        f"{claim['figure']}: {check['text']}" + several * f" ({check['verdict']})"
        for check in claim["checks"]
    ]


def describe_budget(claim: JudgedClaim) -> str:
    if claim["verdict"] == verdicts.NOT_RUN:
        return ""
    seeds, percent = claim["seeds"], 100 * claim["steps"] / claim["paper_steps"]
    return (
        f"{seeds} seed{'s' * (seeds != 1)} of {claim['steps']:,} steps "
        f"({percent:.3g}% of the paper's), {claim['recipe']} recipe"
    )


def markdown(paper: Paper, scores_by_command: Sequence[list[ScoreRow]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("\n", "<br>") for cell in cells) + " |"

    blocks = [f"## {paper.title}", "\n".join(f"- {note}" for note in paper.notes)]
    for title, caption, header, rows in claim_tables(paper, scores_by_command):
        grid = [line(header), "|---" * len(header) + "|", *map(line, rows)]
        blocks += [f"### {title}", caption, "\n".join(grid)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _distinct_tests(same: Sequence[JudgedClaim]) -> Sequence[JudgedClaim]:
    """Of one claim as each command judged it: each test of it, or one to say that none was run."""
    # Two commands may share runs, whose verdict must not count twice.
    tested = (claim for claim in same if claim["verdict"] != verdicts.NOT_RUN)
    tests = {(describe_budget(claim), *evidence(claim)): claim for claim in tested}
    return list(tests.values()) or same[:1]


def _claim_row(claim: JudgedClaim) -> list[str]:
    says = f"{claim['says']} ({claim['where']})"
    checks = "\n".join(evidence(claim))
    return [says, claim["task"], claim["verdict"], checks, describe_budget(claim)]
