"""A brief look at any environment, for `coterie check`."""

from itertools import islice
from typing import Any

import numpy as np

from coterie.envs.base import Environment, Step, random_play
from coterie.errors import RunError
from coterie.spec import Group
from coterie.spec.spaces import first_non_finite

SECONDS, SEED = 3.0, 0


def check_environment(
    environment: Environment, *, steps: int = 1000, max_steps: int = 1000
) -> dict[str, Any]:
    """Play one copy at random for `steps`, or SECONDS if that is less, and say what was seen.

    `breaches` lists violations of the declared spaces by agent, field and kind, each with the first
    `step` of an episode that showed it and a `count`. `error` is what would have stopped a run.
    """
    spec = environment.spec
    return {
        "agents": list(spec.agents),
        "groups": [_describe(group) for group in spec.groups],
        "state_size": spec.state_size,
        "speakers": [speaker.agent for speaker in spec.speakers],
        **_play_episodes(environment, steps, max_steps),
        "breaches": environment.space_violations(steps, SECONDS, SEED),
    }


def _describe(group: Group) -> dict[str, Any]:
    return {
        "agents": list(group.agents),
        "observation_space": " ".join(str(group.observation_space).split()),
        "action_space": " ".join(str(group.action_space).split()),
        "masks": group.masks,
        "image_shapes": [list(shape) for shape in group.image_shapes],
    }


def _play_episodes(environment: Environment, limit: int, max_steps: int) -> dict[str, Any]:
    steps, episode_ends, cut, error, seconds = 0, [0], 0, None, 0.0
    with environment.vector_env(1, max_steps) as vector_env:
        try:
            for step, duration in islice(random_play(vector_env, environment.spec, SEED), limit):
                steps += 1
                _require_finite(step, steps)
                if steps > 1:  # a JAX world compiles in its first step
                    seconds += duration
                if step.done[0]:
                    episode_ends.append(steps)
                    cut += step.cut is not None and int(step.cut[0])
                if seconds >= SECONDS:
                    break
        except RunError as failure:
            error = str(failure)
    return {
        "steps": steps,
        "steps_per_second": (steps - 1) / seconds if seconds else None,
        "episode_lengths": np.diff(episode_ends).tolist(),
        "episodes_cut": cut,
        "error": error,
    }


def _require_finite(step: Step, count: int) -> None:
    """A world's vector environment does not check this: in training, the compiled loop does."""
    view = step.next_view
    vectors = [("observation", observation.vector) for observation in view.observations]
    for name, values in [*vectors, ("reward", step.reward), ("state", view.state)]:
        if values is not None and first_non_finite(values) is not None:
            raise RunError(f"The {name} was NaN or infinite at step {count:,}.")
