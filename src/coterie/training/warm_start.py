"""Starting from another run's networks."""

import contextlib
from pathlib import Path

import jax
import numpy as np

from coterie._internal.console import notice
from coterie._internal.modules import digest
from coterie.errors import InputError
from coterie.learners.optimisers import TrainState
from coterie.learners.state import LearnerState
from coterie.nets.layers import MLP
from coterie.nets.policy import JointPolicy
from coterie.runs.checkpoint import state_files
from coterie.runs.files import DamagedFile, load_arrays
from coterie.runs.folder import CHECKPOINT
from coterie.runs.saved_policy import SavedPolicy
from coterie.runs.trees import TreeMismatch, from_arrays
from coterie.spec import EnvSpec

TAKEN = CRITIC, NORMALISERS = "state/learner/critic/params/", "state/learner/normalisers/"


def warm_start(state: LearnerState, source: str, spec: EnvSpec) -> LearnerState:
    """Take the policy, which must fit, and the critics too if there are any that do."""
    saved = SavedPolicy.load(source)
    saved.require_compatible(spec)
    saved.require_channel(spec.channel, f"'{source}'", "this run")
    try:
        policy = from_arrays(state.joint_policy, saved.arrays())
        if isinstance(saved.policy, JointPolicy) and _layer_kinds(saved.policy) != _layer_kinds(
            policy
        ):
            raise TreeMismatch("their layers' normalisation or activation differs")
    except TreeMismatch as problem:
        raise InputError(
            f"The networks in '{source}' do not fit these settings: {problem}. "
            "Use the same kind of algorithm, sizes and normalisation as that run."
        ) from None
    normalisers = state.normalisers._replace(observations=policy.normalisers)
    state = state.replace(
        policy=_with_params(state.policy, policy.networks), normalisers=normalisers
    )
    for path in state_files(Path(source) / CHECKPOINT):
        with contextlib.suppress(DamagedFile, TreeMismatch):
            arrays, _ = load_arrays(path)
            critic = from_arrays(state.critic.params, arrays, CRITIC)
            normalisers = from_arrays(state.normalisers, arrays, NORMALISERS)
            return state.replace(critic=_with_params(state.critic, critic), normalisers=normalisers)
    notice(f"'{source}' has no critic that fits, so only its policy is taken.")
    return state


def weights_digest(source: str) -> str:
    """Of all that a warm start may take from a run or a policy file."""
    policy, critics = SavedPolicy.load(source).arrays(), {}
    for path in state_files(Path(source) / CHECKPOINT):
        with contextlib.suppress(DamagedFile):
            critics = {k: x for k, x in load_arrays(path)[0].items() if k.startswith(TAKEN)}
            break
    return digest(b"".join(np.asarray(x).tobytes() for _, x in sorted((policy | critics).items())))


def _layer_kinds(policy: JointPolicy) -> list[tuple[bool, str]]:
    nodes = jax.tree.leaves(policy, is_leaf=lambda node: isinstance(node, MLP))
    return [(node.normalise, node.activation) for node in nodes if isinstance(node, MLP)]


def _with_params(state: TrainState, params: object) -> TrainState:
    target = None if state.target is None else jax.tree.map(np.array, params)
    return state._replace(params=params, target=target)
