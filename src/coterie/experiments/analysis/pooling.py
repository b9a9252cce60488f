"""Pooling runs into methods and methods into tasks, and naming each by what sets it apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import TypeVar

from coterie.experiments.analysis.discovery import identity
from coterie.experiments.analysis.results import RunResult
from coterie.experiments.text import format_setting, natural_sort_key

T = TypeVar("T")

# A recipe or a curriculum explains many other differences, so it makes the better name.
NAMING_PRIORITY = ("recipe", "curriculum", "env.", "learner.", "run.", "steps")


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


def pool_runs(results: Iterable[RunResult]) -> list[Task]:
    readable = (result for result in results if result.settings)
    methods = map(Method, group_by(readable, lambda r: identity(r.settings, r.code, "seed")))
    environments = group_by(methods, lambda method: method.settings["environment"])
    full_names = [peers[0].settings["environment"] for peers in environments]
    short_names = [_short_name(name) for name in full_names]
    tasks = []
    for peers, full, short in zip(environments, full_names, short_names, strict=True):
        tasks += _split_into_tasks(short if short_names.count(short) == 1 else full, peers)
    return sorted(tasks, key=lambda task: natural_sort_key(task.name))


def differing_keys(methods: Sequence[Method]) -> list[str]:
    keys = dict.fromkeys(key for method in methods for key in method.settings)
    return [key for key in keys if len({method.settings.get(key) for method in methods}) > 1]


def defines_task(key: str) -> bool:
    return key.startswith("env.") or key in ("environment code", "factory code")


def _split_into_tasks(environment: str, methods: list[Method]) -> list[Task]:
    """Variations of an environment are tasks of their own if each holds a comparison.

    Otherwise they are ablations, such as one method without communication, and stay together.
    """
    keys = _distinguishing_keys(methods, filter(defines_task, differing_keys(methods)))
    variations = group_by(methods, lambda method: _qualified_name("", method, keys))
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
    return sorted(methods, key=lambda method: natural_sort_key(method.name))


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
    settings = method.settings
    return ", ".join([base, *(f"{key}={settings[key]}" for key in keys if key in settings)])


def _short_name(reference: str) -> str:
    return PurePath(reference).name if ".py:" in reference else reference


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
