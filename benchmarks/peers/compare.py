"""Time Coterie and its peers back to back on one pinned core, and print a Markdown table.

    python benchmarks/peers/compare.py [--rows w1 w3-64] [--peers xuance] [--json FILE]

It needs an idle Linux machine and Coterie's `dev` extra. Each peer has a virtual environment under
`--venvs`, where uv installs any that is missing. `workloads.py` says what the work is, and where
it is not quite equal. A peer is timed once for all the rows that show the same run.
"""

import argparse
import json
import os
import platform
import re
import sys
from pathlib import Path

import platformdirs
import table
from environments import REQUIREMENTS, python_of
from processes import measure
from rows import OURS, all_rows


def positive(kind):
    def number(text):
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError("must be above 0")
        return value

    return number


def parse():
    """The options, and the rows that they ask for."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, peers = parser.add_argument, [peer.lower() for peer in REQUIREMENTS]
    cores = sorted(os.sched_getaffinity(0), reverse=True)  # the first serves most interrupts
    add("--rows", nargs="+", default=[""], metavar="ROW", help="names, or their beginnings")
    add("--peers", nargs="*", default=peers, choices=peers, type=str.lower, help="none: Coterie")
    add("--venvs", type=Path, default=platformdirs.user_cache_path("coterie") / "peers")
    add("--json", type=Path, metavar="FILE", help="where to save every figure")
    add("--cores", type=int, nargs="+", default=cores[:2], help="the pinned one, then a second")
    add("--seconds", type=positive(float), default=4, help="of steady work in each timing")
    add("--launches", type=positive(int), default=3, help="timed launches of each library")
    add("--distance", type=positive(float), default=0.1, help="that ends W4")
    add("--deadline", type=positive(float), default=900, help="seconds after which W4 gives up")
    add("--seed", type=int, default=0, help="of W4")
    asked = parser.parse_args()

    rows = all_rows(asked.seconds, asked.launches, asked.distance, asked.deadline, asked.seed)
    for start in asked.rows:
        if not any(name.startswith(start) for name in rows):
            parser.error(f"there is no row '{start}': choose from {', '.join(rows)}")
    if not set(asked.cores) <= set(cores):
        parser.error(f"--cores must be among {sorted(cores)}")
    chosen = {}
    for name, row in rows.items():
        jobs = [job for job in row.jobs if job.library.lower() in (OURS.lower(), *asked.peers)]
        if not name.startswith(tuple(asked.rows)):
            continue
        if max(job.cores for job in jobs) > len(set(asked.cores)):
            print(f"Leaving out {name}, which needs more cores.", file=sys.stderr)
        else:
            chosen[name] = row._replace(jobs=jobs)
    return asked, chosen


def processor():
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def main():
    asked, rows = parse()
    # All installing comes first, so that none falls between two timings.
    peers = dict.fromkeys(job.library for row in rows.values() for job in row.jobs)
    pythons = {p: sys.executable if p == OURS else python_of(p, asked.venvs) for p in peers}

    report = {"processor": processor(), "python": platform.python_version(), "rows": {}}
    timed = {}
    for name, row in rows.items():
        results = {}
        for job in row.jobs:
            if (key := repr(job)) not in timed:
                print(f"{name:14}{job.library:11}", end="", file=sys.stderr, flush=True)
                timed[key] = result = measure(job, pythons[job.library], asked.cores)
                print(table.progress(row.figure, result), file=sys.stderr)
            results[job.library] = timed[key] | {"arguments": job.arguments}
        entry = {"title": row.title, "figure": row.figure, "results": results}
        report["rows"][name] = entry | {"ratio": table.ratio(row.figure, results)}
        if asked.json:  # after every row, so that an interruption loses only one
            asked.json.parent.mkdir(parents=True, exist_ok=True)
            asked.json.write_text(json.dumps(report, indent=1))
    print(table.markdown(report, [OURS, *REQUIREMENTS]))
    sys.exit(any("error" in result for result in timed.values()))


if __name__ == "__main__":
    main()
