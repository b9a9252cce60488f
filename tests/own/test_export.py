"""Exported files, run by ONNX Runtime in a process of its own, beside `coterie.load`."""

import json
import pickle
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
from gymnasium import spaces
from own.playgrounds import MOVE, OPEN
from own.teams import random_team, save_team
from tiny_worlds import EXAMPLES

import coterie
from coterie import cli
from coterie.exporting.translation import to_onnx
from coterie.nets.policy import initial_memory
from coterie.runs.graph_policy import GraphPolicy, trace_policy
from coterie.runs.saved_policy import SavedPolicy
from coterie.spec import Group, Observation
from coterie.spec.spaces import get_at_path, leaves

RUNTIME = """
import pickle, sys
import numpy as np, onnxruntime

def run(path, steps):
    session, results = onnxruntime.InferenceSession(path), []
    names = [port.name for port in session.get_outputs()]
    batch = len(next(iter(steps[0].values())))
    ports = [port for port in session.get_inputs() if port.name == "memory"]
    memory = {"memory": np.zeros((batch, port.shape[1]), np.float32) for port in ports}
    for inputs in steps:
        results.append(dict(zip(names, session.run(None, inputs | memory))))
        memory = {name: results[-1].pop("next_memory") for name in memory}
    return results

pickle.dump([run(*job) for job in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
assert not {"coterie", "jax"} & set(sys.modules)
"""
STEPS, BATCH = 4, 25
PAIR, VECTOR = ("a", "b"), spaces.Box(-3, 3, (4,))
FIELDS = spaces.Dict(
    grid=spaces.Box(-5, 5, (2, 3), np.float64),
    count=spaces.Box(0, 9, (), np.int16),
    flags=spaces.MultiBinary(3),
    choices=spaces.Tuple([spaces.Discrete(4, start=-2), spaces.MultiDiscrete([[2, 3], [4, 2]])]),
)
CONTROLS = spaces.Dict(
    move=MOVE,
    precise=spaces.Box(-0.1, 0.3, (2, 2), np.float64),
    gear=spaces.Box(-2, 3, (2,), np.int8),
    rest=spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiDiscrete([3, 3, 2])]),
    lights=spaces.MultiBinary(2),
)
SWITCHES = spaces.Dict(pick=spaces.Discrete(3), lights=spaces.MultiBinary(2))
NESTED_MASK = spaces.Dict(
    observation=VECTOR,
    action_mask=spaces.Dict(pick=spaces.MultiBinary(3), lights=spaces.Box(0, 2, (2,), np.int8)),
)
PICTURES = spaces.Dict(
    large=spaces.Box(0, 255, (3, 50, 70), np.uint8), grey=spaces.Box(0, 255, (17, 21), np.uint8)
)
ODD_SENSES = spaces.Dict(
    nothing=spaces.Discrete(1),
    lit=spaces.Box(0, 1, (2,), bool),
    small=spaces.Box(0, 255, (4, 4), np.uint8),
    action_mask=spaces.Box(0, 1, (5,), bool),
)
ODD_CONTROLS = spaces.Tuple(
    [
        spaces.Box(0, 1, ()),
        spaces.Box(0, 9, (2,), np.uint8),
        spaces.MultiDiscrete([2, 3], np.int32),
    ]
)
MOVERS, WATCHERS = Group(PAIR, VECTOR, MOVE), Group(PAIR, PICTURES, MOVE, max_pixels=500)
Q = {"kind": "q-learning"}
OWN = Path(__file__).parents[1] / "parts" / "own_parts.py"
RESIDUAL = {"torso": f"{EXAMPLES}/own_torso.py:Torso"}
CASES = {
    "every space": (Group(PAIR, FIELDS, CONTROLS, masks="info"), {}),
    "identities and memory": (MOVERS, {"share": True, "memory": "gru", "actor_layer_norm": True}),
    "stochastic": (Group(PAIR, VECTOR, OPEN), {"kind": "on-policy", "memory": "gru"}),
    "nested masks": (Group(PAIR, NESTED_MASK, SWITCHES, "observation"), {"critic": "branch"}),
    "odd spaces": (Group(("a",), ODD_SENSES, ODD_CONTROLS, "observation"), {"hidden": [8]}),
    "patches": (WATCHERS, {"share": True, "normalise_observations": False}),
    "camera": (Group(("a",), spaces.Box(0, 255, (128, 128, 3), np.uint8), MOVE), {}),
    "convolutions": (WATCHERS, {"image_encoder": "convolutions"}),
    "cem": (MOVERS, Q | {"maximiser": "cem", "cem_iterations": 3}),
    "amortised": (MOVERS, Q | {"maximiser": "amortised", "share": True}),
    "naf": (MOVERS, Q | {"maximiser": "naf"}),
    "tabulated": (Group(PAIR, VECTOR, SWITCHES, "observation"), Q | {"maximiser": "enumerate"}),
    "own torso": (Group(PAIR, FIELDS, CONTROLS, masks="info"), RESIDUAL | {"memory": "gru"}),
    "own shared torso": (MOVERS, {"torso": f"{OWN}:StockTorso", "share": True}),
    "own torso, cem": (MOVERS, Q | RESIDUAL),
    "own encoder": (MOVERS, {"encoder": f"{OWN}:AttentionEncoder"}),
    "own image encoder": (WATCHERS, {"image_encoder": f"{OWN}:PoolingEncoder"}),
}


def named(root, space, values):
    """A batch of values, as one array for each field, under the names that the manual gives."""
    return {
        ".".join([root, *map(str, path)]): np.array(
            [get_at_path(v, path) for v in values], leaf.dtype
        )
        for path, leaf in leaves(space)
    }


def episodes(policy, agent):
    """For each step, a batch of random inputs and what the loaded policy does with them."""
    group = policy.spec.groups[policy.spec.locate(agent)[0]]
    space, rng = deepcopy(group.observation_space), np.random.default_rng(0)
    space.seed(0)
    apart = group.masks and "action_mask" not in getattr(space, "spaces", ())
    seen = [[space.sample() for _ in range(BATCH)] for _ in range(STEPS)]
    masks = rng.integers(0, 2, (STEPS, BATCH, group.action_codec.mask_size), np.int8)
    done = [[] for _ in seen]
    for episode in range(BATCH):
        policy.reset()
        for step in range(STEPS):
            observation, mask = seen[step][episode], {"action_mask": masks[step, episode]}
            if apart and group.masks == "observation":
                observation = {"observation": observation, **mask}
            done[step].append(policy({agent: observation}, {agent: mask})[agent])
    inputs = [
        named("observation", space, batch) | ({"action_mask": mask} if apart else {})
        for batch, mask in zip(seen, masks, strict=True)
    ]
    return inputs, [named("action", group.action_space, batch) for batch in done]


def compared(run, out):
    """Each agent's inputs, exported actions and loaded actions at each step."""
    files, policy = coterie.export(run, out=out), coterie.load(run)
    assert list(files) == policy.agents
    played = {agent: episodes(policy, agent) for agent in files}
    jobs = pickle.dumps([(str(files[agent]), played[agent][0]) for agent in files])
    ran = subprocess.run([sys.executable, "-c", RUNTIME], input=jobs, capture_output=True)
    assert ran.returncode == 0 and not ran.stderr, ran.stderr.decode()
    for agent, results in zip(files, pickle.loads(ran.stdout), strict=True):
        onnx.checker.check_model(files[agent], full_check=True)
        for inputs, wanted, found in zip(*played[agent], results, strict=True):
            yield agent, inputs, found, wanted


def assert_agree(found, wanted):
    assert list(found) == list(wanted)
    for name in wanted:
        # An open range stretches float32's rounding errors, hence the relative part.
        np.testing.assert_allclose(found[name], wanted[name], rtol=2e-6, atol=1e-5, strict=True)


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_policy_agrees_with_load(tmp_path, case):
    group, settings = CASES[case]
    path = save_team(tmp_path, group, **settings)
    team = random_team(group, **settings).policy

    @jax.jit
    def values(observations, actions):
        seen = team.normalisers[0](Observation(jax.numpy.stack([observations] * 2)))
        units = 2 * (actions - MOVE.low) / (MOVE.high - MOVE.low) - 1
        return team.networks[0].value(seen.vector, jax.numpy.stack([units] * 2))

    for agent, inputs, found, wanted in compared(path, tmp_path):
        assert any(np.ptp(batch, axis=0).any() for batch in wanted.values())
        if case.endswith(("cem", "amortised")):  # a search may break a near tie either way
            found, wanted = (
                {"value": np.asarray(values(inputs["observation"], x["action"]))[PAIR.index(agent)]}
                for x in (found, wanted)
            )
        assert_agree(found, wanted)


@pytest.mark.parametrize("case", CASES)
def test_a_recorded_policy_acts_as_the_policy_does(case):
    group, settings = CASES[case]
    saved, rng = random_team(group, **settings), np.random.default_rng(0)
    recorded = GraphPolicy.of(trace_policy(saved.policy, saved.spec), saved.arrays())
    memory = initial_memory(saved.spec, recorded.memory_sizes, 5)
    inputs = jax.tree.map(
        lambda x: (3 * rng.random(x.shape)).astype(x.dtype), ((group.zeros(5),), memory)
    )
    expected, found = jax.jit(lambda *both: [x.act(*inputs) for x in both])(saved.policy, recorded)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


def test_a_trained_team_agrees_with_load(awkward, tmp_path):
    for _, _, found, wanted in compared(awkward.run, tmp_path):
        assert_agree(found, wanted)


@pytest.mark.slow
def test_speaker_and_listener_agree_with_load(tmp_path):
    run = coterie.train("speaker-listener", steps=20_000, out=tmp_path / "run", progress=False)
    for _, _, found, wanted in compared(run, tmp_path):
        assert_agree(found, wanted)


def test_the_command_is_quiet_and_exports_the_best_on_request(awkward, tmp_path, capfd):
    assert cli.run(["export", str(awkward.run), f"--out={tmp_path}/new/folder", "--best"]) == 0
    printed = capfd.readouterr()
    assert printed.err == "" and len(printed.out.splitlines()) == 4
    file = tmp_path / "new/folder/scout_1.onnx"
    notes = {note.key: note.value for note in onnx.load(file).metadata_props}
    assert notes["agent"] == "scout/1"
    assert int(notes["step"]) == SavedPolicy.load(awkward.run, best=True).step
    for folder in (tmp_path.parent, Path(coterie.__file__).parent, sys.prefix):
        assert str(folder).encode() not in file.read_bytes()


def test_any_names_give_safe_and_distinct_files_of_one_agent_each(tmp_path):
    names = ("../up", "a/b", "a_b", "A_B", "", "nul", "é" * 300)
    path = save_team(tmp_path, Group(names, VECTOR, MOVE), hidden=[64, 64])
    files = coterie.export(path, out=tmp_path / "out")
    assert set(files.values()) == set((tmp_path / "out").iterdir())
    stems = [file.stem for file in files.values()]
    assert stems == ["_up", "a_b-3", "a_b", "A_B-2", "agent", "nul_", "é" * 48]
    assert files["nul"].stat().st_size < path.stat().st_size / 4


def test_exporting_again_leaves_only_this_teams_files_and_touches_no_others(tmp_path):
    out = tmp_path / "out"
    coterie.export(save_team(tmp_path, Group(("a", "b", "B"), VECTOR, MOVE)), out=out)
    shutil.copy(out / "b.onnx", out / "kept.onnx")
    (out / "c.onnx").write_text("someone else's")
    coterie.export(save_team(tmp_path, Group(("a",), VECTOR, MOVE)), out=out)
    assert sorted(path.name for path in out.iterdir()) == ["a.onnx", "c.onnx", "kept.onnx"]

    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(coterie.InputError, match=r"c\.onnx' is not from an earlier export"):
        coterie.export(save_team(tmp_path, Group(("d", "c"), VECTOR, MOVE)), out=out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_the_metadata_is_strict_json(tmp_path):
    team = save_team(tmp_path, Group(("a",), spaces.Box(-np.inf, 1, (2,)), MOVE))
    model = onnx.load(coterie.export(team, out=tmp_path)["a"])
    notes = {note.key: note.value for note in model.metadata_props}
    space = json.loads(notes["observation_space"], parse_constant=pytest.fail)
    assert (float(space["low"]), space["high"]) == (-np.inf, 1)


def test_a_missing_extra_and_a_bad_folder_are_explained(tmp_path, monkeypatch):
    path = save_team(tmp_path, MOVERS)
    with pytest.raises(coterie.InputError, match="Cannot write"):
        coterie.export(path, out=path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(coterie.InputError, match=r"pip install 'coterie\[onnx\]'"):
        coterie.export(path, out=tmp_path)


def test_a_primitive_with_no_translation_is_named():
    with pytest.raises(coterie.RunError, match="'lgamma'"):
        to_onnx(lambda x: [jax.lax.lgamma(x)], {"x": jax.ShapeDtypeStruct((2,), "float32")}, ["y"])
