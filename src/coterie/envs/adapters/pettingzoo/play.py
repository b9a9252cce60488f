"""Random legal play, to find out what an environment is like."""

import time
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from coterie.envs.adapters.pettingzoo.isolation import Luck
from coterie.envs.adapters.pettingzoo.protocol import Report
from coterie.spec import ActionCodec, Actions, EnvSpec, View
from coterie.spec.spaces import SpaceMismatch


class Moment(NamedTuple):
    step: int  # within the episode; 0 is its reset
    report: Report
    playing: list[Any]
    seconds: float  # what the environment took


def play(env: Any, codecs: Mapping[Any, ActionCodec], seed: int) -> Iterator[Moment]:
    """Episode after episode of one bare environment, without end. Use it inside `hosting`."""
    luck, rng = Luck(seed), np.random.default_rng(seed)
    while True:
        actions: dict[Any, Any] = {}
        for step in count():
            start = time.perf_counter()
            with luck:
                if step == 0:
                    report = Report.of_reset(env.reset(seed=luck.seed()))
                else:
                    report = Report.of_step(env.step(actions))
            playing = [agent for agent in report.playing(env) if agent in codecs]
            yield Moment(step, report, playing, time.perf_counter() - start)
            if not playing:
                break
            actions = {a: _random_action(codecs[a], report.mask(a)[1], rng) for a in playing}


def random_actions(spec: EnvSpec, view: View, rng: np.random.Generator) -> Actions:
    """A uniformly random legal action for every agent in every copy."""
    return tuple(
        group.action_codec.sample(
            rng,
            np.ones((len(view.alive), group.size, group.action_size), bool)
            if seen.mask is None
            else np.asarray(seen.mask),
        )
        for group, seen in zip(spec.groups, view.observations, strict=True)
    )


def _random_action(codec: ActionCodec, mask: Any, rng: np.random.Generator) -> Any:
    try:
        allowed = codec.legal(mask)
    except SpaceMismatch:  # `check` lists it, and training stops at it
        allowed = codec.legal(None)
    return codec.decode(codec.sample(rng, allowed))
