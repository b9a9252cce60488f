"""A run that starts from another's config.toml is what its labels say."""

import pytest
from tiny_worlds import Recall

import coterie
from coterie.config.keys import flatten
from coterie.config.resolve import resolve

CHOICES = {"seed": 7, "learner.hidden": [24], "run.eval_every": 999}


def saved(env, flags, file=None):
    return resolve(env, flatten(file or {}), flags)[0].to_toml()


@pytest.mark.parametrize("choices", [{}, CHOICES])
@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize(
    ("env", "first", "change"),
    [
        ("reference", {}, {"algo": "mappo"}),
        ("reference", {"algo": "mappo"}, {"algo": "masac"}),
        ("reference", {"algo": "maddpg-parts"}, {"env.landmarks": 5}),
        ("predator-prey", {"algo": "comix"}, {"algo": "facmac"}),
        ("hopper-3x1", {}, {"algo": "mappo"}),
        (Recall, {"algo": "maddpg"}, {"algo": "mappo"}),
        ("reference", {"curriculum": "roles"}, {"curriculum": "lexicon"}),
        ("reference", {"curriculum": "lexicon", "algo": "maddpg"}, {"env.agents": 3}),
    ],
)
def test_a_change_gives_what_it_would_have_given_from_the_start(
    env, first, change, recipe, choices
):
    first = first | choices | {"recipe": recipe}
    assert saved(env, change, saved(env, first)) == saved(env, first | change)


@pytest.mark.parametrize(
    ("own", "other"), [("reference", "spread"), ("reference", Recall), (Recall, "reference")]
)
def test_another_environment_is_refused(own, other):
    with pytest.raises(coterie.InputError, match="would get none of its own"):
        saved(other, {}, saved(own, {}))


def test_stages_of_ones_own_do_not_go_by_a_curriculums_name():
    stages = [{"env": {"goal_choices": 1}, "steps": 10}]
    config = saved(None, {"stages": stages}, saved("reference", {"curriculum": "lexicon"}))
    assert (config["stages"], config.get("curriculum")) == (stages, None)
    with pytest.raises(coterie.InputError, match="not both"):
        saved("reference", {"stages": stages, "curriculum": "lexicon"})
