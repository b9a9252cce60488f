"""A brief look at any environment, for `coterie check`."""

import time
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from coterie.envs.contract import Environment
from coterie.envs.zoo.breaches import breaches_at
from coterie.envs.zoo.environment import ZooEnvironment
from coterie.envs.zoo.isolation import Luck, hosting
from coterie.envs.zoo.making import make
from coterie.envs.zoo.play import play, random_actions
from coterie.errors import RunError
from coterie.spec import Group


def survey(
    environment: Environment,
    *,
    steps: int = 1000,
    seconds: float = 3.0,
    max_steps: int = 1000,
    seed: int = 0,
) -> dict[str, Any]:
    """Play one copy at random for `steps`, or `seconds` if that is less, and say what was seen.

    `breaches` has an entry for each agent, field and kind of breach, with the first `step` of an
    episode that showed it and a `count`. `error` is what would have stopped a run, if anything.
    """
    spec = environment.spec
    is_zoo = isinstance(environment, ZooEnvironment)
    return {
        "agents": list(spec.agents),
        "groups": [_describe(group) for group in spec.groups],
        "state_size": spec.state_size,
        "speakers": [speaker.agent for speaker in spec.speakers],
        **_try_out(environment, steps, seconds, max_steps, seed),
        "breaches": _breaches(environment, steps, seconds, seed) if is_zoo else [],
    }


def _describe(group: Group) -> dict[str, Any]:
    return {
        "agents": list(group.agents),
        "observation_space": " ".join(str(group.observation_space).split()),
        "action_space": " ".join(str(group.action_space).split()),
        "masks": group.masks,
        "image_shapes": [list(shape) for shape in group.sees.image_shapes],
    }


def _try_out(
    environment: Environment, steps: int, seconds: float, max_steps: int, seed: int
) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    durations: list[float] = []
    ends, cut, error, spent = [0], 0, None, 0.0
    with environment.simulator(1, max_steps) as simulator:
        try:
            view = simulator.reset(seed)
            while len(durations) < steps and spent < seconds:
                actions = random_actions(environment.spec, view, rng)
                start = time.perf_counter()
                step = simulator.step(actions)
                view, done = step.view, bool(step.done[0])
                durations.append(time.perf_counter() - start)
                if len(durations) > 1:  # a JAX world compiles in its first step
                    spent += durations[-1]
                if done:
                    ends.append(len(durations))
                    cut += int(step.totals.get("cut", [0])[0])
        except RunError as failure:
            error = str(failure)
    return {
        "steps": len(durations),
        "steps_per_second": (len(durations) - 1) / spent if spent else None,
        "episode_lengths": np.diff(ends).tolist(),
        "episodes_cut": cut,
        "error": error,
    }


def _breaches(environment: Any, steps: int, seconds: float, seed: int) -> list[dict[str, Any]]:
    spec = environment.spec
    found: dict[tuple[Any, str, str], dict[str, Any]] = {}
    with hosting(), Luck(seed), closing(make(environment.blueprint.factory)) as env:
        team = {agent: spec.groups[spec.locate(str(agent))[0]] for agent in env.possible_agents}
        moments = play(env, {agent: group.does for agent, group in team.items()}, seed)
        deadline = time.perf_counter() + seconds
        for moment in islice(moments, steps + 1):
            for agent, breach in breaches_at(moment, env, team, spec.state_size > 0):
                name = None if agent is None else str(agent)
                first = {"agent": name, "step": moment.step, **breach._asdict(), "count": 0}
                found.setdefault((name, breach.field, breach.kind), first)["count"] += 1
            if time.perf_counter() > deadline:
                break
    return list(found.values())
