"""Pooling runs into methods and methods into tasks, and naming each by what sets it apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import TypeVar

from coterie.experiments.analysis.discovery import identity
from coterie.experiments.analysis.results import Result
from coterie.experiments.text import natural, written

T = TypeVar("T")

# A recipe or a curriculum explains many other differences, so it makes the better name.
TELLING_FIRST = ("recipe", "curriculum", "env.", "learner.", "run.", "steps")


@dataclass(eq=False)
class Method:
    """Runs that differ by seed alone."""

    results: list[Result]
    name: str = ""

    @cached_property
    def finished(self) -> list[Result]:
        return sorted((r for r in self.results if r.state == "finished"), key=lambda r: r.seed)

    @property
    def scores(self) -> list[float]:
        return [result.score for result in self.finished]

    @cached_property
    def drawn(self) -> list[Result]:
        """The finished runs or, until there is one, the run that has come furthest."""
        furthest = max(self.results, key=lambda result: len(result.records))
        return self.finished or ([furthest] if furthest.records else [])

    @cached_property
    def traits(self) -> dict[str, str]:
        first = self.results[0]
        settings = {k: written(v) for k, v in first.settings.items() if k != "seed"}
        return settings | {f"{part} code": digest for part, digest in first.code.items()}

    @property
    def given_name(self) -> str:
        labels = (result.label for result in self.results if result.label)
        return next(labels, _short(self.traits["algo"]))


@dataclass
class Task:
    """Methods that are compared with each other."""

    name: str
    methods: list[Method]

    @property
    def scored(self) -> list[Method]:
        return [method for method in self.methods if method.finished]


def pool(results: Iterable[Result]) -> list[Task]:
    readable = (result for result in results if result.settings)
    methods = map(Method, _grouped(readable, lambda r: identity(r.settings, r.code, "seed")))
    environments = _grouped(methods, lambda method: method.traits["environment"])
    full = [peers[0].traits["environment"] for peers in environments]
    short = [_short(name) for name in full]
    tasks = [
        task
        for peers, long_name, name in zip(environments, full, short, strict=True)
        for task in _tasks(name if short.count(name) == 1 else long_name, peers)
    ]
    return sorted(tasks, key=lambda task: natural(task.name))


def differing(methods: Sequence[Method]) -> list[str]:
    keys = dict.fromkeys(key for method in methods for key in method.traits)
    return [key for key in keys if len({method.traits.get(key) for method in methods}) > 1]


def defines_task(key: str) -> bool:
    return key.startswith("env.") or key in ("environment code", "factory code")


def _tasks(environment: str, methods: list[Method]) -> list[Task]:
    """Variations of an environment are tasks of their own if each holds a comparison.

    Otherwise they are ablations, such as one method without communication, and stay together.
    """
    keys = _telling(methods, filter(defines_task, differing(methods)))
    variations = _grouped(methods, lambda method: _name("", method, keys))
    if all(len({method.traits["algo"] for method in peers}) > 1 for peers in variations):
        return [Task(_name(environment, peers[0], keys), _named(peers)) for peers in variations]
    return [Task(environment, _named(methods))]


def _named(methods: list[Method]) -> list[Method]:
    unlabelled = [m for m in methods if not any(result.label for result in m.results)]
    options = _telling(unlabelled, filter(defines_task, differing(unlabelled)))
    for peers in _grouped(methods, lambda method: method.given_name):
        keys = _telling(peers, differing(peers))
        for method in peers:
            shown = [*options, *keys] if method in unlabelled else keys
            method.name = _name(method.given_name, method, dict.fromkeys(shown))
    return sorted(methods, key=lambda method: natural(method.name))


def _telling(methods: Sequence[Method], keys: Iterable[str]) -> list[str]:
    """As few of the keys as tell the methods apart."""

    def rank(key: str) -> list[bool]:
        return [not key.startswith(prefix) for prefix in TELLING_FIRST]

    def kinds(chosen: list[str]) -> int:
        return len({tuple(map(method.traits.get, chosen)) for method in methods})

    chosen: list[str] = []
    for key in sorted(keys, key=rank):
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen


def _name(stem: str, method: Method, keys: Iterable[str]) -> str:
    traits = method.traits
    return ", ".join([stem, *(f"{key}={traits[key]}" for key in keys if key in traits)])


def _short(reference: str) -> str:
    return PurePath(reference).name if ".py:" in reference else reference


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
