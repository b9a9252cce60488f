"""A residual torso, after SimBa (Lee et al. 2025), for the actors or utilities of any algorithm.

    coterie train reference --set learner.torso=examples/own_torso.py:Torso

Each block adds to its input, so the network starts out nearly linear, and deepens only as needed.
"""

import equinox as eqx

import coterie
from coterie.nets.layers import MLP, Linear, rms_norm


class Torso(coterie.Torso):
    """One block for each entry of `learner.hidden`. It sees one agent's features at a time."""

    embed: Linear
    blocks: list[MLP]
    norm: eqx.nn.LayerNorm

    def __init__(self, inputs, config):
        width = config.hidden[0]
        self.embed = Linear(inputs, width, config.rng)
        self.blocks = [
            MLP((width, inner, width), config.rng, activation="gelu") for inner in config.hidden
        ]
        self.norm = eqx.nn.LayerNorm(width)

    def __call__(self, x):
        x = self.embed(x)
        for block in self.blocks:
            x = x + block(rms_norm(x))
        return self.norm(x)
