"""The copies that one process steps."""

from operator import itemgetter

import numpy as np

from coterie.envs.adapters.pettingzoo.arrays import arrays_in, map_arrays
from coterie.envs.adapters.pettingzoo.blueprint import Blueprint
from coterie.envs.adapters.pettingzoo.instance import Instance
from coterie.envs.adapters.pettingzoo.isolation import hosting
from coterie.envs.base import CUT, Step
from coterie.errors import InputError
from coterie.spec import Actions


class Batch:
    """Steps the copies numbered `indices`, writing over `out`, which has a row for each.

    Whatever can be done for all copies in one NumPy call is done here, not in `Instance`.
    """

    def __init__(
        self, blueprint: Blueprint, indices: range, out: Step, max_steps: int, render: bool = False
    ) -> None:
        self.groups, self.out = blueprint.spec.groups, out
        self.views = list(zip(arrays_in(out.view), arrays_in(out.next_view), strict=True))
        self.floats = [array for array in arrays_in(out.view) if array.dtype == np.float32]
        self.instances: list[Instance] = []
        with hosting():
            for place, index in enumerate(indices):
                row = map_arrays(itemgetter((place, ...)), out)
                draws = render and index == 0
                self.instances.append(Instance(blueprint, index, row, max_steps, draws))
        if len({id(each.env.unwrapped) for each in self.instances}) < len(indices):
            raise InputError(
                "The environment's function returned the same object twice. Copies run side by "
                "side, so it must make a new environment each time it is called."
            )

    def reset(self, seed: int) -> None:
        with hosting():
            for instance in self.instances:
                instance.reset(seed)
        self._require_finite()

    def step(self, actions: Actions) -> None:
        for array in (self.out.reward, self.out.done, self.out.totals[CUT]):
            array.fill(0)
        with hosting():
            for instance, chosen in zip(self.instances, self._decode(actions), strict=True):
                instance.step(chosen)
            self._require_finite()
            for view, next_view in self.views:
                next_view[:] = view
            if changing := [each for each in self.instances if each.done or each.truncated]:
                for instance in changing:
                    instance.move_on()
                self._require_finite()

    def close(self) -> None:
        with hosting():
            while self.instances:
                self.instances.pop().env.close()

    def _decode(self, actions: Actions) -> list[list[object]]:
        """For each copy, every agent's action in its own space."""
        teams: list[list[object]] = [[] for _ in self.instances]
        for group, flats in zip(self.groups, actions, strict=True):
            size, decoded = (
                group.size,
                group.action_codec.decode_each(flats.reshape(-1, flats.shape[-1])),
            )
            for place, team in enumerate(teams):
                team += decoded[place * size : (place + 1) * size]
        return teams

    def _require_finite(self) -> None:
        if not all(np.isfinite(array).all() for array in self.floats):
            for instance in self.instances:
                instance.require_finite()
