"""The results as Markdown."""

import math

from rows import OURS

UNITS = {"update_ms": "ms", "steps_per_second": "steps/s", "seconds": "s"}
BUSY = 0.9  # with less of a core than this, a process was sharing it or waiting for the disk


def ratio(figure, results):
    """How many times faster Coterie is than the fastest peer, if both have a figure."""
    values = {library: result[figure] for library, result in results.items() if figure in result}
    if (ours := values.pop(OURS, None)) is None or not values or results[OURS].get("unreached"):
        return None
    if figure == "steps_per_second":
        return ours / max(values.values())
    return min(values.values()) / ours


def cell(figure, result):
    if "error" in result:
        return "failed"
    bound = "over " if result.get("unreached") else ""
    return bound + rounded(result[figure]) + (" †" if result["cpu_share"] < BUSY else "")


def progress(figure, result):
    """A line about one process, for whoever is waiting."""
    if "error" in result:
        return f"failed. {result['error']}"
    usage = f"{result['cpu_share']:.0%} of a core for {result['wall_seconds']:.0f} s"
    return f"{cell(figure, result):>14} {UNITS[figure]:9}{usage}"


def rounded(value):
    """To three significant digits."""
    places = 2 - math.floor(math.log10(value))
    return f"{round(value, places):,.{max(places, 0)}f}"


def markdown(report, libraries):
    rows = report["rows"].values()
    done = [(name, r) for row in rows for name, r in row["results"].items() if "error" not in r]
    shown = [name for name in libraries if any(name in row["results"] for row in rows)]
    lines = [["Work", *shown, "Times the fastest peer"], ["---", *["--:"] * (len(shown) + 1)]]
    for row in rows:
        figure, results = row["figure"], row["results"]
        cells = [cell(figure, results[name]) if name in results else "" for name in shown]
        bound = "over " if any(result.get("unreached") for result in results.values()) else ""
        times = f"{bound}{row['ratio']:.1f}×" if row["ratio"] else ""
        lines.append([f"{row['title']}, {UNITS[figure]}", *cells, times])
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    if not done:
        return text
    versions = ", ".join(dict.fromkeys(f"{name} {result['version']}" for name, result in done))
    shares = [result["cpu_share"] for _, result in done]
    text += f"\n{report['processor']}; Python {report['python']}; {versions}.\n"
    text += f"Processes had {min(shares):.0%} to {max(shares):.0%} of a core."
    return text + (f" † Under {BUSY:.0%}: time this again." if min(shares) < BUSY else "")
