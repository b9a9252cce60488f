"""A report's plots, as SVG. They avoid pyplot, and so leave a notebook's figures alone."""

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

from coterie.experiments.analysis.curves import curve
from coterie.experiments.analysis.pooling import Method

COLOURS = (
    *("#2b6cb0", "#dd6b20", "#1a9570", "#b83280", "#805ad5"),
    *("#b79200", "#35a7d0", "#c53030", "#5a6575", "#6b8e23"),
)
DASHES = ("solid", "dashed", "dashdot", "dotted")
INK, FAINT, GRID = "#1f2733", "#5f6b7c", "#e7eaef"
WIDTH, HEIGHT, ROW = 4.4, 2.75, 0.42  # inches
SHARES = ("success", "determinant", "consistency")

STYLE = {
    "svg.fonttype": "none",  # text stays text: small, searchable and in the page's own font
    "svg.hashsalt": "coterie",  # the same figure gives the same file
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": FAINT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.labelcolor": FAINT for axis in "xy"},
}


class Look(NamedTuple):
    colour: str
    dash: Any


def looks(names: Sequence[str]) -> dict[str, Look]:
    styles = itertools.cycle(Look(colour, dash) for dash in DASHES for colour in COLOURS)
    return dict(zip(dict.fromkeys(names), styles, strict=False))


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Draw and save figures inside this."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the reader's fonts draw the text, not ours
        yield


def learning_curves(
    methods: Sequence[Method], palette: Mapping[str, Look], metric: str, against: str
) -> Figure | None:
    curves = {method.name: curve(method.drawn, metric, against) for method in methods}
    drawn = {name: found for name, found in curves.items() if found is not None}
    if not drawn:
        return None
    figure, axes = _canvas(HEIGHT, left=0.58)
    unit, scale = _unit(against, max(found.x[-1] for found in drawn.values()))
    for name, (x, mean, margin, stages) in drawn.items():
        (colour, dash), x = palette[name], x / scale
        marker = "o" if len(x) < 4 else ""
        axes.plot(x, mean, color=colour, linestyle=dash, marker=marker, markersize=4, label=name)
        if margin is not None:
            axes.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.15, lw=0)
            if len(x) == 1:  # a band with no width would not show
                axes.vlines(x, mean - margin, mean + margin, color=colour, alpha=0.2, lw=8)
        for stage, at in stages.items():
            spot = (at / scale, np.interp(at / scale, x, mean))
            ring = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": colour, "lw": 1}
            axes.text(*spot, str(stage), color=colour, size=7, ha="center", va="center", bbox=ring)
    axes.set_xlim(left=0)
    axes.set_xlabel(unit)
    axes.set_ylabel(printable(metric.removesuffix("_mean").replace("sampled_", "sampled ")))
    if against == "step":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    is_share = metric.removeprefix("sampled_") in SHARES
    if is_share and all(0 <= c.mean.min() <= c.mean.max() <= 1 for c in drawn.values()):
        axes.set_ylim(-0.03, 1.03)
    return figure


def final_scores(
    rows: Sequence[tuple[str, Sequence[float], Mapping[str, Any]]],
    palette: Mapping[str, Look],
    label: str,
) -> Figure:
    """A row for each (name, scores, IQM): a dot per run, over the IQM and its interval."""
    figure, axes = _canvas(0.6 + ROW * len(rows), left=0.15)
    for row, (name, scores, iqm) in enumerate(rows):
        colour = palette[name].colour
        axes.axhline(row, color=colour, lw=0.5, alpha=0.35)
        if iqm["interval"]:
            axes.plot(iqm["interval"], [row] * 2, c=colour, lw=11, alpha=0.2, solid_capstyle="butt")
        axes.plot(iqm["value"], row, "|", color=colour, markersize=13, markeredgewidth=2)
        jitter = 0.07 * (np.arange(len(scores)) % 3 - 1) * (len(scores) > 2)  # so that ties show
        axes.plot(scores, row + jitter, "o", color=colour, markersize=4, alpha=0.75, mew=0)
        shown = printable(name if len(name) <= 64 else f"{name[:30]}…{name[-33:]}")
        axes.text(0, row - 0.3, shown, transform=axes.get_yaxis_transform())
    axes.set(ylim=(len(rows) - 0.6, -0.65), yticks=[], xlabel=label)
    return figure


def as_svg(figure: Figure, *, alone: bool = False) -> str:
    """On the page, the legend is the page's own. A figure that stands `alone` needs its own."""
    named = [
        line for line in figure.axes[0].lines if not str(line.get_label()).startswith("_child")
    ]
    if alone and named:
        names = [textwrap.fill(printable(str(line.get_label())), 60) for line in named]
        figure.legend(named, names, loc="upper left", bbox_to_anchor=(0.1, 0), frameon=False)
    file = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(file, format="svg", metadata=blank, bbox_inches="tight" if alone else None)
    text = file.getvalue()
    return text[text.index("<svg") :]


def printable(text: str) -> str:
    """XML has no way to write control characters."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _canvas(height: float, left: float) -> tuple[Figure, Axes]:
    """Margins are fixed, in inches, since fitting them takes longer than drawing."""
    figure = Figure((WIDTH, height))
    axes = figure.add_subplot()
    figure.subplots_adjust(left / WIDTH, 0.44 / height, 1 - 0.15 / WIDTH, 1 - 0.08 / height)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    return figure, axes


def _unit(against: str, longest: float) -> tuple[str, int]:
    if against == "step":
        return "environment steps", 1
    if longest > 10_800:
        return "hours", 3600
    return ("minutes", 60) if longest > 300 else ("seconds", 1)
