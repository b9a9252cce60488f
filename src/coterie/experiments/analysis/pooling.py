"""Pooling runs into methods and methods into tasks, and naming each by what sets it apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath

from coterie.experiments.analysis.discovery import identity
from coterie.experiments.analysis.results import RunResult
from coterie.experiments.text import SCORE_NAMES, format_setting, natural_sort_key, shorten
from coterie.runs.records import score_key

# A recipe or a curriculum explains many other differences, so it makes the better name.
NAMING_PRIORITY = ("recipe", "curriculum", "env.", "channel.", "learner.", "run.", "steps")
MAX_VALUE_LENGTH = 48  # of a setting or a digest, in a name


@dataclass(eq=False)
class Method:
    """Runs that differ by seed alone."""

    results: list[RunResult]
    name: str = ""

    @cached_property
    def finished(self) -> list[RunResult]:
        return sorted((r for r in self.results if r.state == "finished"), key=lambda r: r.seed)

    @property
    def scores(self) -> list[float]:
        return [result.score for result in self.finished]

    @cached_property
    def plotted(self) -> list[RunResult]:
        """The finished runs or, until there is one, the run that has come furthest."""
        furthest = max(self.results, key=lambda result: len(result.records))
        return self.finished or ([furthest] if furthest.records else [])

    @property
    def score_key(self) -> str | None:
        """The metric that its runs are scored by, once there is an evaluation."""
        return score_key(self.plotted[0].last_record) if self.plotted else None

    @cached_property
    def settings(self) -> dict[str, str]:
        """All but the seed, as text, with the fingerprints of the user's own code among them."""
        first = self.results[0]
        settings = {k: format_setting(v) for k, v in first.settings.items() if k != "seed"}
        return settings | {f"{kind} code": digest for kind, digest in first.code.items()}

    @property
    def base_name(self) -> str:
        labels = (result.label for result in self.results if result.label)
        return next(labels, _short_name(self.settings["algo"]))


@dataclass
class Task:
    """An environment, or a variation of one, with the methods that are compared on it."""

    name: str
    methods: list[Method]

    @property
    def scored_methods(self) -> list[Method]:
        return [method for method in self.methods if method.finished]

    @property
    def score_key(self) -> str:
        return next((m.score_key for m in self.methods if m.score_key), "return_mean")


def pool_runs(results: Iterable[RunResult]) -> list[Task]:
    readable = (result for result in results if result.settings)
    seeds = group_by(readable, lambda result: identity(result.settings, result.code, "seed"))
    environments = _by_environment([method for runs in seeds for method in _methods_of(runs)])
    short_names = [_short_name(name) for name in environments]
    tasks = []
    for (full, peers), short in zip(environments.items(), short_names, strict=True):
        name = short if short_names.count(short) == 1 else full
        for task in _split_by_score(Task(name, peers)):
            tasks += _split_into_tasks(task.name, task.methods)
    for task, name in zip(tasks, _numbered([task.name for task in tasks]), strict=True):
        task.name = name
    return sorted(tasks, key=lambda task: natural_sort_key(task.name))


def _methods_of(seeds: list[RunResult]) -> list[Method]:
    """One method, unless only some of its finished runs were scored as a game with sides."""
    kinds = group_by(Method(seeds).finished, lambda result: score_key(result.last_record))
    return [Method(runs) for runs in (kinds if len(kinds) > 1 else [seeds])]


def _by_environment(methods: Iterable[Method]) -> dict[str, list[Method]]:
    """A copy of an environment's file in another folder is the same environment."""
    originals: dict[tuple[str, str], str] = {}
    groups = defaultdict(list)
    for method in methods:
        name = method.settings["environment"]
        digest = method.settings.get("environment code", name)
        groups[originals.setdefault((_short_name(name), digest), name)].append(method)
    return groups


def differing_keys(methods: Sequence[Method]) -> list[str]:
    keys = dict.fromkeys(k for method in methods for k in method.settings if k != "environment")
    return [key for key in keys if len({method.settings.get(key) for method in methods}) > 1]


def defines_task(key: str) -> bool:
    return key.startswith("env.") or key in ("environment code", "factory code")


def _split_by_score(task: Task) -> list[Task]:
    """Scores against random play cannot be compared with plain returns."""
    usual = task.score_key
    kinds = group_by(task.methods, lambda method: method.score_key or usual)
    if len(kinds) == 1:
        return [task]
    return [Task(f"{task.name}, by {SCORE_NAMES[ms[0].score_key or usual]}", ms) for ms in kinds]


def _split_into_tasks(environment: str, methods: list[Method]) -> list[Task]:
    """Variations of an environment are tasks of their own if each holds a comparison.

    Otherwise they are ablations, such as one method without communication, and stay together.
    """
    keys = _distinguishing_keys(methods, filter(defines_task, differing_keys(methods)))
    variations = group_by(methods, lambda method: tuple(map(method.settings.get, keys)))
    if all(len({method.settings["algo"] for method in peers}) > 1 for peers in variations):
        return [
            Task(_qualified_name(environment, peers[0], keys), _assign_names(peers))
            for peers in variations
        ]
    return [Task(environment, _assign_names(methods))]


def _assign_names(methods: list[Method]) -> list[Method]:
    unlabelled = [m for m in methods if not any(result.label for result in m.results)]
    task_keys = _distinguishing_keys(unlabelled, filter(defines_task, differing_keys(unlabelled)))
    for peers in group_by(methods, lambda method: method.base_name):
        keys = _distinguishing_keys(peers, differing_keys(peers))
        for method in peers:
            shown = [*task_keys, *keys] if method in unlabelled else keys
            method.name = _qualified_name(method.base_name, method, dict.fromkeys(shown))
    for method, name in zip(methods, _numbered([m.name for m in methods]), strict=True):
        method.name = name
    return sorted(methods, key=lambda method: natural_sort_key(method.name))


def _numbered(names: Sequence[str]) -> Iterator[str]:
    """Number the names that shortening has made alike."""
    totals, seen = Counter(names), Counter[str]()
    for name in names:
        seen[name] += 1
        yield f"{name} #{seen[name]}" if totals[name] > 1 else name


def _distinguishing_keys(methods: Sequence[Method], keys: Iterable[str]) -> list[str]:
    """As few of the keys as tell the methods apart."""

    def rank(key: str) -> list[bool]:
        return [not key.startswith(prefix) for prefix in NAMING_PRIORITY]

    def count_distinct(chosen: list[str]) -> int:
        return len({tuple(map(method.settings.get, chosen)) for method in methods})

    chosen: list[str] = []
    for key in sorted(keys, key=rank):
        if count_distinct([*chosen, key]) > count_distinct(chosen):
            chosen.append(key)
    return chosen


def _qualified_name(base: str, method: Method, keys: Iterable[str]) -> str:
    shown = (f"{k}={_short_value(k, method.settings[k])}" for k in keys if k in method.settings)
    return ", ".join([base, *shown])


def _short_value(key: str, value: str) -> str:
    """The table of settings that differ has it in full."""
    if key.endswith(" code"):
        value = re.sub(r"\b([0-9a-f]{6})[0-9a-f]+\b", r"\1", value)
    return shorten(_short_name(value), MAX_VALUE_LENGTH)


def _short_name(reference: str) -> str:
    """A Windows path takes either slash, so this serves runs made on any system."""
    return PureWindowsPath(reference).name if ".py:" in reference else reference


def group_by[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
