"""The manual says what the code does."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

import coterie
from coterie import cli
from coterie.config.presets import PRESETS
from coterie.training import api

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_ELSEWHERE = ("python3", "source", "pip", "ray")  # .ci/run installs; test_sweep starts Ray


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


def snippets(page):
    return re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(code):
    lines = re.split(r"\n|&&", code.replace("\\\n", " "))
    return [words for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_is_well_formed_and_no_kind_of_snippet_escapes_the_tests(page):
    for kind, code in snippets(page):
        assert kind in ("python", "toml", "bash") or (page.name, kind) == (
            "architecture.md",
            "text",
        )
        for program, *words in commands(code) if kind == "bash" else ():
            assert program in ("coterie", *TESTED_ELSEWHERE)
            if program == "coterie":
                cli.app.parse_args(words, exit_on_error=False)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_when_shortened(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    resolve = api.resolve

    def shortened(source, file, flags, *more):
        return resolve(source, file, {**flags, "steps": min(flags.get("steps", 3200), 6400)}, *more)

    def run(words):
        brief = ["--steps", "3200"] if words[0] == "sweep" else []
        assert cli.run(words + brief) == 0, words

    monkeypatch.setattr(api, "resolve", shortened)
    names = {"__name__": "__main__"}
    for kind, code in snippets(page):
        if kind == "python":
            exec(code, names)
        elif kind == "toml":
            Path("snippet.toml").write_text(code, "utf-8")
            sweep = ["sweep", "--seeds", "1", "--out", "runs/file"]
            words = sweep if "sweep" in tomllib.loads(code) else ["train", "reference"]
            run([*words, "--config", "snippet.toml"])
        elif kind == "bash":
            for program, *words in commands(code):
                if program == "coterie":  # a cluster's sweep runs here
                    run(words[: words.index("--ray")] if "--ray" in words else words)


@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda path: path.name)
def test_the_benchmarks_still_load(path):
    assert runpy.run_path(str(path))["__doc__"]


@pytest.mark.slow
def test_a_language_forms_in_1500_episodes(tmp_path):
    config = ROOT / "examples" / "few_episodes.toml"
    ends = [run.metrics[-1] for run in coterie.sweep(config=config, seeds="310-314", out=tmp_path)]
    assert {end["episodes"] for end in ends} == {1500}
    assert sum(end["determinant"] >= 0.95 for end in ends) >= 4
