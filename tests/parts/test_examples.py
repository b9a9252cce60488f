"""The examples of parts are short, use what the manual documents, and learn."""

import ast
import re

import pytest
from tiny_worlds import EXAMPLES, SMALL, LateRoles, final_return

import coterie

FILES = ["own_torso.py", "own_critic.py", "own_loss.py", "own_learner.py", "own_mixer.py"]
TORSO = {"learner.torso": f"{EXAMPLES}/own_torso.py:Torso"}
CRITIC = {"learner.critic": f"{EXAMPLES}/own_critic.py:Critic"}
LOSS = {"learner.extra_loss": f"{EXAMPLES}/own_loss.py:Loss"}
HAPPO = f"{EXAMPLES}/own_learner.py:preset"


@pytest.mark.parametrize("file", FILES)
def test_it_is_short_and_imports_only_documented_names(file):
    source = (EXAMPLES / file).read_text("utf-8")
    manual = (EXAMPLES.parent / "docs" / "extending.md").read_text("utf-8")
    assert len(source.splitlines()) < 100
    assert set(re.findall(r"\bcoterie\.([A-Z]\w*)", source)) <= set(coterie.__all__)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("coterie"):
            (row,) = re.findall(rf"^\| `{node.module}` \|.*", manual, re.MULTILINE)
            assert [alias.name for alias in node.names if f"`{alias.name}" not in row] == []


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("algo", "part"),
    [
        slow("maddpg-shared", TORSO),
        slow("maddpg", CRITIC),
        slow("comix-amortised", LOSS),
        (HAPPO, {}),
        *(slow(algo, TORSO) for algo in ("maddpg", "masac", "comix", "comix-naf", "qmix", "mappo")),
        *(slow(algo, CRITIC) for algo in ("maddpg-shared", "masac", "mappo")),
        *(slow(algo, LOSS) for algo in ("maddpg", "masac", "qmix", "mappo")),
    ],
)
def test_it_learns(algo, part, tmp_path):
    assert final_return(LateRoles(discrete=algo == "qmix"), algo, tmp_path, 48_000, **part) > -0.03
    if part is LOSS:
        assert 0 < coterie.Run(tmp_path).metrics[-1]["extra_loss"] < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("env", ["speaker-listener", "reference-3d", "hopper-3x1"])
@pytest.mark.parametrize("memory", ["none", "gru"])
def test_all_serve_together_on_any_kind_of_team(env, memory, tmp_path):
    settings = (
        SMALL | TORSO | CRITIC | LOSS | {"learner.memory": memory, "run.steps_per_update": 128}
    )
    settings |= {"env.image_size": 16} if env == "reference-3d" else {}
    run = coterie.train(env, algo=HAPPO, steps=256, settings=settings, out=tmp_path / "run")
    assert run.metrics[-1]["updates"] == 2
    assert list(coterie.export(run, out=tmp_path)) == coterie.load(run).agents
