"""Laying a report out: its figures, and the page that holds them."""

import functools
import importlib.metadata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from coterie._internal.console import duration, format_number, symbol_name
from coterie.experiments.analysis.pooling import Task
from coterie.experiments.analysis.results import Result
from coterie.experiments.analysis.statistics import MIN_SEEDS, RESAMPLES
from coterie.experiments.report import figures
from coterie.experiments.report.animation import Animation, animate
from coterie.experiments.report.figures import Look

TITLES = {
    "return_mean": "Return",
    "success": "Success",
    "distance": "Final distance from the goal",
    "determinant": "|Determinant| of the language, greedy",
    "consistency": "Consistency of the language, greedy",
    "train_last_reward": "Reward at the end of each training episode",
    "sampled_determinant": "|Determinant|, as sampled in training",
    "sampled_consistency": "Consistency, as sampled in training",
}


class Plot(NamedTuple):
    name: str
    title: str
    figure: Figure


@dataclass
class Section:
    """One environment's part of the page, or the part about all of them."""

    name: str
    numbers: Mapping[str, Any]
    palette: Mapping[str, Look]
    curves: list[Plot] = field(default_factory=list)
    scores: Plot | None = None
    lexicons: dict[str, list[Result]] = field(default_factory=dict)  # runs that talk, by method
    has_stages: bool = False
    animation: Animation | None = None


def sections(tasks: Sequence[Task], summary: Mapping[str, Any], animated: bool) -> list[Section]:
    names = [method.name for task in tasks for method in task.methods]
    shared = figures.looks(names)
    found = []
    if overall := summary["overall"]:
        rows = [(each["name"], each["scores"], each["iqm"]) for each in overall["methods"]]
        plot = Plot("scores", "Every run", figures.final_scores(rows, shared, "normalised return"))
        found.append(Section("Across environments", overall, shared, scores=plot))
    for task, numbers in zip(tasks, summary["environments"], strict=True):
        # A method keeps its colour throughout, as long as there are enough to go round.
        own = figures.looks([method.name for method in task.methods])
        found.append(
            _section(task, numbers, shared if len(shared) <= len(figures.COLOURS) else own)
        )
        found[-1].animation = animate(task) if animated else None
    return found


def html(
    title: str,
    parts: Sequence[Section],
    summary: Mapping[str, Any],
    preface: Mapping[str, Any] | None,
) -> str:
    page = _templates().get_template("page.html.jinja")
    return page.render(title=title, sections=parts, summary=summary, preface=preface)


def svg_files(parts: Sequence[Section]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each figure as a file of its own, with the words to name it by."""
    for section in parts:
        for plot in filter(None, [*section.curves, section.scores]):
            yield (section.name, plot.name), figures.as_svg(plot.figure, alone=True)
        for method, results in section.lexicons.items():
            for result in results:
                yield (section.name, "language", method, f"seed-{result.seed}"), _lexicon(result)


def _section(task: Task, numbers: Mapping[str, Any], palette: Mapping[str, Look]) -> Section:
    section = Section(task.name, numbers, palette)
    wanted = [("return_mean", "step"), ("return_mean", "seconds")]
    metrics = list(numbers["figures"])
    if "consistency" in metrics:  # the agents talk, so add the three curves that the thesis plots
        metrics += ["sampled_determinant", "sampled_consistency", "train_last_reward"]
    for metric, against in [*wanted, *((metric, "step") for metric in metrics)]:
        if figure := figures.learning_curves(task.methods, palette, metric, against):
            name, title = metric.removesuffix("_mean"), TITLES.get(metric, metric)
            if against == "seconds":
                name, title = f"{name}-time", f"{title} against time"
            section.curves.append(Plot(name, title, figure))
    rows = [
        (method["name"], [run["score"] for run in method["runs"]], method["iqm"])
        for method in numbers["methods"]
        if method["runs"]
    ]
    if rows:
        figure = figures.final_scores(rows, palette, "final return")
        section.scores = Plot("scores", "Every seed's final score", figure)
    for method in task.methods:
        section.has_stages |= any(result.last.get("stage") for result in method.drawn)
        if talking := [result for result in method.drawn if result.last.get("language")]:
            section.lexicons[method.name] = talking
    return section


def _lexicon(result: Result) -> Markup:
    speakers = result.last["language"]
    return Markup(_templates().get_template("lexicon.svg.jinja").render(speakers=speakers))


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("coterie.experiments.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    version = importlib.metadata.version("coterie")
    templates.globals.update(version=version, min_seeds=MIN_SEEDS, resamples=RESAMPLES)
    templates.filters.update(
        number=functools.partial(format_number, missing="–"),
        count="{:,.0f}".format,
        duration=duration,
        symbol=symbol_name,
        printable=figures.printable,
        lexicon=_lexicon,
        svg=lambda figure: Markup(figures.as_svg(figure)),  # Matplotlib escapes the text in it
    )
    return templates
