"""Rewrite the tables of reproductions.md from data/*.csv: `python docs/reproductions_page.py`."""

from pathlib import Path

from coterie.experiments.reproduction.metrics import read_scores
from coterie.experiments.reproduction.paper import PAPERS, Paper
from coterie.experiments.reproduction.tables import markdown

PAGE = Path(__file__).with_name("reproductions.md")
DATA = Path(__file__).with_name("data")
MARK = "<!-- The rest is written by reproductions_page.py. -->"


def page(data: Path = DATA) -> str:
    by_command = [read_scores(path) for path in sorted(data.glob("*.csv"))]
    sections = [
        markdown(Paper.named(name), [scores for scores in by_command if scores[0].paper == name])
        for name in PAPERS
    ]
    return "\n".join([PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "\n", *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
