"""The copies of a host environment that one process steps."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from coterie.envs.base import Frames, Step, VectorEnv, random_play
from coterie.envs.vector.arrays import ArrayPacker, arrays_in, map_arrays
from coterie.envs.vector.env_copy import EnvCopy
from coterie.envs.vector.isolation import running_user_code
from coterie.errors import InputError
from coterie.spec import Actions, EnvSpec, View
from coterie.spec.spaces import first_non_finite

HASHED_STEPS = 3


class CopyFactory(NamedTuple):
    """All that a process needs to make copies of an environment. It is pickled for workers."""

    make: Callable[[int, Step, int, bool], EnvCopy]  # takes the arguments of `EnvCopy`
    spec: EnvSpec
    infos: tuple[str, ...]  # the names of the numbers in the environment's infos to report

    def zero_step(self, copies: int) -> Step:
        return Step(
            reward=np.zeros((copies, len(self.spec.agents)), np.float32),
            next_view=self.spec.zeros(copies),
            done=np.zeros(copies, bool),
            view=self.spec.zeros(copies),
            summed_metrics={name: np.zeros(copies, np.float32) for name in self.infos},
            cut=np.zeros(copies, bool),
            final_metrics={
                final_key(name, self.infos): np.zeros(copies, np.float32) for name in self.infos
            },
        )


def final_key(name: str, infos: Sequence[str]) -> str:
    """The name for an info's last value, which must not be that of another info."""
    key = f"{name}_final"
    while key in infos:
        key += "_"
    return key


class Shard(VectorEnv):
    """Steps the copies numbered `indices`. Every call overwrites `out`, which has a row for each.

    Whatever can be done for all copies in one NumPy call is done here, not in `EnvCopy`.
    """

    def __init__(
        self, factory: CopyFactory, indices: range, out: Step, max_steps: int, render: bool = False
    ) -> None:
        self._groups, self._out = factory.spec.groups, out
        self._view_pairs = list(zip(arrays_in(out.view), arrays_in(out.next_view), strict=True))
        self._floats = [array for array in arrays_in(out.view) if array.dtype == np.float32]
        rows = {index: map_arrays(itemgetter((i, ...)), out) for i, index in enumerate(indices)}
        self._copies: list[EnvCopy] = []
        try:
            with running_user_code():
                for i in indices:
                    self._copies.append(factory.make(i, rows[i], max_steps, render and i == 0))
        except BaseException:
            self.close()  # those that were made may each hold a port or a licence
            raise
        if len({id(copy.env.unwrapped) for copy in self._copies}) < len(indices):
            raise InputError(
                "The environment's function returned the same object twice. Copies run side by "
                "side, so it must make a new environment each time it is called."
            )

    def reset(self, seed: int) -> View:
        with running_user_code():
            for copy in self._copies:
                copy.reset(seed)
        self._require_finite()
        return self._out.view

    def step(self, actions: Actions) -> Step:
        for array in (self._out.reward, self._out.done, self._out.cut):
            array.fill(0)
        with running_user_code():
            for copy, decoded in zip(self._copies, self._decode(actions), strict=True):
                copy.step(decoded)
            self._require_finite()
            for view, next_view in self._view_pairs:
                next_view[:] = view
            if ended := [copy for copy in self._copies if copy.done or copy.truncated]:
                for copy in ended:
                    copy.autoreset()
                self._require_finite()
        return self._out

    def frames(self) -> Frames:
        frame = self._copies[0].frame
        return [] if frame is None else [frame]

    def close(self) -> None:
        with running_user_code():
            while self._copies:
                self._copies.pop().env.close()

    def _decode(self, actions: Actions) -> list[list[object]]:
        """For each copy, every agent's action in its own space."""
        joint_actions: list[list[object]] = [[] for _ in self._copies]
        for group, flat in zip(self._groups, actions, strict=True):
            size = group.size
            decoded = group.action_codec.decode_each(flat.reshape(-1, flat.shape[-1]))
            for index, joint_action in enumerate(joint_actions):
                joint_action += decoded[index * size : (index + 1) * size]
        return joint_actions

    def _require_finite(self) -> None:
        if any(first_non_finite(array) is not None for array in self._floats):
            for copy in self._copies:
                copy.require_finite()


def trajectory_hash(factory: CopyFactory) -> bytes:
    """A hash of a new copy's first views and rewards, to compare between processes.

    They may differ: a worker imports modules afresh, without what a notebook has changed in them.
    """
    digest = hashlib.sha256()
    with Shard(factory, range(1), factory.zero_step(1), HASHED_STEPS + 1) as shard:
        for step, _ in islice(random_play(shard, factory.spec, seed=0), HASHED_STEPS):
            digest.update(ArrayPacker((step.next_view, step.reward)).pack())
    return digest.digest()
