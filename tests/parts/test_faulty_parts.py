"""A faulty part is refused before anything is compiled or written, by class and method."""
# ruff: noqa: E501

import pytest
from tiny_worlds import SMALL

import coterie
from coterie.training import collectors

HEADER = """
import coterie, equinox as eqx, jax, jax.numpy as jnp, numpy as np
from coterie.learners.ddpg import DDPG
def nothing(self, *arguments): pass
"""
FAULTS = [
    ("torso", "class Mine: pass", r"Mine must be a subclass of coterie\.Torso"),
    ("torso", "class Mine(coterie.Torso): __init__ = nothing", r"Mine lacks __call__\(self, x\)\. It returns the last"),
    ("torso", "class Mine(coterie.Torso): __call__ = nothing", r"Mine lacks __init__\(self, inputs, config\)"),
    ("torso", "class Mine(coterie.Torso):\n def __init__(self, inputs): pass\n __call__ = nothing", r"Mine\.__init__ is called as __init__\(self, inputs, config\)"),
    ("torso", "class Mine(coterie.Torso):\n __init__ = nothing\n def __call__(self, x): return x[None]", r"Mine\.__call__ must return one vector of features, not shape \(1, \d+\)"),
    ("torso", "class Mine(coterie.Torso):\n __init__ = nothing\n def __call__(self, x): return x.at[0].set(1)", "operation 'scatter', which a saved policy cannot hold"),
    ("torso", "class Mine(coterie.Torso):\n order: jax.Array\n def __init__(self, *_): self.order = np.arange(2)\n def __call__(self, x): return x", r"Mine\.order is an array of int64"),
    ("encoder", "class Mine(coterie.Encoder): __init__ = __call__ = nothing", r"Mine\.__call__ must return one vector of features, not NoneType"),
    ("critic", "class Mine(coterie.Critic): __init__ = nothing", r"Mine lacks __call__\(self, inputs\)"),
    ("critic", "class Mine(coterie.Critic):\n __init__ = nothing\n def __call__(self, inputs): return inputs.state[..., 0]", r"Mine\.__call__ must return each agent's value for each example, of shape \(3, 32\), not shape \(32,\)"),
    ("mixer", "class Mine(eqx.Module): __init__ = nothing", r"Mine lacks __call__\(self, utilities, state\)"),
    ("mixer", "class Mine(coterie.Mixer):\n def __call__(self, q, state): return q", r"Mine\.__call__ must return one number, of shape \(\), not shape \(3,\)"),
    ("extra_loss", "class Mine(coterie.ExtraLoss): pass", r"Mine lacks __call__\(self, networks, features, batch\)"),
    ("extra_loss", "class Mine(coterie.ExtraLoss):\n def __call__(self, *_): return jnp.zeros(())", r"Mine\.__call__ must return a loss for each agent, of shape \(3, 32\)"),
    ("optimiser", "class Mine(coterie.Optimiser): pass", r"Mine lacks transformation\(self\)"),
    ("optimiser", "class Mine(coterie.Optimiser): transformation = nothing", r"Mine\.transformation must return an optax"),
    ("learner", "class Mine(coterie.Learner): init = update = explore = nothing", r"Mine lacks policy_networks\(self, rng\)"),
    ("learner", "class Mine(DDPG): init = nothing", r"Mine\.init must return a LearnerState, not NoneType"),
    ("learner", "class Mine(DDPG): update = nothing", r"Mine\.update must return a LearnerState"),
    ("learner", "class Mine(DDPG):\n def update(self, state, *_): return state.replace(metrics={})", r"Mine\.update must return a state like .*\['actor_loss'\] was float32\[\] and is absent"),
    ("learner", "class Mine(DDPG):\n def explore(self, network, features, *_): return features", r"Mine\.explore must return each agent's action, of shape \(3, 8, 2\)"),
    ("learner", "class Mine(DDPG): kind = 'on_policy'", r"Mine\.kind 'on_policy'\. Did you mean 'on-policy'"),
    ("learner", "from coterie.nets.actor import Actor\nclass Biased(Actor):\n def greedy(self, *inputs): return super().greedy(*inputs) + np.zeros((3, 1, 1))\nclass Mine(DDPG):\n def policy_networks(self, rng): return (Biased(self.spec.groups[0], self.network_config(rng)),)", "gives 3 actions for one agent"),
    ("torso", "class Mine(coterie.Torso):\n def __init__(self, *_): self.scale = 2\n def __call__(self, x): return x", "cannot assign to field 'scale'. Declare each"),
    ("torso", "class Mine(coterie.Torso):\n key: jax.Array\n def __init__(self, _, config): self.key = config.key()\n def __call__(self, x): return x", "networks cannot be random"),
    ("encoder", "class Mine(coterie.Encoder):\n __init__ = update_statistics = nothing\n def __call__(self, x): return x.vector", r"Mine\.update_statistics must return the updated module"),
    ("learner", "class Mine(DDPG):\n def normalise(self, state, batch): return state, batch", "First call: state, batch = self.normalise"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("key", "source", "complaint"),
    FAULTS,
    ids=[f"{fault[0]}-{n}" for n, fault in enumerate(FAULTS)],
)
def test_it_is_refused(key, source, complaint, tmp_path, monkeypatch):
    (file := tmp_path / "mine.py").write_text(f"{HEADER}{source}\npreset = coterie.Preset(Mine)")
    settings = SMALL | ({} if key == "learner" else {f"learner.{key}": f"{file}:Mine"})
    algo = f"{file}:preset" if key == "learner" else "facmaddpg"
    monkeypatch.setattr(collectors, "compiled", None)
    with pytest.raises(coterie.InputError, match=complaint):
        coterie.train("spread", algo=algo, settings=settings, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("mpl", "Did you mean 'mlp'|Choose from: mlp"),
        (3, "give the torso's name"),
        ("no.py:X", "no file"),
    ],
)
def test_a_wrong_name_is_refused(value, complaint):
    with pytest.raises(coterie.InputError, match=complaint):
        coterie.train("spread", settings={"learner.torso": value})
