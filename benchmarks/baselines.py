"""What simple scripts score, as bars for trained teams: `python benchmarks/baselines.py`."""

from functools import partial

import numpy as np

from coterie.envs import registry
from coterie.envs.robots import NAMES
from coterie.evaluation.evaluator import Evaluator
from coterie.evaluation.players import scripted_player


def nearest_landmark(view):
    seen = view.observations[0].vector
    offsets = seen[..., 4:10].reshape(*seen.shape[:2], 3, 2)
    nearest = np.linalg.norm(offsets, axis=-1).argmin(-1)[..., None, None]
    return (np.clip(4 * np.take_along_axis(offsets, nearest, 2)[:, :, 0] - seen[..., :2], -1, 1),)


def at_the_prey(view):
    offset = view.observations[0].vector[..., 12:14]
    return (offset / np.maximum(abs(offset).max(-1, keepdims=True), 1e-9),)


def scripts():
    for name, options, script in [
        ("spread", {}, nearest_landmark),
        ("predator-prey", {}, at_the_prey),
        ("predator-prey", {"variant": "torus"}, at_the_prey),
    ]:
        evaluator = Evaluator(registry.make(name, options), episodes=10_000, max_steps=25)
        print(name, options, script.__name__, f"{score(evaluator, script):.1f}")


def robots():
    rng = np.random.default_rng(0)
    for name in NAMES:
        evaluator = Evaluator(registry.make(name, {}), episodes=20, max_steps=1000)
        idle = tuple(
            np.zeros((evaluator.copies, g.size, g.action_size)) for g in evaluator.spec.groups
        )
        random = score(evaluator, partial(evaluator.spec.random_actions, rng=rng))
        print(name, f"random {random:.1f}, zero {score(evaluator, lambda _, idle=idle: idle):.1f}")


def score(evaluator, script):
    return evaluator.score(scripted_player(script), seed=0).scores["return_mean"]


if __name__ == "__main__":
    scripts()
    robots()
