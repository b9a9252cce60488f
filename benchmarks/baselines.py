"""What simple scripts score, as bars for trained teams: `python benchmarks/baselines.py`."""

import numpy as np

from coterie.envs import catalogue
from coterie.training.evaluation import Trial


def nearest_landmark(view):
    seen = view.observations[0].vector
    offsets = seen[..., 4:10].reshape(*seen.shape[:2], 3, 2)
    nearest = np.linalg.norm(offsets, axis=-1).argmin(-1)[..., None, None]
    return (np.clip(4 * np.take_along_axis(offsets, nearest, 2)[:, :, 0] - seen[..., :2], -1, 1),)


def at_the_prey(view):
    offset = view.observations[0].vector[..., 12:14]
    return (offset / np.maximum(abs(offset).max(-1, keepdims=True), 1e-9),)


CASES = [
    ("spread", {}, nearest_landmark),
    ("predator-prey", {}, at_the_prey),
    ("predator-prey", {"variant": "torus"}, at_the_prey),
]

if __name__ == "__main__":
    for name, options, script in CASES:
        trial = Trial(catalogue.make(name, options), episodes=10_000, max_steps=25)
        scores, _ = trial.score(lambda script=script: script, seed=0)
        print(name, options, script.__name__, f"{scores['return_mean']:.1f}")
