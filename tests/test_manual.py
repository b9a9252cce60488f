"""The manual says what the code does."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from coterie import cli
from coterie.training import api
from coterie.training.presets import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_is_up_to_date():
    writer = runpy.run_path(str(ROOT / "docs" / "settings_page.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["page"]()


def test_every_algorithm_is_described():
    text = (ROOT / "docs" / "algorithms.md").read_text("utf-8")
    assert [name for name in PRESETS if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_when_shortened(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    resolve = api.resolve

    def shortened(source, file, flags):
        return resolve(source, file, {**flags, "steps": min(flags.get("steps", 3200), 6400)})

    monkeypatch.setattr(api, "resolve", shortened)
    names = {"__name__": "__main__"}
    for kind, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if kind == "python":
            exec(code, names)
        elif kind == "toml":
            assert tomllib.loads(code)
        elif kind == "bash":
            for command in re.split(r"\n|&&", code.replace("\\\n", " ")):
                program, *words = shlex.split(command, comments=True) or [""]
                if program == "coterie" and "--ray" not in words:
                    brief = ["--steps", "3200"] if words[0] == "sweep" else []
                    assert cli.run(words + brief) == 0, command
