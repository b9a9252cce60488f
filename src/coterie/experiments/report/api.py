"""`report`: read the runs, summarise them, and write the page, the figures and the CSV file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from coterie.errors import InputError
from coterie.experiments.analysis.pooling import pool_runs
from coterie.experiments.analysis.results import RunResult, common_folder, read_results
from coterie.experiments.analysis.summary import summarise
from coterie.experiments.report.tables import Preface, summary_csv
from coterie.runs.files import write_output
from coterie.runs.folder import Location, slug

PAGE = "report.html"


def report(
    *dirs: Location | list[Any],
    out: Location | None = None,
    page: bool = True,
    svg: Location | None = None,
    csv: Location | None = None,
    animation: bool = True,
) -> dict[str, Any]:
    """Compare all runs in or under `dirs`, and return the mapping that `report --json` prints.

    A list, such as `sweep` returns, counts as its items. The page goes to `out`, or else to
    report.html. `svg` is a folder for the figures, and `csv` a file for the table of scores.
    """
    folders = [path for given in dirs for path in (given if isinstance(given, list) else [given])]
    results = read_results(folders)
    requested = {"page": (out or _default_page(folders)) if page else None, "svg": svg, "csv": csv}
    files = {kind: Path(path).expanduser() for kind, path in requested.items() if path is not None}
    for kind, suffixes in (("page", (".html", ".htm")), ("csv", (".csv",))):
        if kind in files and files[kind].suffix.lower() not in suffixes:
            raise InputError(f"'{files[kind]}' must end in {suffixes[0]}. Give a file's name.")

    title = results[0].name if len(results) == 1 else _title(folders)
    summary = write_report(title, results, files, animation=animation)
    return summary | {"files": {kind: str(path) for kind, path in files.items()}}


def write_report(
    title: str,
    results: Sequence[RunResult],
    files: Mapping[str, Path],
    *,
    animation: bool = True,
    preface: Preface | None = None,
) -> dict[str, Any]:
    """Write whichever of `page`, `svg` and `csv` are in `files`, and return the summary."""
    tasks = pool_runs(results)
    summary = summarise(tasks, results)
    if "csv" in files:
        write_text(files["csv"], summary_csv(summary))
    if files.keys() & {"page", "svg"}:
        from coterie.experiments.report import figures, page  # Matplotlib is slow to import

        with figures.report_style():
            sections = page.build_sections(tasks, summary, animated=animation and "page" in files)
            if "page" in files:
                write_text(files["page"], page.render_html(title, sections, summary, preface))
            taken: set[str] = set()
            for words, text in page.svg_files(sections) if "svg" in files else ():
                write_text(files["svg"] / f"{_unique_stem(words, taken)}.svg", text)
    return summary


def _unique_stem(words: Iterable[str], taken: set[str]) -> str:
    name = stem = "_".join(slug(word)[:48] for word in words)
    if name.casefold() in taken:
        name = f"{stem}_{len(taken)}"
    taken.add(name.casefold())
    return name


def _default_page(folders: Sequence[Location]) -> Path:
    only = Path(folders[0]).expanduser()
    return only / PAGE if len(folders) == 1 and os.access(only, os.W_OK) else Path(PAGE)


def _title(folders: Sequence[Location]) -> str:
    paths = [Path(folder).expanduser().resolve() for folder in folders]
    if len(paths) > 3 and (common := common_folder(paths)):
        paths = [common]
    return ", ".join(dict.fromkeys(path.name for path in paths)) or "Runs"


def write_text(path: Path, text: str) -> None:
    write_output(path, text.encode("utf-8", errors="replace"))
