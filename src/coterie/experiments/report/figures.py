"""A report's figures, as SVG. They avoid pyplot, and so leave a notebook's figures alone."""

import contextlib
import io
import itertools
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from coterie.experiments.analysis.curves import learning_curve
from coterie.experiments.analysis.pooling import Method
from coterie.experiments.analysis.statistics import Estimate
from coterie.experiments.text import shorten

COLOURS = (
    *("#2b6cb0", "#dd6b20", "#1a9570", "#b83280", "#805ad5"),
    *("#b79200", "#35a7d0", "#c53030", "#5a6575", "#6b8e23"),
)
DASHES = ("solid", "dashed", "dashdot", "dotted")
TEXT_COLOUR, LABEL_COLOUR, GRID_COLOUR = "#1f2733", "#5f6b7c", "#e7eaef"
WIDTH, HEIGHT, ROW_HEIGHT = 3.8, 2.25, 0.42  # of the axes, in inches
LABEL_LENGTH, NAME_LENGTH = 34, 64  # characters that fit beside the axes, and across them
FRACTION_METRICS = ("success", "determinant", "consistency")

STYLE = {
    "svg.fonttype": "none",  # text stays text: small, searchable and in the page's own font
    "svg.hashsalt": "coterie",  # the same figure gives the same file
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": LABEL_COLOUR,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID_COLOUR,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.labelcolor": LABEL_COLOUR for axis in "xy"},
}


class LineStyle(NamedTuple):
    colour: str
    dash: str


def line_styles(methods: Sequence[Method]) -> dict[str, LineStyle]:
    cycle = itertools.cycle(LineStyle(colour, dash) for dash in DASHES for colour in COLOURS)
    return dict(zip(dict.fromkeys(method.name for method in methods), cycle, strict=False))


@contextlib.contextmanager
def report_style() -> Iterator[None]:
    """Draw and save figures inside this."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the reader's fonts draw the text, not ours
        yield


def plot_learning_curves(
    methods: Sequence[Method],
    styles: Mapping[str, LineStyle],
    metric: str,
    against: str,
    label: str,
) -> Figure | None:
    by_method = {method.name: learning_curve(method.plotted, metric, against) for method in methods}
    curves = {name: curve for name, curve in by_method.items() if curve is not None}
    if not curves:
        return None
    figure, axes = _new_figure(HEIGHT)
    unit, scale = _x_unit(against, max(curve.x[-1] for curve in curves.values()))
    for name, (x, mean, half_width, stages) in curves.items():
        (colour, dash), x = styles[name], x / scale
        marker = "o" if len(x) < 4 else ""
        axes.plot(x, mean, color=colour, linestyle=dash, marker=marker, markersize=4, label=name)
        if half_width is not None:
            low, high = mean - half_width, mean + half_width
            axes.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
            if len(x) == 1:  # a band with no width would not show
                axes.vlines(x, low, high, color=colour, alpha=0.2, lw=8)
        for stage, at in stages.items():
            xy = (at / scale, np.interp(at / scale, x, mean))
            ring = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": colour, "lw": 1}
            axes.text(*xy, str(stage), color=colour, size=7, ha="center", va="center", bbox=ring)
    axes.set_xlim(left=0)
    axes.set_xlabel(unit)
    axes.set_ylabel(printable(shorten(label, LABEL_LENGTH)))
    if against == "step":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    is_fraction = metric.removeprefix("sampled_") in FRACTION_METRICS
    if is_fraction and all(0 <= c.mean.min() <= c.mean.max() <= 1 for c in curves.values()):
        axes.set_ylim(-0.03, 1.03)
    return figure


def plot_final_scores(
    rows: Sequence[tuple[str, Sequence[float], Estimate]],
    styles: Mapping[str, LineStyle],
    label: str,
) -> Figure:
    """A row for each (name, scores, IQM): a dot per run, over the IQM and its interval."""
    figure, axes = _new_figure(0.1 + ROW_HEIGHT * len(rows))
    for row, (name, scores, iqm) in enumerate(rows):
        colour = styles[name].colour
        axes.axhline(row, color=colour, lw=0.5, alpha=0.35)
        if iqm["interval"]:
            axes.plot(iqm["interval"], [row] * 2, c=colour, lw=11, alpha=0.2, solid_capstyle="butt")
        axes.plot(np.array(iqm["value"]), row, "|", color=colour, markersize=13, mew=2)
        jitter = 0.07 * (np.arange(len(scores)) % 3 - 1) * (len(scores) > 2)  # so that ties show
        axes.plot(scores, row + jitter, "o", color=colour, markersize=4, alpha=0.75, mew=0)
        shown = printable(shorten(name, NAME_LENGTH))
        axes.text(0, row - 0.3, shown, transform=axes.get_yaxis_transform())
    axes.set(ylim=(len(rows) - 0.6, -0.65), yticks=[], xlabel=label)
    return figure


def plot_bandwidth(curves: Sequence[Mapping[str, Any]], label: str) -> Figure:
    """Mean scores by bits per step. A dashed line marks the team that was trained in silence."""
    figure, axes = _new_figure(HEIGHT)
    for curve, colour in zip(curves, itertools.cycle(COLOURS)):
        points = [point for point in (curve["silent"], *curve["points"]) if point]
        bits, scores = ([point[key] for point in points] for key in ("bits_per_step", "value"))
        axes.plot(bits, scores, "o-", color=colour, markersize=4)
        for point in filter(lambda point: point["interval"], points):
            axes.vlines(point["bits_per_step"], *point["interval"], color=colour, alpha=0.2, lw=8)
        if len(curves) > 1:
            name = printable(shorten(curve["name"], NAME_LENGTH))
            axes.annotate(
                name, (bits[-1], scores[-1]), (6, 0), textcoords="offset points", c=colour
            )
        if curve["silent"]:
            axes.axhline(scores[0], color=colour, linestyle="dashed", lw=1)
            where = axes.get_yaxis_transform()
            axes.text(
                1,
                scores[0],
                "trained in silence",
                c=colour,
                ha="right",
                va="bottom",
                transform=where,
            )
    axes.set(xlabel="bits per step, for each agent", ylabel=label)
    return figure


def as_svg(figure: Figure, *, standalone: bool = False) -> str:
    """A `standalone` figure gets a legend. On the page, one legend serves all figures."""
    lines = [
        line for line in figure.axes[0].lines if not str(line.get_label()).startswith("_child")
    ]
    if standalone and lines:
        names = [textwrap.fill(printable(str(line.get_label())), 60) for line in lines]
        figure.legend(lines, names, loc="upper left", bbox_to_anchor=(0, -0.2), frameon=False)
    file = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    # The picture's edges are fitted to what it holds, so that no label is clipped.
    figure.savefig(file, format="svg", metadata=blank, bbox_inches="tight", pad_inches=0.06)
    text = file.getvalue()
    return text[text.index("<svg") :]


def printable(text: str) -> str:
    """Replace control characters, which XML has no way to write."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _new_figure(height: float) -> tuple[Figure, Axes]:
    """The axes fill the figure. `as_svg` adds the margins that their labels need."""
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    return figure, axes


def _x_unit(against: str, longest: float) -> tuple[str, int]:
    if against == "step":
        return "environment steps", 1
    if longest > 10_800:
        return "hours", 3600
    return ("minutes", 60) if longest > 300 else ("seconds", 1)
