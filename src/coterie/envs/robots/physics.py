"""Copies of a MuJoCo model, stepped together by `mujoco.batch`."""

import warnings
from collections.abc import Collection
from copy import copy

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from coterie._internal.machine import usable_cores
from coterie.envs.robots.diagnostics import Silence, arena_problem
from coterie.errors import RunError

# Fields that a step leaves unfilled, with the function that fills them.
POST_STEP_FIELDS = {
    "cacc": mujoco.mj_rnePostConstraint,
    "cfrc_ext": mujoco.mj_rnePostConstraint,
    "cfrc_int": mujoco.mj_rnePostConstraint,
    "subtree_angmom": mujoco.mj_subtreeVel,
    "subtree_linvel": mujoco.mj_subtreeVel,
}
STATE_FIELDS = {"time", "qpos", "qvel", "act", "ctrl"}  # these need no computing
NAN_WARNINGS = slice(mujoco.mjtWarning.mjWARN_BADQPOS.value, mujoco.mjtWarning.mjNWARNING.value)
INERTIA_WARNING = mujoco.mjtWarning.mjWARN_INERTIA.value
FEW_GEOMS = 4
COPIES_PER_THREAD = 4  # with fewer, waking a thread costs more than it saves


class Physics:
    """`fields` holds the named `MjData` fields of every copy, kept current and read-only."""

    def __init__(self, model: mujoco.MjModel, copies: int, names: Collection[str]) -> None:
        self._has_derived = not STATE_FIELDS.issuperset(names)
        sleeps = bool(model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP)
        threads = max(1, min(usable_cores(), copies // COPIES_PER_THREAD))
        # Copies that share an MjData are faster, but could see each other's derived fields.
        persistent = self._has_derived or sleeps or model.nplugin > 0
        fast_model = model if sleeps else _skip_searches(model)
        self._batch = batch = Batch(fast_model, copies, threads, persistent)
        self._model, self._scratch = model, mujoco.MjData(model)
        self._warnings, self._silence = batch.warning[..., 1], Silence()  # counts, by kind

        self.state, self.ctrl = batch.state, batch.ctrl
        self.qpos, self.qvel = batch.qpos, batch.qvel
        self._post_step = {
            name: np.zeros((copies, *getattr(self._scratch, name).shape))
            for name in POST_STEP_FIELDS.keys() & names
        }
        self._fillers = {POST_STEP_FIELDS[name] for name in self._post_step}
        # Often only contact forces are wanted, and a copy in the air has none to work out.
        only_contacts = self._post_step.keys() == {"cfrc_ext"} and not model.neq
        self._needs_filling = batch.ncon if only_contacts else np.ones(copies)
        self.fields = {
            name: _read_only(self._post_step[name] if name in self._post_step else batch.bind(name))
            for name in names
        }

    def step(self, substeps: int) -> np.ndarray | None:
        """Advance every copy. Returns which of them diverged, or None if none did."""
        try:
            with self._silence:
                self._batch.step(nstep=substeps)
        except SimulationError:
            return self._diverged()
        finally:
            if self._post_step:
                self._fill_post_step_fields()
        if np.count_nonzero(self._warnings) or not np.abs(self.state).max() < mujoco.mjMAXVAL:
            return self._diverged()
        return None

    def reset(self, ids: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Clear the copies `ids`, and give them these positions and velocities."""
        self._batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.qpos[ids], self.qvel[ids] = qpos, qvel
        if self._has_derived:
            try:
                with self._silence:
                    self._batch.forward(ids)
            except SimulationError as error:
                self._require_memory()
                raise RunError(f"The robot cannot start an episode: {error}") from None
        for values in self._post_step.values():
            values[ids] = 0

    def _require_memory(self) -> None:
        """With its arena full, MuJoCo drops contacts and goes on, so bodies fall through floors."""
        batch = self._batch
        for index, raised in enumerate(batch.warning):
            if problem := arena_problem(raised, batch.error(index)):
                raise RunError(problem)

    def _diverged(self) -> np.ndarray:
        """Which copies did. MuJoCo's other complaints are passed on."""
        self._require_memory()
        for dof, count in self._batch.warning[:, INERTIA_WARNING].tolist():
            if count:
                warnings.warn(mujoco.mju_warningText(INERTIA_WARNING, dof), stacklevel=1)
        # MuJoCo checks numbers before each substep, so it misses what the last one did.
        in_range = (np.abs(self.state) < mujoco.mjMAXVAL).all(axis=1)
        return ~in_range | self._warnings[:, NAN_WARNINGS].any(axis=1) | (self._batch.status != 0)

    def _fill_post_step_fields(self) -> None:
        data = self._scratch
        pairs = [(values, getattr(data, name)) for name, values in self._post_step.items()]
        for values, _ in pairs:
            values.fill(0)
        for index in np.flatnonzero(self._needs_filling).tolist():
            self._batch.get_data(index, data)
            for fill in self._fillers:
                fill(self._model, data)
            for values, filled in pairs:
                values[index] = filled


def _skip_searches(model: mujoco.MjModel) -> mujoco.MjModel:
    """Disable island and mid-phase searches for a small robot, which moves just the same."""
    model = copy(model)
    if model.ntree == 1 and not model.nflex and np.all(model.body_geomnum <= FEW_GEOMS):
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND.value
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE.value
    return model


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
