"""A mixer and an algorithm of one's own, outside the package.

coterie train predator-prey --algo examples/own_mixer.py:preset
coterie train predator-prey --algo facmaddpg --set learner.mixer=examples/own_mixer.py:Weighted
"""

import equinox as eqx
import jax

import coterie
from coterie.nets.layers import MLP


class Weighted(eqx.Module):
    """Q = Σ wᵢ(s) qᵢ + V(s), with weights that are positive and so keep it monotonic."""

    net: MLP

    def __init__(self, agents, state_size, rng):
        self.net = MLP((state_size, 32, agents + 1), rng)

    def __call__(self, utilities, state):
        outputs = self.net(state)
        return jax.nn.softplus(outputs[:-1]) @ utilities + outputs[-1]


preset = coterie.Preset.named("comix-amortised").vary(
    "amortised COMIX with a weighted sum", mixer=f"{__file__}:Weighted"
)
