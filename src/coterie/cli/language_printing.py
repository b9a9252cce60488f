"""The language report, for people to read."""

from collections.abc import Mapping
from typing import Any

from coterie._internal.console import format_number, symbol_name
from coterie.cli.printing import line, table

SHOWN_SPEAKERS, SHOWN_ENTRIES, SHOWN_STEPS, SHOWN_NAMES = 6, 24, 10, 4
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")


def print_language(report: Mapping[str, Any]) -> None:
    speakers = [*report["agents"].items()]
    for name, metrics in speakers[:SHOWN_SPEAKERS]:
        line(name, "bold")
        if "matrix" in metrics and max(len(metrics["matrix"]), len(metrics["matrix"][0])) <= 20:
            _lexicon(metrics, report["actions"])
        _dictionary(metrics)
        moved = sorted(metrics["listeners"].items(), key=lambda item: -item[1])
        line(f"Another message moves the action of: {_some(moved, '{} by {:.2f}') or 'nobody'}.\n")
    if more := speakers[SHOWN_SPEAKERS:]:
        line(f"For the other {len(more)} speakers, use --json.\n")
    _transcript(report["transcript"], [name for name, _ in speakers[:SHOWN_SPEAKERS]])
    _scores(report)
    for finding in report["findings"]:
        line(finding, "yellow")


def _lexicon(metrics: Mapping[str, Any], actions: str) -> None:
    length = 1 + max(entry["position"] for entry in metrics["dictionary"])
    symbols = [symbol_name(index) for index in range(len(metrics["matrix"][0]) // length)]
    lexicon = zip(metrics["goals"], metrics["matrix"], strict=True)
    rows = ([goal, *(f"{p:.0%}" if p >= 0.005 else "." for p in row)] for goal, row in lexicon)
    table(["goal", *symbols * length], rows)
    chance = f" (by chance {format_number(metrics['chance_consistency'])})"
    for title, values, more in (
        (actions, metrics, chance),
        ("in training", metrics["sampled"], ""),
    ):
        if values:
            pair = (f"{k} {format_number(values[k])}" for k in ("determinant", "consistency"))
            line(f"{title}: {', '.join(pair)}{more}")


def _dictionary(metrics: Mapping[str, Any]) -> None:
    entries = metrics["dictionary"]
    is_long = any(entry["position"] for entry in entries)

    def word(entry: Mapping[str, Any]) -> str:
        position, symbol = entry["position"], entry["symbol"]
        if symbol is None or not is_long:
            return symbol or "silence"
        nth = ORDINALS[position] if position < len(ORDINALS) else f"{position + 1}."
        return f"{nth} symbol {symbol}"

    telling = [entry for entry in entries if entry["meaning"]]
    least = sorted((entry["share"] for entry in telling), reverse=True)[:SHOWN_ENTRIES][-1:]
    shown = [entry for entry in telling if entry["share"] >= least[0]][:SHOWN_ENTRIES]
    if shown:
        table(None, ([word(x), f"{x['share']:.0%}", x["meaning"]] for x in shown))
    if "mutual_information" in metrics:
        line(f"It tells {metrics['mutual_information']:.2f} bits about the goal in each step.")
    about = _some([*metrics["information"].items()], "{} {:.2f}")
    line(
        f"It speaks in {metrics['speaking']:.0%} of its steps, with an entropy of "
        f"{metrics['entropy']:.2f} bits. Bits about what it sees: {about or 'none'}."
    )


def _transcript(steps: list[dict[str, str | None]], names: list[str]) -> None:
    spoken = [(time, step) for time, step in enumerate(steps, 1) if step.keys() & names]
    rows = (
        [time, *(step[name] or "." if name in step else "" for name in names)]
        for time, step in spoken[:SHOWN_STEPS]
    )
    table(["step", *names], rows)
    line()


def _scores(report: Mapping[str, Any]) -> None:
    outcomes = {f"messages {name}": values for name, values in report["messages"].items()}
    if report["trained_in_silence"]:
        outcomes["trained in silence"] = report["trained_in_silence"]
    if crossed := report.get("cross_play"):
        outcomes["cross-play, as trained"] = crossed["as_trained"]
        outcomes["cross-play, relabelled"] = crossed["relabelled"]
    names = [*report["messages"]["normal"]]
    table(["", *names], ([title, *map(scores.get, names)] for title, scores in outcomes.items()))
    if not report["trained_in_silence"]:
        line(
            "Muting overstates what talk is worth. Compare a team trained without it: --silent RUN."
        )
    if crossed:
        line()
        rows = enumerate(zip(crossed["runs"], crossed["matrix"], strict=True), 1)
        table(
            [
                f"{names[-1]} of speakers, with listeners",
                *map(str, range(1, len(crossed["runs"]) + 1)),
            ],
            ([f"{n} {run}", *(cell[names[-1]] for cell in row)] for n, (run, row) in rows),
        )


def _some(items: list[tuple[str, float]], form: str) -> str:
    more = len(items) - SHOWN_NAMES
    return ", ".join(form.format(*x) for x in items[:SHOWN_NAMES]) + f" and {more} more" * (
        more > 0
    )
