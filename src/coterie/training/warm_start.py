"""Starting from another run's networks."""

import contextlib
from pathlib import Path

import jax
import numpy as np

from coterie._internal.console import notice
from coterie.errors import InputError
from coterie.learners.base import LearnerState
from coterie.learners.optimiser import Trained
from coterie.runs.checkpoint import state_files
from coterie.runs.files import DamagedFile, load_arrays
from coterie.runs.folder import CHECKPOINT
from coterie.runs.policy import SavedPolicy
from coterie.runs.trees import Mismatch, from_arrays, to_arrays
from coterie.spec import EnvSpec


def warm_start(state: LearnerState, source: str, spec: EnvSpec) -> LearnerState:
    """Take the policy, which must fit, and the critics too if there are any that do."""
    saved = SavedPolicy.load(source)
    saved.require_fit(spec)
    try:
        team = from_arrays(state.team, to_arrays(saved.team))
    except Mismatch as problem:
        raise InputError(
            f"The networks in '{source}' do not fit these settings: {problem}. "
            "Use the same kind of algorithm, sizes and normalisation as that run."
        ) from None
    scales = state.scales._replace(inputs=team.scales)
    state = state._replace(policy=_with(state.policy, team.brains), scales=scales)
    for path in state_files(Path(source) / CHECKPOINT):
        with contextlib.suppress(DamagedFile, Mismatch):
            arrays, _ = load_arrays(path)
            critic = from_arrays(state.critic.net, arrays, "state/learner/critic/net/")
            scales = from_arrays(state.scales, arrays, "state/learner/scales/")
            return state._replace(critic=_with(state.critic, critic), scales=scales)
    notice(f"'{source}' has no critic that fits, so only its policy is taken.")
    return state


def _with(trained: Trained, net: object) -> Trained:
    target = None if trained.target is None else jax.tree.map(np.array, net)
    return trained._replace(net=net, target=target)
