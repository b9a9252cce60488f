"""Laying a report out: its figures, and the page that holds them."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from coterie._internal.console import duration, format_number, symbol_name
from coterie._internal.version import __version__
from coterie.experiments.analysis.pooling import Task
from coterie.experiments.analysis.results import RunResult
from coterie.experiments.analysis.statistics import MIN_SEEDS, RESAMPLES
from coterie.experiments.analysis.summary import figures_of
from coterie.experiments.report import figures
from coterie.experiments.report.animation import Animation, animate
from coterie.experiments.report.figures import LineStyle
from coterie.experiments.report.tables import Preface
from coterie.experiments.text import SCORE_NAMES

TITLES = {
    "success": "Success",
    "distance": "Distance",
    "bits_per_step": "Bits that an agent sends in a step",
    "determinant": "|Determinant| of the language, in evaluation",
    "consistency": "Consistency of the language, in evaluation",
    "train_last_reward": "Reward at the end of each training episode",
    "sampled_determinant": "|Determinant|, as sampled in training",
    "sampled_consistency": "Consistency, as sampled in training",
}
LANGUAGE_CURVES = ("sampled_determinant", "sampled_consistency", "train_last_reward")


class TitledFigure(NamedTuple):
    name: str
    title: str
    figure: Figure


@dataclass
class Section:
    """The page's section on one environment, or the one on all of them."""

    name: str
    numbers: Mapping[str, Any]  # its entry in the summary
    styles: Mapping[str, LineStyle]
    curves: list[TitledFigure] = field(default_factory=list)
    scores: TitledFigure | None = None
    bandwidth: TitledFigure | None = None
    lexicons: dict[str, list[RunResult]] = field(default_factory=dict)  # runs that talk, by method
    has_stages: bool = False
    animation: Animation | None = None


def build_sections(
    tasks: Sequence[Task], summary: Mapping[str, Any], animated: bool
) -> list[Section]:
    shared = figures.line_styles([method for task in tasks for method in task.methods])
    enough_colours = len(shared) <= len(figures.COLOURS)  # for a method to keep its own throughout
    sections = []
    if overall := summary["overall"]:
        rows = [(method["name"], method["scores"], method["iqm"]) for method in overall["methods"]]
        figure = figures.plot_final_scores(rows, shared, "normalised return")
        scores = TitledFigure("scores", "Every run", figure)
        sections.append(Section("Across environments", overall, shared, scores=scores))
    for task, numbers in zip(tasks, summary["environments"], strict=True):
        styles = shared if enough_colours else figures.line_styles(task.methods)
        sections.append(_task_section(task, numbers, styles, animated))
    return sections


def render_html(
    title: str, sections: Sequence[Section], summary: Mapping[str, Any], preface: Preface | None
) -> str:
    page = _templates().get_template("page.html.jinja")
    return page.render(title=title, sections=sections, summary=summary, preface=preface)


def svg_files(sections: Sequence[Section]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each figure as a file of its own, with the words to name it by."""
    for section in sections:
        for titled in filter(None, [*section.curves, section.scores, section.bandwidth]):
            yield (section.name, titled.name), figures.as_svg(titled.figure, standalone=True)
        for method, results in section.lexicons.items():
            for result in results:
                words = (section.name, "language", method, f"seed-{result.seed}")
                yield words, _lexicon_svg(result)


def _task_section(
    task: Task, numbers: Mapping[str, Any], styles: Mapping[str, LineStyle], animated: bool
) -> Section:
    section = Section(task.name, numbers, styles, animation=animate(task) if animated else None)
    score, metrics = SCORE_NAMES[task.score_key], figures_of(task)
    if "consistency" in metrics:  # the agents talk, so add the three curves that the thesis plots
        metrics |= {name: name for name in LANGUAGE_CURVES}
    curves = [
        ("return", score.capitalize(), task.score_key, "step", score),
        ("return-time", f"{score.capitalize()}, over time", task.score_key, "seconds", score),
        *((name, TITLES.get(name, name), metric, "step", name) for name, metric in metrics.items()),
    ]
    for name, title, metric, against, label in curves:
        if figure := figures.plot_learning_curves(task.methods, styles, metric, against, label):
            section.curves.append(TitledFigure(name, title, figure))
    rows = [
        (method["name"], [run["score"] for run in method["runs"]], method["iqm"])
        for method in numbers["methods"]
        if method["runs"]
    ]
    if rows:
        figure = figures.plot_final_scores(rows, styles, f"final {score}")
        section.scores = TitledFigure("scores", "Every seed's final score", figure)
    if numbers["bandwidth"]:
        figure = figures.plot_bandwidth(numbers["bandwidth"], f"final {score}")
        section.bandwidth = TitledFigure("bandwidth", "What talking is worth", figure)
    for method in task.methods:
        section.has_stages |= any(result.last_record.get("stage") for result in method.plotted)
        if talking := [result for result in method.plotted if result.last_record.get("language")]:
            section.lexicons[method.name] = talking
    return section


def _lexicon_svg(result: RunResult) -> str:
    speakers = result.last_record["language"]
    return _templates().get_template("lexicon.svg.jinja").render(speakers=speakers)


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("coterie.experiments.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(version=__version__, min_seeds=MIN_SEEDS, resamples=RESAMPLES)
    templates.filters.update(
        number=functools.partial(format_number, missing="–"),
        score_name=SCORE_NAMES.get,
        count="{:,.0f}".format,
        duration=duration,
        symbol=symbol_name,
        printable=figures.printable,
        lexicon=_lexicon_svg,
        svg=figures.as_svg,  # Matplotlib escapes the text in it
    )
    return templates
