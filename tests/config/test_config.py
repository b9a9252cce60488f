import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
import tomli_w
from tiny_worlds import Recall

import coterie
from coterie.config import recipes
from coterie.config.compatibility import compatible_algorithms
from coterie.config.files import read_config
from coterie.config.keys import flatten, section
from coterie.config.presets import PRESETS
from coterie.config.resolve import resolve
from coterie.config.schema import RunSettings, TopLevel
from coterie.envs.registry import DESCRIPTIONS
from coterie.envs.world import reset_copies
from coterie.evaluation.evaluator import Evaluator
from coterie.evaluation.players import scripted_player
from coterie.learners.registry import BUILT_IN
from coterie.training.collectors import WorldCollector
from coterie.training.loop import Loop, Worlds


def settle(env="reference", file=None, **flags):
    flags = {key.replace("__", "."): value for key, value in flags.items()}
    return resolve(env, file or {}, flags)[0]


def test_flags_beat_the_file_which_beats_the_recipe():
    file = {"learner.gamma": 0.5, "learner.tau": 0.5, "seed": 4}
    config = settle(file=file, learner__gamma=0.25)
    assert (config.learner.gamma, config.learner.tau, config.top.seed) == (0.25, 0.5, 4)
    assert settle(recipe="paper").learner.tau == 0.01  # the thesis's


def test_an_algorithm_named_by_a_flag_beats_the_files_definition():
    file = flatten(settle(algo="maddpg").to_toml())
    assert settle(file=file, algo="matd3").learner.twins == 2


def test_hidden_is_for_all_networks():
    assert settle("half-cheetah-2x3").learner.critic_hidden
    assert settle("half-cheetah-2x3", learner__hidden=[7]).learner.critic_hidden == ()


def test_the_paper_recipe_shows_the_torso_on_ant_only():
    shown = [settle(env, recipe="paper").env["torso"] for env in ("ant-2x4", "hopper-3x1")]
    assert shown == [True, False]


@pytest.mark.parametrize("env", DESCRIPTIONS)
def test_every_config_keeps_its_definition_and_repeats_itself(env):
    spec = settle(env).spec
    algos = (
        compatible_algorithms(spec)
        if env in ("reference", "predator-prey", "hopper-3x1")
        else [None]
    )
    for algo, recipe in itertools.product(algos, recipes.RECIPES):
        config = settle(env, recipe=recipe, **({"algo": algo} if algo else {}))
        saved = config.to_toml()
        for key, value in PRESETS[saved["algo"]].defines.items():
            assert saved["learner"].get(key, value) == value
        again = settle(None, file=flatten(saved))
        assert (again.learner, again.to_toml()) == (config.learner, saved)


def test_recipes_hold_only_real_keys():
    known = {*TopLevel.model_fields, *(f"run.{key}" for key in RunSettings.model_fields)}
    known |= {f"learner.{key}" for learner in BUILT_IN for key in learner.Settings.model_fields}
    for entry, recipe, name in itertools.product(recipes.entries(), recipes.RECIPES, PRESETS):
        for layer in recipes.for_preset(
            entry, recipe, coterie.Preset.named(name), PRESETS[name].learner
        ):
            assert {key for key in layer if not key.startswith("env.")} <= known


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    text = tomli_w.dumps(settle().to_toml())
    (tmp_path / "clean.toml").write_text(text)
    (tmp_path / "saved here.TOML").write_bytes(text.replace("\n", " \r\n").encode("utf-8-sig"))
    assert read_config(tmp_path / "saved here.TOML") == read_config(tmp_path / "clean.toml")
    (tmp_path / "wide.toml").write_bytes(text.encode("utf-16"))
    with pytest.raises(coterie.InputError, match="UTF-8"):
        read_config(tmp_path / "wide.toml")


def test_letter_case_and_spaces_in_names_do_not_matter(tmp_path):
    text = 'environment = "Predator-Prey "\nalgo = "COMIX"\nrecipe = "Paper"\n'
    text += '[Env]\nvariant = "Torus"\n[Learner]\nGamma = 0.5\nmixer = "Sum"\n'
    found = []
    for version in (text, text.lower().replace(' "\n', '"\n')):
        (tmp_path / "c.toml").write_text(version)
        found.append(settle(None, read_config(tmp_path / "c.toml")).to_toml())
    assert found[0] == found[1]
    assert found[0]["learner"]["gamma"] == 0.5


def test_a_file_that_a_config_names_is_found_beside_it(tmp_path):
    (tmp_path / "mine.py").touch()
    (tmp_path / "c.toml").write_text('environment = "mine.py:make"')
    assert read_config(tmp_path / "c.toml")["environment"] == f"{tmp_path}/mine.py:make"


def program(env, flags):
    """The traced round, with its first state: any setting that has an effect changes these."""
    config, world = resolve(env, {}, flags)
    loop = Loop(config, world)
    state = loop.init()
    copies = jax.eval_shape(lambda key: reset_copies(world, loop.copies, key), state.key)
    state = state._replace(storage=jax.eval_shape(loop.buffer.empty), worlds=Worlds(copies, None))
    traced = jax.jit(WorldCollector(loop, world, None).rounds).lower(state, 1).as_text()
    return config, (traced, [np.asarray(x).tobytes() for x in jax.tree.leaves(state.learner)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "flags"),
    [
        ("reference", {"algo": "masac", "learner.memory": "gru"}),
        ("reference-3d", {"env.image_size": 16, "learner.explore_half_life": 9}),
        ("predator-prey", {"algo": "facmaddpg"}),
        ("predator-prey", {"algo": "comix"}),
        ("predator-prey", {"algo": "comix-amortised"}),
        ("reference", {"algo": "mappo"}),
    ],
)
def test_every_setting_that_applies_changes_what_is_built(env, flags):
    flags = {**flags, "learner.hidden": [4], "run.envs": 2}
    config, before = program(env, flags)
    for key, value in config.to_toml()["learner"].items():
        if isinstance(value, str) or (key == "n_step" and "learner.memory" in flags):
            continue
        if isinstance(value, bool):
            changed = not value
        elif isinstance(value, list):
            changed = [5]
        else:
            changed = 2 * value + 1 if isinstance(value, int) else value / 2 or 0.25
        assert program(env, {**flags, f"learner.{key}": changed})[1] != before, key


def test_recipes_only_tune_so_a_name_means_one_algorithm_on_every_environment():
    scaling = {"layer_norm", "actor_layer_norm", "normalise_observations", "normalise_values"}
    images, papers = {"image_encoder", "actor_at"}, {"target_actor", "double_q"}
    for entry, recipe, name in itertools.product(recipes.entries(), recipes.RECIPES, PRESETS):
        preset = replace(coterie.Preset.named(name), tuned={}, paper={})
        tables = recipes.for_preset(entry, recipe, preset, preset.learner)
        for key, value in (x for table in tables for x in section(table, "learner").items()):
            is_number = type(value) in (int, float, list) and key != "twins"
            assert is_number or key in scaling | images | papers, (entry, key)


@pytest.mark.parametrize("algo", ["maddpg-shared", "masac", "facmac"])
@pytest.mark.parametrize("recipe", recipes.RECIPES)
def test_an_algorithms_structure_is_the_same_everywhere(algo, recipe):
    tasks = [
        ("reference", {}),
        ("reference", {"env.agents": 4}),
        ("predator-prey", {}),
        (Recall, {}),
    ]
    found = [settle(env, algo=algo, recipe=recipe, **options).learner for env, options in tasks]
    assert len({(s.critic, s.share, s.memory, s.twins, s.target_actor) for s in found}) == 1


def test_entropy_exploration_turns_any_actor_critic_into_sac():
    config = settle(algo="matd3", learner__exploration="Entropy")
    assert (config.learner_class.__name__, config.learner.twins) == ("SAC", 2)
    with pytest.raises(coterie.InputError, match=r"temperature does not apply .* the SAC learner"):
        settle(algo="matd3", learner__temperature=0.1)


def test_an_own_presets_change_that_would_do_nothing_is_refused(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("import coterie\np = coterie.Preset.named('maddpg').vary(mixer='sum')")
    with pytest.raises(coterie.InputError, match=r"learner\.mixer does not apply"):
        resolve("reference", {}, {"algo": f"{path}:p"})


@pytest.mark.parametrize("algo", ["maddpg", "mappo"])
def test_a_runs_config_serves_another_algorithm(small_run, algo):
    config, _ = resolve(None, flatten(small_run.config), {"algo": algo})
    assert (config.top.algo, config.learner.hidden) == (algo, (16,))


def test_a_long_world_is_cut_only_if_asked():
    world = Recall()
    world.horizon = 2000
    assert resolve(world, {}, {})[0].run.max_episode_steps == 2000
    assert resolve(world, {}, {"run.max_episode_steps": 50})[0].run.max_episode_steps == 50


def test_check_finds_a_worlds_nan():
    class Broken(Recall):
        def step(self, state, actions, key):
            state, reward = super().step(state, actions, key)
            return state, reward / (state[1] != 3)

    assert coterie.check(Broken)["error"] == "The reward was NaN or infinite at step 3."


def test_a_worlds_figure_never_displaces_a_score():
    class Boastful(Recall):
        def measure(self, state):
            return {"return": 99.0, "seconds": 7.0}

    def always_zero(view):
        return (np.tile(np.float32([1, 0]), (len(view.alive), 2, 1)),)

    scores = Evaluator(Boastful(), 4, 10).score(scripted_player(always_zero), seed=0).scores
    assert (scores["env_return"], scores["env_seconds"]) == (99, 7)
    assert scores["return_mean"] <= 1


def test_another_algorithm_takes_none_of_the_structure_of_the_files():
    file = flatten(settle(algo="matd3").to_toml())
    assert settle(file=file, algo="maddpg").learner == settle(algo="maddpg").learner


def test_a_runs_config_takes_a_change_that_leaves_some_of_its_keys_unused():
    file = flatten(settle(algo="maddpg").to_toml())
    assert "others" not in settle(file=file, learner__critic="team").to_toml()["learner"]


def test_a_runs_config_under_another_recipe_is_refused_but_a_short_file_is_not():
    with pytest.raises(coterie.InputError, match="paper recipe would change nothing"):
        settle(file=flatten(settle().to_toml()), recipe="paper")
    config = settle(file={"recipe": "tuned", "learner.gamma": 0.5}, recipe="paper")
    assert (config.learner.gamma, config.learner.tau) == (0.5, 0.01)


def test_none_is_no_setting_so_a_resume_agrees_with_the_start():
    assert settle(run__eval_episodes=None).run == settle().run


def test_a_presets_defaults_may_be_the_environments(tmp_path):
    (path := tmp_path / "p.py").write_text(
        "import coterie\np = coterie.Preset('on-policy', tuned={'env.agents': 5})"
    )
    assert len(settle("spread", algo=f"{path}:p").spec.agents) == 5
