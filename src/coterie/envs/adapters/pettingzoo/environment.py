"""A user's PettingZoo environment as an `Environment`."""

import os
import warnings
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

from coterie.envs.adapters.pettingzoo.blueprint import Blueprint
from coterie.envs.adapters.pettingzoo.isolation import Luck, hosting
from coterie.envs.adapters.pettingzoo.making import Factory, as_parallel, hush
from coterie.envs.adapters.pettingzoo.pool import Pool, best_worker_count
from coterie.envs.adapters.pettingzoo.probe import probe
from coterie.envs.adapters.pettingzoo.simulator import PettingZooVectorEnv, Unshippable
from coterie.envs.base import CUT, Environment
from coterie.errors import InputError


class PettingZooEnvironment(Environment):
    """The environments that `factory` makes, one for each call without arguments.

    `first` is one that it has made already, which is probed and then closed. `infos` names the
    numbers in the environment's infos to report. `workers` is how many processes step copies
    beside this one; None takes whatever is fastest.
    """

    def __init__(
        self,
        factory: Factory,
        first: Any = None,
        *,
        infos: Sequence[str] = (),
        workers: int | None = None,
    ) -> None:
        if CUT in infos:
            raise InputError(f"The info '{CUT}' needs another name: that one counts cut episodes.")
        hush()
        with hosting():
            with Luck(0, 0):
                env = as_parallel(factory() if first is None else first)
            with closing(env):
                self.spec, self.step_seconds = probe(env, infos)
        metadata = getattr(env, "metadata", {})
        self.fps = metadata.get("render_fps") or self.fps
        self.blueprint = Blueprint(factory, self.spec, tuple(dict.fromkeys(infos)))
        self.workers = workers if os.name == "posix" else 0  # they inherit a socket
        self._pool = Pool()

    def vector_env(
        self, copies: int, max_steps: int, *, render: bool = False
    ) -> PettingZooVectorEnv:
        if render:  # watching plays a few episodes, for which workers would not pay
            workers = 0
        elif self.workers is None:
            workers = best_worker_count(copies, self.step_seconds)
        else:
            workers = min(self.workers, copies - 1)
        start = partial(PettingZooVectorEnv, self.blueprint, self._pool, copies, max_steps, render)
        try:
            return start(workers)
        except Unshippable as reason:
            self.workers = 0
            warnings.warn(
                f"The environment cannot run in workers, so all copies run here: {reason}",
                stacklevel=2,
            )
        return start(0)
