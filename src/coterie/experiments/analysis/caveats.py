"""What qualifies a method's score: cut episodes, an unfinished curriculum and the like."""

import re
from collections.abc import Iterator

from coterie.experiments.analysis.pooling import Method, group_by
from coterie.experiments.analysis.results import RunResult

NUMBER = r"\d[\d,]*"


def method_caveats(method: Method) -> list[str]:
    """Each caveat once, with the figures of the first seed that has it."""
    found = [(result.seed, text) for result in method.finished for text in _run_caveats(result)]
    lines = []
    for (seed, text), *others in group_by(found, lambda pair: re.sub(NUMBER, "", pair[1])):
        seeds = ", ".join(str(other) for other, _ in others)
        likewise = f" Likewise seed{'s' * (len(others) > 1)} {seeds}." if others else ""
        lines.append(f"Seed {seed}: {text}{likewise}")
    return lines


def _run_caveats(result: RunResult) -> Iterator[str]:
    if result.stopped:
        step, steps = result.last_record["step"], result.settings["steps"]
        yield f"Its callback stopped it at step {step:,} of {steps:,}, where it is scored."
    yield from result.caveats
