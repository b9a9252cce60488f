"""A brief look at any environment, for `coterie check`."""

import time
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from coterie.envs.adapters.pettingzoo.breaches import breaches_at
from coterie.envs.adapters.pettingzoo.environment import PettingZooEnvironment
from coterie.envs.adapters.pettingzoo.isolation import Luck, hosting
from coterie.envs.adapters.pettingzoo.making import make
from coterie.envs.adapters.pettingzoo.play import play, random_actions
from coterie.envs.base import CUT, Environment, Step
from coterie.errors import RunError
from coterie.spec import Group

SECONDS, SEED = 3.0, 0


def survey(environment: Environment, *, steps: int = 1000, max_steps: int = 1000) -> dict[str, Any]:
    """Play one copy at random for `steps`, or SECONDS if that is less, and say what was seen.

    `breaches` has an entry for each agent, field and kind of breach, with the first `step` of an
    episode that showed it and a `count`. `error` is what would have stopped a run, if anything.
    """
    spec = environment.spec
    is_zoo = isinstance(environment, PettingZooEnvironment)
    return {
        "agents": list(spec.agents),
        "groups": [_describe(group) for group in spec.groups],
        "state_size": spec.state_size,
        "speakers": [speaker.agent for speaker in spec.speakers],
        **_try_out(environment, steps, max_steps),
        "breaches": _breaches(environment, steps) if is_zoo else [],
    }


def _describe(group: Group) -> dict[str, Any]:
    return {
        "agents": list(group.agents),
        "observation_space": " ".join(str(group.observation_space).split()),
        "action_space": " ".join(str(group.action_space).split()),
        "masks": group.masks,
        "image_shapes": [list(shape) for shape in group.image_shapes],
    }


def _try_out(environment: Environment, steps: int, max_steps: int) -> dict[str, Any]:
    rng = np.random.default_rng(SEED)
    durations: list[float] = []
    ends, cut, error, spent = [0], 0, None, 0.0
    with environment.vector_env(1, max_steps) as simulator:
        try:
            view = simulator.reset(SEED)
            while len(durations) < steps and spent < SECONDS:
                actions = random_actions(environment.spec, view, rng)
                start = time.perf_counter()
                step = simulator.step(actions)
                view, done = step.view, bool(step.done[0])
                durations.append(time.perf_counter() - start)
                _require_finite(step, len(durations))
                if len(durations) > 1:  # a JAX world compiles in its first step
                    spent += durations[-1]
                if done:
                    ends.append(len(durations))
                    cut += int(step.totals.get(CUT, [0])[0])
        except RunError as failure:
            error = str(failure)
    return {
        "steps": len(durations),
        "steps_per_second": (len(durations) - 1) / spent if spent else None,
        "episode_lengths": np.diff(ends).tolist(),
        "episodes_cut": cut,
        "error": error,
    }


def _require_finite(step: Step, count: int) -> None:
    """A world's simulator does not look: in training, the compiled loop does."""
    view = step.next_view
    seen = [("observation", observation.vector) for observation in view.observations]
    for name, values in [*seen, ("reward", step.reward), ("state", view.state)]:
        if values is not None and not np.isfinite(values).all():
            raise RunError(f"The {name} was NaN or infinite at step {count:,}.")


def _breaches(environment: Any, steps: int) -> list[dict[str, Any]]:
    spec = environment.spec
    found: dict[tuple[Any, str, str], dict[str, Any]] = {}
    with hosting(), Luck(SEED), closing(make(environment.blueprint.factory)) as env:
        team = {agent: spec.groups[spec.locate(str(agent))[0]] for agent in env.possible_agents}
        moments = play(env, {agent: group.action_codec for agent, group in team.items()}, SEED)
        deadline = time.perf_counter() + SECONDS
        for moment in islice(moments, steps + 1):
            for agent, breach in breaches_at(moment, env, team, spec.state_size > 0):
                name = None if agent is None else str(agent)
                first = {"agent": name, "step": moment.step, **breach._asdict(), "count": 0}
                found.setdefault((name, breach.field, breach.kind), first)["count"] += 1
            if time.perf_counter() > deadline:
                break
    return list(found.values())
