"""What a run was trained on: digests of the user's code, of their files, and of `init`'s weights.

status.json holds the latest as `code`, and under `earlier` any that resuming has replaced.
"""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from coterie._internal import data_files, fingerprints, modules
from coterie._internal.fingerprints import Fingerprint
from coterie._internal.imports import ImportGraph
from coterie.errors import RunError
from coterie.runs.locations import strings_in

ENVIRONMENT, INIT = "environment", "init"
FACTORY = "factory"  # an environment that was given as a Python object with no name
UNKNOWN = "unknown"

Status = Mapping[str, Any]


class Code(dict[str, str]):
    """Digests, by what they are of: `environment`, a part, a setting's file, or `init`."""

    def __init__(self, parts: Mapping[str, Fingerprint], settings: Mapping[str, Any]) -> None:
        """`settings` are those that may name files, by dotted key."""
        self.parts = parts
        self.released = {name: part.released_file for name, part in parts.items()}
        self.released.pop("learner", None)  # the first release had only built-in ones
        for name, part in parts.items():
            if name == ENVIRONMENT and part.values:
                self[FACTORY], self.released[FACTORY] = part.values, part.released_values
                self.update({name: part.files} if part.files else {})
            else:
                both = modules.digest((part.files + part.values).encode())
                self[name] = both if part.values else part.files
        sources = sorted(
            {version.path for part in parts.values() for version in part.versions if version.module}
        )
        for key, value in settings.items():
            if files := list(_files_named(key, value, sources)):
                self[key] = fingerprints.of_files(files)


class Period(NamedTuple):
    """Part of a run, from the end of the period before."""

    until: float  # a step
    environment: str  # a built-in one's name, or that of the user's function
    code: dict[str, str]

    def version_of(self, name: str) -> str:
        if name != ENVIRONMENT:
            return self.code.get(name, "none")
        return f"{self.environment} {self.code.get(name, '')}".strip()


def summary(status: Status) -> dict[str, str]:
    """The latest digests, with the whole history of any that have changed."""
    if is_released(status):
        return without_script(status.get("code", {}))
    periods, code = _periods(status), dict(status.get("code", {}))
    for name in _differing(periods):
        spans = [
            f"{period.version_of(name)} until step {period.until:,}"
            for period, after in itertools.pairwise(periods)
            if period.version_of(name) != after.version_of(name)
        ]
        code[name] = ", then ".join([*spans, periods[-1].version_of(name)])
    return code


def started(environment: str, code: Mapping[str, str]) -> dict[str, Any]:
    """The entries of status.json for a run that has had no other code."""
    return {"code": dict(code), ENVIRONMENT: function_name(environment), "earlier": []}


def resumed(
    status: Status, was: str, environment: str, code: Code, step: int, scored: int
) -> tuple[dict[str, Any], list[str]]:
    """The same for one that goes on from `step`, and the names of the digests that have changed.

    `was` is the environment in its config. `code` lacks INIT if the weights are not taken again.
    `scored` is the step of its last record, which may lie beyond the checkpoint.
    """
    periods = _periods(status, was)
    now = Period(math.inf, function_name(environment), dict(code))
    if is_released(status):
        periods = [_as_now_recorded(status, periods[0], now, code)]
    if INIT in periods[-1].code:
        now.code.setdefault(INIT, periods[-1].code[INIT])
    # Training after `step` is about to be repeated, so what it used counts only if it was scored.
    starts = [0, *(period.until for period in periods)]
    end = max(step, scored)
    earlier = [period for start, period in zip(starts, periods, strict=False) if start < end]
    if earlier and _differing([last := earlier.pop(), now]):
        earlier.append(last._replace(until=step if starts[len(earlier)] < step else end))
    entries = started(environment, now.code) | {"earlier": [p._asdict() for p in earlier]}
    return entries, _differing([periods[-1], now])


def changed(status: Status, now: Code) -> list[str]:
    """Which of these digests differ from the run's latest. FACTORY's changes as it is used."""
    recorded, digests = status.get("code", {}), now.released if is_released(status) else now
    return [
        k for k, digest in digests.items() if k != FACTORY and recorded.get(k, digest) != digest
    ]


def require_same(now: Code, expected: Code) -> None:
    """A file can be edited while a run waits for its turn, or differ from machine to machine."""
    names = [name for name in {**expected, **now} if now.get(name) != expected.get(name)]
    if FACTORY in expected:  # which came by value, but for the modules that it imports
        files = (v for v in expected.parts[ENVIRONMENT].versions if data_files.is_file(v.path))
        names += (ENVIRONMENT for v in files if modules.content_digest(v.path) != v.digest)
    if names := [name for name in names if name != INIT or INIT in now]:
        raise RunError(
            f"The {describe(names[0])} is not what it was when the sweep began. "
            "Run the sweep again, and it will train the new version in new folders."
        )


def describe(name: str) -> str:
    """What a digest is of, to follow "the" in a sentence."""
    if name == INIT:
        return "run behind init"
    name = ENVIRONMENT if name == FACTORY else name
    return f"file of {name}" if "." in name else f"code of the {name}"


def is_released(status: Status) -> bool:
    """Whether the first release saved it, whose digests each covered one file."""
    return "earlier" not in status


def is_well_formed(status: Status) -> bool:
    def is_code(code: Any) -> bool:
        return isinstance(code, dict) and all(isinstance(text, str) for text in code.values())

    with suppress(TypeError):
        return all(isinstance(p.until, int | float) and is_code(p.code) for p in _periods(status))
    return False


def without_script(released: Mapping[str, str]) -> dict[str, str]:
    """FACTORY's digest covers what it uses of its script, so the rest is free to change."""
    ignored = ENVIRONMENT if FACTORY in released else None
    return {name: digest for name, digest in released.items() if name != ignored}


def tied_to_folder(released: Mapping[str, str], config: Mapping[str, Any]) -> dict[str, str]:
    """Two folders' files may be alike and import different ones, which these digests left out."""
    code = dict(released)
    learner = config.get("learner")
    for key, value in {**config, **(learner if isinstance(learner, dict) else {})}.items():
        name, file = digest_name(key), Path(str(value).rpartition(":")[0])
        is_known = name in code and file.is_absolute() and data_files.is_file(file)
        if is_known and len(modules.on_disk(ImportGraph("", file))) > 1:
            code[name] += f" in {file.parent}"
    return code


def comparable(settings: Mapping[str, Any], code: Mapping[str, str]) -> dict[str, Any]:
    """Flat settings, less where the files lie whose contents are known."""

    def without_folder(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [without_folder(item) for item in value]
        return (
            re.split(r"[/\\]", value)[-1].replace(".py:", ":") if isinstance(value, str) else value
        )

    known = {key for key in settings if key in code or digest_name(key) in code}
    known |= {"curriculum"} if "stages" in settings else set()
    kept = {k: without_folder(v) if k in known else v for k, v in settings.items()}
    return kept | ({INIT: ""} if INIT in known else {})


def digest_name(key: str) -> str:
    """The name in `Code` for the code that a setting names."""
    return "algorithm" if key == "algo" else key.removeprefix("learner.")


def function_name(environment: str) -> str:
    return environment.rpartition(":")[2].strip("<>")


def _periods(status: Status, environment: str = "") -> list[Period]:
    name = status.get(ENVIRONMENT, function_name(environment))
    earlier = [Period(**period) for period in status.get("earlier", [])]
    return [*earlier, Period(math.inf, name, status.get("code", {}))]


def _differing(periods: list[Period]) -> list[str]:
    names = dict.fromkeys([ENVIRONMENT, *(name for period in periods for name in period.code)])
    return [name for name in names if len({period.version_of(name) for period in periods}) > 1]


def _as_now_recorded(status: Status, then: Period, now: Period, code: Code) -> Period:
    """The first release's record in today's digests. What it left out is taken to be unchanged."""
    if "code" not in status:  # it was lost
        return then._replace(code=dict.fromkeys(code.keys() - {INIT}, UNKNOWN))
    same = {name for name, digest in then.code.items() if code.released.get(name) == digest}
    if FACTORY in then.code and same & {ENVIRONMENT, FACTORY}:
        same |= {ENVIRONMENT, FACTORY}
    return then._replace(code=now.code | {k: v for k, v in then.code.items() if k not in same})


def _files_named(key: str, value: Any, sources: list[Path]) -> Iterator[Path]:
    """The files that a setting gives the user's code to read, from here or from beside it."""
    name = key.partition(".")[2]
    for text in strings_in(value):
        written = (name in data_files.usage_of(source).written for source in sources)
        if (
            not Path(text).suffix
            or any(map(data_files.looks_like_output, (name, text)))
            or any(written)
        ):
            continue
        path = Path(re.sub(r"\.py:\w+$", ".py", text))
        files = [path.resolve()] if data_files.is_file(path) else []
        files += (file for source in sources for file in data_files.find_near(source, str(path)))
        for file in files:
            if file.suffix == ".py":
                yield from (version.path for version in modules.on_disk(ImportGraph("", file)))
            yield from data_files.with_includes(file)
